//! Notices processes of release 0.1 during a rolling upgrade. They hold leases, but are not members of a log.

use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tokio::time::sleep;

use super::Audience;
use super::stream::Stream;
use crate::Redis;

const POLL_INTERVAL: Duration = Duration::from_secs(1);
/// How long after its lease was last seen a process counts as running.
const MEMORY: Duration = Duration::from_secs(4);

pub(super) struct LegacyWatch {
    redis: Redis,
    streams: Vec<Stream>,
    last_seen: Mutex<Option<Instant>>,
}

impl LegacyWatch {
    pub(super) fn new(redis: &Redis, audience: Audience) -> Self {
        // A backend appends to the gateways' log, but holds its lease in the backends'.
        let audiences = [Audience::Backends].into_iter().chain((audience == Audience::Gateways).then_some(audience));
        let streams = audiences.map(|audience| Stream::new(redis, audience)).collect();
        // Not the connection for renewals: on a cluster, the other log's shard may be down.
        Self { redis: redis.dedicated(), streams, last_seen: Mutex::default() }
    }

    /// Whether one was running at `moment`, or has been since.
    pub(super) fn has_seen_one_since(&self, moment: Instant) -> bool {
        self.last_seen.lock().is_some_and(|seen| seen + MEMORY > moment)
    }

    pub(super) async fn keep_polling(self: Arc<Self>) {
        loop {
            sleep(POLL_INTERVAL).await;
            self.poll().await;
        }
    }

    pub(super) async fn poll(&self) {
        for stream in &self.streams {
            let was_running = self.has_seen_one_since(Instant::now());
            if stream.has_legacy_lease(&self.redis).await.unwrap_or(was_running) {
                *self.last_seen.lock() = Some(Instant::now());
            }
        }
    }
}
