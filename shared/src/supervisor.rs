//! Restarts background tasks, so that none can die while its process looks healthy.

use std::panic::AssertUnwindSafe;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use futures::FutureExt;
use tokio::time::sleep;

/// Keeps a task that fails at once from spinning.
const RESTART_DELAY: Duration = Duration::from_millis(250);

static RESTARTS: AtomicU64 = AtomicU64::new(0);

/// Runs a task that should never end, and starts it again whenever it panics or ends.
pub async fn supervise<F: Future<Output = ()>>(name: &'static str, mut start: impl FnMut() -> F) {
    loop {
        restart_on_panic(name, &mut start).await;
        count_restart(name, "ended").await;
    }
}

/// Runs a task until it ends by itself.
pub async fn restart_on_panic<F: Future<Output = ()>>(name: &'static str, mut start: impl FnMut() -> F) {
    while AssertUnwindSafe(async { start().await }).catch_unwind().await.is_err() {
        count_restart(name, "panicked").await;
    }
}

/// How often a task of this process has been restarted.
pub fn task_restarts() -> u64 {
    RESTARTS.load(Relaxed)
}

async fn count_restart(task: &str, cause: &str) {
    RESTARTS.fetch_add(1, Relaxed);
    tracing::error!(task, "a background task {cause}, and is restarted");
    sleep(RESTART_DELAY).await;
}

#[cfg(test)]
mod tests {
    use tokio::sync::Notify;

    use super::*;

    #[tokio::test]
    async fn a_task_that_panics_or_ends_is_restarted_and_counted() {
        let (runs, third_run) = (AtomicU64::new(0), Notify::new());
        let task = || async {
            match runs.fetch_add(1, Relaxed) {
                0 => panic!("the first run panics"),
                1 => {}
                _ => {
                    third_run.notify_one();
                    std::future::pending().await
                }
            }
        };
        tokio::select! {
            () = supervise("test", task) => panic!("supervision has ended"),
            () = third_run.notified() => assert_eq!(task_restarts(), 2),
        }
    }
}
