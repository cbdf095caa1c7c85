//! One server of an upstream: where it is, whether it is up, and its idle connections.

use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicUsize, Ordering};
use std::time::{Duration, Instant};
use std::{fmt, io};

use parking_lot::Mutex;
use pingora::protocols::l4::stream::Stream;
use rustix::io::Errno;
use serde::{Deserialize, Serialize};
use tokio::net::{TcpStream, UnixStream};

use super::address::Address;
use super::h2;
use super::pool::Pool;
use super::socket::Socket;

/// A failing server is logged at most this often.
const LOG_INTERVAL: Duration = Duration::from_secs(1);
/// A server that leaves this many requests in a row without a response counts as silent.
const MAX_UNANSWERED: u32 = 3;

/// One socket address of a configured server. A host name can resolve to several.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Endpoint {
    pub configured: Address,
    /// `None` for a Unix socket, and for a name that has not resolved yet.
    pub resolved: Option<SocketAddr>,
}

impl Endpoint {
    pub(super) async fn dial(&self) -> io::Result<Socket> {
        match (&self.configured, self.resolved) {
            (Address::Unix(path), _) => Ok(Socket::Right(Box::new(Stream::from(UnixStream::connect(path).await?)))),
            (Address::Tcp { .. }, Some(address)) => {
                let stream = TcpStream::connect(address).await?;
                stream.set_nodelay(true)?;
                Ok(Socket::Left(stream))
            }
            (Address::Tcp { .. }, None) => Err(io::Error::other("the name does not resolve")),
        }
    }
}

impl fmt::Display for Endpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.resolved {
            Some(address) if address.to_string() != self.configured.authority() => {
                write!(f, "{} ({})", self.configured, address.ip())
            }
            _ => self.configured.fmt(f),
        }
    }
}

pub(crate) struct Server {
    pub(super) endpoint: Endpoint,
    /// A hash of the endpoint, so it is the same on every node.
    pub id: u64,
    pub backup: bool,
    pub(super) weight: usize,
    /// The exchanges with it that are under way. They are counted only for `least_connections`.
    active: AtomicUsize,
    pub pool: Pool,
    pub(super) h2_pool: h2::Pool,
    upstream: String,
    up: AtomicBool,
    /// Requests in a row that it took and did not answer.
    unanswered: AtomicU32,
    /// It has answered since it was last probed for the dashboard.
    has_answered: AtomicBool,
    /// It is silent, and is due to get one client's request all the same.
    is_on_trial: AtomicBool,
    failures: Mutex<Failures>,
}

impl fmt::Display for Server {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.endpoint.fmt(f)
    }
}

/// Counts one exchange in [`Server::active`] until it is dropped.
pub(super) struct Active(Arc<Server>);

impl Active {
    pub(super) fn begin(server: &Arc<Server>) -> Self {
        server.active.fetch_add(1, Ordering::Relaxed);
        Self(server.clone())
    }
}

impl Drop for Active {
    fn drop(&mut self) {
        self.0.active.fetch_sub(1, Ordering::Relaxed);
    }
}

#[derive(Default)]
struct Failures {
    count: u64,
    last_error: Option<String>,
    logged_at: Option<Instant>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ServerStatus {
    pub address: String,
    pub up: bool,
    pub backup: bool,
    pub failures: u64,
    pub last_error: Option<String>,
}

impl Server {
    pub(super) fn new(upstream: &str, endpoint: Endpoint, backup: bool, weight: usize, pool: Pool) -> Self {
        Self {
            id: stable_hash(endpoint.to_string().as_bytes()),
            endpoint,
            backup,
            weight,
            active: AtomicUsize::new(0),
            pool,
            h2_pool: h2::Pool::default(),
            upstream: upstream.to_owned(),
            up: AtomicBool::new(true),
            unanswered: AtomicU32::new(0),
            has_answered: AtomicBool::new(false),
            is_on_trial: AtomicBool::new(false),
            failures: Mutex::default(),
        }
    }

    pub(super) fn active(&self) -> usize {
        self.active.load(Ordering::Relaxed)
    }

    pub(super) fn is_up(&self) -> bool {
        self.up.load(Ordering::Relaxed)
    }

    /// Whether it was marked down for not answering. That it accepts a connection then proves nothing.
    pub(super) fn is_silent(&self) -> bool {
        self.unanswered.load(Ordering::Relaxed) >= MAX_UNANSWERED
    }

    pub(super) fn begin_trial(&self) {
        self.is_on_trial.store(true, Ordering::Relaxed);
    }

    /// True once for each [`begin_trial`](Self::begin_trial).
    pub(super) fn take_trial(&self) -> bool {
        !self.is_up() && self.is_on_trial.swap(false, Ordering::Relaxed)
    }

    /// Whether it has answered since the last call.
    pub(super) fn take_has_answered(&self) -> bool {
        self.has_answered.swap(false, Ordering::Relaxed)
    }

    pub(super) fn record_response(&self) {
        // Read first, so that the threads do not all write to one cache line.
        if !self.has_answered.load(Ordering::Relaxed) {
            self.has_answered.store(true, Ordering::Relaxed);
        }
        if self.unanswered.load(Ordering::Relaxed) > 0 && self.unanswered.swap(0, Ordering::Relaxed) >= MAX_UNANSWERED {
            self.mark_up();
        }
    }

    pub(super) fn record_no_response(&self, cause: &str) {
        self.unanswered.fetch_add(1, Ordering::Relaxed);
        if self.is_silent() { self.mark_down(cause) } else { self.record_failure(cause) }
    }

    pub(crate) fn record_connect_error(&self, error: &io::Error) {
        if is_local_shortage(error) {
            self.record_failure(&format!("this node cannot open a connection: {error}"));
        } else {
            self.mark_down(&error.to_string());
        }
    }

    pub(crate) fn mark_up(&self) {
        if !self.is_up() && !self.up.swap(true, Ordering::Relaxed) {
            tracing::info!(upstream = self.upstream, server = %self.endpoint, "server is up again");
        }
    }

    pub(crate) fn mark_down(&self, cause: &str) {
        if self.up.swap(false, Ordering::Relaxed) {
            tracing::warn!(upstream = self.upstream, server = %self.endpoint, cause, "server is down");
        }
        self.record_failure(cause);
    }

    pub(crate) fn record_failure(&self, cause: &str) {
        let mut failures = self.failures.lock();
        failures.count += 1;
        failures.last_error = Some(cause.to_owned());
        if self.is_up() && failures.logged_at.is_none_or(|at| at.elapsed() >= LOG_INTERVAL) {
            failures.logged_at = Some(Instant::now());
            tracing::warn!(upstream = self.upstream, server = %self.endpoint, cause, "request failed");
        }
    }

    pub(super) fn status(&self) -> ServerStatus {
        let failures = self.failures.lock();
        ServerStatus {
            address: self.endpoint.to_string(),
            up: self.is_up(),
            backup: self.backup,
            failures: failures.count,
            last_error: failures.last_error.clone(),
        }
    }
}

/// Whether this node has run out of file descriptors or memory, which says nothing about the server.
pub(super) fn is_local_shortage(error: &io::Error) -> bool {
    matches!(Errno::from_io_error(error), Some(Errno::MFILE | Errno::NFILE | Errno::NOBUFS | Errno::NOMEM))
}

/// A hash that is the same on every node and in every release, so that the whole fleet picks the same server for a
/// client.
pub(super) fn stable_hash(bytes: &[u8]) -> u64 {
    let mut first = [0; 8];
    first.copy_from_slice(&blake3::hash(bytes).as_bytes()[..8]);
    u64::from_le_bytes(first)
}
