//! Appends to the log, and waits until no node can serve what was purged.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::Mutex;
use tokio::time::{Instant, sleep, timeout};

use super::stream::{LEASE_HONOURED, Stream};
use super::{Audience, Position, Record};
use crate::Redis;

/// Healthy nodes answer within a few round trips, far sooner than the shortest sleep ends.
const POLLS_WITHOUT_PAUSE: usize = 16;
const LONGEST_PAUSE: Duration = Duration::from_millis(20);

#[derive(Clone, Debug, thiserror::Error)]
#[error("Redis did not take the purge: {0}")]
pub struct PurgeError(String);

#[derive(Clone)]
pub struct Appender {
    redis: Redis,
    stream: Arc<Stream>,
    /// Whoever holds this polls for all who wait, so a frozen node costs Redis the same however many purges it delays.
    settled: Arc<Mutex<Position>>,
}

impl Appender {
    pub fn new(redis: Redis, audience: Audience) -> Self {
        Self { stream: Arc::new(Stream::new(&redis, audience)), redis, settled: Arc::default() }
    }

    /// Returns the record's position once it is acknowledged. After an error it may or may not have been appended.
    pub async fn purge(&self, record: &Record) -> Result<Position, PurgeError> {
        let appended = self.stream.append(&self.redis, &record.encode()).await;
        let appended = appended.map_err(|error| PurgeError(error.to_string()))?;
        if self.redis.config().acknowledge && !appended.settled.covers(appended.head) {
            // Every lease from before the record runs out within this time, whatever becomes of Redis. A later one is
            // of no use without the record, or belongs to a new epoch.
            let _ = timeout(LEASE_HONOURED, self.until_settled(appended.head)).await;
        }
        Ok(appended.head)
    }

    async fn until_settled(&self, record: Position) {
        let started = Instant::now();
        for polls in 1.. {
            let mut settled = self.settled.lock().await;
            if settled.covers(record) {
                return;
            }
            if polls > POLLS_WITHOUT_PAUSE {
                sleep((started.elapsed() / 8).min(LONGEST_PAUSE)).await;
            }
            if let Ok(now) = self.stream.append(&self.redis, &[]).await {
                *settled = now.settled;
            }
            if settled.covers(record) {
                return;
            }
        }
    }
}
