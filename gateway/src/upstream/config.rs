//! Most keys of the `[upstreams.NAME]` table. `settings` has the others.

use std::path::Path;
use std::time::Duration;

use http::uri::{Authority, PathAndQuery};
use serde::Deserialize;

use super::address::Address;
use super::balance::Sticky;
use super::tls::UpstreamTls;

pub(super) const MAX_CONCURRENCY: usize = 1_000_000;

#[derive(Clone, Debug, Deserialize, PartialEq)]
#[serde(default, deny_unknown_fields)]
pub struct UpstreamConfig {
    /// `host:port`, `https://host:port` or `unix:/path`. Every address that a name resolves to is a server. Listing a
    /// server twice doubles its weight.
    pub servers: Vec<Address>,
    /// Servers that are used only while none of `servers` is up.
    pub backup: Vec<Address>,
    /// Chooses the server by a hash of this part of the request. Default: round robin.
    pub sticky: Option<Sticky>,
    /// How many other servers a failed request may be retried on, where a retry is safe. Default 2.
    pub retries: usize,
    /// The time limit for connecting, including the TLS handshake. Default 5 s.
    #[serde(with = "humantime_serde")]
    pub connect_timeout: Duration,
    /// The time limit for each read of a response. Default 60 s.
    #[serde(with = "humantime_serde")]
    pub read_timeout: Duration,
    /// The time limit for each write of a request. Default 60 s.
    #[serde(with = "humantime_serde")]
    pub write_timeout: Duration,
    /// How long an idle keep-alive connection stays open. Default 60 s.
    #[serde(with = "humantime_serde")]
    pub idle_timeout: Duration,
    /// The most idle connections that each thread keeps to each server. Default 256; 0 disables keep-alive.
    pub idle_connections: usize,
    /// How often names are resolved again. Default 5 s.
    #[serde(with = "humantime_serde")]
    pub resolve_interval: Duration,
    /// The most concurrent requests from this node to the upstream. Default 1024.
    pub max_in_flight: usize,
    /// How many requests may wait once `max_in_flight` is reached. Default 1024.
    pub queue: usize,
    /// How long a request may wait in that queue. Default 5 s.
    #[serde(with = "humantime_serde")]
    pub queue_timeout: Duration,
    /// Active health checks. Without them, a server is marked down when a connection to it fails, and up when one
    /// succeeds.
    pub health_check: Option<HealthCheck>,
    /// For `https://` servers.
    pub tls: UpstreamTls,
    /// The path at which each server reports its own statistics, for the dashboard. The request carries the admin
    /// token.
    pub stats: Option<String>,
}

#[derive(Clone, Debug, Deserialize, PartialEq)]
#[serde(default, deny_unknown_fields)]
pub struct HealthCheck {
    /// The path to GET. The check passes on a 2xx or 3xx status. Default `/`.
    pub path: String,
    /// The `Host` header. Default: the server as it is listed.
    pub host: Option<String>,
    /// Default 2 s.
    #[serde(with = "humantime_serde")]
    pub interval: Duration,
    /// Default 2 s.
    #[serde(with = "humantime_serde")]
    pub timeout: Duration,
    /// Consecutive failed checks that mark a server down. Default 2.
    pub fails: u32,
    /// Consecutive passed checks that mark it up again. Default 1.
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

    /// Resolves relative paths against the configuration file's folder.
    pub fn resolve_paths(&mut self, folder: &Path) {
        let sockets = self.servers.iter_mut().chain(&mut self.backup).filter_map(|address| match address {
            Address::Unix(path) => Some(path),
            Address::Tcp { .. } => None,
        });
        for path in sockets.chain(&mut self.tls.ca).chain(&mut self.tls.certificate).chain(&mut self.tls.key) {
            *path = folder.join(&*path);
        }
    }

    /// Checks the table, including the files named in `tls`. The error is the offending key and the cause.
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
        require((1..=MAX_CONCURRENCY).contains(&self.max_in_flight), "max_in_flight", "must be from 1 to 1000000")?;
        require(self.queue <= MAX_CONCURRENCY, "queue", "must be at most 1000000")?;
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

fn require(condition: bool, key: &'static str, cause: &str) -> Result<(), (&'static str, String)> {
    if condition { Ok(()) } else { Err((key, cause.to_owned())) }
}
