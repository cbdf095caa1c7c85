//! A node's index of one epoch of the log: for each group, the sequence number of its last purge.

use std::collections::{HashMap, VecDeque};
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use parking_lot::RwLock;

use super::{Group, Position, Stamp};

/// The buckets take 64 KiB, small enough to stay in a CPU cache.
const BUCKETS: usize = 8192;

/// Any thread may read, but only one may write at a time. The writer publishes its changes by storing `applied`.
pub(super) struct PurgeIndex {
    epoch: u64,
    applied: AtomicU64,
    /// Every entry stamped before this is invalid. A purge of everything raises it, and so do missed records.
    floor: AtomicU64,
    /// For each hash bucket, the last purge of any group in it. An entry that is newer than this is valid, so most
    /// checks never lock `recent`.
    buckets: Box<[AtomicU64]>,
    recent: RwLock<RecentPurges>,
}

/// The exact last purge of each recently purged group. When it is full, the oldest purge is evicted.
struct RecentPurges {
    last_purge: HashMap<Group, u64>,
    oldest_first: VecDeque<(Group, u64)>,
    capacity: usize,
    /// The newest purge that was evicted. A group that is not in `last_purge` is assumed to have been purged here.
    evicted_up_to: u64,
}

impl PurgeIndex {
    pub(super) fn new(epoch: u64, capacity: usize) -> Self {
        Self {
            epoch,
            applied: AtomicU64::new(0),
            floor: AtomicU64::new(0),
            buckets: (0..BUCKETS).map(|_| AtomicU64::new(0)).collect(),
            recent: RwLock::new(RecentPurges {
                last_purge: HashMap::new(),
                oldest_first: VecDeque::new(),
                capacity,
                evicted_up_to: 0,
            }),
        }
    }

    pub(super) fn position(&self) -> Position {
        Position { epoch: self.epoch, seq: self.applied.load(Acquire) }
    }

    pub(super) fn is_valid(&self, stamp: &Stamp, groups: &[Group]) -> bool {
        let (stamped, current) = (stamp.position(), self.position());
        if stamped.covers(current) {
            return true;
        }
        let is_valid = stamped.epoch == self.epoch
            && stamped.seq >= self.floor.load(Relaxed)
            && !groups.iter().any(|group| self.is_purged_after(*group, stamped.seq));
        if is_valid {
            stamp.advance(current.seq);
        }
        is_valid
    }

    fn is_purged_after(&self, group: Group, seq: u64) -> bool {
        self.bucket(group).load(Relaxed) > seq && {
            let recent = self.recent.read();
            recent.last_purge.get(&group).copied().unwrap_or(recent.evicted_up_to) > seq
        }
    }

    pub(super) fn apply(&self, seq: u64, groups: impl IntoIterator<Item = Group>) {
        for group in groups {
            if group == Group::ALL {
                self.floor.store(seq, Relaxed);
            } else {
                self.recent.write().insert(group, seq);
                self.bucket(group).store(seq, Relaxed);
            }
        }
        self.applied.store(seq, Release);
    }

    fn bucket(&self, group: Group) -> &AtomicU64 {
        &self.buckets[group.to_bits() as usize % BUCKETS]
    }
}

impl RecentPurges {
    fn insert(&mut self, group: Group, seq: u64) {
        if self.oldest_first.len() >= self.capacity
            && let Some((oldest, purged)) = self.oldest_first.pop_front()
            && self.last_purge.get(&oldest) == Some(&purged)
        {
            self.last_purge.remove(&oldest);
            self.evicted_up_to = purged;
        }
        self.last_purge.insert(group, seq);
        self.oldest_first.push_back((group, seq));
    }
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn an_entry_in_use_stays_valid_when_the_index_evicts_old_purges() {
        let index = PurgeIndex::new(1, 100);
        let (hot, cold) = (Stamp::new(index.position()), Stamp::new(index.position()));
        let groups = [Group::from_bits(1)];
        for seq in 1..=1000 {
            index.apply(seq, [Group::from_bits(1 + seq * BUCKETS as u64)]);
            assert!(seq % 50 != 0 || index.is_valid(&hot, &groups));
        }
        assert!(!index.is_valid(&cold, &groups));
        assert_eq!(index.recent.read().last_purge.len(), 100);
    }

    #[test]
    fn an_entry_of_another_epoch_is_invalid_and_one_from_further_on_is_valid() {
        let index = PurgeIndex::new(2, 100);
        index.apply(1, [Group::ALL]);
        assert!(!index.is_valid(&Stamp::new(Position { epoch: 1, seq: 9 }), &[]));
        assert!(index.is_valid(&Stamp::new(Position { epoch: 2, seq: 9 }), &[]));
    }

    /// A few groups that share three buckets, so that they collide. One of them is `Group::ALL`.
    fn group() -> impl Strategy<Value = Group> {
        (0..3u64, 0..12u64).prop_map(|(bucket, nth)| Group::from_bits(bucket + nth * BUCKETS as u64))
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn a_purged_entry_is_never_valid_and_others_are_while_the_index_has_room(
            steps in vec((vec(group(), 0..3), vec(group(), 0..3), any::<bool>()), 1..40),
            capacity in prop_oneof![1..10usize, Just(1000)],
        ) {
            let index = PurgeIndex::new(1, capacity);
            let mut entries = Vec::new();
            for (seq, (member_of, purged, check)) in (1..).zip(steps) {
                entries.push((Stamp::new(index.position()), member_of, false));
                index.apply(seq, purged.iter().copied());
                for (stamp, groups, is_purged) in &mut entries {
                    *is_purged |= purged.iter().any(|group| *group == Group::ALL || groups.contains(group));
                    if check && (*is_purged || capacity == 1000) {
                        prop_assert_eq!(index.is_valid(stamp, groups), !*is_purged);
                    } else if check {
                        index.is_valid(stamp, groups);
                    }
                }
            }
        }
    }
}
