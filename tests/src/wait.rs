//! Waiting for a condition, and barriers that force the order of a race.

use std::time::{Duration, Instant};

use tokio::sync::watch;

/// How long a test waits for something that should happen at once. Generous, because the machine may be busy.
pub const WAIT_TIMEOUT: Duration = Duration::from_secs(60);

/// Polls until the condition holds: `eventually("the origin is asked", async || origin.total() == 1).await`.
pub async fn eventually(what: &str, condition: impl AsyncFnMut() -> bool) {
    eventually_within(WAIT_TIMEOUT, what, condition).await;
}

pub async fn eventually_within(limit: Duration, what: &str, mut condition: impl AsyncFnMut() -> bool) {
    let began = Instant::now();
    while !condition().await {
        assert!(began.elapsed() < limit, "timed out after {limit:?} waiting until {what}");
        tokio::time::sleep((began.elapsed() / 10).clamp(Duration::from_millis(5), Duration::from_millis(200))).await;
    }
}

/// Awaits a future that must not hang.
pub async fn with_timeout<T>(what: &str, future: impl IntoFuture<Output = T>) -> T {
    tokio::time::timeout(WAIT_TIMEOUT, future)
        .await
        .unwrap_or_else(|_| panic!("timed out after {WAIT_TIMEOUT:?} waiting until {what}"))
}

/// A barrier that starts closed and is opened by the test. Clones share it.
#[derive(Clone, Default)]
pub struct Barrier(watch::Sender<bool>);

impl Barrier {
    pub fn new() -> Self {
        Self::default()
    }

    pub fn open(&self) {
        self.0.send_replace(true);
    }

    pub fn close(&self) {
        self.0.send_replace(false);
    }

    /// Returns once the barrier is open.
    pub async fn wait(&self) {
        self.0.subscribe().wait_for(|&open| open).await.expect("the barrier holds its own sender");
    }
}
