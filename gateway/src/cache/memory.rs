//! The memory tier: a moka cache that is bounded in bytes.

mod thread_cache;

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use foldhash::quality::RandomState;
use moka::Expiry;
use moka::notification::RemovalCause;
use moka::sync::Cache;
use parking_lot::RwLock;
use serde::{Deserialize, Serialize};

use self::thread_cache::ThreadCache;
use super::entry::{Entry, Stored};
use crate::app::http::Budget;

/// One read in this many moves a large body to a memory file, so that the few files go to the most-read entries.
const SEALING_ODDS: u32 = 8;

type Entries = Cache<Box<[u8]>, Stored, RandomState>;

pub(crate) struct MemoryTier {
    entries: Option<Entries>,
    thread_cache: ThreadCache,
    /// Inserts and removals hold this shared. Sealing holds it exclusively, so that it cannot restore a replaced entry.
    changes: RwLock<()>,
    capacity: u64,
    evictions: Arc<AtomicU64>,
    budget: Arc<Budget>,
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct MemoryStatus {
    pub bytes: u64,
    pub capacity: u64,
    pub entries: u64,
    /// Entries evicted or rejected for lack of room.
    pub evictions: u64,
}

struct AfterRetention;

impl Expiry<Box<[u8]>, Stored> for AfterRetention {
    fn expire_after_create(&self, _: &Box<[u8]>, stored: &Stored, now: Instant) -> Option<Duration> {
        Some(stored.retention_left(now))
    }

    fn expire_after_update(
        &self,
        _: &Box<[u8]>,
        stored: &Stored,
        now: Instant,
        _: Option<Duration>,
    ) -> Option<Duration> {
        Some(stored.retention_left(now))
    }
}

impl MemoryTier {
    /// A capacity of zero stores nothing.
    pub(crate) fn new(capacity: u64, budget: Arc<Budget>) -> Self {
        let evictions = Arc::new(AtomicU64::new(0));
        let (counter, informed) = (evictions.clone(), budget.clone());
        let builder = Cache::<Box<[u8]>, Stored>::builder()
            .max_capacity(capacity)
            .weigher(|key, stored| u32::try_from(weight(key, stored)).unwrap_or(u32::MAX))
            .expire_after(AfterRetention)
            .eviction_listener(move |key, stored, cause| {
                informed.left_tier(weight(&key, &stored), stored.counted());
                counter.fetch_add(u64::from(cause == RemovalCause::Size), Relaxed);
            });
        let entries = (capacity > 0).then(|| builder.build_with_hasher(RandomState::default()));
        Self { entries, thread_cache: ThreadCache::new(), changes: RwLock::default(), capacity, evictions, budget }
    }

    pub(crate) fn get(&self, key: &[u8]) -> Option<Stored> {
        self.get_and_sample(key, || {})
    }

    /// `on_sample` is called for a key's first hits, and then for some of them.
    pub(crate) fn get_and_sample(&self, key: &[u8], on_sample: impl FnOnce()) -> Option<Stored> {
        let entries = self.entries.as_ref()?;
        let stored = self.thread_cache.get(key, || entries.get(key).inspect(|_| on_sample()))?;
        if let Stored::Entry(entry) = &stored
            && entry.content.response.is_worth_sealing()
            && rand::random_ratio(1, SEALING_ODDS)
        {
            self.seal(key, entry);
        }
        Some(stored)
    }

    fn seal(&self, key: &[u8], entry: &Arc<Entry>) {
        let Some(_room_for_copy) = self.budget.reserve_spare(entry.content.response.body.len()) else { return };
        let (Some(entries), Some(mut sealed)) = (&self.entries, entry.sealed()) else { return };
        sealed.content.track(&self.budget);
        let _exclusive = self.changes.write();
        if matches!(entries.get(key), Some(Stored::Entry(current)) if Arc::ptr_eq(&current, entry)) {
            self.put(entries, key, Stored::Entry(sealed.into()));
        }
    }

    /// Whether an entry of this size that was found on disk should be copied here. A full tier takes only a few, so
    /// that most of those are popular ones.
    pub(crate) fn wants(&self, size: u64) -> bool {
        let has_room = |entries: &Entries| entries.weighted_size() + size <= self.capacity / 10 * 9;
        self.entries
            .as_ref()
            .is_some_and(|entries| size < self.capacity && (has_room(entries) || rand::random_ratio(1, 16)))
    }

    /// When the tier is full, moka's admission policy may reject the new entry.
    pub(crate) fn insert(&self, key: &[u8], stored: &Stored) {
        let Some(entries) = &self.entries else { return };
        // A small entry may always replace its earlier version, so that hot pages stay cached.
        if !self.budget.lets_tier_grow() && (stored.counted() > 0 || !entries.contains_key(key)) {
            self.evictions.fetch_add(1, Relaxed);
            return self.remove(key);
        }
        let _shared = self.changes.read();
        self.put(entries, key, stored.clone());
    }

    fn put(&self, entries: &Entries, key: &[u8], stored: Stored) {
        let weight = weight(key, &stored);
        self.budget.entered_tier(weight, stored.counted());
        entries.insert(key.into(), stored);
        self.thread_cache.invalidate(key);
        // moka normally evicts once per 64 writes. 64 large entries would far exceed the capacity, so evict now.
        if weight > self.capacity / 1024 {
            entries.run_pending_tasks();
        }
    }

    pub(crate) fn remove(&self, key: &[u8]) {
        let _shared = self.changes.read();
        self.entries.iter().for_each(|entries| entries.invalidate(key));
        self.thread_cache.invalidate(key);
    }

    /// Up to `most` entries whose keys begin with `prefix`, each with the rest of its key. It reads every key.
    pub(crate) fn scan(&self, prefix: &[u8], most: usize) -> Vec<(Vec<u8>, Arc<Entry>)> {
        let matching = self.entries.iter().flatten().filter_map(|(key, stored)| match stored {
            Stored::Entry(entry) => Some((key.strip_prefix(prefix)?.to_vec(), entry)),
            Stored::VaryIndex(_) => None,
        });
        matching.take(most).collect()
    }

    pub(crate) fn status(&self) -> MemoryStatus {
        let Some(entries) = &self.entries else { return MemoryStatus::default() };
        entries.run_pending_tasks();
        MemoryStatus {
            bytes: entries.weighted_size(),
            capacity: self.capacity,
            entries: entries.entry_count(),
            evictions: self.evictions.load(Relaxed),
        }
    }
}

fn weight(key: &[u8], stored: &Stored) -> u64 {
    (key.len() + stored.size()) as u64
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_hot_key_shows_a_change_by_another_thread_at_once() {
        let memory = MemoryTier::new(1 << 20, Budget::new(1 << 20, 1 << 20));
        let body = || match memory.get(b"key") {
            Some(Stored::Entry(entry)) => Some(entry.content.response.body.to_vec()),
            _ => None,
        };
        // Keep both alive here, so that the thread cache's weak reference stays valid and only invalidation can help.
        let versions = [b"old", b"new"].map(|body| Stored::Entry(Entry::example(body.to_vec(), "a", Instant::now())));
        for (stored, expected) in versions.iter().zip([b"old", b"new"]) {
            std::thread::scope(|scope| drop(scope.spawn(|| memory.insert(b"key", stored))));
            assert!((0..100).all(|_| body().is_some_and(|body| body == expected)));
        }
        memory.remove(b"key");
        assert_eq!(body(), None);
    }

    #[test]
    fn sealing_an_entry_that_was_replaced_or_removed_does_not_bring_it_back() {
        let memory = MemoryTier::new(1 << 20, Budget::new(1 << 20, 1 << 20));
        let [old, new] = [1, 2].map(|byte| Entry::example(vec![byte; 50_000], "a", Instant::now()));
        memory.insert(b"key", &Stored::Entry(new));
        memory.seal(b"key", &old);
        assert!(matches!(memory.get(b"key"), Some(Stored::Entry(entry)) if entry.content.response.body[0] == 2));
        memory.remove(b"key");
        memory.seal(b"key", &old);
        assert!(memory.get(b"key").is_none());
    }
}
