//! The keys for which nobody queues, because their last response could not be shared.
//!
//! Every request for a private page asks here, so this is a fixed table and not a cache with an eviction policy. A note
//! that is pushed out early costs its key one more wait for another's fetch.

use std::time::{Duration, Instant};

use crate::app::route::deadlines::{Deadlines, nanos};

/// How long after its last request a key is still known to give private answers.
const PASS_TIME: Duration = Duration::from_secs(10);
const MAX_KEYS: usize = 32_768;

pub struct HitForMiss(Deadlines);

impl HitForMiss {
    pub fn new() -> Self {
        Self(Deadlines::new(MAX_KEYS))
    }

    pub fn note(&self, key: &[u8], now: Instant) {
        self.0.update(self.0.key(key), now, |_| (Some(nanos(PASS_TIME)), ()));
    }

    pub fn has(&self, key: &[u8], now: Instant) -> bool {
        self.0.update(self.0.key(key), now, |left| (None, left > 0))
    }

    /// Like [`has`](Self::has), and keeps the note for longer.
    pub fn renew(&self, key: &[u8], now: Instant) -> bool {
        self.0.update(self.0.key(key), now, |left| ((left > 0).then_some(nanos(PASS_TIME)), left > 0))
    }

    pub fn forget(&self, key: &[u8]) {
        self.0.forget(self.0.key(key));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_note_lasts_while_it_is_renewed_and_until_it_is_forgotten() {
        let (passes, start) = (HitForMiss::new(), Instant::now());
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
        let (passes, start) = (HitForMiss::new(), Instant::now());
        let now = start + Duration::from_secs(2);
        passes.note(b"idle", start);
        passes.note(b"busy", now);
        (0..MAX_KEYS * 13).for_each(|key| passes.note(&key.to_le_bytes(), start + Duration::from_secs(1)));
        assert_eq!([passes.has(b"idle", now), passes.has(b"busy", now)], [false, true]);
    }
}
