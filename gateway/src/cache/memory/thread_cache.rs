//! Each thread's shortcuts to the entries that it is asked for all the time.
//!
//! A read of moka also queues a note for its eviction policy, which was the largest single cost of a hit. A key that a
//! thread asks for again and again pays that only now and then, which is enough to keep it resident.

use std::cell::RefCell;
use std::hash::BuildHasher;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::sync::{Arc, Weak};

use foldhash::fast::RandomState;
use thread_local::ThreadLocal;

use crate::app::cache::entry::{Entry, Stored};

const SLOTS: usize = 8192;
/// A key gets its shortcut after this many reads in a row, and then one read in this many still goes to moka.
const STREAK: u16 = 16;
/// A key loses its slot after this many reads in a row of other keys. At one, two hot keys would both go without.
const PATIENCE: u16 = 4;
const MAX_KEY: usize = 256;

pub struct ThreadCache {
    hasher: RandomState,
    /// Raised by every change to a key of the slot, which ends that slot's shortcut on all threads.
    versions: Box<[AtomicU32]>,
    slots: ThreadLocal<RefCell<Vec<Slot>>>,
}

#[derive(Clone, Default)]
struct Slot {
    hash: u64,
    version: u32,
    reads: u16,
    patience: u16,
    key: Box<[u8]>,
    /// Weak, so that an evicted entry's memory is freed.
    entry: Weak<Entry>,
}

impl ThreadCache {
    pub fn new() -> Self {
        let versions = (0..SLOTS).map(|_| AtomicU32::new(0)).collect();
        Self { hasher: RandomState::default(), versions, slots: ThreadLocal::new() }
    }

    pub fn get(&self, key: &[u8], long_way: impl FnOnce() -> Option<Stored>) -> Option<Stored> {
        let hash = self.hasher.hash_one(key);
        // Read before the entry, so that a change in between leaves the shortcut outdated and not wrong.
        let version = self.versions[hash as usize % SLOTS].load(Acquire);
        let mut slots = self.slots.get_or(|| RefCell::new(vec![Slot::default(); SLOTS])).borrow_mut();
        let slot = &mut slots[hash as usize % SLOTS];
        if slot.hash != hash && slot.patience > 1 {
            slot.patience -= 1;
            return long_way();
        }
        if (slot.hash, slot.version) != (hash, version) {
            *slot = Slot { hash, version, ..Slot::default() };
        }
        slot.patience = PATIENCE;
        slot.reads = (slot.reads + 1) % STREAK;
        if slot.reads != 0
            && *slot.key == *key
            && let Some(entry) = slot.entry.upgrade()
        {
            return Some(Stored::Entry(entry));
        }
        let stored = long_way();
        if slot.reads == 0 && key.len() <= MAX_KEY {
            (slot.key, slot.entry) = match &stored {
                Some(Stored::Entry(entry)) => (key.into(), Arc::downgrade(entry)),
                _ => Default::default(),
            };
        }
        stored
    }

    /// To be called once what is under `key` has changed.
    pub fn end(&self, key: &[u8]) {
        self.versions[self.hasher.hash_one(key) as usize % SLOTS].fetch_add(1, Release);
    }
}
