//! Appends to the log, and waits until no node can serve what was purged.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::Mutex;
use tokio::time::{Instant, sleep, timeout};

use super::stream::{LEASE_WITH_MARGIN, Stream};
use super::{Audience, Position, Record};
use crate::Redis;

/// Healthy nodes answer within a few round trips, far sooner than the shortest sleep ends.
const POLLS_BEFORE_BACKOFF: usize = 16;
const MAX_BACKOFF: Duration = Duration::from_millis(20);

#[derive(Clone, Debug, thiserror::Error)]
#[error("Redis did not take the purge: {0}")]
pub struct PurgeError(String);

#[derive(Clone)]
pub struct Appender {
    redis: Redis,
    stream: Arc<Stream>,
    /// Whoever holds this polls for all who wait, so a frozen node costs Redis the same however many purges it delays.
    acknowledged: Arc<Mutex<Position>>,
}

impl Appender {
    pub fn new(redis: Redis, audience: Audience) -> Self {
        Self { stream: Arc::new(Stream::new(&redis, audience)), redis, acknowledged: Arc::default() }
    }

    /// Returns the record's position once it is acknowledged. After an error it may or may not have been appended.
    pub async fn purge(&self, record: &Record) -> Result<Position, PurgeError> {
        let appended = self.stream.append(&self.redis, &record.encode()).await;
        let appended = appended.map_err(|error| PurgeError(error.to_string()))?;
        if self.redis.config().acknowledge && !appended.acknowledged.covers(appended.head) {
            // Every lease from before the record runs out within this time, whatever becomes of Redis. A later one is
            // of no use without the record, or belongs to a new epoch.
            let _ = timeout(LEASE_WITH_MARGIN, self.wait_for_acknowledgement(appended.head)).await;
        }
        Ok(appended.head)
    }

    async fn wait_for_acknowledgement(&self, record: Position) {
        let started = Instant::now();
        for polls in 1.. {
            let mut acknowledged = self.acknowledged.lock().await;
            if acknowledged.covers(record) {
                return;
            }
            if polls > POLLS_BEFORE_BACKOFF {
                sleep((started.elapsed() / 8).min(MAX_BACKOFF)).await;
            }
            if let Ok(now) = self.stream.append(&self.redis, &[]).await {
                *acknowledged = now.acknowledged;
            }
            if acknowledged.covers(record) {
                return;
            }
        }
    }
}
