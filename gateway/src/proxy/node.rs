//! One running gateway: its current configuration, its readiness, and the operations of the admin API.

use std::net::IpAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use arc_swap::ArcSwap;
use levee_shared::{AdminToken, Audience, PurgeLog, Record, Redis};
use tokio::task::spawn_blocking;
use tokio::time::timeout;
use tokio_util::task::TaskTracker;

use super::challenges::Challenges;
use super::config::ProxyConfig;
use super::databases::Databases;
use super::explain::{self, Diagnosis, Question};
use super::purge::Purge;
use super::read_through::ReadThroughCache;
use super::snapshot::{ConfigSnapshot, SharedState};
use super::threads;
use crate::app::cache::{Cache, DiskStatus, DiskTier, MemoryConfig, MemoryStatus, Purger};
use crate::app::observe::Observer;
use crate::app::route::files::CompressedFiles;
use crate::app::route::guard::Guards;
use crate::app::route::room::RoomStatus;
use crate::app::upstream::Upstream;

/// How long a stopping node waits for Redis to accept its pending purges.
const PENDING_PURGES_TIMEOUT: Duration = Duration::from_secs(3);
const DISK_TIMEOUT: Duration = Duration::from_secs(3);
const ACCESS_LOG_TIMEOUT: Duration = Duration::from_secs(1);

pub(crate) struct Node {
    pub snapshot: ArcSwap<ConfigSnapshot>,
    shared: SharedState,
    /// Once a node has been ready, a later outage of Redis or of a guard's source does not take it out of service.
    was_ready: AtomicBool,
    is_draining: AtomicBool,
    requests: TaskTracker,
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
    /// Background tasks are spawned on the calling runtime.
    pub(crate) async fn start(config: ProxyConfig, token: Option<AdminToken>) -> anyhow::Result<Arc<Self>> {
        let redis = config.redis.as_ref().map(|redis| Redis::new(&redis.base)).transpose()?;
        let (guards, observer) = (Guards::new(token.clone()), Arc::new(Observer::new()));
        let roll_call = config.redis.as_ref().is_some_and(|redis| redis.roll_call);
        let log = join_purge_log(redis.as_ref(), roll_call, guards.clone()).await?;
        let MemoryConfig { size, max_object_size } = config.memory;
        let disk = config.disk.as_ref().map(|disk| DiskTier::start(disk, size.as_u64())).transpose()?;
        let tiers = Cache::new(log.clone(), redis.clone(), size.as_u64(), max_object_size.as_u64() as usize)
            .with_disk(disk)
            .with_stale_if_cut_off(config.redis.as_ref().and_then(|redis| redis.stale_if_cut_off));
        let (cache, purger) = (ReadThroughCache::over(tiers), Purger::new(log, observer.clone()));
        let databases = Databases::new(redis.clone(), purger.clone(), guards.clone());
        let compressed_files = Arc::new(CompressedFiles::new(size.as_u64()));
        let shared = SharedState {
            cache,
            compressed_files,
            purger,
            guards,
            observer,
            redis,
            challenges: Arc::default(),
            databases,
            token,
        };
        let snapshot = ArcSwap::from_pointee(ConfigSnapshot::new(config, shared.clone(), None).await?);
        let (was_ready, is_draining) = Default::default();
        Ok(Arc::new(Self { snapshot, shared, was_ready, is_draining, requests: TaskTracker::new() }))
    }

    /// Requests in flight finish on the old snapshot. The cache is kept.
    pub(crate) async fn reload(&self, mut config: ProxyConfig) -> anyhow::Result<()> {
        let previous = self.snapshot.load_full();
        if config.memory != previous.config.memory || config.redis != previous.config.redis {
            tracing::warn!("changes to [memory] and [redis] take effect at the next start");
            (config.memory, config.redis) = (previous.config.memory.clone(), previous.config.redis.clone());
        }
        if config.disk != previous.config.disk {
            tracing::warn!("changes to [disk] take effect at the next start");
            config.disk.clone_from(&previous.config.disk);
        }
        self.snapshot.store(Arc::new(ConfigSnapshot::new(config, self.shared.clone(), Some(&previous)).await?));
        Ok(())
    }

    /// Opens `log.file` again, after something has moved it away.
    pub(crate) fn reopen_log(&self) {
        let settings = &self.snapshot.load().config.log;
        match settings.open() {
            Ok(file) => self.shared.observer.use_access_log(settings, file),
            Err(cause) => tracing::error!("the access log stays in its old file: {cause}"),
        }
    }

    /// A node is ready once it has tried to join the purge log, to load each guard and to follow each database, even if
    /// those attempts failed.
    pub(crate) fn is_ready(&self) -> bool {
        let has_tried_log = || self.log().is_leased(Instant::now()) || self.log().status().error.is_some();
        if self.shared.guards.is_ready() && has_tried_log() && self.shared.databases.have_tried() {
            self.was_ready.store(true, Relaxed);
        }
        self.was_ready.load(Relaxed) && !self.is_draining()
    }

    /// From now on the node is not ready, and every response closes its connection.
    pub(crate) fn drain(&self) {
        self.is_draining.store(true, Relaxed);
    }

    pub(crate) fn is_draining(&self) -> bool {
        self.is_draining.load(Relaxed)
    }

    /// For a request that can outlive its connection. It counts as in flight until the result is dropped.
    pub(crate) fn track_request(&self) -> impl Send + use<> {
        self.requests.token()
    }

    /// The number of [tracked](Self::track_request) requests.
    pub(crate) fn in_flight(&self) -> usize {
        self.requests.len()
    }

    /// Finishes pending purges, and then gives up the lease so that other nodes' purges stop waiting for this one.
    pub(crate) async fn stop(&self) {
        let began = Instant::now();
        let _ = timeout(PENDING_PURGES_TIMEOUT, self.shared.databases.resign()).await;
        while self.shared.purger.has_pending() {
            if began.elapsed() > PENDING_PURGES_TIMEOUT {
                tracing::error!("stopping with purges that Redis never took: run `levee purge --all` when it is back");
                break;
            }
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
        self.log().leave().await;
        if let Some(disk) = self.shared.cache.tiers.disk() {
            let _ = timeout(DISK_TIMEOUT, disk.flush()).await;
        }
        // Standard error may be blocked, which must not delay the exit for long.
        let observer = self.shared.observer.clone();
        let _ = timeout(ACCESS_LOG_TIMEOUT, spawn_blocking(move || observer.flush())).await;
    }

    /// If any item is invalid, nothing is purged. `client` and `via` are for the log.
    pub(crate) async fn purge(&self, purge: &Purge, client: IpAddr, via: &str) -> Result<(), PurgeRequestError> {
        let record = purge.to_record(&self.snapshot.load().router).map_err(PurgeRequestError::Invalid)?;
        let appended = self.append(&record).await;
        purge.log(client, via, appended.is_ok());
        appended
    }

    /// Adds ids to a guard on every node.
    pub(crate) async fn add_ids(&self, name: &str, ids: &[String]) -> Result<(), PurgeRequestError> {
        let guard = self.shared.guards.get(name).ok_or_else(|| PurgeRequestError::UnknownGuard(name.into()))?;
        let invalid =
            |id| PurgeRequestError::Invalid(format!("{id:?} is not an id of the kind that the guard {name:?} holds"));
        let added =
            ids.iter().map(|id| Ok((name.to_owned(), guard.canonical(id).ok_or_else(|| invalid(id))?.into_owned())));
        self.append(&Record { groups: Vec::new(), added: added.collect::<Result<_, _>>()? }).await
    }

    async fn append(&self, record: &Record) -> Result<(), PurgeRequestError> {
        self.shared.purger.purge(record).await.map_err(|error| PurgeRequestError::Unavailable(error.to_string()))
    }

    pub(crate) async fn explain(&self, question: &Question) -> Result<Diagnosis, String> {
        explain::diagnose(&self.snapshot.load_full(), question).await
    }

    pub(crate) fn upstreams(&self) -> Vec<Arc<Upstream>> {
        self.snapshot.load().upstreams.values().cloned().collect()
    }

    pub(crate) fn memory(&self) -> MemoryStatus {
        self.shared.cache.tiers.memory().status()
    }

    pub(crate) fn disk(&self) -> Option<DiskStatus> {
        self.shared.cache.tiers.disk().map(|disk| disk.status())
    }

    pub(crate) fn slice_fetches(&self) -> u64 {
        self.shared.cache.slice_fills.fetches()
    }

    /// The bytes of bodies that are in memory but not in the memory tier.
    pub(crate) fn buffered_bytes(&self) -> u64 {
        self.shared.cache.tiers.budget().used()
    }

    pub(crate) fn log(&self) -> &PurgeLog {
        self.shared.cache.tiers.log()
    }

    pub(crate) fn redis(&self) -> Option<&Redis> {
        self.shared.redis.as_ref()
    }

    pub(crate) fn guards(&self) -> &Arc<Guards> {
        &self.shared.guards
    }

    pub(crate) fn databases(&self) -> &Databases {
        &self.shared.databases
    }

    pub(crate) fn rooms(&self) -> Vec<RoomStatus> {
        self.snapshot.load().rooms.all().iter().filter_map(|room| room.status()).collect()
    }

    pub(crate) fn challenges(&self) -> &Challenges {
        &self.shared.challenges
    }

    pub(crate) fn observer(&self) -> &Observer {
        &self.shared.observer
    }

    pub(crate) fn token(&self) -> Option<&AdminToken> {
        self.shared.token.as_ref()
    }
}

/// Joins the fleet's purge log, or makes a local one if there is no Redis. The guards get their new ids from it.
async fn join_purge_log(redis: Option<&Redis>, roll_call: bool, guards: Arc<Guards>) -> anyhow::Result<PurgeLog> {
    let on_event = move |event| guards.apply(&event);
    let Some(redis) = redis else { return Ok(PurgeLog::in_memory(on_event)) };
    match redis.probe().await {
        Ok(()) => redis.freshness_warning().iter().for_each(|warning| tracing::warn!("{warning}")),
        Err(failure) if failure.is_misconfigured() => return Err(failure.into()),
        Err(failure) => tracing::warn!("starting without Redis, and trying on: {failure}"),
    }
    // The log gets its own thread, so that other work cannot delay a lease renewal and a purge wakes only one thread.
    let thread = threads::start("purge-log".into())?;
    Ok(thread.spawn(PurgeLog::start(redis.clone(), Audience::Gateways, roll_call, on_event)).await??)
}
