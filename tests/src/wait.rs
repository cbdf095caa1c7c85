//! Waiting for conditions, and holding one side of a race until the other has arrived.

use std::time::{Duration, Instant};

use tokio::sync::watch;

/// How long a test waits for something that should happen at once. Generous, because the machine may be busy.
pub const PATIENCE: Duration = Duration::from_secs(60);

/// Polls until the condition holds: `eventually("the origin is asked", async || origin.total() == 1).await`.
pub async fn eventually(what: &str, condition: impl AsyncFnMut() -> bool) {
    eventually_within(PATIENCE, what, condition).await;
}

pub async fn eventually_within(limit: Duration, what: &str, mut condition: impl AsyncFnMut() -> bool) {
    let began = Instant::now();
    while !condition().await {
        assert!(began.elapsed() < limit, "waited {limit:?} in vain until {what}");
        tokio::time::sleep((began.elapsed() / 10).clamp(Duration::from_millis(5), Duration::from_millis(200))).await;
    }
}

/// Awaits a future that must not hang.
pub async fn in_time<T>(what: &str, future: impl IntoFuture<Output = T>) -> T {
    tokio::time::timeout(PATIENCE, future).await.unwrap_or_else(|_| panic!("waited {PATIENCE:?} in vain until {what}"))
}

/// A barrier that starts closed and is opened by the test. Clones share it.
#[derive(Clone, Default)]
pub struct Gate(watch::Sender<bool>);

impl Gate {
    pub fn new() -> Self {
        Self::default()
    }

    pub fn open(&self) {
        self.0.send_replace(true);
    }

    pub fn close(&self) {
        self.0.send_replace(false);
    }

    /// Returns once the gate is open.
    pub async fn pass(&self) {
        self.0.subscribe().wait_for(|&open| open).await.expect("the gate holds its own sender");
    }
}
