//! One server of an upstream: where it is, whether it is up, and its idle connections.

use std::net::SocketAddr;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};
use std::{fmt, io};

use parking_lot::Mutex;
use pingora::protocols::l4::stream::Stream;
use serde::{Deserialize, Serialize};
use tokio::net::{TcpStream, UnixStream};

use super::address::Address;
use super::h2;
use super::pool::Pool;
use super::socket::Socket;

/// A failing server is logged at most this often.
const LOG_INTERVAL: Duration = Duration::from_secs(1);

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
    pub pool: Pool,
    pub(super) h2_pool: h2::Pool,
    upstream: String,
    up: AtomicBool,
    failures: Mutex<Failures>,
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
    pub(super) fn new(upstream: &str, endpoint: Endpoint, backup: bool, pool: Pool) -> Self {
        Self {
            id: stable_hash(endpoint.to_string().as_bytes()),
            endpoint,
            backup,
            pool,
            h2_pool: h2::Pool::default(),
            upstream: upstream.to_owned(),
            up: AtomicBool::new(true),
            failures: Mutex::default(),
        }
    }

    pub(super) fn is_up(&self) -> bool {
        self.up.load(Ordering::Relaxed)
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

/// A hash that is the same on every node and in every release, so that the whole fleet picks the same server for a
/// client.
pub(super) fn stable_hash(bytes: &[u8]) -> u64 {
    let mut first = [0; 8];
    first.copy_from_slice(&blake3::hash(bytes).as_bytes()[..8]);
    u64::from_le_bytes(first)
}
