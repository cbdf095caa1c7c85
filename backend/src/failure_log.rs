//! Logging for jobs that retry in a loop.

use std::fmt::Display;

/// Logs once when a job starts to fail and once when it recovers, so that an outage does not flood the log.
pub(crate) struct FailureLog {
    job: &'static str,
    failing: bool,
}

impl FailureLog {
    pub(crate) fn new(job: &'static str) -> Self {
        Self { job, failing: false }
    }

    /// Records the outcome of one try, and returns whether it succeeded.
    pub(crate) fn record(&mut self, outcome: Result<(), impl Display>) -> bool {
        match &outcome {
            Err(error) if !self.failing => tracing::warn!("{} has to wait: {error}", self.job),
            Ok(()) if self.failing => tracing::info!("{} works again", self.job),
            _ => {}
        }
        self.failing = outcome.is_err();
        !self.failing
    }
}
