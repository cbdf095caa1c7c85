mod client;

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::path::Path;

use levee_shared::{ConfigError, LogConfig, Networks, RedisConfig, RedisSettings};
use serde::Deserialize;

pub use self::client::ClientConfig;
use super::released::NEWER_KEY;
use super::route::RouteConfig;
pub use crate::app::cache::MemoryConfig;
pub use crate::app::downstream::tls::{CertificateFiles, TlsConfig};
use crate::app::observe::LogSettings;
use crate::app::route::guard::GuardConfig;
use crate::app::route::limit::{LimitConfig, LimitSettings};
use crate::app::server::Settings;
use crate::app::server::config::Config as Current;
pub use crate::app::server::config::{AdminConfig, ProcessConfig};
use crate::app::upstream::{UpstreamConfig, UpstreamSettings};

/// A file with a newer key is refused, as release 0.1 would refuse it, because this type cannot hold the key.
#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "Current")]
pub struct Config {
    pub listen: Vec<SocketAddr>,
    pub threads: Option<usize>,
    pub hit_lane: bool,
    pub trusted_proxies: Networks,
    pub tls: Option<TlsConfig>,
    pub process: ProcessConfig,
    pub admin: AdminConfig,
    pub log: LogConfig,
    pub memory: MemoryConfig,
    pub redis: Option<RedisConfig>,
    pub client: ClientConfig,
    pub upstreams: BTreeMap<String, UpstreamConfig>,
    pub guards: BTreeMap<String, GuardConfig>,
    pub limits: BTreeMap<String, LimitConfig>,
    pub routes: Vec<RouteConfig>,
}

/// Builds one of the two types from the other.
macro_rules! convert {
    ($config:expr => $to:ident, $upstream:expr, $redis:expr, $route:expr, $log:expr, $client:expr, $limit:expr $(, $rest:expr)?) => {{
        let config = $config;
        $to {
            listen: config.listen,
            threads: config.threads,
            hit_lane: config.hit_lane,
            trusted_proxies: config.trusted_proxies,
            tls: config.tls,
            process: config.process,
            admin: config.admin,
            log: $log(config.log),
            memory: config.memory,
            redis: config.redis.map($redis),
            client: $client(config.client),
            upstreams: config.upstreams.into_iter().map(|(name, upstream)| (name, $upstream(upstream))).collect(),
            guards: config.guards,
            limits: config.limits.into_iter().map(|(name, limit)| (name, $limit(limit))).collect(),
            routes: config.routes.into_iter().map($route).collect(),
            $(..$rest)?
        }
    }};
}

impl TryFrom<Current> for Config {
    type Error = &'static str;

    fn try_from(config: Current) -> Result<Self, Self::Error> {
        let is_released = config.upstreams.values().all(|upstream| *upstream == upstream.base.clone().into())
            && config.redis.iter().all(|redis| *redis == redis.base.clone().into())
            && config.routes.iter().all(|route| RouteConfig::try_from(route.clone()).is_ok())
            && ClientConfig::try_from(config.client).is_ok()
            && config.limits.values().all(|limit| *limit == limit.base.clone().into())
            && config.log.is_released()
            && config.acme.is_none()
            && config.purge_requests.is_none()
            && config.include.or(config.defaults).is_none();
        is_released.then(|| Self::of(config)).ok_or(NEWER_KEY)
    }
}

impl Default for Config {
    fn default() -> Self {
        Self::of(Current::default())
    }
}

impl Config {
    fn of(config: Current) -> Self {
        convert!(config => Self, |upstream: UpstreamSettings| upstream.base, |redis| redis.base, RouteConfig::of, |log: LogSettings| log.base(), ClientConfig::of, |limit: LimitSettings| limit.base)
    }

    pub(super) fn current(&self) -> Current {
        convert!(self.clone() => Current, UpstreamSettings::from, RedisSettings::from, |route| route.current(), LogSettings::from, |client: ClientConfig| client.current(), LimitSettings::from, Current::default())
    }

    pub fn load(path: &Path) -> Result<Self, ConfigError> {
        Self::try_from(Current::load(path)?).map_err(|cause| ConfigError::at(path, "upstreams", cause))
    }

    pub fn for_upstream(url: &str) -> anyhow::Result<Self> {
        Current::for_upstream(url).map(Self::of)
    }

    pub fn use_upstream(&mut self, url: &str) -> anyhow::Result<()> {
        let mut config = self.current();
        config.use_upstream(url)?;
        *self = Self::of(config);
        Ok(())
    }
}

impl Settings {
    pub fn load(&self) -> anyhow::Result<Config> {
        Config::try_from(self.to_config()?).map_err(anyhow::Error::msg)
    }
}
