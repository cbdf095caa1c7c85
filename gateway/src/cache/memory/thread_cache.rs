//! A small per-thread cache of the hottest entries, in front of moka.
//!
//! Every read of moka also queues an event for its eviction policy, which would be the largest single cost of a hit.
//! Most reads of a hot key are answered here instead. A few still go to moka, so that it does not evict the entry.

use std::cell::RefCell;
use std::hash::BuildHasher;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::sync::{Arc, Weak};

use foldhash::fast::RandomState;
use thread_local::ThreadLocal;

use crate::app::cache::entry::{Entry, Stored};

const SLOTS: usize = 8192;
/// A key is cached here after this many reads. From then on, one read in this many goes to moka.
const PROMOTE_AFTER: u16 = 16;
/// A key loses its slot after this many consecutive reads of other keys with the same slot. With a value of one, two
/// hot keys would keep replacing each other and neither would be cached.
const REPLACE_AFTER: u16 = 4;
const MAX_KEY: usize = 256;

pub(super) struct ThreadCache {
    hasher: RandomState,
    /// One counter for each slot. A change to a key increments it, which invalidates that slot on all threads.
    versions: Box<[AtomicU32]>,
    slots: ThreadLocal<RefCell<Vec<Slot>>>,
}

#[derive(Clone, Default)]
struct Slot {
    hash: u64,
    version: u32,
    reads: u16,
    collisions_left: u16,
    key: Box<[u8]>,
    /// Weak, so that an evicted entry's memory is freed.
    entry: Weak<Entry>,
}

impl ThreadCache {
    pub(super) fn new() -> Self {
        let versions = (0..SLOTS).map(|_| AtomicU32::new(0)).collect();
        Self { hasher: RandomState::default(), versions, slots: ThreadLocal::new() }
    }

    pub(super) fn get(&self, key: &[u8], read_moka: impl FnOnce() -> Option<Stored>) -> Option<Stored> {
        let hash = self.hasher.hash_one(key);
        // Read the version before the entry. If the entry changes in between, the next read sees a newer version.
        let version = self.versions[hash as usize % SLOTS].load(Acquire);
        let mut slots = self.slots.get_or(|| RefCell::new(vec![Slot::default(); SLOTS])).borrow_mut();
        let slot = &mut slots[hash as usize % SLOTS];
        if slot.hash != hash && slot.collisions_left > 1 {
            slot.collisions_left -= 1;
            return read_moka();
        }
        if (slot.hash, slot.version) != (hash, version) {
            *slot = Slot { hash, version, ..Slot::default() };
        }
        slot.collisions_left = REPLACE_AFTER;
        slot.reads = (slot.reads + 1) % PROMOTE_AFTER;
        if slot.reads != 0
            && *slot.key == *key
            && let Some(entry) = slot.entry.upgrade()
        {
            return Some(Stored::Entry(entry));
        }
        let stored = read_moka();
        if slot.reads == 0 && key.len() <= MAX_KEY {
            (slot.key, slot.entry) = match &stored {
                Some(Stored::Entry(entry)) => (key.into(), Arc::downgrade(entry)),
                _ => Default::default(),
            };
        }
        stored
    }

    /// Call this after the value under `key` has changed.
    pub(super) fn invalidate(&self, key: &[u8]) {
        self.versions[self.hasher.hash_one(key) as usize % SLOTS].fetch_add(1, Release);
    }
}
