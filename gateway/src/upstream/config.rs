//! The `[upstreams.NAME]` table.

use std::path::Path;
use std::time::Duration;

use http::uri::{Authority, PathAndQuery};
use serde::Deserialize;

use super::address::Address;
use super::balance::Sticky;
use super::tls::UpstreamTls;

const MOST_IN_FLIGHT: usize = 1_000_000;

#[derive(Clone, Debug, Deserialize, PartialEq)]
#[serde(default, deny_unknown_fields)]
pub struct UpstreamConfig {
    /// `host:port`, `https://host:port` or `unix:/path`. A name stands for all its addresses, and a server that is
    /// listed twice gets twice the turns.
    pub servers: Vec<Address>,
    /// Servers that are used only while none of `servers` is up.
    pub backup: Vec<Address>,
    /// Chooses the server by a hash of this. Without it the servers take turns.
    pub sticky: Option<Sticky>,
    /// How many other servers a request may try, where that is safe. Default 2.
    pub retries: usize,
    /// For a connection, with its TLS handshake. Default 5 s.
    #[serde(with = "humantime_serde")]
    pub connect_timeout: Duration,
    /// The longest silence while a response is awaited or read. Default 60 s.
    #[serde(with = "humantime_serde")]
    pub read_timeout: Duration,
    /// The longest stall while a request is written. Default 60 s.
    #[serde(with = "humantime_serde")]
    pub write_timeout: Duration,
    /// How long an unused connection is kept. Default 60 s.
    #[serde(with = "humantime_serde")]
    pub idle_timeout: Duration,
    /// Unused connections that each thread keeps to each server. Default 256; 0 closes each after one request.
    pub idle_connections: usize,
    /// How often names are resolved again. Default 5 s.
    #[serde(with = "humantime_serde")]
    pub resolve_interval: Duration,
    /// Requests that this node has at the upstream at once. Default 1024.
    pub max_in_flight: usize,
    /// Requests that may wait for a place in flight. Default 1024.
    pub queue: usize,
    /// How long they may wait. Default 5 s.
    #[serde(with = "humantime_serde")]
    pub queue_timeout: Duration,
    /// Without one, a server is down from a failed connection until the next that succeeds.
    pub health_check: Option<HealthCheck>,
    /// For `https://` servers.
    pub tls: UpstreamTls,
    /// The path at which each server gives its own figures to the dashboard. It is sent the admin token.
    pub stats: Option<String>,
}

#[derive(Clone, Debug, Deserialize, PartialEq)]
#[serde(default, deny_unknown_fields)]
pub struct HealthCheck {
    /// A GET of this must answer 2xx or 3xx. Default `/`.
    pub path: String,
    /// The `Host` header. Default: the server as it is listed.
    pub host: Option<String>,
    /// Default 2 s.
    #[serde(with = "humantime_serde")]
    pub interval: Duration,
    /// Default 2 s.
    #[serde(with = "humantime_serde")]
    pub timeout: Duration,
    /// Failed checks in a row that take a server out. Default 2.
    pub fails: u32,
    /// Passed checks in a row that bring it back. Default 1.
    pub passes: u32,
}

impl Default for UpstreamConfig {
    fn default() -> Self {
        Self {
            servers: Vec::new(),
            backup: Vec::new(),
            sticky: None,
            retries: 2,
            connect_timeout: Duration::from_secs(5),
            read_timeout: Duration::from_secs(60),
            write_timeout: Duration::from_secs(60),
            idle_timeout: Duration::from_secs(60),
            idle_connections: 256,
            resolve_interval: Duration::from_secs(5),
            max_in_flight: 1024,
            queue: 1024,
            queue_timeout: Duration::from_secs(5),
            health_check: None,
            tls: UpstreamTls::default(),
            stats: None,
        }
    }
}

impl Default for HealthCheck {
    fn default() -> Self {
        let two_seconds = Duration::from_secs(2);
        Self { path: "/".into(), host: None, interval: two_seconds, timeout: two_seconds, fails: 2, passes: 1 }
    }
}

impl UpstreamConfig {
    pub fn from_url(url: &str) -> anyhow::Result<Self> {
        Ok(Self { servers: vec![url.parse().map_err(anyhow::Error::msg)?], ..Self::default() })
    }

    /// Makes relative paths start at the configuration file's folder.
    pub fn resolve_paths(&mut self, folder: &Path) {
        let sockets = self.servers.iter_mut().chain(&mut self.backup).filter_map(|address| match address {
            Address::Unix(path) => Some(path),
            Address::Tcp { .. } => None,
        });
        for path in sockets.chain(&mut self.tls.ca).chain(&mut self.tls.certificate).chain(&mut self.tls.key) {
            *path = folder.join(&*path);
        }
    }

    /// Also reads the files under `tls`.
    pub fn validate(&self) -> Result<(), (&'static str, String)> {
        require(!self.servers.is_empty(), "servers", "needs at least one server, such as \"127.0.0.1:8081\"")?;
        for (key, duration) in [
            ("connect_timeout", self.connect_timeout),
            ("read_timeout", self.read_timeout),
            ("write_timeout", self.write_timeout),
            ("idle_timeout", self.idle_timeout),
            ("resolve_interval", self.resolve_interval),
            ("queue_timeout", self.queue_timeout),
        ] {
            require(!duration.is_zero(), key, "must be longer than 0")?;
        }
        require((1..=MOST_IN_FLIGHT).contains(&self.max_in_flight), "max_in_flight", "must be from 1 to 1000000")?;
        require(self.queue <= MOST_IN_FLIGHT, "queue", "must be at most 1000000")?;
        require(self.stats.iter().all(|path| is_path(path)), "stats", "must be a path such as \"/internal/stats\"")?;
        if self.uses_tls() {
            self.tls.client_config()?;
        } else {
            require(self.tls == UpstreamTls::default(), "tls", "has no effect: no server starts with https://")?;
        }
        self.health_check.iter().try_for_each(HealthCheck::validate)
    }

    pub(super) fn uses_tls(&self) -> bool {
        self.servers.iter().chain(&self.backup).any(Address::is_tls)
    }
}

impl HealthCheck {
    fn validate(&self) -> Result<(), (&'static str, String)> {
        require(is_path(&self.path), "health_check.path", "must be a path such as \"/healthz\"")?;
        let is_host = self.host.iter().all(|host| host.parse::<Authority>().is_ok());
        require(is_host, "health_check.host", "must be a host such as \"app.example\"")?;
        require(!self.interval.is_zero(), "health_check.interval", "must be longer than 0")?;
        require(!self.timeout.is_zero(), "health_check.timeout", "must be longer than 0")?;
        require(self.fails > 0, "health_check.fails", "must be at least 1")?;
        require(self.passes > 0, "health_check.passes", "must be at least 1")
    }
}

fn is_path(text: &str) -> bool {
    text.starts_with('/') && text.parse::<PathAndQuery>().is_ok()
}

fn require(holds: bool, key: &'static str, cause: &str) -> Result<(), (&'static str, String)> {
    if holds { Ok(()) } else { Err((key, cause.to_owned())) }
}
