//! A table of token buckets in fixed memory.
//!
//! A bucket is one number, the time at which it is full again; taking a token moves that on by one interval. A key
//! belongs to one set of eight buckets. A newcomer replaces the fullest bucket of its set, so a flood of new keys
//! pushes out other newcomers, and never frees a client that is deeper in debt than they are.

use std::hash::{BuildHasher, Hash};
use std::time::{Duration, Instant};

use foldhash::quality::RandomState;
use parking_lot::Mutex;

pub const SET_SIZE: usize = 8;

#[derive(Clone, Copy, Default, PartialEq)]
pub struct Key(u64);

/// Times are nanoseconds since the table was made.
#[derive(Clone, Copy, Default)]
struct Bucket {
    key: Key,
    full_at: u64,
}

pub struct Buckets {
    sets: Box<[Mutex<[Bucket; SET_SIZE]>]>,
    hasher: RandomState,
    made: Instant,
    interval: u64,
    /// The time in which an empty bucket fills.
    refill: u64,
}

impl Buckets {
    pub fn new(interval: Duration, burst: u32, max_keys: usize) -> Buckets {
        Buckets {
            sets: (0..max_keys.div_ceil(SET_SIZE)).map(|_| Mutex::default()).collect(),
            hasher: RandomState::default(),
            made: Instant::now(),
            interval: nanos(interval),
            refill: nanos(interval * burst),
        }
    }

    pub fn key(&self, subject: impl Hash) -> Key {
        Key(self.hasher.hash_one(subject))
    }

    /// Whether a token is left, or else how long until one is.
    pub fn peek(&self, key: Key, now: Instant) -> Result<(), Duration> {
        self.update(key, now, |full_in| (None, self.token(full_in)))
    }

    /// Takes a token, or says how long until there is one.
    pub fn take(&self, key: Key, now: Instant) -> Result<(), Duration> {
        self.update(key, now, |full_in| {
            let token = self.token(full_in);
            (token.is_ok().then_some(full_in + self.interval), token)
        })
    }

    /// Takes a token for a request that was already answered. The bucket may be overdrawn by its own size.
    pub fn charge(&self, key: Key, now: Instant) {
        self.update(key, now, |full_in| (Some((full_in + self.interval).min(2 * self.refill)), ()));
    }

    /// Drains the bucket to where the fleet's stood at `then`.
    pub fn follow(&self, key: Key, then: Instant, fleet_full_in: Duration) {
        self.update(key, then, |full_in| (Some(full_in.max(nanos(fleet_full_in).min(2 * self.refill))), ()));
    }

    fn token(&self, full_in: u64) -> Result<(), Duration> {
        match (full_in + self.interval).saturating_sub(self.refill) {
            0 => Ok(()),
            wait => Err(Duration::from_nanos(wait)),
        }
    }

    /// Gives `change` the time until the bucket is full, and stores the new time if it returns one.
    fn update<T>(&self, key: Key, now: Instant, change: impl FnOnce(u64) -> (Option<u64>, T)) -> T {
        let now = nanos(now.saturating_duration_since(self.made));
        let mut set = self.sets[key.0 as usize % self.sets.len()].lock();
        let found = set.iter().position(|bucket| bucket.key == key);
        let (changed, result) = change(found.map_or(0, |at| set[at].full_at.saturating_sub(now)));
        if let Some(full_in) = changed
            && let Some(at) = found.or_else(|| (0..SET_SIZE).min_by_key(|&at| set[at].full_at))
        {
            set[at] = Bucket { key, full_at: now + full_in };
        }
        result
    }
}

fn nanos(duration: Duration) -> u64 {
    duration.as_nanos() as u64
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    const SECOND: Duration = Duration::from_secs(1);

    #[test]
    fn a_flood_of_new_keys_does_not_free_a_limited_one() {
        let buckets = Buckets::new(SECOND, 2, 64);
        let (limited, now) = (buckets.key("limited"), Instant::now());
        assert_eq!([(); 3].map(|()| buckets.take(limited, now)), [Ok(()), Ok(()), Err(SECOND)]);
        assert!((0..10_000).all(|newcomer| buckets.take(buckets.key(newcomer), now).is_ok()));
        assert_eq!(buckets.take(limited, now), Err(SECOND));
    }

    #[test]
    fn a_bucket_is_overdrawn_by_at_most_its_size() {
        let buckets = Buckets::new(SECOND, 3, 64);
        let (key, now) = (buckets.key("scanner"), Instant::now());
        (0..1000).for_each(|_| buckets.charge(key, now));
        assert_eq!(buckets.peek(key, now), Err(4 * SECOND));
        assert_eq!(buckets.peek(key, now + 4 * SECOND), Ok(()));
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn it_admits_what_a_counted_bucket_admits(burst in 1..6u32, pauses in prop::collection::vec(0..1500u32, 0..60)) {
            let buckets = Buckets::new(SECOND, burst, 8);
            let (key, mut now, mut thousandths) = (buckets.key(0), Instant::now(), burst * 1000);
            for millis in pauses {
                now += Duration::from_millis(millis.into());
                thousandths = (thousandths + millis).min(burst * 1000);
                let expected = match thousandths.checked_sub(1000) {
                    Some(left) => {
                        thousandths = left;
                        Ok(())
                    }
                    None => Err(Duration::from_millis((1000 - thousandths).into())),
                };
                prop_assert_eq!(buckets.take(key, now), expected);
            }
        }
    }
}
