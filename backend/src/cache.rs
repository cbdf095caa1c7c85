//! The backend's in-memory caches in front of the database: their settings, creation and statistics.

mod local;

use std::{hash::Hash, sync::Arc, time::Duration};

use futures::future::BoxFuture;
use levee_shared::PurgeLog;
pub(crate) use local::LocalCache;
use parking_lot::Mutex;
use prometheus_client::metrics::{counter::Counter, family::Family, gauge::Gauge};
use serde::{Deserialize, Serialize};

use crate::{metrics::Metrics, web::Freshness};

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct CacheConfig {
    /// The most entries in each local cache (shops, users…). A cache of lists gets a tenth of it.
    pub entries: u64,
    /// How long the local cache keeps a row. A write through a backend purges it at once.
    #[serde(with = "humantime_serde")]
    pub local_ttl: Duration,
    /// How long a gateway may keep a shop or a list of shops.
    #[serde(with = "humantime_serde")]
    pub ttl: Duration,
    /// How long a gateway may cache the response that a shop does not exist.
    #[serde(with = "humantime_serde")]
    pub not_found_ttl: Duration,
    /// How long a gateway may serve an expired response while it refreshes it.
    #[serde(with = "humantime_serde")]
    pub stale_while_revalidate: Duration,
    /// How long a gateway may serve an expired response while the backend is failing.
    #[serde(with = "humantime_serde")]
    pub stale_if_error: Duration,
}

impl Default for CacheConfig {
    fn default() -> Self {
        Self {
            entries: 50_000,
            local_ttl: Duration::from_secs(60),
            ttl: Duration::from_mins(5),
            not_found_ttl: Duration::from_secs(30),
            stale_while_revalidate: Duration::from_secs(60),
            stale_if_error: Duration::from_hours(1),
        }
    }
}

impl CacheConfig {
    pub(crate) fn validate(&self) -> Result<(), (&'static str, String)> {
        if self.local_ttl > Duration::from_hours(365 * 24) {
            return Err(("local_ttl", "must be at most a year".into()));
        }
        Ok(())
    }

    /// `max_age` together with the configured stale windows.
    pub(crate) fn freshness(&self, max_age: Duration) -> Freshness {
        Freshness { max_age, stale_while_revalidate: self.stale_while_revalidate, stale_if_error: self.stale_if_error }
    }
}

type Labels = [(&'static str, &'static str); 1];
type CountEntries = Arc<dyn Fn() -> BoxFuture<'static, u64> + Send + Sync>;

/// Creates the local caches, and keeps their statistics.
pub(crate) struct Caches {
    pub config: CacheConfig,
    /// The backends' own purge log, which every entry is checked against.
    pub log: PurgeLog,
    hits: Family<Labels, Counter>,
    misses: Family<Labels, Counter>,
    entries: Family<Labels, Gauge>,
    caches: Mutex<Vec<(Labels, CountEntries)>>,
}

#[derive(Default, Serialize)]
pub(crate) struct CacheStats {
    hits: u64,
    /// Each miss is one load from the database.
    misses: u64,
    entries: u64,
}

impl Caches {
    pub(crate) fn new(config: CacheConfig, log: PurgeLog, metrics: &Metrics) -> Self {
        Self {
            config,
            log,
            hits: metrics.register("cache_hits", "Reads that the local cache answered", Family::default()),
            misses: metrics.register("cache_misses", "Reads that went to the database", Family::default()),
            entries: metrics.register("cache_entries", "Entries in the local cache", Family::default()),
            caches: Mutex::default(),
        }
    }

    /// Creates a cache that holds at most `entries` entries, each for `ttl`. `name` is its label in the metrics.
    pub(crate) fn create<K, V>(&self, name: &'static str, entries: u64, ttl: Duration) -> LocalCache<K, V>
    where
        K: Hash + Eq + Clone + Send + Sync + 'static,
        V: Clone + Send + Sync + 'static,
    {
        let name = [("cache", name)];
        let (hits, misses) = (self.hits.get_or_create(&name).clone(), self.misses.get_or_create(&name).clone());
        let cache = LocalCache::new(self.log.clone(), entries, ttl, hits, misses);
        let counted = cache.clone();
        self.caches.lock().push((name, Arc::new(move || Box::pin(counted.clone().count()))));
        cache
    }

    /// The totals over all caches. This also updates the `cache_entries` gauges.
    pub(crate) async fn stats(&self) -> CacheStats {
        let caches = self.caches.lock().clone();
        let mut total = CacheStats::default();
        for (name, count) in caches {
            let entries = count().await;
            self.entries.get_or_create(&name).set(entries.cast_signed());
            total.hits += self.hits.get_or_create(&name).get();
            total.misses += self.misses.get_or_create(&name).get();
            total.entries += entries;
        }
        total
    }
}
