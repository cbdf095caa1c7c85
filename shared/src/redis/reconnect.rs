//! One connection, opened on first use and replaced when it fails.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use futures::FutureExt;
use futures::future::{BoxFuture, Shared};
use parking_lot::Mutex;

use super::RedisFailure;
use super::health::Health;
use super::topology::{Connection, Topology};

/// The least time for which a Cluster connection is kept. Replacing one opens many sockets, and commands for a dead
/// shard keep failing until its failover, so without this each of them would cause a reconnect.
const CLUSTER_RECONNECTS_AFTER: Duration = Duration::from_millis(200);

/// Holds the current connection, and opens a new one when that is no longer usable.
#[derive(Default)]
pub(super) struct Reconnector(Mutex<Option<Arc<SharedConnection>>>);

/// A multiplexed connection that concurrent commands share. It may still be connecting.
pub(super) struct SharedConnection {
    connection: Shared<BoxFuture<'static, Result<Connection, RedisFailure>>>,
    generation: u64,
    keep_until: Instant,
    retired: AtomicBool,
    /// Counts replies, so that a command that timed out can tell a busy server from a dead one.
    replies: AtomicU64,
}

impl Reconnector {
    pub(super) fn current(&self, health: &Arc<Health>) -> Arc<SharedConnection> {
        let mut current = self.0.lock();
        match &*current {
            Some(shared) if shared.is_usable(health) => shared.clone(),
            _ => current.insert(Arc::new(SharedConnection::open(health.clone()))).clone(),
        }
    }
}

impl SharedConnection {
    fn open(health: Arc<Health>) -> Self {
        let generation = health.generation();
        let grace =
            if matches!(health.topology, Topology::Cluster { .. }) { CLUSTER_RECONNECTS_AFTER } else { Duration::ZERO };
        // Spawned, because connecting may take longer than any one caller waits.
        let connecting = tokio::spawn(async move { health.connect().await });
        let connection =
            connecting.map(|done| done.unwrap_or_else(|error| Err(RedisFailure::Unreachable(error.to_string()))));
        Self {
            connection: connection.boxed().shared(),
            generation,
            keep_until: Instant::now() + grace,
            retired: AtomicBool::new(false),
            replies: AtomicU64::new(0),
        }
    }

    fn is_usable(&self, health: &Health) -> bool {
        self.generation == health.generation() && !(self.retired.load(Relaxed) && Instant::now() >= self.keep_until)
    }

    pub(super) async fn connected(&self) -> Result<Connection, RedisFailure> {
        let connection = match self.connection.peek() {
            Some(connection) => connection.clone(),
            None => self.connection.clone().await,
        };
        connection.inspect_err(|_| self.retire())
    }

    pub(super) fn is_connected(&self) -> bool {
        self.connection.peek().is_some()
    }

    /// Marks the connection for replacement. Commands in progress keep using it.
    pub(super) fn retire(&self) {
        self.retired.store(true, Relaxed);
    }

    pub(super) fn count_reply(&self) {
        self.replies.fetch_add(1, Relaxed);
    }

    pub(super) fn replies(&self) -> u64 {
        self.replies.load(Relaxed)
    }
}
