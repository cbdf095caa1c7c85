//! The part of the configuration that serving requests depends on.

use std::collections::BTreeMap;
use std::time::Duration;

use bytesize::ByteSize;
use levee_shared::{Networks, RedisSettings};
use serde::Deserialize;

use super::databases::DatabaseConfig;
use crate::app::cache::{DiskConfig, MemoryConfig};
use crate::app::observe::LogSettings;
use crate::app::route::RouteConfig;
use crate::app::route::guard::GuardConfig;
use crate::app::route::limit::LimitSettings;
use crate::app::route::room::RoomConfig;
use crate::app::upstream::UpstreamSettings;

/// The configuration file's keys of the same names, already validated. Listeners and threads are not part of it.
pub(crate) struct ProxyConfig {
    pub hit_lane: bool,
    pub trusted_proxies: Networks,
    pub log: LogSettings,
    pub memory: MemoryConfig,
    pub disk: Option<DiskConfig>,
    pub redis: Option<RedisSettings>,
    pub client: ClientConfig,
    pub purge_requests: Option<PurgeRequestsConfig>,
    /// The `domains` of `[acme]`.
    pub acme_domains: Vec<String>,
    pub upstreams: BTreeMap<String, UpstreamSettings>,
    pub guards: BTreeMap<String, GuardConfig>,
    pub limits: BTreeMap<String, LimitSettings>,
    pub databases: BTreeMap<String, DatabaseConfig>,
    pub rooms: BTreeMap<String, RoomConfig>,
    pub routes: Vec<RouteConfig>,
}

/// The `[purge_requests]` table. With it, Levee itself answers `PURGE`, `BAN` and `PURGEKEYS`.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct PurgeRequestsConfig {
    /// The clients that may purge.
    pub allow: Networks,
}

/// The `[client]` table: what a client may send, and how long it may take.
#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct ClientConfig {
    /// Whether a connection from one of `trusted_proxies` begins with a PROXY protocol header.
    pub proxy_protocol: bool,
    /// The request line and all headers together. A larger one gets 431.
    pub max_header_size: ByteSize,
    /// The path and query. A larger one gets 414.
    pub max_url_size: ByteSize,
    /// A larger request body gets 413.
    pub max_body_size: ByteSize,
    /// For a whole request head, from its first byte or from connecting.
    #[serde(with = "humantime_serde")]
    pub header_timeout: Duration,
    /// Between two chunks of a request body or a WebSocket.
    #[serde(with = "humantime_serde")]
    pub body_timeout: Duration,
    /// For a client to accept the next chunk of a response.
    #[serde(with = "humantime_serde")]
    pub send_timeout: Duration,
    /// Between two requests on a connection.
    #[serde(with = "humantime_serde")]
    pub idle_timeout: Duration,
}

impl Default for ClientConfig {
    fn default() -> Self {
        Self {
            proxy_protocol: false,
            max_header_size: ByteSize::kib(32),
            max_url_size: ByteSize::kib(8),
            max_body_size: ByteSize::gib(4),
            header_timeout: Duration::from_secs(20),
            body_timeout: Duration::from_secs(60),
            send_timeout: Duration::from_secs(60),
            idle_timeout: Duration::from_secs(75),
        }
    }
}

impl ClientConfig {
    pub(crate) fn validate(&self) -> Result<(), (&'static str, String)> {
        if !(ByteSize::kib(1)..=ByteSize::kib(512)).contains(&self.max_header_size) {
            return Err(("max_header_size", "must be from 1 KiB to 512 KiB".into()));
        }
        if !(ByteSize::b(64)..=ByteSize::kib(60)).contains(&self.max_url_size) {
            return Err(("max_url_size", "must be from 64 B to 60 KiB".into()));
        }
        let timeouts = [
            ("header_timeout", self.header_timeout),
            ("body_timeout", self.body_timeout),
            ("send_timeout", self.send_timeout),
            ("idle_timeout", self.idle_timeout),
        ];
        match timeouts.into_iter().find(|(_, timeout)| timeout.is_zero() || timeout.as_secs() > 7 * 86_400) {
            Some((key, _)) => Err((key, "must be more than zero and at most a week".into())),
            None => Ok(()),
        }
    }
}
