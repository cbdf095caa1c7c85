//! The memory tier.

pub mod thread_cache;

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

/// One read in this many moves a large body to a file, so the files go to the entries that are read most.
const SEALING_ODDS: u32 = 8;

pub struct Memory {
    entries: Option<Cache<Box<[u8]>, Stored, RandomState>>,
    shortcuts: ThreadCache,
    /// Shared by inserts and removals, which sealing shuts out so as not to undo one.
    changes: RwLock<()>,
    capacity: u64,
    evictions: Arc<AtomicU64>,
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct MemoryStatus {
    pub bytes: u64,
    pub capacity: u64,
    pub entries: u64,
    /// Entries dropped, or not taken, for lack of room.
    pub evictions: u64,
}

struct UntilUseless;

impl Expiry<Box<[u8]>, Stored> for UntilUseless {
    fn expire_after_create(&self, _: &Box<[u8]>, stored: &Stored, now: Instant) -> Option<Duration> {
        Some(stored.kept_for(now))
    }

    fn expire_after_update(
        &self,
        _: &Box<[u8]>,
        stored: &Stored,
        now: Instant,
        _: Option<Duration>,
    ) -> Option<Duration> {
        Some(stored.kept_for(now))
    }
}

impl Memory {
    /// A capacity of zero stores nothing.
    pub fn new(capacity: u64) -> Self {
        let evictions = Arc::new(AtomicU64::new(0));
        let counter = evictions.clone();
        let builder = Cache::<Box<[u8]>, Stored>::builder()
            .max_capacity(capacity)
            .weigher(|key, stored| u32::try_from(key.len() + stored.size()).unwrap_or(u32::MAX))
            .expire_after(UntilUseless)
            .eviction_listener(move |_, _, cause| {
                counter.fetch_add(u64::from(cause == RemovalCause::Size), Relaxed);
            });
        let entries = (capacity > 0).then(|| builder.build_with_hasher(RandomState::default()));
        Self { entries, shortcuts: ThreadCache::new(), changes: RwLock::default(), capacity, evictions }
    }

    pub fn get(&self, key: &[u8]) -> Option<Stored> {
        let entries = self.entries.as_ref()?;
        let stored = self.shortcuts.get(key, || entries.get(key))?;
        if let Stored::Entry(entry) = &stored
            && entry.content.reply.is_worth_sealing()
            && rand::random_ratio(1, SEALING_ODDS)
        {
            self.seal(key, entry);
        }
        Some(stored)
    }

    fn seal(&self, key: &[u8], entry: &Arc<Entry>) {
        let (Some(entries), Some(sealed)) = (&self.entries, entry.sealed()) else { return };
        let _alone = self.changes.write();
        if matches!(entries.get(key), Some(Stored::Entry(current)) if Arc::ptr_eq(&current, entry)) {
            entries.insert(key.into(), Stored::Entry(sealed.into()));
            self.shortcuts.end(key);
        }
    }

    /// When the tier is full, moka may prefer what it has.
    pub fn insert(&self, key: &[u8], stored: &Stored) {
        let Some(entries) = &self.entries else { return };
        let _changing = self.changes.read();
        entries.insert(key.into(), stored.clone());
        self.shortcuts.end(key);
        // moka evicts once per 64 writes, and as many large entries would overshoot the bound by far.
        if stored.size() as u64 > self.capacity / 1024 {
            entries.run_pending_tasks();
        }
    }

    pub fn remove(&self, key: &[u8]) {
        let _changing = self.changes.read();
        self.entries.iter().for_each(|entries| entries.invalidate(key));
        self.shortcuts.end(key);
    }

    pub fn status(&self) -> MemoryStatus {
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_hot_key_shows_a_change_by_another_thread_at_once() {
        let memory = Memory::new(1 << 20);
        let body = || match memory.get(b"key") {
            Some(Stored::Entry(entry)) => Some(entry.content.reply.body.to_vec()),
            _ => None,
        };
        // Held here, so that only the change itself can end a shortcut.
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
        let memory = Memory::new(1 << 20);
        let [old, new] = [1, 2].map(|byte| Entry::example(vec![byte; 50_000], "a", Instant::now()));
        memory.insert(b"key", &Stored::Entry(new));
        memory.seal(b"key", &old);
        assert!(matches!(memory.get(b"key"), Some(Stored::Entry(entry)) if entry.content.reply.body[0] == 2));
        memory.remove(b"key");
        memory.seal(b"key", &old);
        assert!(memory.get(b"key").is_none());
    }
}
