//! A timeout for code that polls, cheap enough to restart for every read and write.

use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use tokio::time::{Instant, Sleep, sleep_until};

/// Longer limits count as this one, so that adding them to the current time cannot overflow.
const MAX_LIMIT: Duration = Duration::from_secs(365 * 86_400);

/// Measures one wait at a time. A wait starts at the first [`poll_elapsed`](Self::poll_elapsed) after a reset.
///
/// Moving a runtime timer is costly. So it is left to fire early, and is only then moved to the current deadline.
#[derive(Default)]
pub(crate) struct Timer {
    sleep: Option<Pin<Box<Sleep>>>,
    since: Option<Instant>,
}

impl Timer {
    /// Ends the current wait.
    pub(crate) fn reset(&mut self) {
        self.since = None;
    }

    /// Ends the current wait, and returns how long it took.
    pub(crate) fn take_elapsed(&mut self) -> Duration {
        self.since.take().map_or(Duration::ZERO, |since| since.elapsed())
    }

    /// Ready once the current wait has lasted for `limit`.
    pub(crate) fn poll_elapsed(&mut self, cx: &mut Context<'_>, limit: Duration) -> Poll<()> {
        let deadline = *self.since.get_or_insert_with(Instant::now) + limit.min(MAX_LIMIT);
        let sleep = self.sleep.get_or_insert_with(|| Box::pin(sleep_until(deadline)));
        if sleep.deadline() > deadline {
            sleep.as_mut().reset(deadline);
        }
        loop {
            ready!(sleep.as_mut().poll(cx));
            if sleep.deadline() >= deadline {
                return Poll::Ready(());
            }
            sleep.as_mut().reset(deadline);
        }
    }
}
