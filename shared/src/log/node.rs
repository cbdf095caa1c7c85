//! One node's copy of the log, and its lease. No I/O.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::time::{Duration, Instant};

use arc_swap::ArcSwap;
use parking_lot::Mutex;

use super::index::PurgeIndex;
use super::{Event, Group, LEASE, Position, Record, Stamp};

/// The value of `leased_until` for a lease that never expires.
const FOREVER: u64 = u64::MAX;
/// More than are granted within one lease's length.
const MAX_PENDING_GRANTS: usize = 8;

pub(super) struct NodeState {
    index: ArcSwap<PurgeIndex>,
    started: Instant,
    /// When the lease ends, in nanoseconds since `started`. 0 means no lease.
    leased_until: AtomicU64,
    /// Held for every change, because the index allows only one writer at a time.
    writer: Mutex<Writer>,
    on_event: Box<dyn Fn(Event) + Send + Sync>,
}

#[derive(Default)]
struct Writer {
    /// The leases that the node may not use yet, oldest first. A later one does not replace an earlier one, or a node
    /// that is always a little behind the head would never get to use any.
    pending: VecDeque<Grant>,
    /// [`Grant::granted_at`] of the last lease that the node used in this epoch.
    leased_at: Option<u64>,
    is_in_roll_call: bool,
    has_left: bool,
}

/// A lease that Redis has granted.
pub(super) struct Grant {
    /// The node has to apply the log up to here first.
    pub head: Position,
    /// The lease runs from this moment, so it ends here before it ends in Redis.
    pub requested_at: Instant,
    /// In microseconds, by Redis's clock.
    pub granted_at: u64,
}

impl NodeState {
    /// Starts in a random epoch, so that no entry stamped by another node is valid here until the first renewal.
    pub(super) fn new(capacity: usize, on_event: impl Fn(Event) + Send + Sync + 'static) -> Self {
        Self {
            index: ArcSwap::from_pointee(PurgeIndex::new(rand::random_range(1..1 << 48), capacity)),
            started: Instant::now(),
            leased_until: AtomicU64::new(0),
            writer: Mutex::default(),
            on_event: Box::new(on_event),
        }
    }

    pub(super) fn position(&self) -> Position {
        self.index.load().position()
    }

    pub(super) fn is_valid(&self, stamp: &Stamp, groups: &[Group]) -> bool {
        self.index.load().is_valid(stamp, groups)
    }

    pub(super) fn has_purge_of(&self, stamp: &Stamp, groups: &[Group]) -> bool {
        self.index.load().has_purge_of(stamp, groups)
    }

    pub(super) fn is_leased(&self, now: Instant) -> bool {
        let until = self.leased_until.load(Acquire);
        until == FOREVER || now.saturating_duration_since(self.started) < Duration::from_nanos(until)
    }

    pub(super) fn lease_forever(&self) {
        self.leased_until.store(FOREVER, Release);
    }

    pub(super) fn on_grant(&self, grant: Grant) {
        let mut writer = self.writer.lock();
        if writer.pending.len() == MAX_PENDING_GRANTS {
            writer.pending.pop_front();
        }
        writer.pending.push_back(grant);
        self.activate_lease(&mut writer);
    }

    /// Moves to a new epoch, in which the node uses no lease until the roll call ends. Returns how far it had applied the
    /// old one, and when its last lease there was granted.
    pub(super) fn begin_roll_call(&self, epoch: u64) -> (Position, Option<u64>) {
        let mut writer = self.writer.lock();
        let old = (self.position(), writer.leased_at.take());
        writer.is_in_roll_call = true;
        writer.pending.clear();
        self.leased_until.store(0, Release);
        self.index.store(Arc::new(self.index.load().followed_by(epoch)));
        old
    }

    /// Keeps the entries from before the roll call.
    pub(super) fn end_roll_call(&self) {
        let mut writer = self.writer.lock();
        writer.is_in_roll_call = false;
        self.activate_lease(&mut writer);
    }

    /// Invalidates the entries from before the present epoch, and ends any roll call.
    pub(super) fn drop_earlier_epochs(&self) {
        let writer = self.writer.lock();
        self.index.store(Arc::new(self.index.load().without_earlier_epochs()));
        (self.on_event)(Event::Gap);
        drop(writer);
        self.end_roll_call();
    }

    pub(super) fn begin_cold_epoch(&self, epoch: u64) {
        self.begin_roll_call(epoch);
        self.drop_earlier_epochs();
    }

    /// Applies a record from Redis; `None` is one that could not be decoded. A missed or undecodable record might have
    /// purged anything, so it is treated as a purge of everything.
    pub(super) fn apply(&self, at: Position, record: Option<Record>) {
        let mut writer = self.writer.lock();
        let current = self.position();
        if at.epoch != current.epoch || at.seq <= current.seq {
            return;
        }
        let last_unknown = if record.is_some() { at.seq - 1 } else { at.seq };
        if last_unknown > current.seq {
            (self.on_event)(Event::Gap);
            self.index.load().skip_to(last_unknown);
        }
        if let Some(record) = record {
            self.apply_record(at.seq, &record);
        }
        self.activate_lease(&mut writer);
    }

    /// Applies a record at the next position. Only for a log that is in memory.
    pub(super) fn append(&self, record: &Record) -> Position {
        let _writer = self.writer.lock();
        self.apply_record(self.position().seq + 1, record);
        self.position()
    }

    pub(super) fn leave(&self) {
        let mut writer = self.writer.lock();
        writer.has_left = true;
        self.leased_until.store(0, Release);
    }

    fn apply_record(&self, seq: u64, record: &Record) {
        for (guard, id) in record.added.iter().cloned() {
            (self.on_event)(Event::Added { guard, id });
        }
        self.index.load().apply(seq, record.purged());
    }

    /// Starts using the latest pending lease whose head the node has applied.
    fn activate_lease(&self, writer: &mut Writer) {
        let (applied, is_barred) = (self.position(), writer.has_left || writer.is_in_roll_call);
        while let Some(grant) = writer.pending.pop_front_if(|grant| !is_barred && applied.covers(grant.head)) {
            let until = (grant.requested_at + LEASE).duration_since(self.started);
            self.leased_until.store(until.as_nanos() as u64, Release);
            writer.leased_at = Some(grant.granted_at);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn node() -> (NodeState, Arc<Mutex<Vec<Event>>>) {
        let events = Arc::new(Mutex::new(Vec::new()));
        let received = events.clone();
        (NodeState::new(100, move |event| received.lock().push(event)), events)
    }

    fn at(epoch: u64, seq: u64) -> Position {
        Position { epoch, seq }
    }

    fn grant(node: &NodeState, head: Position, requested_at: Instant) {
        if head.epoch != node.position().epoch {
            node.begin_cold_epoch(head.epoch);
        }
        node.on_grant(Grant { head, requested_at, granted_at: 5 });
    }

    #[test]
    fn a_node_that_stays_one_renewal_behind_the_head_uses_the_earlier_lease() {
        let (node, _) = node();
        let requested_at = Instant::now();
        grant(&node, at(1, 1), requested_at);
        grant(&node, at(1, 2), requested_at + LEASE / 2);
        node.apply(at(1, 1), Some(Record::default()));
        assert!(node.is_leased(requested_at) && !node.is_leased(requested_at + LEASE));
    }

    #[test]
    fn a_roll_call_suspends_the_lease_and_keeps_entries_and_guards() {
        let (node, events) = node();
        let requested_at = Instant::now();
        grant(&node, at(1, 0), requested_at);
        let stamp = Stamp::new(node.position());
        assert_eq!(node.begin_roll_call(2), (at(1, 0), Some(5)));
        grant(&node, at(2, 0), requested_at);
        assert!(!node.is_leased(requested_at));
        node.end_roll_call();
        assert!(node.is_leased(requested_at) && node.is_valid(&stamp, &[]));
        assert_eq!(*events.lock(), [Event::Gap]);
    }

    #[test]
    fn a_lease_counts_once_its_head_is_applied_and_runs_from_when_it_was_asked_for() {
        let (node, _) = node();
        let requested_at = Instant::now();
        grant(&node, at(1, 2), requested_at);
        node.apply(at(1, 1), Some(Record::default()));
        assert!(!node.is_leased(requested_at));
        node.apply(at(1, 2), Some(Record::default()));
        assert!(node.is_leased(requested_at + LEASE / 2));
        assert!(!node.is_leased(requested_at + LEASE));
    }

    #[test]
    fn a_new_epoch_ends_the_lease_and_every_entry() {
        let (node, events) = node();
        let requested_at = Instant::now();
        grant(&node, at(1, 0), requested_at);
        let stamp = Stamp::new(node.position());
        grant(&node, at(2, 1), requested_at);
        node.apply(at(1, 1), Some(Record::default()));
        assert!(!node.is_leased(requested_at) && !node.is_valid(&stamp, &[]));
        assert_eq!(*events.lock(), [Event::Gap, Event::Gap]);
    }

    #[test]
    fn a_missed_or_unreadable_record_purges_everything() {
        for (seq, record) in [(2, Some(Record::default())), (1, None)] {
            let (node, events) = node();
            node.begin_cold_epoch(1);
            let stamp = Stamp::new(node.position());
            node.apply(at(1, seq), record);
            assert!(!node.is_valid(&stamp, &[]));
            assert_eq!((node.position(), events.lock().len()), (at(1, seq), 2));
        }
    }

    #[test]
    fn an_added_id_is_announced_and_purges_its_not_found() {
        let (node, events) = node();
        let stamp = Stamp::new(node.position());
        node.append(&Record { groups: vec![], added: vec![("shops".into(), "7".into())] });
        assert!(!node.is_valid(&stamp, &[Group::guard_id("shops", "7")]));
        assert_eq!(*events.lock(), [Event::Added { guard: "shops".into(), id: "7".into() }]);
    }

    #[test]
    fn a_renewal_that_arrives_after_leaving_gives_no_lease() {
        let (node, _) = node();
        let requested_at = Instant::now();
        node.leave();
        grant(&node, at(1, 0), requested_at);
        assert!(!node.is_leased(requested_at));
    }
}
