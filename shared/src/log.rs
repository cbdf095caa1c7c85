//! The purge log: every tier asks it whether an entry still holds. `docs/consistency.md` explains the rules.

mod appender;
mod index;
mod latency;
mod member;
mod node;
mod position;
mod record;
mod stream;

use std::sync::Arc;
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};

pub use self::appender::{Appender, PurgeError};
use self::member::Member;
use self::node::NodeState;
pub use self::position::{Position, Stamp};
pub use self::record::{Audience, Event, Group, Record};
use crate::{Redis, RedisConfig};

/// How long a node may serve from its caches without hearing from Redis.
pub const LEASE: Duration = Duration::from_secs(1);

/// A node remembers this many purged groups for each record that the log keeps.
const GROUPS_PER_RECORD: usize = 2;

/// A cheap handle to one node's view of the log.
#[derive(Clone)]
pub struct PurgeLog {
    node: Arc<NodeState>,
    member: Option<Arc<Member>>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct LogStatus {
    /// Whether the log is in Redis.
    pub shared: bool,
    pub position: Position,
    pub leased: bool,
    /// Records that the last renewal told of and that are not applied yet.
    pub behind: u64,
    /// The nodes that held a lease at the last renewal.
    pub nodes: u64,
    /// Whether the node has stopped renewing because Redis answers it slowly.
    pub slow: bool,
    /// Why the last renewal failed.
    pub error: Option<String>,
}

impl PurgeLog {
    /// A log for a node that is alone. `on_event` runs before a record counts as applied, and must not purge.
    pub fn in_memory(on_event: impl Fn(Event) + Send + Sync + 'static) -> Self {
        let node = NodeState::new(GROUPS_PER_RECORD * RedisConfig::default().log_length, on_event);
        node.lease_forever();
        Self { node: Arc::new(node), member: None }
    }

    /// Returns with a lease, or after one failed try for it. The tasks that keep trying run on the caller's runtime.
    pub async fn join(redis: Redis, audience: Audience, on_event: impl Fn(Event) + Send + Sync + 'static) -> Self {
        let node = Arc::new(NodeState::new(GROUPS_PER_RECORD * redis.config().log_length, on_event));
        Self { member: Some(Arc::new(Member::join(node.clone(), redis, audience).await)), node }
    }

    /// Take it before a fetch begins, and stamp the result with it.
    pub fn position(&self) -> Position {
        self.node.position()
    }

    /// Whether this node has applied every purge acknowledged before `now`. Ask this first and `is_valid` second: the
    /// other way round, a lease that arrives in between would vouch for a verdict reached without it.
    pub fn is_leased(&self, now: Instant) -> bool {
        self.node.is_leased(now)
    }

    /// Whether, as far as this node has read, neither one of the groups nor everything was purged after the stamp.
    pub fn is_valid(&self, stamp: &Stamp, groups: &[Group]) -> bool {
        self.node.is_valid(stamp, groups)
    }

    /// Returns the record's position once no node with a lease can serve what it purges.
    pub async fn purge(&self, record: &Record) -> Result<Position, PurgeError> {
        match &self.member {
            _ if record.is_empty() => Ok(self.position()),
            Some(member) => member.appender.purge(record).await,
            None => Ok(self.node.append(record)),
        }
    }

    pub fn status(&self) -> LogStatus {
        let (position, leased) = (self.position(), self.is_leased(Instant::now()));
        let mut status = LogStatus { shared: false, position, leased, behind: 0, nodes: 1, slow: false, error: None };
        if let Some(member) = &self.member {
            member.fill_status(&mut status);
        }
        status
    }

    /// Gives up the lease, so that no purge waits for this node.
    pub async fn leave(&self) {
        if let Some(member) = &self.member {
            member.leave().await;
        }
    }
}
