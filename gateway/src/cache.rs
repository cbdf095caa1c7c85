//! The cache: entries in memory, on disk and in Redis, kept valid by the purge log.
//!
//! This folder decides what may be stored (`storability`), under which key (`key`), and whether a stored entry may
//! answer a request (`lookup`). It never calls the origin: fetching on a miss is the job of `proxy`.
//!
//! A purge deletes nothing. Each entry records the purge log's position from just before its fetch, and the groups that
//! it belongs to. A lookup ignores the entry if one of those groups was purged at a later position.

mod config;
mod cookies;
mod directives;
pub(crate) mod disk;
mod entry;
pub(crate) mod format;
mod freshness;
pub(crate) mod groups;
mod key;
mod lookup;
mod memory;
mod policy;
mod purger;
mod redis_tier;
mod secret_store;
mod single_flight;
pub(crate) mod storability;
mod wildcard;

use std::sync::Arc;
use std::time::{Duration, Instant};

use levee_shared::{Position, PurgeLog, Redis};

pub use self::config::MemoryConfig;
pub(crate) use self::cookies::{CookiePolicy, ROOM_COOKIE_PREFIX};
pub(crate) use self::directives::ResponseCacheControl;
pub use self::directives::{RequestCacheControl, seconds};
pub(crate) use self::disk::{DiskConfig, DiskStatus, DiskTier};
pub(crate) use self::entry::{Content, Entry, Stored, Usability, VaryIndex};
pub use self::freshness::Credentials;
pub(crate) use self::freshness::Freshness;
pub(crate) use self::key::Key;
pub(crate) use self::lookup::Lookup;
pub use self::memory::MemoryStatus;
use self::memory::MemoryTier;
pub(crate) use self::policy::CachePolicy;
pub use self::purger::Purger;
use self::redis_tier::RedisTier;
pub(crate) use self::secret_store::SecretStore;
pub use self::wildcard::matches_any;
use crate::app::http::Budget;
use crate::app::http::slices::Slices;

pub(crate) struct Cache {
    log: PurgeLog,
    memory: MemoryTier,
    disk: Option<Arc<DiskTier>>,
    redis: Option<RedisTier>,
    /// The oldest entry that a node may serve while it has no lease, and so cannot hear of purges.
    cut_off_ttl: Duration,
    /// The same when the origin fails too.
    stale_if_cut_off: Option<Duration>,
    max_object_size: usize,
    budget: Arc<Budget>,
}

/// The moment just before a request went to the origin. Any purge after it invalidates the response.
#[derive(Clone, Copy)]
pub struct FetchStart {
    pub(crate) position: Position,
    pub(crate) began: Instant,
}

impl Cache {
    pub(crate) fn new(log: PurgeLog, redis: Option<Redis>, memory_size: u64, max_object_size: usize) -> Self {
        let budget = Budget::new(memory_size, max_object_size);
        Self {
            log,
            memory: MemoryTier::new(memory_size, budget.clone()),
            disk: None,
            cut_off_ttl: redis.as_ref().map_or(Duration::ZERO, |redis| redis.config().cut_off_ttl),
            stale_if_cut_off: None,
            redis: redis.map(|redis| RedisTier::new(redis, budget.clone())),
            max_object_size,
            budget,
        }
    }

    pub(crate) fn with_stale_if_cut_off(self, stale_if_cut_off: Option<Duration>) -> Self {
        Self { stale_if_cut_off, ..self }
    }

    pub(crate) fn with_disk(self, disk: Option<Arc<DiskTier>>) -> Self {
        Self { disk, ..self }
    }

    pub(crate) fn disk(&self) -> Option<&Arc<DiskTier>> {
        self.disk.as_ref()
    }

    pub(crate) fn log(&self) -> &PurgeLog {
        &self.log
    }

    pub(crate) fn memory(&self) -> &MemoryTier {
        &self.memory
    }

    pub(crate) fn has_redis(&self) -> bool {
        self.redis.is_some()
    }

    /// The Redis tier. `None` also while this node has no lease, because it could not tell which entries are purged.
    pub(crate) fn redis(&self) -> Option<&RedisTier> {
        self.redis.as_ref().filter(|_| self.log.is_leased(Instant::now()))
    }

    pub(crate) fn max_object_size(&self) -> usize {
        self.max_object_size
    }

    pub(crate) fn budget(&self) -> &Arc<Budget> {
        &self.budget
    }

    /// Call this before sending a request whose response may be stored.
    pub(crate) fn start_fetch(&self) -> FetchStart {
        FetchStart { position: self.log.position(), began: Instant::now() }
    }

    /// Whether a request that began at `began` may get this entry without missing a purge.
    pub(crate) fn is_current(&self, entry: &Entry, began: Instant) -> bool {
        let is_recent = |fetch: Instant| began.saturating_duration_since(fetch) <= self.cut_off_ttl;
        // Check the lease first. It guarantees that the log, as read afterwards, has every acknowledged purge.
        (self.log.is_leased(began) || entry.fetch_began.is_some_and(is_recent)) && self.is_unpurged(entry)
    }

    /// Whether an entry that may have missed a purge is still better than an error.
    pub(crate) fn allows_stale_if_cut_off(&self, entry: &Entry, now: Instant) -> bool {
        self.stale_if_cut_off.is_some_and(|oldest| entry.age(now) <= oldest) && self.is_unpurged(entry)
    }

    /// Whether none of the purges that this node has received invalidates the entry.
    pub(crate) fn is_unpurged(&self, entry: &Entry) -> bool {
        self.log.is_valid(&entry.stamp, &entry.content.groups)
    }

    /// For an entry that is not [unpurged](Self::is_unpurged): whether the log merely cannot tell, and the origin can.
    ///
    /// Entries on disk outlast the log's memory, and are too many and too large to fetch again after every restart.
    pub(crate) fn may_revalidate(&self, entry: &Entry) -> bool {
        self.disk.is_some()
            && entry.strong_etag().is_some()
            && !self.log.has_purge_of(&entry.stamp, &entry.content.groups)
    }

    /// Stores an entry in every tier. If `key` is that of a variant, its base key gets the list of varying headers.
    ///
    /// `renewed` is the entry that a 304 has confirmed. Returns whether other nodes can now find it in Redis.
    pub(crate) async fn store(&self, key: &Key, entry: &Arc<Entry>, renewed: Option<&Entry>) -> bool {
        let stored = Stored::Entry(entry.clone());
        let vary_index = key.is_variant().then(|| {
            let (names, retention) = (entry.content.vary.clone(), stored.retention_left(Instant::now()));
            Stored::VaryIndex(Arc::new(VaryIndex { names, retention }))
        });
        let writes =
            || [(key.as_bytes(), &stored)].into_iter().chain(vary_index.iter().map(|index| (key.base(), index)));
        writes().for_each(|(key, stored)| self.memory.insert(key, stored));
        // An entry that must be revalidated for every request is not worth writing each time, or sharing.
        let is_reusable = entry.content.freshness.is_reusable();
        let is_news = is_reusable || renewed.is_none_or(|old| old.content.freshness.is_reusable());
        if let Some(disk) = self.disk().filter(|disk| is_news || !disk.has(key.as_bytes())) {
            writes().for_each(|(key, stored)| disk.put(key, stored));
        }
        let Some(redis) = self.redis().filter(|_| is_reusable && entry.content.slices.is_none()) else { return false };
        !futures::future::join_all(writes().map(|(key, stored)| redis.put(key, stored))).await.contains(&false)
    }

    /// Removes the entry that has these slices, but not a newer one under the same key.
    pub(crate) async fn remove_version(&self, slices: &Slices) {
        let is_it = |entry: &Entry| entry.content.slices.as_ref().is_some_and(|own| own.id == slices.id);
        if matches!(self.memory.get(&slices.key), Some(Stored::Entry(entry)) if is_it(&entry)) {
            self.memory.remove(&slices.key);
        }
        if let Some(disk) = &self.disk
            && matches!(disk.get(&slices.key).await, Some(disk::Found::Entry(found)) if is_it(&found.entry))
        {
            disk.remove(&slices.key);
        }
    }

    pub(crate) async fn remove(&self, key: &Key) {
        self.memory.remove(key.as_bytes());
        self.disk.iter().for_each(|disk| disk.remove(key.as_bytes()));
        if let Some(redis) = self.redis() {
            redis.remove(key.as_bytes()).await;
        }
    }
}
