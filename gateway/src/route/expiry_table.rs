//! A deadline for each key, in fixed memory.
//!
//! A key belongs to one set of eight places. A newcomer takes the place whose deadline is earliest, so a flood of new
//! keys never pushes out one that has longer to run than they have.

use std::hash::{BuildHasher, Hash};
use std::time::{Duration, Instant};

use foldhash::quality::RandomState;
use parking_lot::Mutex;

pub(crate) const SET_SIZE: usize = 8;

#[derive(Clone, Copy, Default, PartialEq)]
pub struct Key(u64);

#[derive(Clone, Copy, Default)]
struct Place {
    key: Key,
    /// In nanoseconds since the table was made.
    deadline: u64,
}

pub(crate) struct Deadlines {
    sets: Box<[Mutex<[Place; SET_SIZE]>]>,
    hasher: RandomState,
    made: Instant,
}

impl Deadlines {
    pub(crate) fn new(max_keys: usize) -> Self {
        let sets = (0..max_keys.div_ceil(SET_SIZE)).map(|_| Mutex::default()).collect();
        Self { sets, hasher: RandomState::default(), made: Instant::now() }
    }

    pub(crate) fn key(&self, subject: impl Hash) -> Key {
        Key(self.hasher.hash_one(subject))
    }

    /// Gives `change` the nanoseconds that the key has left, zero if it is unknown, and stores those that it returns.
    pub(crate) fn update<T>(&self, key: Key, now: Instant, change: impl FnOnce(u64) -> (Option<u64>, T)) -> T {
        let now = nanos(now.saturating_duration_since(self.made));
        let mut set = self.set_of(key).lock();
        let found = set.iter().position(|place| place.key == key);
        let (changed, result) = change(found.map_or(0, |at| set[at].deadline.saturating_sub(now)));
        if let Some(left) = changed
            && let Some(at) = found.or_else(|| (0..SET_SIZE).min_by_key(|&at| set[at].deadline))
        {
            set[at] = Place { key, deadline: now + left };
        }
        result
    }

    pub(crate) fn forget(&self, key: Key) {
        self.set_of(key).lock().iter_mut().filter(|place| place.key == key).for_each(|place| *place = Place::default());
    }

    fn set_of(&self, key: Key) -> &Mutex<[Place; SET_SIZE]> {
        &self.sets[key.0 as usize % self.sets.len()]
    }
}

pub(crate) fn nanos(duration: Duration) -> u64 {
    duration.as_nanos() as u64
}
