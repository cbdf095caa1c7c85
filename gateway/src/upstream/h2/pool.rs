//! The HTTP/2 connections to one server. Each thread has its own, and opens another only when those are full.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use thread_local::ThreadLocal;

use super::connection::{Connection, StreamSlot};

#[derive(Default)]
pub(crate) struct Pool(ThreadLocal<ThreadPool>);

#[derive(Default)]
struct ThreadPool {
    connections: Mutex<Vec<Arc<Connection>>>,
    /// Held while connecting, so that a burst of requests waits for one connection instead of opening one each.
    connecting: tokio::sync::Mutex<()>,
}

impl Pool {
    /// A slot on a connection that is already open.
    pub(crate) fn take(&self) -> Option<StreamSlot> {
        let connections = self.0.get()?.connections.lock();
        connections.iter().find(|connection| connection.is_usable() && connection.has_room()).cloned().map(StreamSlot)
    }

    /// Runs `connect`, unless another request has meanwhile opened a connection with room.
    pub(crate) async fn open(
        &self,
        connect: impl Future<Output = io::Result<Arc<Connection>>>,
    ) -> io::Result<StreamSlot> {
        let pool = self.0.get_or_default();
        let _connecting = pool.connecting.lock().await;
        if let Some(slot) = self.take() {
            return Ok(slot);
        }
        let connection = connect.await?;
        pool.connections.lock().push(connection.clone());
        Ok(StreamSlot(connection))
    }

    /// Forgets the connections that are retired, closed or have been idle for too long.
    pub(crate) fn sweep(&self, idle_timeout: Duration) {
        for pool in self.0.iter() {
            pool.connections.lock().retain(|one| one.is_usable() && !one.has_been_idle_for(idle_timeout));
        }
    }
}
