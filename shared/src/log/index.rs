//! A node's index of the log: for each group, where it was last purged.
//!
//! After a successful roll call the index spans several epochs. So it numbers records by their *offset*, which runs on
//! from one epoch to the next, and has a meaning only on this node.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use parking_lot::RwLock;

use super::{Group, Position, Stamp};

/// The buckets take 64 KiB, small enough to stay in a CPU cache.
const BUCKETS: usize = 8192;
/// An entry that has outlived this many epochs is fetched again.
const MAX_EARLIER_EPOCHS: usize = 16;

/// Any thread may read, but only one may write at a time. The writer publishes its changes by storing `applied`.
pub(super) struct PurgeIndex {
    epoch: u64,
    /// The offset of this epoch's sequence number 0.
    start: u64,
    applied: AtomicU64,
    /// The epochs whose entries were kept, newest first: how far each was applied, and its `start`.
    earlier: Vec<(Position, u64)>,
    purges: Arc<Purges>,
}

struct Purges {
    /// Every entry stamped before this is invalid. A purge of everything raises it, and so do missed records.
    floor: AtomicU64,
    /// The last purge of everything that this node has really seen.
    last_full_purge: AtomicU64,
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
        let recent =
            RecentPurges { last_purge: HashMap::new(), oldest_first: VecDeque::new(), capacity, evicted_up_to: 0 };
        let buckets = (0..BUCKETS).map(|_| AtomicU64::new(0)).collect();
        let (floor, last_full_purge) = Default::default();
        let purges = Arc::new(Purges { floor, last_full_purge, buckets, recent: RwLock::new(recent) });
        Self { epoch, start: 0, applied: AtomicU64::new(0), earlier: Vec::new(), purges }
    }

    /// The index for the next epoch, in which the entries that are valid now stay valid.
    pub(super) fn followed_by(&self, epoch: u64) -> Self {
        let end = self.position();
        let earlier = [(end, self.start)].into_iter().chain(self.earlier.iter().copied()).take(MAX_EARLIER_EPOCHS);
        let (start, purges) = (self.start + end.seq + 1, self.purges.clone());
        Self { epoch, start, applied: AtomicU64::new(0), earlier: earlier.collect(), purges }
    }

    /// The same index, in which only entries of the present epoch are valid.
    pub(super) fn without_earlier_epochs(&self) -> Self {
        let applied = AtomicU64::new(self.position().seq);
        Self { applied, earlier: Vec::new(), purges: self.purges.clone(), ..*self }
    }

    pub(super) fn position(&self) -> Position {
        Position { epoch: self.epoch, seq: self.applied.load(Acquire) }
    }

    pub(super) fn is_valid(&self, stamp: &Stamp, groups: &[Group]) -> bool {
        let (stamped, current) = (stamp.position(), self.position());
        if stamped.covers(current) {
            return true;
        }
        if stamped.epoch != self.epoch {
            return self.is_valid_from_earlier_epoch(stamp, groups, self.start + current.seq);
        }
        let is_valid = !self.purges.has_any_after(self.start + stamped.seq, groups);
        if is_valid {
            stamp.advance(current.seq);
        }
        is_valid
    }

    fn is_valid_from_earlier_epoch(&self, stamp: &Stamp, groups: &[Group], current: u64) -> bool {
        let stamped = stamp.position();
        let Some((end, start)) = self.earlier.iter().find(|(end, _)| end.epoch == stamped.epoch) else { return false };
        // Another node's stamp can be beyond the end, by records that were never acknowledged.
        let offset = stamp.carried_to().max(start + stamped.seq.min(end.seq));
        if offset >= current {
            return true;
        }
        let is_valid = !self.purges.has_any_after(offset, groups);
        if is_valid {
            stamp.carry_to(current);
        }
        is_valid
    }

    /// Whether the index holds a record that purges the entry. An invalid entry may have none, if records are missing.
    pub(super) fn has_purge_of(&self, stamp: &Stamp, groups: &[Group]) -> bool {
        let stamped = stamp.position();
        let offset = match self.earlier.iter().find(|(end, _)| end.epoch == stamped.epoch) {
            _ if stamped.epoch == self.epoch => self.start + stamped.seq,
            Some((end, start)) => start + stamped.seq.min(end.seq),
            None => 0,
        };
        let recent = self.purges.recent.read();
        let mut last_purges = groups.iter().filter_map(|group| recent.last_purge.get(group));
        self.purges.last_full_purge.load(Relaxed) > offset || last_purges.any(|&purged| purged > offset)
    }

    /// For records up to `seq` that cannot be read. Any of them may have purged anything.
    pub(super) fn skip_to(&self, seq: u64) {
        self.purges.floor.store(self.start + seq, Relaxed);
        self.applied.store(seq, Release);
    }

    pub(super) fn apply(&self, seq: u64, groups: impl IntoIterator<Item = Group>) {
        let (purges, offset) = (&*self.purges, self.start + seq);
        for group in groups {
            if group == Group::ALL {
                purges.floor.store(offset, Relaxed);
                purges.last_full_purge.store(offset, Relaxed);
            } else {
                purges.recent.write().insert(group, offset);
                purges.bucket(group).store(offset, Relaxed);
            }
        }
        self.applied.store(seq, Release);
    }
}

impl Purges {
    fn has_any_after(&self, offset: u64, groups: &[Group]) -> bool {
        offset < self.floor.load(Relaxed) || groups.iter().any(|group| self.is_purged_after(*group, offset))
    }

    fn is_purged_after(&self, group: Group, offset: u64) -> bool {
        self.bucket(group).load(Relaxed) > offset && {
            let recent = self.recent.read();
            recent.last_purge.get(&group).copied().unwrap_or(recent.evicted_up_to) > offset
        }
    }

    fn bucket(&self, group: Group) -> &AtomicU64 {
        &self.buckets[group.to_bits() as usize % BUCKETS]
    }
}

impl RecentPurges {
    fn insert(&mut self, group: Group, offset: u64) {
        if self.oldest_first.len() >= self.capacity
            && let Some((oldest, purged)) = self.oldest_first.pop_front()
            && self.last_purge.get(&oldest) == Some(&purged)
        {
            self.last_purge.remove(&oldest);
            self.evicted_up_to = purged;
        }
        self.last_purge.insert(group, offset);
        self.oldest_first.push_back((group, offset));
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
        assert_eq!(index.purges.recent.read().last_purge.len(), 100);
    }

    #[test]
    fn an_entry_of_another_epoch_is_invalid_and_one_from_further_on_is_valid() {
        let index = PurgeIndex::new(2, 100);
        index.apply(1, [Group::ALL]);
        assert!(!index.is_valid(&Stamp::new(Position { epoch: 1, seq: 9 }), &[]));
        assert!(index.is_valid(&Stamp::new(Position { epoch: 2, seq: 9 }), &[]));
    }

    #[test]
    fn a_kept_entry_is_invalid_once_its_epoch_is_dropped_even_if_it_has_been_used_since() {
        let old = PurgeIndex::new(1, 100);
        let (kept, ahead) = (Stamp::new(old.position()), Stamp::new(Position { epoch: 1, seq: 9 }));
        let index = old.followed_by(2);
        let (fetched_since, groups) = (Stamp::new(index.position()), [Group::from_bits(1)]);
        index.apply(1, groups);
        assert!(index.is_valid(&kept, &[]) && !index.is_valid(&ahead, &groups));

        let index = index.without_earlier_epochs();
        assert!(!index.is_valid(&kept, &[]) && index.is_valid(&fetched_since, &[]));
    }

    #[test]
    fn missed_records_and_a_lost_epoch_invalidate_an_entry_without_purging_it() {
        let (index, groups) = (PurgeIndex::new(1, 100), [Group::from_bits(1)]);
        let stamps = [index.position(), Position { epoch: 7, seq: 50 }].map(Stamp::new);
        index.skip_to(5);
        assert!(stamps.iter().all(|stamp| !index.is_valid(stamp, &groups) && !index.has_purge_of(stamp, &groups)));
        index.apply(6, groups);
        assert!(stamps.iter().all(|stamp| index.has_purge_of(stamp, &groups) && !index.has_purge_of(stamp, &[])));
        index.apply(7, [Group::ALL]);
        assert!(stamps.iter().all(|stamp| index.has_purge_of(stamp, &[])));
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
            epoch_length in 3..40usize,
            capacity in prop_oneof![1..10usize, Just(1000)],
        ) {
            let mut index = PurgeIndex::new(1, capacity);
            let mut entries = Vec::new();
            for (step, (member_of, purged, check)) in (1..).zip(steps) {
                entries.push((Stamp::new(index.position()), member_of, false));
                if step % epoch_length == 0 {
                    index = index.followed_by(index.position().epoch + 1);
                }
                index.apply(index.position().seq + 1, purged.iter().copied());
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
