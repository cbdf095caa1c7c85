//! The keys for which nobody queues, because their last response could not be shared.
//!
//! Every request for a private page asks here, so this is a fixed table and not a cache with an eviction policy. A note
//! that is pushed out early costs its key one more wait for another's fetch.

use std::hash::BuildHasher;
use std::time::{Duration, Instant};

use foldhash::quality::RandomState;
use parking_lot::{Mutex, MutexGuard};

/// How long after its last request a key is still known to give private answers.
const PASS_TIME: Duration = Duration::from_secs(10);
const SETS: usize = 8192;

type Set = [Note; 4];

#[derive(Clone, Copy, Default)]
struct Note {
    hash: u64,
    /// In milliseconds since the table was made.
    until: u64,
}

pub struct Passes {
    sets: Box<[Mutex<Set>]>,
    hasher: RandomState,
    made: Instant,
}

impl Passes {
    pub fn new() -> Self {
        let sets = (0..SETS).map(|_| Mutex::default()).collect();
        Self { sets, hasher: RandomState::default(), made: Instant::now() }
    }

    /// Takes the place of the key's earlier note, or else of the one in its set that ends first.
    pub fn note(&self, key: &[u8], now: Instant) {
        let (hash, mut set) = self.set_of(key);
        if let Some(note) = set.iter_mut().min_by_key(|note| (note.hash != hash, note.until)) {
            *note = Note { hash, until: self.millis(now + PASS_TIME) };
        }
    }

    pub fn has(&self, key: &[u8], now: Instant) -> bool {
        self.with_note(key, now, |_| {})
    }

    /// Like [`has`](Self::has), and keeps the note for longer.
    pub fn renew(&self, key: &[u8], now: Instant) -> bool {
        self.with_note(key, now, |note| note.until = self.millis(now + PASS_TIME))
    }

    pub fn forget(&self, key: &[u8]) {
        self.with_note(key, self.made, |note| *note = Note::default());
    }

    fn with_note(&self, key: &[u8], now: Instant, change: impl FnOnce(&mut Note)) -> bool {
        let (hash, mut set) = self.set_of(key);
        set.iter_mut().find(|note| note.hash == hash && note.until > self.millis(now)).map(change).is_some()
    }

    fn set_of(&self, key: &[u8]) -> (u64, MutexGuard<'_, Set>) {
        let hash = self.hasher.hash_one(key);
        (hash, self.sets[hash as usize % SETS].lock())
    }

    fn millis(&self, time: Instant) -> u64 {
        time.saturating_duration_since(self.made).as_millis() as u64
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_note_lasts_while_it_is_renewed_and_until_it_is_forgotten() {
        let (passes, start) = (Passes::new(), Instant::now());
        let after = |seconds| start + Duration::from_secs(seconds);
        passes.note(b"a", start);
        assert!(!passes.renew(b"b", start));
        assert!(passes.renew(b"a", after(9)));
        assert!(passes.has(b"a", after(18)));
        assert!(!passes.renew(b"a", after(20)));
        passes.note(b"a", after(20));
        passes.note(b"a", after(21));
        passes.forget(b"a");
        assert!(!passes.has(b"a", after(22)));
    }

    #[test]
    fn a_flood_of_keys_pushes_out_the_notes_that_were_used_longest_ago() {
        let (passes, start) = (Passes::new(), Instant::now());
        let now = start + Duration::from_secs(2);
        passes.note(b"idle", start);
        passes.note(b"busy", now);
        (0..SETS * 50).for_each(|key| passes.note(&key.to_le_bytes(), start + Duration::from_secs(1)));
        assert_eq!([passes.has(b"idle", now), passes.has(b"busy", now)], [false, true]);
    }
}
