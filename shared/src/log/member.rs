//! A node's background tasks: one renews its lease, and another tails the log and acknowledges each record.

use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use redis::RedisError;
use tokio::sync::Notify;
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout_at};

use super::epochs::EpochTracker;
use super::latency::LatencyMonitor;
use super::legacy::LegacyWatch;
use super::membership::Membership;
use super::node::{Grant, NodeState};
use super::stream::BLOCK;
use super::{Appender, Audience, LEASE, LogStatus, Position, RENEW_EVERY};
use crate::{Redis, supervise};

const RETRY_AFTER: Duration = Duration::from_millis(50);
/// How long joining waits for the node to catch up with the log.
const JOIN_TIMEOUT: Duration = Duration::from_secs(5);

/// A node that follows a log in Redis. Dropping it ends the tasks.
pub(super) struct Member {
    pub appender: Appender,
    pub legacy: Arc<LegacyWatch>,
    follower: Arc<Follower>,
    tasks: Mutex<JoinSet<()>>,
}

/// The state that the tasks share.
struct Follower {
    node: Arc<NodeState>,
    redis: Redis,
    membership: Arc<Membership>,
    legacy: Arc<LegacyWatch>,
    epochs: Mutex<EpochTracker>,
    renewals: Mutex<RenewalStatus>,
    renew_now: Notify,
}

#[derive(Default)]
struct RenewalStatus {
    latency: LatencyMonitor,
    head: Option<Position>,
    nodes: u64,
    /// Redis granted no lease, because this node is slow.
    is_refused: bool,
    error: Option<RedisError>,
}

impl Member {
    pub(super) async fn join(node: Arc<NodeState>, redis: Redis, audience: Audience, roll_call: bool) -> Self {
        let membership = Arc::new(Membership::new(&redis, audience));
        let legacy = Arc::new(LegacyWatch::new(&redis, audience));
        let follower = Arc::new(Follower {
            node,
            redis: redis.clone(),
            membership: membership.clone(),
            legacy: legacy.clone(),
            epochs: Mutex::new(EpochTracker::new(roll_call)),
            renewals: Mutex::default(),
            renew_now: Notify::new(),
        });
        tokio::join!(follower.renew(), legacy.poll());
        let (mut tasks, renewing, tailing, watch) =
            (JoinSet::new(), follower.clone(), follower.clone(), legacy.clone());
        tasks.spawn(supervise("lease renewal", move || renewing.clone().keep_renewing()));
        tasks.spawn(supervise("purge log", move || tailing.clone().tail()));
        tasks.spawn(supervise("watch for release 0.1", move || watch.clone().keep_polling()));
        let deadline = Instant::now() + JOIN_TIMEOUT;
        while !follower.node.is_leased(Instant::now())
            && follower.renewals.lock().error.is_none()
            && Instant::now() < deadline
        {
            sleep(Duration::from_millis(2)).await;
        }
        Self { appender: Appender::of(redis, membership), legacy, follower, tasks: Mutex::new(tasks) }
    }

    /// Why the last renewal failed.
    pub(super) fn error(&self) -> Option<RedisError> {
        self.follower.renewals.lock().error.clone()
    }

    pub(super) fn fill_status(&self, status: &mut LogStatus) {
        let renewals = self.follower.renewals.lock();
        status.shared = true;
        status.behind = renewals.head.map_or(0, |head| head.seq.saturating_sub(status.position.seq));
        status.nodes = renewals.nodes;
        status.slow = renewals.is_refused;
        status.error = renewals.error.as_ref().map(RedisError::to_string);
    }

    pub(super) async fn leave(&self) {
        self.follower.node.leave();
        let mut tasks = std::mem::take(&mut *self.tasks.lock());
        tasks.shutdown().await;
        self.follower.membership.leave().await;
    }
}

impl Follower {
    /// The interval includes the round trip, so that a slow Redis leaves no gap between two leases.
    async fn keep_renewing(self: Arc<Self>) {
        let mut began = tokio::time::Instant::now();
        loop {
            let _ = timeout_at(began + RENEW_EVERY, self.renew_now.notified()).await;
            began = tokio::time::Instant::now();
            self.renew().await;
        }
    }

    async fn renew(&self) {
        let (speed, requested_at) = (self.renewals.lock().latency.speed(), Instant::now());
        let mut renewal = match self.membership.renew(Some(speed), self.node.position()).await {
            Ok(renewal) => renewal,
            Err(error) => {
                if self.renewals.lock().error.replace(error.clone()).is_none() {
                    tracing::warn!("the lease cannot be renewed, and ends within {LEASE:?}: {error}");
                }
                return;
            }
        };
        let round_trip = requested_at.elapsed();
        let is_calling = self.epochs.lock().is_calling();
        if is_calling {
            // The verdict must not rest on a poll from before the new epoch.
            self.legacy.poll().await;
        }
        // The node may be about to leave its epoch, and the report has to cover what it applied there.
        self.membership.record_seen(self.node.position());
        self.epochs.lock().on_renewal(&self.node, &mut renewal, &self.legacy);
        if renewal.has_lease {
            self.node.on_grant(Grant { head: renewal.head, requested_at, granted_at: renewal.now });
        }

        let mut renewals = self.renewals.lock();
        if !renewal.has_lease && !renewals.is_refused {
            tracing::warn!("Redis answers too slowly for this node to hold a lease");
        }
        (renewals.head, renewals.nodes) = (Some(renewal.head), renewal.nodes);
        (renewals.is_refused, renewals.error) = (!renewal.has_lease, None);
        renewals.latency.record(round_trip);
    }

    /// Reads and applies records forever. Each read also acknowledges the records applied since the previous one.
    async fn tail(self: Arc<Self>) {
        let mut redis = self.redis.dedicated().with_timeout(BLOCK + self.redis.config().timeout);
        let mut acknowledged = Position::default();
        loop {
            let applied = self.node.position();
            let member = (applied != acknowledged).then_some(self.membership.id.as_str());
            let Ok(records) = self.membership.stream.read(&mut redis, applied, member).await else {
                sleep(RETRY_AFTER).await;
                continue;
            };
            acknowledged = applied;
            let is_other_epoch = records.iter().any(|(at, _)| at.epoch != applied.epoch);
            for (at, record) in records {
                self.node.apply(at, record);
            }
            // The stream has moved to another epoch. Only a renewal may switch the node to it, because only that script
            // checks the server's replication id.
            if is_other_epoch && self.node.position() == applied {
                self.renew_now.notify_one();
                sleep(RETRY_AFTER).await;
            }
        }
    }
}
