//! The one budget for body bytes that are in memory but not in the memory tier: fills, encoders, and evicted entries
//! that slow clients are still reading.
//!
//! Every large body is counted for as long as it exists, wherever it is. The tier reports how much of that it holds,
//! and the difference is what is outside. Small bodies are not counted: they are part of what each request may use.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use bytes::Bytes;

/// A body of more than this many bytes is counted.
pub(crate) const LARGE_BODY: usize = 128 * 1024;
/// The budget is this plus an eighth of the tier's capacity.
const BASE: u64 = 16 << 20;

pub(crate) struct Budget {
    limit: u64,
    tier_capacity: u64,
    /// All large bodies and all reservations.
    counted: AtomicU64,
    /// The tier's size, and the part of `counted` that it holds.
    tier_size: AtomicU64,
    counted_in_tier: AtomicU64,
}

/// Counted bytes. They are given back when it is dropped.
pub(crate) struct Reservation {
    budget: Arc<Budget>,
    bytes: u64,
}

impl Budget {
    /// The budget always has room for two objects of the largest size.
    pub(crate) fn new(tier_capacity: u64, max_object_size: usize) -> Arc<Self> {
        let limit = (BASE + tier_capacity / 8).max(2 * max_object_size as u64);
        let (counted, tier_size, counted_in_tier) = Default::default();
        Arc::new(Self { limit, tier_capacity, counted, tier_size, counted_in_tier })
    }

    /// The counted bytes that the tier does not hold.
    pub(crate) fn used(&self) -> u64 {
        self.counted.load(Relaxed).saturating_sub(self.counted_in_tier.load(Relaxed))
    }

    /// `None` if there is no room.
    pub(crate) fn reserve(self: &Arc<Self>, bytes: usize) -> Option<Reservation> {
        let mut reservation = self.overdraw(0);
        reservation.grow_to(bytes).then_some(reservation)
    }

    /// Like [`reserve`](Self::reserve), for work that can be left undone. It leaves half of the budget to the cache.
    pub(crate) fn reserve_spare(self: &Arc<Self>, bytes: usize) -> Option<Reservation> {
        Some(self.overdraw(bytes)).filter(|_| self.used() <= self.allowance() / 2)
    }

    /// Counts bytes that are already in memory, whether or not there is room.
    pub(crate) fn overdraw(self: &Arc<Self>, bytes: usize) -> Reservation {
        self.counted.fetch_add(bytes as u64, Relaxed);
        Reservation { budget: self.clone(), bytes: bytes as u64 }
    }

    /// If `body` is large, counts it until its last slice has been dropped.
    pub(crate) fn track(self: &Arc<Self>, body: Bytes) -> Bytes {
        if body.len() > LARGE_BODY { self.overdraw(body.len()).attach(body) } else { body }
    }

    /// A tier that is not full lends half of its free space, so that a cold cache can fill quickly.
    fn allowance(&self) -> u64 {
        self.limit + self.tier_capacity.saturating_sub(self.tier_size.load(Relaxed)) / 2
    }

    /// False while evicted entries overdraw the budget by more than the tier has free. Storing more would evict more.
    pub(crate) fn lets_tier_grow(&self) -> bool {
        self.used() <= self.limit + self.tier_capacity.saturating_sub(self.tier_size.load(Relaxed))
    }

    /// `size` is the entry's weight in the tier, and `counted` the length of its large bodies.
    pub(crate) fn entered_tier(&self, size: u64, counted: u64) {
        self.tier_size.fetch_add(size, Relaxed);
        self.counted_in_tier.fetch_add(counted, Relaxed);
    }

    pub(crate) fn left_tier(&self, size: u64, counted: u64) {
        self.tier_size.fetch_sub(size, Relaxed);
        self.counted_in_tier.fetch_sub(counted, Relaxed);
    }
}

impl Reservation {
    /// Returns false, and changes nothing, if there is no room.
    pub(crate) fn grow_to(&mut self, bytes: usize) -> bool {
        let (budget, more) = (&self.budget, (bytes as u64).saturating_sub(self.bytes));
        // Add first and check afterwards, so that two threads cannot both take the last room.
        budget.counted.fetch_add(more, Relaxed);
        if more > 0 && budget.used() > budget.allowance() {
            budget.counted.fetch_sub(more, Relaxed);
            return false;
        }
        self.bytes += more;
        true
    }

    /// Keeps the reservation until the last slice of the result has been dropped.
    pub(crate) fn attach(self, body: Bytes) -> Bytes {
        struct Counted {
            body: Bytes,
            _reservation: Reservation,
        }
        impl AsRef<[u8]> for Counted {
            fn as_ref(&self) -> &[u8] {
                &self.body
            }
        }
        Bytes::from_owner(Counted { body, _reservation: self })
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        self.budget.counted.fetch_sub(self.bytes, Relaxed);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MIB: usize = 1 << 20;

    #[test]
    fn a_body_counts_while_a_client_holds_it_but_not_while_the_tier_does() {
        let (budget, size) = (Budget::new(8 * MIB as u64, MIB), 8 * MIB as u64);
        let body = budget.track(vec![0; 8 * MIB].into());
        budget.entered_tier(size, size);
        assert!(budget.reserve(17 * MIB).is_some() && budget.reserve(17 * MIB + 1).is_none());

        let held = body.slice(..1);
        drop(body);
        budget.left_tier(size, size);
        budget.entered_tier(size, 0);
        assert!(budget.reserve(9 * MIB).is_some() && budget.reserve(9 * MIB + 1).is_none());
        drop(held);
        assert_eq!(budget.used(), 0);
    }

    #[test]
    fn an_overdrawn_budget_stops_a_full_tier_from_evicting_more() {
        let budget = Budget::new(8 * MIB as u64, MIB);
        let _evicted = budget.overdraw(18 * MIB);
        assert!(budget.lets_tier_grow());
        budget.entered_tier(8 * MIB as u64, 0);
        assert!(!budget.lets_tier_grow());
    }
}
