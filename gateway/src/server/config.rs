//! The gateway's configuration file.

mod admin;
pub(super) mod certificates;
mod defaults;
mod include;
mod process;

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::path::Path;
use std::time::SystemTime;

use levee_shared::{ConfigError, Networks, RedisSettings};
use serde::Deserialize;
use serde::de::IgnoredAny;

pub use self::admin::AdminConfig;
pub use self::process::ProcessConfig;
use super::acme::AcmeConfig;
use crate::app::cache::{DiskConfig, MemoryConfig};
use crate::app::downstream::listeners::Role;
use crate::app::downstream::tls::{self, TlsConfig};
use crate::app::observe::LogSettings;
use crate::app::proxy::{ClientConfig, DatabaseConfig, ProxyConfig, PurgeRequestsConfig};
use crate::app::route::guard::GuardConfig;
use crate::app::route::limit::LimitSettings;
use crate::app::route::room::RoomConfig;
use crate::app::route::validate::{self, NamedTables};
use crate::app::route::{Pattern, RouteConfig, RouteTable, doubts, gaps};
use crate::app::upstream::{UpstreamConfig, UpstreamSettings};

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Config {
    /// One address or several, for plain HTTP.
    #[serde(deserialize_with = "tls::addresses")]
    pub listen: Vec<SocketAddr>,
    /// Worker threads. By default one per core.
    pub threads: Option<usize>,
    /// Enables the HTTP/1 fast path. Without it Pingora parses every request's head, which is slower but behaves the
    /// same.
    pub hit_lane: bool,
    /// The addresses and networks whose `X-Forwarded-*` headers are trusted.
    pub trusted_proxies: Networks,
    pub tls: Option<TlsConfig>,
    pub acme: Option<AcmeConfig>,
    pub process: ProcessConfig,
    pub admin: AdminConfig,
    pub log: LogSettings,
    pub memory: MemoryConfig,
    pub disk: Option<DiskConfig>,
    pub redis: Option<RedisSettings>,
    pub client: ClientConfig,
    pub purge_requests: Option<PurgeRequestsConfig>,
    pub upstreams: BTreeMap<String, UpstreamSettings>,
    pub guards: BTreeMap<String, GuardConfig>,
    pub limits: BTreeMap<String, LimitSettings>,
    pub databases: BTreeMap<String, DatabaseConfig>,
    pub rooms: BTreeMap<String, RoomConfig>,
    pub routes: Vec<RouteConfig>,
    /// What is valid but doubtful, each with its file and line.
    #[serde(skip)]
    pub warnings: Vec<String>,
    /// These two are used up before the file is read into this type. They are here for the advice on a mistyped key.
    pub include: Option<IgnoredAny>,
    pub defaults: Option<IgnoredAny>,
}

/// The dotted path of the offending key, and the cause.
type InvalidKey = (String, String);

impl Default for Config {
    fn default() -> Self {
        Self {
            listen: vec![SocketAddr::from(([127, 0, 0, 1], 8080))],
            threads: None,
            hit_lane: true,
            trusted_proxies: Networks::default(),
            tls: None,
            acme: None,
            process: ProcessConfig::default(),
            admin: AdminConfig::default(),
            log: LogSettings::default(),
            memory: MemoryConfig::default(),
            disk: None,
            redis: None,
            client: ClientConfig::default(),
            purge_requests: None,
            upstreams: BTreeMap::new(),
            guards: BTreeMap::new(),
            limits: BTreeMap::new(),
            databases: BTreeMap::new(),
            rooms: BTreeMap::new(),
            routes: Vec::new(),
            warnings: Vec::new(),
            include: None,
            defaults: None,
        }
    }
}

impl Config {
    pub(crate) fn load(path: &Path) -> Result<Self, ConfigError> {
        let files = include::read(path)?;
        let mut document = include::merge(&files)?;
        let mut config: Self = document.deserialize()?;
        config.resolve_paths(files.folder());
        let table = config.validate().map_err(|(key, cause)| document.error_at(&key, cause))?;
        config.warnings = document.warnings(config.doubts(&table)).iter().map(ConfigError::to_string).collect();
        Ok(config)
    }

    /// The configuration for `--upstream` without a file: one caching route to one origin.
    pub(crate) fn for_upstream(url: &str) -> anyhow::Result<Self> {
        let route = RouteConfig { upstream: Some("origin".into()), ..RouteConfig::default() };
        let upstreams = BTreeMap::from([("origin".into(), UpstreamConfig::from_url(url)?.into())]);
        Ok(Self { upstreams, routes: vec![route], ..Self::default() })
    }

    /// Points the file's one upstream at `url`.
    pub(crate) fn use_upstream(&mut self, url: &str) -> anyhow::Result<()> {
        let count = self.upstreams.len();
        let Some(upstream) = self.upstreams.values_mut().next().filter(|_| count == 1) else {
            anyhow::bail!("--upstream replaces the servers of a file's only upstream, but this file has {count}");
        };
        upstream.base.servers = UpstreamConfig::from_url(url)?.servers;
        Ok(())
    }

    /// Every address to listen on.
    pub(crate) fn listeners(&self) -> Vec<(Role, SocketAddr)> {
        let plain = self.listen.iter().map(|&address| (Role::Plain, address));
        let tls = self.tls.iter().flat_map(|tls| &tls.listen).map(|&address| (Role::Tls, address));
        plain.chain(tls).chain([(Role::Admin, self.admin.listen)]).collect()
    }

    /// The port in this node's name on the dashboard.
    pub(crate) fn first_port(&self) -> u16 {
        self.listen.first().unwrap_or(&self.admin.listen).port()
    }

    pub(crate) fn proxy_config(&self) -> ProxyConfig {
        let Self {
            hit_lane,
            trusted_proxies,
            log,
            memory,
            disk,
            redis,
            client,
            purge_requests,
            mut upstreams,
            guards,
            limits,
            databases,
            rooms,
            routes,
            ..
        } = self.clone();
        let auths = routes.iter().map(|route| &route.auth).chain(rooms.values().map(|room| &room.auth));
        for url in auths.filter_map(|auth| auth.as_ref()?.forward.as_ref()) {
            upstreams.entry(url.upstream_name(&self.upstreams)).or_insert_with(|| url.own_upstream().into());
        }
        ProxyConfig {
            acme_domains: self.acme.iter().flat_map(|acme| acme.domains.clone()).collect(),
            hit_lane,
            trusted_proxies,
            log,
            memory,
            disk,
            redis,
            client,
            purge_requests,
            upstreams,
            guards,
            limits,
            databases,
            rooms,
            routes,
        }
    }

    /// Paths in the file are relative to its folder.
    fn resolve_paths(&mut self, folder: &Path) {
        self.process.resolve_paths(folder);
        self.log.file = self.log.file.take().map(|file| folder.join(file));
        self.disk.iter_mut().for_each(|disk| disk.path = folder.join(&disk.path));
        self.tls.iter_mut().for_each(|tls| tls.resolve_paths(folder));
        self.acme.iter_mut().for_each(|acme| acme.resolve_paths(folder));
        self.redis.iter_mut().for_each(|redis| redis.base.resolve_paths(folder));
        self.upstreams.values_mut().for_each(|upstream| upstream.base.resolve_paths(folder));
        self.databases.values_mut().for_each(|database| database.folder = folder.into());
        self.rooms.values_mut().filter_map(|room| room.page.as_mut()).for_each(|page| *page = folder.join(&page));
        for RouteConfig { root, error_pages, auth, .. } in &mut self.routes {
            let htpasswd = auth.as_mut().and_then(|auth| auth.basic.as_mut());
            root.iter_mut().chain(error_pages.values_mut()).chain(htpasswd).for_each(|path| *path = folder.join(&path));
        }
    }

    fn doubts(&self, table: &RouteTable) -> Vec<InvalidKey> {
        let mut found = Vec::new();
        for (key, file, _) in certificates::all(self).into_iter().filter(|(.., valid)| valid.end < SystemTime::now()) {
            found.push((key, format!("{} has expired, so the other side will refuse it", file.display())));
        }
        for name in self.rooms.keys().filter(|name| !self.routes.iter().any(|route| route.room.as_ref() == Some(name)))
        {
            found.push((
                format!("rooms.{name}.rate"),
                format!("nobody waits in this room, because no route has room = {name:?}"),
            ));
        }
        for (index, route) in self.routes.iter().enumerate() {
            let doubts = doubts::of(route, &self.routes).into_iter().chain(gaps::find(route, &self.routes, table));
            found.extend(doubts.map(|(key, doubt)| (format!("routes.{index}.{key}"), doubt)));
        }
        found
    }

    /// Returns the table of its routes.
    fn validate(&self) -> Result<RouteTable, InvalidKey> {
        fn within(table: impl std::fmt::Display) -> impl FnOnce((&'static str, String)) -> InvalidKey {
            move |(key, cause)| (format!("{table}.{key}"), cause)
        }
        if self.threads.is_some_and(|threads| !(1..=1024).contains(&threads)) {
            return Err(("threads".into(), "must be from 1 to 1024".into()));
        }
        if self.listen.is_empty() && self.tls.is_none() {
            return Err(("listen".into(), "there is no address to listen on".into()));
        }
        self.process.validate().map_err(within("process"))?;
        self.memory.validate().map_err(within("memory"))?;
        self.disk.iter().try_for_each(DiskConfig::validate).map_err(within("disk"))?;
        self.client.validate().map_err(within("client"))?;
        if self.client.proxy_protocol && self.trusted_proxies == Networks::default() {
            return Err((
                "client.proxy_protocol".into(),
                "needs the load balancers' addresses in trusted_proxies".into(),
            ));
        }
        self.log.validate().map_err(within("log"))?;
        self.tls.iter().try_for_each(|tls| tls.validate_with(self.acme.is_some())).map_err(within("tls"))?;
        self.acme.iter().try_for_each(AcmeConfig::validate).map_err(within("acme"))?;
        if self.acme.is_some() && (self.tls.is_none() || self.listen.is_empty()) {
            return Err((
                "acme".into(),
                "needs `tls.listen` for the certificate, and `listen` for the challenges on port 80".into(),
            ));
        }
        self.redis.iter().try_for_each(|redis| redis.base.validate()).map_err(within("redis"))?;
        for (name, upstream) in &self.upstreams {
            upstream.validate().map_err(within(format!("upstreams.{name}")))?;
        }
        for (name, guard) in &self.guards {
            guard.validate().map_err(within(format!("guards.{name}")))?;
        }
        for (name, limit) in &self.limits {
            limit.validate().map_err(within(format!("limits.{name}")))?;
        }
        for (name, database) in &self.databases {
            database.validate(name, &self.guards).map_err(|(key, cause)| (format!("databases.{name}.{key}"), cause))?;
        }
        for (name, room) in &self.rooms {
            room.validate(name).map_err(within(format!("rooms.{name}")))?;
        }
        if self.routes.is_empty() {
            return Err(("routes".into(), "there is no route: add a [[routes]] table".into()));
        }
        let upstreams = self.upstreams.iter().map(|(name, upstream)| (name.clone(), upstream.base.clone())).collect();
        let limits = self.limits.iter().map(|(name, limit)| (name.clone(), limit.base.clone())).collect();
        let named = NamedTables { upstreams: &upstreams, guards: &self.guards, limits: &limits };
        let mut table = RouteTable::default();
        for (index, route) in self.routes.iter().enumerate() {
            let pattern = validate::route(route, &named).map_err(within(format!("routes.{index}")))?;
            self.check_references(route, &pattern).map_err(within(format!("routes.{index}")))?;
            table.add(index, route, &pattern).map_err(|other| {
                (
                    format!("routes.{index}.path"),
                    format!("the route {:?} matches the same requests", self.routes[other].label()),
                )
            })?;
        }
        Ok(table)
    }

    /// Checks the route against the tables that release 0.1 did not have, or had in another form.
    fn check_references(&self, route: &RouteConfig, pattern: &Pattern) -> Result<(), (&'static str, String)> {
        for name in &route.sync_databases {
            validate::look_up(&self.databases, name, "database").map_err(|cause| ("sync_databases", cause))?;
        }
        if let Some(name) = &route.room
            && validate::look_up(&self.rooms, name, "room").map_err(|cause| ("room", cause))?.source.is_some()
        {
            pattern
                .position_of(&route.room_parameter)
                .map_err(|cause| ("room", format!("{cause}, which chooses among the listed rooms")))?;
        }
        match route.limits.iter().find(|name| self.limits[*name].is_by_user) {
            Some(name) if !route.auth.as_ref().is_some_and(|auth| auth.knows_user()) => Err((
                "limits",
                format!("{name:?} counts by user, so the route needs auth.basic, or auth.forward with user_header"),
            )),
            _ => Ok(()),
        }
    }
}

#[cfg(test)]
mod tests;
