//! The bytes of an entry in Redis: a version, then the rest in postcard's encoding.
//!
//! Machines' clocks are never compared. An entry records its age and its TTL when it was written, and a reader adds
//! the part of that TTL which has run out since.

use std::sync::Arc;
use std::time::{Duration, Instant};

use levee_shared::{Position, Stamp};
use serde::{Deserialize, Serialize};

use super::entry::{Content, Entry, Stored, VaryIndex};

/// A value of another version is a miss. Raise it with any change to what is serialised here, and whenever a rule for
/// sharing gets stricter, so that entries which were stored under the old rule are not served.
pub(super) const VERSION: u8 = 3;
/// A value with a longer duration is corrupt. The limit keeps sums of durations from overflowing.
const MAX_DURATION: Duration = Duration::from_secs(1 << 40);

#[derive(Deserialize, Serialize)]
enum Encoded<C, N> {
    Entry { content: C, position: Position, age: Duration, ttl: Duration },
    VaryIndex(N),
}

/// `ttl` is the expiry that the Redis key will be given.
pub(crate) fn encode(stored: &Stored, ttl: Duration, now: Instant) -> Option<Vec<u8>> {
    let encoded = match stored {
        Stored::Entry(entry) => {
            Encoded::Entry { content: &entry.content, position: entry.stamp.position(), age: entry.age(now), ttl }
        }
        Stored::VaryIndex(index) => Encoded::VaryIndex(&index.names),
    };
    let mut bytes = Vec::with_capacity(stored.size());
    bytes.push(VERSION);
    postcard::to_io(&encoded, bytes).ok()
}

/// `ttl_left` is the key's remaining TTL. It is `None` if the key was created between the reads of its TTL and its value.
pub(crate) fn decode(bytes: &[u8], ttl_left: Option<Duration>, now: Instant) -> Option<Stored> {
    decode_without_bodies(bytes, ttl_left, now).filter(|stored| match stored {
        // A range is cut from the body by its stated length.
        Stored::Entry(entry) => entry.content.responses().all(|it| it.length().unwrap_or(0) <= it.body.len() as u64),
        Stored::VaryIndex(_) => true,
    })
}

/// Like [`decode`], for an entry whose bodies are kept apart from it.
pub(super) fn decode_without_bodies(bytes: &[u8], ttl_left: Option<Duration>, now: Instant) -> Option<Stored> {
    Some(match postcard::from_bytes::<Encoded<Content, Vec<String>>>(bytes.strip_prefix(&[VERSION])?).ok()? {
        Encoded::Entry { content, position, age, ttl } => {
            let freshness = &content.freshness;
            let durations = [
                age,
                ttl,
                freshness.lifetime,
                freshness.stale_while_revalidate,
                freshness.stale_if_error,
                freshness.stale_if_unreachable,
                freshness.retention,
            ];
            if durations.iter().any(|duration| *duration > MAX_DURATION) {
                return None;
            }
            let age_when_received = age + ttl.saturating_sub(ttl_left.unwrap_or(ttl));
            let stamp = Stamp::new(position);
            Stored::Entry(Arc::new(Entry { content, stamp, received: now, age_when_received, fetch_began: None }))
        }
        Encoded::VaryIndex(names) => {
            Stored::VaryIndex(Arc::new(VaryIndex { names, retention: ttl_left.unwrap_or(Duration::from_secs(1)) }))
        }
    })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn a_body_shorter_than_its_stated_length_is_a_miss() {
        let now = Instant::now();
        let cut_short = Entry::example(vec![7; 50], "a", now).with_bodies([vec![7; 4].into()]);
        let bytes = encode(&Stored::Entry(cut_short.into()), Duration::from_secs(60), now).unwrap();
        assert!(decode(&bytes, None, now).is_none() && decode_without_bodies(&bytes, None, now).is_some());
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn an_entry_comes_back_whole_and_older_by_its_time_in_redis(body: Vec<u8>, group: String, waited in 0..60u64) {
            let (now, ttl) = (Instant::now(), Duration::from_secs(60));
            let entry = Entry::example(body, &group, now);
            let bytes = encode(&Stored::Entry(entry.clone()), ttl, now).unwrap();
            let Some(Stored::Entry(back)) = decode(&bytes, Some(ttl - Duration::from_secs(waited)), now) else { panic!() };
            prop_assert_eq!(format!("{:?}", back.content), format!("{:?}", entry.content));
            prop_assert_eq!(back.stamp.position(), entry.stamp.position());
            prop_assert_eq!(back.age(now).as_secs(), 2 + waited);
        }

        #[test]
        fn a_value_cut_short_or_of_another_version_is_a_miss(cut in any::<prop::sample::Index>(), version in (0..=255u8).prop_filter("ours", |version| *version != VERSION)) {
            let now = Instant::now();
            let mut bytes = encode(&Stored::Entry(Entry::example(vec![7; 50], "a", now)), Duration::from_secs(60), now).unwrap();
            prop_assert!(decode(&bytes[..cut.index(bytes.len())], None, now).is_none());
            bytes[0] = version;
            prop_assert!(decode(&bytes, None, now).is_none());
        }
    }
}
