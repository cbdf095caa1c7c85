//! Appends a purge to the log, and waits until every node with a lease has applied it.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::Mutex;
use tokio::time::{Instant, sleep, timeout};

use super::stream::{LEASE_WITH_MARGIN, Stream};
use super::{Audience, Position, Record};
use crate::Redis;

/// The first polls have no delay, because healthy nodes acknowledge within a few round trips. That is much sooner than
/// the shortest sleep would end.
const POLLS_BEFORE_BACKOFF: usize = 16;
const MAX_BACKOFF: Duration = Duration::from_millis(20);

#[derive(Clone, Debug, thiserror::Error)]
#[error("Redis did not take the purge: {0}")]
pub struct PurgeError(String);

/// Purges through a log without following it. A backend uses one for the gateways' log.
#[derive(Clone)]
pub struct Appender {
    redis: Redis,
    stream: Arc<Stream>,
    /// The acknowledged position at the last poll. The purge that holds the mutex polls on behalf of all that wait, so
    /// the load on Redis does not grow with their number.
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
            // A timeout also counts as acknowledged. Every lease granted before the append has expired by then, even if
            // Redis has gone down. A node cannot use a later lease until it has applied the record or begun a new
            // epoch.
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
            // Appending no records only reads the acknowledged position.
            if let Ok(now) = self.stream.append(&self.redis, &[]).await {
                *acknowledged = now.acknowledged;
            }
            if acknowledged.covers(record) {
                return;
            }
        }
    }
}
