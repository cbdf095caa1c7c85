//! One node's copy of the log, and its lease. No I/O.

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

pub(super) struct NodeState {
    index: ArcSwap<PurgeIndex>,
    capacity: usize,
    started: Instant,
    /// When the lease ends, in nanoseconds since `started`. 0 means no lease.
    leased_until: AtomicU64,
    /// Held for every change, because the index allows only one writer at a time.
    writer: Mutex<Writer>,
    on_event: Box<dyn Fn(Event) + Send + Sync>,
}

#[derive(Default)]
struct Writer {
    /// A lease that Redis has granted but the node may not use yet: the head that it must apply first, and the lease's
    /// end.
    pending_lease: Option<(Position, u64)>,
    has_left: bool,
}

impl NodeState {
    /// Starts in a random epoch, so that no entry stamped by another node is valid here until the first renewal.
    pub(super) fn new(capacity: usize, on_event: impl Fn(Event) + Send + Sync + 'static) -> Self {
        Self {
            index: ArcSwap::from_pointee(PurgeIndex::new(rand::random_range(1..1 << 48), capacity)),
            capacity,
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

    pub(super) fn is_leased(&self, now: Instant) -> bool {
        let until = self.leased_until.load(Acquire);
        until == FOREVER || now.saturating_duration_since(self.started) < Duration::from_nanos(until)
    }

    pub(super) fn lease_forever(&self) {
        self.leased_until.store(FOREVER, Release);
    }

    /// Handles Redis's reply to a renewal. `head` is the end of the log, and `requested_at` is when the node asked for
    /// a lease, if it did. The lease runs from that moment, so it ends here before it ends in Redis.
    pub(super) fn on_renewal(&self, head: Position, requested_at: Option<Instant>) {
        let mut writer = self.writer.lock();
        if head.epoch != self.position().epoch {
            self.leased_until.store(0, Release);
            self.index.store(Arc::new(PurgeIndex::new(head.epoch, self.capacity)));
            (self.on_event)(Event::Gap);
        }
        writer.pending_lease = requested_at
            .map(|requested_at| (head, (requested_at + LEASE).duration_since(self.started).as_nanos() as u64));
        self.activate_lease(&mut writer);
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
            self.index.load().apply(last_unknown, [Group::ALL]);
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

    /// Starts using the pending lease, if the node has applied the log up to that lease's head.
    fn activate_lease(&self, writer: &mut Writer) {
        if let Some((_, until)) = writer.pending_lease.take_if(|(head, _)| self.position().covers(*head))
            && !writer.has_left
        {
            self.leased_until.store(until, Release);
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

    #[test]
    fn a_lease_counts_once_its_head_is_applied_and_runs_from_when_it_was_asked_for() {
        let (node, _) = node();
        let requested_at = Instant::now();
        node.on_renewal(at(1, 2), Some(requested_at));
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
        node.on_renewal(at(1, 0), Some(requested_at));
        let stamp = Stamp::new(node.position());
        node.on_renewal(at(2, 1), Some(requested_at));
        node.apply(at(1, 1), Some(Record::default()));
        assert!(!node.is_leased(requested_at) && !node.is_valid(&stamp, &[]));
        assert_eq!(*events.lock(), [Event::Gap, Event::Gap]);
    }

    #[test]
    fn a_missed_or_unreadable_record_purges_everything() {
        for (seq, record) in [(2, Some(Record::default())), (1, None)] {
            let (node, events) = node();
            node.on_renewal(at(1, 0), None);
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
        node.on_renewal(at(1, 0), Some(requested_at));
        assert!(!node.is_leased(requested_at));
    }
}
