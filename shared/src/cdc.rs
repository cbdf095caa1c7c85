//! Change data capture: follows a database's replication stream, and hands the changed rows to a function that purges.
//!
//! Every node runs a [`Follower`]. The one that holds the lock in Redis is the leader (`election`), and runs a `session`:
//!
//! 1. It reads committed transactions from the stream into a `batch`.
//! 2. It waits until they are visible to queries. A database streams a transaction a moment before that, and a purge in
//!    between would let the old row be cached again.
//! 3. It purges, and only then moves the `checkpoint`, from which the next leader resumes.
//!
//! To `sync`, any node asks the database how far its log has got, and waits until the checkpoint is past that.
//! `docs/databases.md` has the guarantees and their limits.

mod batch;
mod checkpoint;
mod database;
mod election;
mod finding;
#[cfg(feature = "fuzzing")]
#[doc(hidden)]
pub mod fuzzing;
mod lag;
mod mysql;
mod postgres;
mod session;
mod source;
mod state;
mod sync;
mod tls;
mod url;

use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::future::BoxFuture;
use serde::{Deserialize, Serialize};
use tokio::runtime::Handle;
use tokio::time::timeout;
use tokio_util::sync::{CancellationToken, DropGuard};
use tokio_util::task::TaskTracker;

pub use self::batch::{Changes, Row, RowChange};
pub use self::database::check;
pub use self::finding::{Finding, Severity};
pub use self::postgres::drop_slot;
pub use self::source::{Source, Table};
use self::state::Shared;
pub use self::url::{DatabaseUrl, Engine};
use crate::{Redis, restart_on_panic, supervise};

/// A database that never answers must not keep a node out of service.
const MAX_FIRST_ATTEMPT: Duration = Duration::from_secs(10);
/// Long enough for a dead leader to be replaced.
const MAX_LAG: Duration = Duration::from_secs(5);

/// Purges what has changed, and returns once that is acknowledged.
pub type PurgeFn = Box<dyn Fn(Changes) -> BoxFuture<'static, anyhow::Result<()>> + Send + Sync>;

/// One node's part in following one database. Dropping it stops its tasks.
pub struct Follower {
    shared: Arc<Shared>,
    started: Instant,
    election: TaskTracker,
    resigned: CancellationToken,
    _stop_on_drop: DropGuard,
}

/// Nodes of different releases read each other's, so field names must not change.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct FollowerStatus {
    pub name: String,
    /// Whether this node is the one that reads the stream.
    pub is_leader: bool,
    /// Whether the leader is reading it, and this node can ask the database.
    pub is_following: bool,
    /// Whether this node can ask the database, which is then probably taking writes.
    pub is_reachable: bool,
    /// For how long a commit may have gone unpurged.
    pub lag_seconds: f64,
    /// The size of the log that is yet to be followed, if it is known.
    pub lag_bytes: Option<u64>,
    /// What this node has purged as the leader: rows, and whole tables.
    pub rows: u64,
    pub table_purges: u64,
    pub syncs: u64,
    pub failed_syncs: u64,
    pub error: Option<String>,
    /// What is wrong with the database's set-up without stopping the follower.
    pub findings: Vec<Finding>,
}

impl FollowerStatus {
    /// Why changes are not being purged, or only late.
    pub fn trouble(&self) -> Option<String> {
        let is_behind = self.lag_seconds > MAX_LAG.as_secs_f64();
        self.error.clone().or_else(|| is_behind.then(|| format!("the follower is over {MAX_LAG:?} behind")))
    }
}

impl Follower {
    /// `key` names the lock and the checkpoint in Redis. Without Redis this node always leads. It resumes from
    /// the checkpoint of `previous`, the follower that it replaces.
    pub fn start(
        source: Source,
        redis: Option<Redis>,
        key: &str,
        purge: PurgeFn,
        previous: Option<&Self>,
        runtime: &Handle,
    ) -> Self {
        let shared = Arc::new(Shared::new(source, redis, key, purge));
        shared.progress.send_modify(|progress| progress.checkpoint = previous.and_then(|it| it.shared.checkpoint()));
        let (election, stop) = (TaskTracker::new(), CancellationToken::new());
        let resigned = stop.child_token();
        let (elected, token) = (shared.clone(), resigned.clone());
        let elect = async move { restart_on_panic("database follower", || election::run(&elected, &token)).await };
        election.spawn_on(elect, runtime);
        election.close();
        let serving = shared.clone();
        let serve = async move { supervise("database syncs", || sync::serve(&serving)).await };
        runtime.spawn(stop.clone().run_until_cancelled_owned(serve));
        Self { shared, started: Instant::now(), election, resigned, _stop_on_drop: stop.drop_guard() }
    }

    /// Returns once everything that was committed before the call is purged. The error says why that took too long.
    pub async fn sync(&self, limit: Duration) -> Result<(), String> {
        let too_slow = |_| {
            let cause = self.status().error.unwrap_or_else(|| "its changes are not purged yet".into());
            Err(format!("no sync within {limit:?}: {cause}"))
        };
        let synced = match self.shared.outage_longer_than(limit) {
            Some(cause) => Err(cause),
            None => timeout(limit, sync::sync(&self.shared)).await.unwrap_or_else(too_slow),
        };
        self.shared.count_sync(synced.is_ok());
        synced.map_err(|cause| format!("database {}: {cause}", self.shared.source.name))
    }

    /// Whether the first attempt to follow, by this node or the leader, has succeeded or failed.
    pub fn has_tried(&self) -> bool {
        self.shared.has_tried() || self.started.elapsed() > MAX_FIRST_ATTEMPT
    }

    pub fn status(&self) -> FollowerStatus {
        self.shared.status()
    }

    /// Gives up the lead for good, so that another node takes over at once. Syncs go on working through that node.
    pub async fn resign(&self) {
        self.resigned.cancel();
        self.election.wait().await;
    }
}
