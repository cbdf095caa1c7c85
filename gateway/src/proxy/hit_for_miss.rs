//! Hit-for-miss markers: the keys whose last response was uncacheable.
//!
//! A request for such a key skips Redis and coalescing, and goes straight to the origin. Otherwise the users of a
//! private page would queue behind each other for responses that they cannot share.
//!
//! Every request for a private page looks here, so this is a cheap fixed-size table rather than a cache. If a marker
//! is evicted early, the only cost is that requests for its key are coalesced once more.

use std::time::{Duration, Instant};

use crate::app::route::expiry_table::{ExpiryTable, nanos};

/// How long a marker lasts after the last request for its key.
const MARKER_TTL: Duration = Duration::from_secs(10);
const MAX_KEYS: usize = 32_768;

pub(crate) struct HitForMiss(ExpiryTable);

impl HitForMiss {
    pub(crate) fn new() -> Self {
        Self(ExpiryTable::new(MAX_KEYS))
    }

    pub(crate) fn mark(&self, key: &[u8], now: Instant) {
        self.0.update(self.0.key(key), now, |_| (Some(nanos(MARKER_TTL)), ()));
    }

    pub(crate) fn is_marked(&self, key: &[u8], now: Instant) -> bool {
        self.0.update(self.0.key(key), now, |left| (None, left > 0))
    }

    /// Like [`is_marked`](Self::is_marked), and also extends the marker.
    pub(crate) fn renew(&self, key: &[u8], now: Instant) -> bool {
        self.0.update(self.0.key(key), now, |left| ((left > 0).then_some(nanos(MARKER_TTL)), left > 0))
    }

    pub(crate) fn clear(&self, key: &[u8]) {
        self.0.remove(self.0.key(key));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_marker_lasts_while_it_is_renewed_and_until_it_is_cleared() {
        let (markers, start) = (HitForMiss::new(), Instant::now());
        let after = |seconds| start + Duration::from_secs(seconds);
        markers.mark(b"a", start);
        assert!(!markers.renew(b"b", start));
        assert!(markers.renew(b"a", after(9)));
        assert!(markers.is_marked(b"a", after(18)));
        assert!(!markers.renew(b"a", after(20)));
        markers.mark(b"a", after(20));
        markers.mark(b"a", after(21));
        markers.clear(b"a");
        assert!(!markers.is_marked(b"a", after(22)));
    }

    #[test]
    fn a_flood_of_keys_evicts_the_markers_that_were_used_longest_ago() {
        let (markers, start) = (HitForMiss::new(), Instant::now());
        let now = start + Duration::from_secs(2);
        markers.mark(b"idle", start);
        markers.mark(b"busy", now);
        (0..MAX_KEYS * 13).for_each(|key| markers.mark(&key.to_le_bytes(), start + Duration::from_secs(1)));
        assert_eq!([markers.is_marked(b"idle", now), markers.is_marked(b"busy", now)], [false, true]);
    }
}
