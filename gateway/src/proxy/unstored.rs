//! Remembers why the last response for a URL was not stored, so that `/explain` can say so.
//!
//! The table has a fixed size. Each URL hashes to one slot, and replaces whatever is there.

use std::hash::BuildHasher;
use std::time::Instant;

use foldhash::quality::RandomState;
use parking_lot::Mutex;

const SLOTS: usize = 16_384;

#[derive(Clone, Copy)]
pub(crate) struct Unstored {
    pub reason: &'static str,
    pub status: u16,
    pub at: Instant,
}

/// The URL's hash, and its last response.
type Slot = Mutex<Option<(u64, Unstored)>>;

pub(crate) struct UnstoredTable {
    slots: Box<[Slot]>,
    hasher: RandomState,
}

impl UnstoredTable {
    pub(super) fn new() -> Self {
        Self { slots: (0..SLOTS).map(|_| Slot::default()).collect(), hasher: RandomState::default() }
    }

    pub(super) fn record(&self, url: &[u8], unstored: Unstored) {
        let (hash, slot) = self.locate(url);
        *slot.lock() = Some((hash, unstored));
    }

    /// For a URL whose response has now been stored.
    pub(super) fn clear(&self, url: &[u8]) {
        let (hash, slot) = self.locate(url);
        slot.lock().take_if(|(found, _)| *found == hash);
    }

    pub(super) fn get(&self, url: &[u8]) -> Option<Unstored> {
        let (hash, slot) = self.locate(url);
        slot.lock().filter(|(found, _)| *found == hash).map(|(_, unstored)| unstored)
    }

    fn locate(&self, url: &[u8]) -> (u64, &Slot) {
        let hash = self.hasher.hash_one(url);
        (hash, &self.slots[hash as usize % SLOTS])
    }
}
