//! A fixed-size table that maps keys to expiry times. Rate limits and hit-for-miss markers are built on it.
//!
//! The table is set-associative, like a CPU cache: each key hashes to one set of eight slots. A new key evicts the slot
//! of its set that expires first, so a flood of new keys never evicts a key that expires later than they do.

use std::hash::{BuildHasher, Hash};
use std::time::{Duration, Instant};

use foldhash::quality::RandomState;
use parking_lot::Mutex;

pub(crate) const SET_SIZE: usize = 8;

#[derive(Clone, Copy, Default, PartialEq)]
pub struct Key(u64);

#[derive(Clone, Copy, Default)]
struct Slot {
    key: Key,
    /// In nanoseconds since the table was created.
    expires_at: u64,
}

pub(crate) struct ExpiryTable {
    sets: Box<[Mutex<[Slot; SET_SIZE]>]>,
    hasher: RandomState,
    created: Instant,
}

impl ExpiryTable {
    pub(crate) fn new(max_keys: usize) -> Self {
        let sets = (0..max_keys.div_ceil(SET_SIZE)).map(|_| Mutex::default()).collect();
        Self { sets, hasher: RandomState::default(), created: Instant::now() }
    }

    pub(crate) fn key(&self, subject: impl Hash) -> Key {
        Key(self.hasher.hash_one(subject))
    }

    /// Reads and optionally updates a key's time to live, in nanoseconds. `change` receives the time left, which is
    /// zero for an unknown or expired key. It returns the new time to live (`None` to change nothing) and the result of
    /// the call.
    pub(crate) fn update<T>(&self, key: Key, now: Instant, change: impl FnOnce(u64) -> (Option<u64>, T)) -> T {
        let now = nanos(now.saturating_duration_since(self.created));
        let mut set = self.set_of(key).lock();
        let found = set.iter().position(|slot| slot.key == key);
        let (changed, result) = change(found.map_or(0, |index| set[index].expires_at.saturating_sub(now)));
        if let Some(left) = changed
            && let Some(index) = found.or_else(|| (0..SET_SIZE).min_by_key(|&index| set[index].expires_at))
        {
            set[index] = Slot { key, expires_at: now + left };
        }
        result
    }

    pub(crate) fn remove(&self, key: Key) {
        self.set_of(key).lock().iter_mut().filter(|slot| slot.key == key).for_each(|slot| *slot = Slot::default());
    }

    fn set_of(&self, key: Key) -> &Mutex<[Slot; SET_SIZE]> {
        &self.sets[key.0 as usize % self.sets.len()]
    }
}

pub(crate) fn nanos(duration: Duration) -> u64 {
    duration.as_nanos() as u64
}
