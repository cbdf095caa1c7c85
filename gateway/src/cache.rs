//! The cache: two tiers under one purge log, and one fetch per key.
//!
//! `lookup` finds an entry, `miss` decides who asks the origin, and `fill` asks it and stores the response. HTTP's own
//! rules are pure functions in `policy`, `directives` and `entry`.

pub mod directives;
pub mod entry;
pub mod format;
pub mod groups;
pub mod key;
pub mod lookup;
pub mod memory;
pub mod purger;
pub mod redis_tier;
pub mod storability;

use std::sync::Arc;
use std::time::{Duration, Instant};

use levee_shared::{PurgeLog, Redis};

pub use self::entry::Stored;
use self::entry::{Entry, Varies};
use self::key::Key;
pub use self::lookup::Lookup;
use self::memory::Memory;
pub use self::memory::MemoryStatus;
pub use self::purger::Purger;
use self::redis_tier::RedisTier;
use crate::app::http::response::{CacheStatus, Response};
use crate::app::observe::Source;
use crate::app::proxy::coalescing::Coalescer;
pub use crate::app::proxy::explain::Explanation;
use crate::app::proxy::hit_for_miss::HitForMiss;
pub use crate::app::proxy::origin_response::FetchStart;
use crate::app::route::RoutedRequest;

pub struct Cache {
    pub(crate) log: PurgeLog,
    pub(crate) memory: Memory,
    redis: Option<RedisTier>,
    pub(crate) flights: Coalescer,
    pub(crate) passes: HitForMiss,
    cut_off_ttl: Duration,
    pub(crate) max_object_size: usize,
}

impl Cache {
    pub fn new(log: PurgeLog, redis: Option<Redis>, memory_size: u64, max_object_size: usize) -> Arc<Self> {
        Arc::new(Self {
            log,
            memory: Memory::new(memory_size),
            cut_off_ttl: redis.as_ref().map_or(Duration::ZERO, |redis| redis.config().cut_off_ttl),
            redis: redis.map(RedisTier::new),
            flights: Coalescer::default(),
            passes: HitForMiss::new(),
            max_object_size,
        })
    }

    pub fn memory(&self) -> MemoryStatus {
        self.memory.status()
    }

    pub fn attempt(&self) -> FetchStart {
        FetchStart { position: self.log.position(), began: Instant::now() }
    }

    pub fn has_redis(&self) -> bool {
        self.redis.is_some()
    }

    /// The guard's answer, if the request names an id that does not exist.
    pub fn refusal(&self, routed: &RoutedRequest<'_>) -> Option<Response> {
        let guarded = routed.route.guard.as_ref()?;
        let refuses = routed.route.config.guard_methods.iter().any(|method| method == routed.request.method)
            // A node without a lease may not have heard of a new id.
            && self.log.is_leased(routed.began)
            && guarded.guard.refuses(guarded.id.value(&routed.path));
        let status = CacheStatus::Hit { detail: "bloom", ttl: None };
        refuses.then(|| Response::new(guarded.refusal.clone(), Source::Bloom).with_status(status))
    }

    /// Whether a request that began at `began` may get this entry without missing a purge.
    pub(crate) fn is_current(&self, entry: &Entry, began: Instant) -> bool {
        let is_recent = |fetch: Instant| began.saturating_duration_since(fetch) <= self.cut_off_ttl;
        // The lease comes first: it vouches for the log as it was read afterwards.
        (self.log.is_leased(began) || entry.fetch_began.is_some_and(is_recent)) && self.is_unpurged(entry)
    }

    /// As far as this node has heard.
    pub(crate) fn is_unpurged(&self, entry: &Entry) -> bool {
        self.log.is_valid(&entry.stamp, &entry.content.groups)
    }

    /// The Redis tier, while this node knows of the purges that decide what in it is valid.
    pub(crate) fn shared_tier(&self) -> Option<&RedisTier> {
        self.redis.as_ref().filter(|_| self.log.is_leased(Instant::now()))
    }

    /// `key` selects the entry's variant.
    pub(crate) async fn store(&self, key: &Key, entry: &Arc<Entry>) {
        let stored = Stored::Entry(entry.clone());
        let varies = key.is_variant().then(|| {
            Stored::Varies(Arc::new(Varies {
                names: entry.content.vary.clone(),
                kept_for: stored.kept_for(Instant::now()),
            }))
        });
        let writes = || [(key.as_bytes(), &stored)].into_iter().chain(varies.iter().map(|varies| (key.base(), varies)));
        writes().for_each(|(key, stored)| self.memory.insert(key, stored));
        // An entry that is revalidated for every request spares another node nothing.
        if let Some(redis) = self.shared_tier().filter(|_| entry.content.terms.is_shareable()) {
            futures::future::join_all(writes().map(|(key, stored)| redis.put(key, stored))).await;
        }
    }

    pub(crate) async fn remove(&self, key: &Key) {
        self.memory.remove(key.as_bytes());
        if let Some(redis) = self.shared_tier() {
            redis.remove(key.as_bytes()).await;
        }
    }
}
