//! Background tasks that run until the backend shuts down.

use std::{sync::Arc, time::Duration};

use tokio::{task::JoinHandle, time::sleep};
use tokio_util::{sync::CancellationToken, task::TaskTracker};

use crate::{error::Result, failure_log::FailureLog};

/// Cheap to clone.
#[derive(Clone, Default)]
pub(crate) struct Tasks {
    tracker: TaskTracker,
    shutdown: CancellationToken,
}

impl Tasks {
    /// Spawns a task. Shutdown cancels it at whichever `await` it has reached, so it must be cancel-safe.
    pub(crate) fn spawn(&self, task: impl Future<Output = ()> + Send + 'static) -> JoinHandle<Option<()>> {
        self.tracker.spawn(self.shutdown.clone().run_until_cancelled_owned(task))
    }

    /// Like [`Self::spawn`], for a task that should never end. It is started again if it does, or if it panics.
    pub(crate) fn supervise<F>(&self, name: &'static str, start: impl FnMut() -> F + Send + 'static)
    where
        F: Future<Output = ()> + Send + 'static,
    {
        self.spawn(levee_shared::supervise(name, start));
    }

    /// Runs a job again and again, with a pause after each run. A failure is logged once, until the job works again.
    pub(crate) fn repeat<F>(&self, name: &'static str, pause: Duration, job: impl Fn() -> F + Send + Sync + 'static)
    where
        F: Future<Output = Result<()>> + Send + 'static,
    {
        let job = Arc::new(job);
        self.supervise(name, move || {
            let (job, mut failures) = (job.clone(), FailureLog::new(name));
            async move {
                loop {
                    failures.record(job().await);
                    sleep(pause).await;
                }
            }
        });
    }

    /// Cancels every task, and waits until all have ended.
    pub(crate) async fn shut_down(&self) {
        self.shutdown.cancel();
        self.tracker.close();
        self.tracker.wait().await;
    }
}
