//! A fixed-size table of token buckets.
//!
//! As in the generic cell rate algorithm (GCRA), a bucket is stored as one number: the time at which it will be full
//! again. Taking a token adds one interval to that time. A new key evicts the fullest bucket of its set, so a flood of
//! new keys never resets a client that has fewer tokens left than they have.

use std::hash::Hash;
use std::time::{Duration, Instant};

use crate::app::route::expiry_table::{ExpiryTable, Key, nanos};

/// All times are in nanoseconds.
pub struct Buckets {
    full_at: ExpiryTable,
    /// The time that one token takes to refill.
    interval: u64,
    /// The time that an empty bucket takes to refill.
    refill: u64,
}

impl Buckets {
    pub fn new(interval: Duration, burst: u32, max_keys: usize) -> Buckets {
        Buckets { full_at: ExpiryTable::new(max_keys), interval: nanos(interval), refill: nanos(interval * burst) }
    }

    pub fn key(&self, subject: impl Hash) -> Key {
        self.full_at.key(subject)
    }

    /// Checks for a token without taking it. The error is the wait until there is one.
    pub fn peek(&self, key: Key, now: Instant) -> Result<(), Duration> {
        self.full_at.update(key, now, |full_in| (None, self.check_token(full_in)))
    }

    /// Takes a token. The error is the wait until there is one.
    pub fn take(&self, key: Key, now: Instant) -> Result<(), Duration> {
        self.full_at.update(key, now, |full_in| {
            let token = self.check_token(full_in);
            (token.is_ok().then_some(full_in + self.interval), token)
        })
    }

    /// Takes a token even if none is left, for a request that was already served. The bucket can go negative by at most
    /// its capacity.
    pub fn charge(&self, key: Key, now: Instant) {
        self.full_at.update(key, now, |full_in| (Some((full_in + self.interval).min(2 * self.refill)), ()));
    }

    /// Lowers the bucket to the level that the bucket in Redis had at `then`. It never adds tokens.
    pub fn follow(&self, key: Key, then: Instant, fleet_full_in: Duration) {
        self.full_at.update(key, then, |full_in| (Some(full_in.max(nanos(fleet_full_in).min(2 * self.refill))), ()));
    }

    fn check_token(&self, full_in: u64) -> Result<(), Duration> {
        match (full_in + self.interval).saturating_sub(self.refill) {
            0 => Ok(()),
            wait => Err(Duration::from_nanos(wait)),
        }
    }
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
        fn it_agrees_with_a_plain_token_counter(burst in 1..6u32, pauses in prop::collection::vec(0..1500u32, 0..60)) {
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
