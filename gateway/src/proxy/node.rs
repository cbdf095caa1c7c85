//! One running node: the site that is in force, and what operators can ask of it.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use arc_swap::ArcSwap;
use levee_shared::{AdminToken, Audience, Group, PurgeLog, Record, Redis};
use tokio_util::task::TaskTracker;

use super::snapshot::{ConfigSnapshot, SharedState, split_url};
use crate::app::cache::{Cache, Purger};
pub use crate::app::cache::{Explanation, MemoryStatus};
use crate::app::http::request::Request;
use crate::app::observe::Observer;
use crate::app::route::guard::Guards;
use crate::app::server::config::Config;
use crate::app::upstream::Upstream;

/// How long a stopping node waits for Redis to take its pending purges.
const LAST_PURGES: Duration = Duration::from_secs(3);

pub struct Node {
    pub(crate) site: ArcSwap<ConfigSnapshot>,
    lasting: SharedState,
    log: PurgeLog,
    token: Option<AdminToken>,
    /// Once a node has been ready, a later outage of Redis or of a guard's source does not take it out of service.
    was_ready: AtomicBool,
    is_draining: AtomicBool,
    busy: TaskTracker,
}

#[derive(Debug, thiserror::Error)]
pub enum PurgeRequestError {
    #[error("{0}")]
    Invalid(String),
    #[error("there is no guard named {0:?}")]
    UnknownGuard(String),
    #[error("{0}")]
    Unavailable(String),
}

impl Node {
    /// The background tasks stay on the calling runtime.
    pub async fn start(config: Config, token: Option<AdminToken>) -> anyhow::Result<Arc<Self>> {
        let redis = config.redis.as_ref().map(Redis::new).transpose()?;
        let (guards, observer) = (Guards::new(token.clone()), Arc::new(Observer::new()));
        let told = guards.clone();
        let on_event = move |event| told.apply(&event);
        let log = match &redis {
            Some(redis) => {
                match redis.probe().await {
                    Ok(()) => redis.warnings().iter().for_each(|warning| tracing::warn!("{warning}")),
                    Err(failure) if failure.is_misconfigured() => return Err(failure.into()),
                    Err(failure) => tracing::warn!("starting without Redis, and trying on: {failure}"),
                }
                // A thread of its own, so that no other work delays a lease, and a purge wakes no second thread.
                let thread = crate::app::proxy::threads::start("purge-log".into())?;
                thread.spawn(PurgeLog::join(redis.clone(), Audience::Gateways, on_event)).await?
            }
            None => PurgeLog::in_memory(on_event),
        };
        let max_object_size = config.memory.max_object_size.as_u64() as usize;
        let cache = Cache::new(log.clone(), redis.clone(), config.memory.size.as_u64(), max_object_size);
        let lasting =
            SharedState { cache, purges: Purger::new(log.clone(), observer.clone()), guards, observer, redis };
        let site = ArcSwap::from_pointee(ConfigSnapshot::new(config, lasting.clone(), None).await?);
        let (was_ready, is_draining) = Default::default();
        Ok(Arc::new(Self { site, lasting, log, token, was_ready, is_draining, busy: TaskTracker::new() }))
    }

    /// Requests under way finish on the old site. The cache is kept.
    pub async fn reload(&self, mut config: Config) -> anyhow::Result<()> {
        let before = self.site.load_full();
        if config.memory != before.config.memory || config.redis != before.config.redis {
            tracing::warn!("changes to [memory] and [redis] take effect at the next start");
            (config.memory, config.redis) = (before.config.memory.clone(), before.config.redis.clone());
        }
        self.site.store(Arc::new(ConfigSnapshot::new(config, self.lasting.clone(), Some(&before)).await?));
        Ok(())
    }

    pub fn is_ready(&self) -> bool {
        let has_joined = || self.log.is_leased(Instant::now()) || self.log.status().error.is_some();
        if self.lasting.guards.is_settled() && has_joined() {
            self.was_ready.store(true, Relaxed);
        }
        self.was_ready.load(Relaxed) && !self.is_draining()
    }

    /// From now on the node is not ready, and each response is its connection's last.
    pub fn drain(&self) {
        self.is_draining.store(true, Relaxed);
    }

    pub fn is_draining(&self) -> bool {
        self.is_draining.load(Relaxed)
    }

    /// Counts as in flight until it is dropped.
    pub(crate) fn busy(&self) -> impl Send + use<> {
        self.busy.token()
    }

    /// Requests that may outlive their connections.
    pub fn in_flight(&self) -> usize {
        self.busy.len()
    }

    /// Gives up the lease, so that no purge waits for this node.
    pub async fn stop(&self) {
        let began = Instant::now();
        while self.lasting.purges.are_pending() {
            if began.elapsed() > LAST_PURGES {
                tracing::error!("stopping with purges that Redis never took: run `levee purge --all` when it is back");
                break;
            }
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
        self.log.leave().await;
        self.lasting.observer.flush();
    }

    /// Nothing is purged unless all of it is valid.
    pub async fn purge(&self, urls: &[String], groups: &[String], all: bool) -> Result<(), PurgeRequestError> {
        let mut record = Record::default();
        for url in urls {
            let (_, host, target) = split_url(url).map_err(PurgeRequestError::Invalid)?;
            record.groups.extend(self.site.load().groups_of_url(&host, &target));
        }
        record.groups.extend(groups.iter().map(Group::named).chain(all.then_some(Group::ALL)));
        self.announce(&record).await
    }

    pub async fn add_ids(&self, name: &str, ids: &[String]) -> Result<(), PurgeRequestError> {
        let guard = self.lasting.guards.get(name).ok_or_else(|| PurgeRequestError::UnknownGuard(name.into()))?;
        let added = |id: &String| match guard.canonical(id) {
            Some(id) => Ok((name.to_owned(), id.into_owned())),
            None => Err(PurgeRequestError::Invalid(format!(
                "{id:?} is not an id of the kind that the guard {name:?} holds"
            ))),
        };
        self.announce(&Record { groups: Vec::new(), added: ids.iter().map(added).collect::<Result<_, _>>()? }).await
    }

    async fn announce(&self, record: &Record) -> Result<(), PurgeRequestError> {
        self.lasting.purges.now(record).await.map_err(|error| PurgeRequestError::Unavailable(error.to_string()))
    }

    pub async fn explain(&self, url: &str) -> Result<Explanation, String> {
        let ((scheme, host, target), site) = (split_url(url)?, self.site.load_full());
        Ok(self.lasting.cache.explain(&site.route(Request::plain(scheme, &host, &target), Instant::now())).await)
    }

    pub fn config(&self) -> Arc<Config> {
        self.site.load().config.clone()
    }

    pub fn upstreams(&self) -> Vec<Arc<Upstream>> {
        self.site.load().upstreams.values().cloned().collect()
    }

    pub fn memory(&self) -> MemoryStatus {
        self.lasting.cache.memory()
    }

    pub fn log(&self) -> &PurgeLog {
        &self.log
    }

    pub fn redis(&self) -> Option<&Redis> {
        self.lasting.redis.as_ref()
    }

    pub fn guards(&self) -> &Arc<Guards> {
        &self.lasting.guards
    }

    pub fn observer(&self) -> &Observer {
        &self.lasting.observer
    }

    pub fn token(&self) -> Option<&AdminToken> {
        self.token.as_ref()
    }
}
