//! The memory tier.

mod shortcuts;

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use foldhash::quality::RandomState;
use moka::Expiry;
use moka::notification::RemovalCause;
use moka::sync::Cache;
use serde::{Deserialize, Serialize};

use self::shortcuts::Shortcuts;
use super::entry::Stored;

pub struct Memory {
    entries: Option<Cache<Box<[u8]>, Stored, RandomState>>,
    shortcuts: Shortcuts,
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
        Self { entries, shortcuts: Shortcuts::new(), capacity, evictions }
    }

    pub fn get(&self, key: &[u8]) -> Option<Stored> {
        let entries = self.entries.as_ref()?;
        self.shortcuts.get(key, || entries.get(key))
    }

    /// When the tier is full, moka may prefer what it has.
    pub fn insert(&self, key: &[u8], stored: &Stored) {
        let Some(entries) = &self.entries else { return };
        entries.insert(key.into(), stored.clone());
        self.shortcuts.end(key);
        // moka evicts once per 64 writes, and as many large entries would overshoot the bound by far.
        if stored.size() as u64 > self.capacity / 1024 {
            entries.run_pending_tasks();
        }
    }

    pub fn remove(&self, key: &[u8]) {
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
    use crate::cache::entry::Entry;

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
}
