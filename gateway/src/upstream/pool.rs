//! The pool of idle HTTP/1 connections to one server. Each thread has its own, so that a socket is only used by the
//! runtime that polls it.
//!
//! Pingora's pool is not used, because it is shared by all threads, and spawns a task and makes a system call for every
//! reuse.

use std::time::{Duration, Instant};

use bytes::BytesMut;
use futures::FutureExt;
use parking_lot::Mutex;
use thread_local::ThreadLocal;
use tokio::io::AsyncReadExt;

use super::connection_auth::ConnectionId;
use super::socket::Socket;
use crate::app::http::{Timer, WriteBuffer};

/// How long an idle connection counts as recent. This is below the keep-alive timeout of common servers, of which
/// Gunicorn's 2 s is among the shortest.
const RECENT: Duration = Duration::from_secs(1);

/// Which idle connections a request may take.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Reuse {
    Any,
    /// For a request that cannot be retried: only a recently used connection, which the server is not about to close as
    /// idle.
    Recent,
    /// Only the connection on which this client's NTLM or Negotiate handshake is under way.
    Reserved(ConnectionId),
}

pub(crate) struct Pool {
    /// Oldest first. Only `sweep` locks another thread's list.
    idle: ThreadLocal<Mutex<Vec<IdleConnection>>>,
    capacity: usize,
}

/// A connection with what it keeps from one request to the next.
pub(crate) struct Connection {
    pub stream: Socket,
    pub(super) input: BytesMut,
    pub(super) output: WriteBuffer,
    pub(super) timer: Timer,
}

struct IdleConnection {
    connection: Connection,
    since: Instant,
    /// The client connection that it is reserved for, if any.
    owner: Option<ConnectionId>,
}

impl Connection {
    pub(crate) fn new(stream: Socket) -> Self {
        Self { stream, input: BytesMut::new(), output: WriteBuffer::default(), timer: Timer::default() }
    }
}

impl IdleConnection {
    /// False if the server has closed the connection or sent unexpected data. Usually this needs no system call.
    fn is_usable(&mut self) -> bool {
        tokio::task::unconstrained(self.connection.stream.read(&mut [0])).now_or_never().is_none()
    }
}

impl Pool {
    pub(super) fn new(capacity: usize) -> Self {
        Self { idle: ThreadLocal::new(), capacity }
    }

    pub(crate) fn take(&self, reuse: Reuse) -> Option<Connection> {
        let mut idle = self.idle.get()?.lock();
        let owner = if let Reuse::Reserved(owner) = reuse { Some(owner) } else { None };
        while let Some(index) = idle.iter().rposition(|connection| connection.owner == owner) {
            if reuse == Reuse::Recent && idle[index].since.elapsed() >= RECENT {
                break;
            }
            let mut newest = idle.remove(index);
            if newest.is_usable() {
                return Some(newest.connection);
            }
        }
        None
    }

    pub(crate) fn put(&self, connection: Connection, owner: Option<ConnectionId>) {
        let mut idle = self.idle.get_or_default().lock();
        idle.push(IdleConnection { connection, since: Instant::now(), owner });
        if idle.len() > self.capacity {
            idle.remove(0);
        }
    }

    /// Closes the connections that have been idle for too long, or that the server has closed.
    pub(super) fn sweep(&self, idle_timeout: Duration) {
        for idle in self.idle.iter() {
            let mut idle = idle.lock();
            let expired: Vec<_> = idle
                .extract_if(.., |connection| connection.since.elapsed() >= idle_timeout || !connection.is_usable())
                .collect();
            // Closing takes system calls, so release the lock first. Otherwise the worker thread could block on it.
            drop(idle);
            drop(expired);
        }
    }
}
