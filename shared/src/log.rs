//! The purge log, which tells every cache tier whether an entry is still valid.
//!
//! A purge deletes nothing. It appends a [`Record`] of cache groups to a Redis Stream, which every node tails. Each
//! entry carries a [`Stamp`]: the log's [`Position`] before the entry was fetched. The entry is valid as long as none
//! of its groups has been purged after that position.
//!
//! A node may rely on its copy of the log only while it holds a *lease*. A lease lasts one second and is renewed five
//! times a second. Redis records, with each lease, how far its holder has applied the log.
//!
//! # A purge, from append to acknowledgement
//!
//! 1. [`Appender::purge`] runs `append.lua`, which adds the record to the stream.
//! 2. On every node, the tailing task in [`member`] reads the record. The [`node`] applies it to its [`index`], and
//!    from then on [`PurgeLog::is_valid`] is false for the entries that it purges.
//! 3. Together with its next read, each node runs `acknowledge.lua`, which stores its new position with its lease.
//! 4. The appender polls Redis until the holder of every unexpired lease has reached the record. The purge is then
//!    *acknowledged*, and the call returns.
//!
//! A node that is frozen or cut off never acknowledges. The appender then waits out its lease, after which that node no
//! longer trusts its caches. It cannot use a new lease until it has caught up with the log.
//!
//! # When Redis restarts
//!
//! If Redis may have lost records, `epoch.lua` starts a new *epoch*. Every process then reports how far the old one had
//! got ([`membership`]). A node keeps its entries if this [`roll_call`] shows that it has missed no purge ([`epochs`]).
//! `docs/consistency.md` has the guarantees and their limits.

mod appender;
mod epochs;
mod index;
mod latency;
mod legacy;
mod member;
mod membership;
mod node;
mod position;
mod record;
mod roll_call;
mod stream;

use std::sync::Arc;
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};

pub use self::appender::{Appender, PurgeError};
use self::member::Member;
use self::node::NodeState;
pub use self::position::{Position, Stamp};
pub use self::record::{Audience, Event, Group, Record};
use crate::{Redis, RedisConfig, RedisFailure};

/// How long a node may serve from its caches after it asked Redis for a lease.
pub const LEASE: Duration = Duration::from_secs(1);

const RENEW_EVERY: Duration = Duration::from_millis(200);

/// A node remembers this many purged groups for each record that the log keeps.
const GROUPS_PER_RECORD: usize = 2;

/// One node's view of the purge log. Cheap to clone.
#[derive(Clone)]
pub struct PurgeLog {
    node: Arc<NodeState>,
    /// `None` for a log that is only in memory.
    member: Option<Arc<Member>>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct LogStatus {
    /// Whether the log is in Redis.
    pub shared: bool,
    pub position: Position,
    pub leased: bool,
    /// How many records this node has yet to apply, going by the log's head at the last renewal.
    pub behind: u64,
    /// How many nodes held a lease at the last renewal.
    pub nodes: u64,
    /// Whether the node gets no lease because Redis answers it slowly, and others quickly.
    pub slow: bool,
    /// Why the last renewal failed.
    pub error: Option<String>,
}

impl PurgeLog {
    /// A log for a single node without Redis. `on_event` runs before a record counts as applied, and must not purge.
    pub fn in_memory(on_event: impl Fn(Event) + Send + Sync + 'static) -> Self {
        let node = NodeState::new(GROUPS_PER_RECORD * RedisConfig::default().log_length, on_event);
        node.lease_forever();
        Self { node: Arc::new(node), member: None }
    }

    /// Joins the log in Redis. Returns once the node has a lease, or its first try for one has failed. Background tasks
    /// on the caller's runtime then renew the lease and tail the log. Every new epoch invalidates all entries.
    pub async fn join(redis: Redis, audience: Audience, on_event: impl Fn(Event) + Send + Sync + 'static) -> Self {
        Self::join_with(redis, audience, false, on_event).await
    }

    /// Like [`join`](Self::join), but with `roll_call` it keeps entries over a new epoch where that is safe. It fails if
    /// Redis answers, but refuses the log's scripts.
    #[doc(hidden)]
    pub async fn start(
        redis: Redis,
        audience: Audience,
        roll_call: bool,
        on_event: impl Fn(Event) + Send + Sync + 'static,
    ) -> Result<Self, RedisFailure> {
        let log = Self::join_with(redis, audience, roll_call, on_event).await;
        match log.member.as_ref().and_then(|member| member.error()) {
            // Passing conditions, such as `LOADING` and `CLUSTERDOWN`, have codes of their own.
            Some(error) if matches!(error.code(), Some("ERR" | "NOPERM")) => Err(RedisFailure::Misconfigured(format!(
                "Redis refuses the purge log's script. It must allow EVAL and EVALSHA, and INFO and TIME inside a \
                 script: {error}"
            ))),
            _ => Ok(log),
        }
    }

    async fn join_with(
        redis: Redis,
        audience: Audience,
        roll_call: bool,
        on_event: impl Fn(Event) + Send + Sync + 'static,
    ) -> Self {
        let node = Arc::new(NodeState::new(GROUPS_PER_RECORD * redis.config().log_length, on_event));
        Self { member: Some(Arc::new(Member::join(node.clone(), redis, audience, roll_call).await)), node }
    }

    /// Whether a process of release 0.1 that can append to this log has been running in the last few seconds.
    #[doc(hidden)]
    pub fn has_legacy_peer(&self) -> bool {
        self.member.as_ref().is_some_and(|member| member.legacy.has_seen_one_since(Instant::now()))
    }

    /// How far this node has applied the log. Read it before a fetch begins, and stamp the fetched entry with it.
    pub fn position(&self) -> Position {
        self.node.position()
    }

    /// Whether this node holds a lease at `now`, and so has applied every purge that was acknowledged before then.
    ///
    /// Call this before `is_valid`. In the other order, the node could catch up and gain a lease between the two calls,
    /// and the caller would trust a check that was made against an outdated log.
    pub fn is_leased(&self, now: Instant) -> bool {
        self.node.is_leased(now)
    }

    /// True unless, in the records that this node has applied, one of `groups` or everything was purged after the
    /// stamp.
    pub fn is_valid(&self, stamp: &Stamp, groups: &[Group]) -> bool {
        self.node.is_valid(stamp, groups)
    }

    /// Whether this node knows of a record that purges the entry. [`is_valid`](Self::is_valid) is also false where it
    /// cannot tell: after a trimmed log, a lost epoch, or a restart without Redis.
    pub fn has_purge_of(&self, stamp: &Stamp, groups: &[Group]) -> bool {
        self.node.has_purge_of(stamp, groups)
    }

    /// Appends the record, and returns its position once no node with a lease can serve what it purges.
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
