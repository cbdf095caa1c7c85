//! A node's two background tasks: one renews its lease, and the other tails the log and acknowledges each record.

use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};

use super::latency::LatencyMonitor;
use super::node::NodeState;
use super::stream::{BLOCK, Stream};
use super::{Appender, Audience, LEASE, LogStatus, Position};
use crate::Redis;

const RENEW_EVERY: Duration = Duration::from_millis(200);
const RETRY_AFTER: Duration = Duration::from_millis(50);
/// How long joining waits for the node to catch up with the log.
const JOIN_TIMEOUT: Duration = Duration::from_secs(5);

/// A node's membership of a log in Redis. Dropping it ends the tasks.
pub(super) struct Member {
    pub appender: Appender,
    follower: Arc<Follower>,
    tasks: Mutex<JoinSet<()>>,
}

/// The state that the two tasks share.
struct Follower {
    node: Arc<NodeState>,
    stream: Stream,
    /// A connection for renewals only, so that they never queue behind large cache entries.
    redis: Redis,
    /// This node's field in the log's state hash.
    lease_id: String,
    renewals: Mutex<RenewalStatus>,
    renew_now: Notify,
}

#[derive(Default)]
struct RenewalStatus {
    latency: LatencyMonitor,
    head: Option<Position>,
    nodes: u64,
    error: Option<String>,
}

impl Member {
    pub(super) async fn join(node: Arc<NodeState>, redis: Redis, audience: Audience) -> Self {
        let follower = Arc::new(Follower {
            node,
            stream: Stream::new(&redis, audience),
            redis: redis.dedicated(),
            lease_id: format!("lease:{:016x}", rand::random::<u64>()),
            renewals: Mutex::default(),
            renew_now: Notify::new(),
        });
        follower.renew().await;
        let mut tasks = JoinSet::new();
        tasks.spawn(follower.clone().keep_renewing());
        tasks.spawn(follower.clone().tail());
        let deadline = Instant::now() + JOIN_TIMEOUT;
        while !follower.node.is_leased(Instant::now())
            && follower.renewals.lock().error.is_none()
            && Instant::now() < deadline
        {
            sleep(Duration::from_millis(2)).await;
        }
        Self { appender: Appender::new(redis, audience), follower, tasks: Mutex::new(tasks) }
    }

    pub(super) fn fill_status(&self, status: &mut LogStatus) {
        let renewals = self.follower.renewals.lock();
        status.shared = true;
        status.behind = renewals.head.map_or(0, |head| head.seq.saturating_sub(status.position.seq));
        status.nodes = renewals.nodes;
        status.slow = renewals.latency.is_slow();
        status.error = renewals.error.clone();
    }

    pub(super) async fn leave(&self) {
        let Follower { node, stream, redis, lease_id, .. } = &*self.follower;
        node.leave();
        let mut tasks = std::mem::take(&mut *self.tasks.lock());
        tasks.shutdown().await;
        // If Redis is unreachable, the lease expires by itself.
        let _ = stream.release(&mut redis.clone(), lease_id).await;
    }
}

impl Follower {
    async fn keep_renewing(self: Arc<Self>) {
        loop {
            let _ = timeout(RENEW_EVERY, self.renew_now.notified()).await;
            self.renew().await;
        }
    }

    /// A slow node still runs the script, but takes no lease. That is how it notices a new epoch, and that it is fast
    /// again.
    async fn renew(&self) {
        let wants_lease = !self.renewals.lock().latency.is_slow();
        let requested_at = Instant::now();
        let reply = self.stream.renew(&mut self.redis.clone(), &self.lease_id, wants_lease, self.node.position()).await;
        if let Ok((head, _)) = reply {
            self.node.on_renewal(head, wants_lease.then_some(requested_at));
        }
        let mut renewals = self.renewals.lock();
        match reply {
            Ok((head, nodes)) => {
                if renewals.head.replace(head).is_some_and(|before| before.epoch != head.epoch) {
                    tracing::warn!(
                        "the purge log has a new epoch, as after a Redis restart, failover or flush: caches start cold"
                    );
                }
                renewals.nodes = nodes;
                renewals.error = None;
                renewals.latency.record(requested_at.elapsed());
                if wants_lease && renewals.latency.is_slow() {
                    tracing::warn!("Redis answers too slowly for this node to hold a lease");
                }
            }
            Err(error) => {
                if renewals.error.replace(error.to_string()).is_none() {
                    tracing::warn!("the lease cannot be renewed, and ends within {LEASE:?}: {error}");
                }
            }
        }
    }

    /// Reads and applies records forever. Each read also acknowledges the records applied since the previous one.
    async fn tail(self: Arc<Self>) {
        let mut redis = self.redis.dedicated().with_timeout(BLOCK + self.redis.config().timeout);
        let mut acknowledged = Position::default();
        loop {
            let applied = self.node.position();
            let lease_id = (applied != acknowledged).then_some(self.lease_id.as_str());
            let Ok(records) = self.stream.read(&mut redis, applied, lease_id).await else {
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
