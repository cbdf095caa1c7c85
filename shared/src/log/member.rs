//! A node's two standing tasks: one renews its lease, the other tails the log and acknowledges it.

use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};

use super::latency::Pace;
use super::node::Node;
use super::stream::{BLOCK, Stream};
use super::{Appender, Audience, LEASE, LogStatus, Position};
use crate::Redis;

const RENEW_EVERY: Duration = Duration::from_millis(200);
const RETRY_AFTER: Duration = Duration::from_millis(50);
/// How long joining waits for the log to be read.
const CATCH_UP: Duration = Duration::from_secs(5);

/// The tasks end when this is dropped.
pub struct Member {
    pub appender: Appender,
    follower: Arc<Follower>,
    tasks: Mutex<JoinSet<()>>,
}

struct Follower {
    node: Arc<Node>,
    stream: Stream,
    /// For renewals only, so that they never queue behind entries.
    redis: Redis,
    lease: String,
    renewals: Mutex<Renewals>,
    renew_now: Notify,
}

#[derive(Default)]
struct Renewals {
    pace: Pace,
    head: Option<Position>,
    nodes: u64,
    error: Option<String>,
}

impl Member {
    pub async fn join(node: Arc<Node>, redis: Redis, audience: Audience) -> Self {
        let follower = Arc::new(Follower {
            node,
            stream: Stream::new(&redis, audience),
            redis: redis.dedicated(),
            lease: format!("lease:{:016x}", rand::random::<u64>()),
            renewals: Mutex::default(),
            renew_now: Notify::new(),
        });
        follower.renew().await;
        let mut tasks = JoinSet::new();
        tasks.spawn(follower.clone().keep_renewing());
        tasks.spawn(follower.clone().tail());
        let deadline = Instant::now() + CATCH_UP;
        while !follower.node.is_leased(Instant::now())
            && follower.renewals.lock().error.is_none()
            && Instant::now() < deadline
        {
            sleep(Duration::from_millis(2)).await;
        }
        Self { appender: Appender::new(redis, audience), follower, tasks: Mutex::new(tasks) }
    }

    pub fn describe(&self, status: &mut LogStatus) {
        let renewals = self.follower.renewals.lock();
        status.shared = true;
        status.behind = renewals.head.map_or(0, |head| head.seq.saturating_sub(status.position.seq));
        status.nodes = renewals.nodes;
        status.slow = renewals.pace.is_slow();
        status.error = renewals.error.clone();
    }

    pub async fn leave(&self) {
        let Follower { node, stream, redis, lease, .. } = &*self.follower;
        node.leave();
        let mut tasks = std::mem::take(&mut *self.tasks.lock());
        tasks.shutdown().await;
        // If Redis cannot be told, the lease runs out.
        let _ = stream.release(&mut redis.clone(), lease).await;
    }
}

impl Follower {
    async fn keep_renewing(self: Arc<Self>) {
        loop {
            let _ = timeout(RENEW_EVERY, self.renew_now.notified()).await;
            self.renew().await;
        }
    }

    /// A slow node still asks, without taking a lease: that is how it learns of new epochs and of its own recovery.
    async fn renew(&self) {
        let is_wanted = !self.renewals.lock().pace.is_slow();
        let asked = Instant::now();
        let answer = self.stream.renew(&mut self.redis.clone(), &self.lease, is_wanted, self.node.position()).await;
        if let Ok((head, _)) = answer {
            self.node.hear(head, is_wanted.then_some(asked));
        }
        let mut renewals = self.renewals.lock();
        match answer {
            Ok((head, nodes)) => {
                if renewals.head.replace(head).is_some_and(|before| before.epoch != head.epoch) {
                    tracing::warn!(
                        "the purge log has a new epoch, as after a Redis restart, failover or flush: caches start cold"
                    );
                }
                renewals.nodes = nodes;
                renewals.error = None;
                renewals.pace.note(asked.elapsed());
                if is_wanted && renewals.pace.is_slow() {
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

    async fn tail(self: Arc<Self>) {
        let mut redis = self.redis.dedicated().with_timeout(BLOCK + self.redis.config().timeout);
        let mut acknowledged = Position::default();
        loop {
            let applied = self.node.position();
            let lease = (applied != acknowledged).then_some(self.lease.as_str());
            let Ok(records) = self.stream.read(&mut redis, applied, lease).await else {
                sleep(RETRY_AFTER).await;
                continue;
            };
            acknowledged = applied;
            let is_other_epoch = records.iter().any(|(at, _)| at.epoch != applied.epoch);
            for (at, record) in records {
                self.node.apply(at, record);
            }
            // Only a renewal, which checks the server, may change the node's epoch.
            if is_other_epoch && self.node.position() == applied {
                self.renew_now.notify_one();
                sleep(RETRY_AFTER).await;
            }
        }
    }
}
