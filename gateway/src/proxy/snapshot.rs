//! One loaded configuration. A reload builds a new snapshot, and requests in flight finish on the old one.

use std::collections::BTreeMap;
use std::sync::Arc;

use levee_shared::{AdminToken, Redis};

use super::challenges::Challenges;
use super::config::ProxyConfig;
use super::databases::Databases;
use super::read_through::ReadThroughCache;
use crate::app::cache::Purger;
use crate::app::observe::Observer;
use crate::app::route::files::CompressedFiles;
use crate::app::route::guard::Guards;
use crate::app::route::limit::Limit;
use crate::app::route::room::Rooms;
use crate::app::route::touch::Touch;
use crate::app::route::{RouteResources, Router};
use crate::app::upstream::Upstream;

/// The state that is kept across reloads.
#[derive(Clone)]
pub(crate) struct SharedState {
    pub cache: Arc<ReadThroughCache>,
    pub compressed_files: Arc<CompressedFiles>,
    pub purger: Arc<Purger>,
    pub guards: Arc<Guards>,
    pub observer: Arc<Observer>,
    pub redis: Option<Redis>,
    pub challenges: Arc<Challenges>,
    pub databases: Arc<Databases>,
    pub token: Option<AdminToken>,
}

pub(crate) struct ConfigSnapshot {
    pub(crate) config: ProxyConfig,
    pub(crate) shared: SharedState,
    pub(crate) router: Arc<Router>,
    pub(crate) upstreams: BTreeMap<String, Arc<Upstream>>,
    pub(crate) rooms: Rooms,
    limits: BTreeMap<String, Arc<Limit>>,
    touches: Vec<Arc<Touch>>,
}

impl ConfigSnapshot {
    /// Upstreams, limits and touches whose configuration has not changed are taken over from `previous`, so that they
    /// keep their connections and token buckets.
    pub(crate) async fn new(config: ProxyConfig, shared: SharedState, previous: Option<&Self>) -> anyhow::Result<Self> {
        let mut upstreams = BTreeMap::new();
        for (name, wanted) in &config.upstreams {
            let upstream = match previous.and_then(|old| old.upstreams.get(name)) {
                Some(old) if old.settings() == wanted => old.clone(),
                old => Upstream::new(name, wanted, old.map(Arc::as_ref)).await?,
            };
            upstreams.insert(name.clone(), upstream);
        }
        let mut limits = BTreeMap::new();
        for (name, wanted) in &config.limits {
            let old = previous.and_then(|old| old.limits.get(name)).filter(|old| old.settings() == wanted).cloned();
            let limit = old.unwrap_or_else(|| Arc::new(Limit::with_settings(name, wanted, shared.redis.clone())));
            limits.insert(name.clone(), limit);
        }
        let mut touches: Vec<Arc<Touch>> = Vec::new();
        for wanted in config.routes.iter().filter_map(|route| route.touch.as_ref()) {
            if !touches.iter().any(|touch| touch.config() == wanted) {
                let old = previous.and_then(|old| old.touches.iter().find(|old| old.config() == wanted)).cloned();
                touches.push(old.unwrap_or_else(|| Arc::new(Touch::new(wanted))));
            }
        }

        let (guards, observer) = (&shared.guards.stage(&config.guards), &shared.observer);
        let trusted_proxies = &config.trusted_proxies;
        let resources = RouteResources {
            upstreams: &upstreams,
            limits: &limits,
            touches: &touches,
            guards,
            observer,
            trusted_proxies,
        };
        let router = Router::new(&config.routes, &resources, config.purge_requests.is_some(), &config.acme_domains)?;
        let (router, databases) = (Arc::new(router), shared.databases.stage(&config.databases)?);
        let needed = (shared.redis.as_ref(), shared.cache.tiers.log(), shared.token.as_ref());
        let rooms = Rooms::new(&config.rooms, &upstreams, needed, previous.map(|old| &old.rooms))?;
        let log_file = config.log.open().map_err(anyhow::Error::msg)?;

        // Nothing can fail from here on, and nothing above has changed the running configuration.
        shared.guards.adopt(guards);
        shared.databases.adopt(databases, router.clone());
        rooms.start();
        upstreams.values().for_each(|upstream| upstream.apply_limits());
        observer.use_access_log(&config.log, log_file);
        Ok(Self { config, shared, router, upstreams, rooms, limits, touches })
    }
}
