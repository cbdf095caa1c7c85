//! Appends a purge to the log, and waits until every node with a lease has applied it.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::Mutex;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep, timeout};

use super::membership::Membership;
use super::stream::LEASE_WITH_MARGIN;
use super::{Audience, Position, RENEW_EVERY, Record};
use crate::{Redis, supervise};

/// A record is appended again if its epoch ends before it is acknowledged.
const MAX_APPENDS: usize = 3;
/// The first polls have no delay, because healthy nodes acknowledge within a few round trips. That is much sooner than
/// the shortest sleep would end.
const POLLS_BEFORE_BACKOFF: usize = 16;
const MAX_BACKOFF: Duration = Duration::from_millis(20);

#[derive(Clone, Debug, thiserror::Error)]
#[error("Redis did not take the purge: {0}")]
pub struct PurgeError(String);

/// Purges through a log without following it. A backend uses one for the gateways' log.
#[derive(Clone)]
pub struct Appender(Arc<Shared>);

struct Shared {
    redis: Redis,
    membership: Arc<Membership>,
    /// The acknowledged position at the last poll. The purge that holds the mutex polls on behalf of all that wait, so
    /// the load on Redis does not grow with their number.
    acknowledged: Mutex<Position>,
    /// Renews the registration, for an appender that has [joined](Appender::join).
    renewing: parking_lot::Mutex<JoinSet<()>>,
}

impl Appender {
    /// It answers no roll call, so a fleet starts cold if Redis restarts within three seconds of one of its purges.
    pub fn new(redis: Redis, audience: Audience) -> Self {
        let membership = Arc::new(Membership::new(&redis, audience));
        Self::of(redis, membership)
    }

    /// Like [`new`](Self::new), with a task on the caller's runtime that keeps it registered and answers roll calls.
    #[doc(hidden)]
    pub fn join(redis: Redis, audience: Audience) -> Self {
        let appender = Self::new(redis, audience);
        let membership = appender.0.membership.clone();
        appender.0.renewing.lock().spawn(supervise("registration", move || keep_registered(membership.clone())));
        appender
    }

    pub(super) fn of(redis: Redis, membership: Arc<Membership>) -> Self {
        let (acknowledged, renewing) = Default::default();
        Self(Arc::new(Shared { redis, membership, acknowledged, renewing }))
    }

    /// Ends the registration, so that no roll call waits for this process.
    #[doc(hidden)]
    pub async fn leave(&self) {
        let mut renewing = std::mem::take(&mut *self.0.renewing.lock());
        renewing.shutdown().await;
        self.0.membership.leave().await;
    }

    /// Returns the record's position once it is acknowledged. After an error it may or may not have been appended.
    pub async fn purge(&self, record: &Record) -> Result<Position, PurgeError> {
        let parts = record.encode();
        for _ in 0..MAX_APPENDS {
            let (head, acknowledged) = self.append(&parts).await?;
            if self.0.redis.config().acknowledge
                && !acknowledged.covers(head)
                && timeout(LEASE_WITH_MARGIN, self.wait_for_acknowledgement(head)).await.is_err()
            {
                // A timeout counts as acknowledged: every lease granted before the append has expired, and a node cannot
                // use a later one until it has applied the record. But Redis has to be still up. If it went down with
                // the record unread, acknowledging would make the nodes that lack it start cold.
                self.append(&[]).await?;
            }
            if self.0.membership.try_acknowledge(head) {
                return Ok(head);
            }
        }
        Err(PurgeError("it keeps beginning new epochs".into()))
    }

    /// Returns the log's head, and how far it is acknowledged.
    async fn append(&self, parts: &[String]) -> Result<(Position, Position), PurgeError> {
        let appended = self.0.membership.append(&self.0.redis, parts).await;
        appended.map(|it| (it.head, it.acknowledged)).map_err(|error| PurgeError(error.to_string()))
    }

    /// Also returns if the record's epoch has ended.
    async fn wait_for_acknowledgement(&self, record: Position) {
        let started = Instant::now();
        for polls in 1.. {
            let mut acknowledged = self.0.acknowledged.lock().await;
            if acknowledged.covers(record) {
                return;
            }
            if polls > POLLS_BEFORE_BACKOFF {
                sleep((started.elapsed() / 8).min(MAX_BACKOFF)).await;
            }
            // Appending no records only reads the acknowledged position.
            if let Ok((_, now)) = self.append(&[]).await {
                *acknowledged = now;
                if now.covers(record) || !self.0.membership.is_in(record.epoch) {
                    return;
                }
            }
        }
    }
}

async fn keep_registered(membership: Arc<Membership>) {
    loop {
        // A failure shows in the purges themselves.
        let _ = membership.renew(None, Position::default()).await;
        sleep(RENEW_EVERY).await;
    }
}
