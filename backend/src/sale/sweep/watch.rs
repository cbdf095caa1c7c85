//! What the sweep remembers of one sale between its checks. No I/O.

use std::time::{Duration, Instant};

use crate::sale::{
    busy::{MARK_LIFETIME, Mark},
    state::{RedisSnapshot, SaleRow},
};

/// If a sale has pending orders but an empty stream for this many sweeps in a row, their messages count as lost.
const STALLED_SWEEPS: u32 = 10;
/// A sale's orders count as stuck when none of them has been written for this long.
const STUCK_AFTER: Duration = Duration::from_secs(10);

#[derive(Default)]
pub(super) struct SaleWatch {
    /// The row that Redis agreed with at the last check, if it did.
    pub agreed: Option<SaleRow>,
    pub snapshot: Option<RedisSnapshot>,
    /// Since when orders have been pending, with none written.
    pub waiting_since: Option<Instant>,
    /// When an order was last seen to have been written.
    progressed_at: Option<Instant>,
    /// The sale's mark, and when the sweep first saw it.
    mark: Option<(Mark, Instant)>,
    stalled_sweeps: u32,
}

impl SaleWatch {
    /// Call this before the sale is read. Returns the mark if it is old enough to be removed.
    pub(super) fn record_mark(&mut self, mark: Option<Mark>) -> Option<Mark> {
        if mark != self.mark.map(|(mark, _)| mark) {
            self.mark = mark.map(|mark| (mark, Instant::now()));
        }
        self.mark.filter(|(_, since)| since.elapsed() > MARK_LIFETIME).map(|(mark, _)| mark)
    }

    /// Returns whether the messages of the pending orders seem to be lost.
    pub(super) fn record_snapshot(&mut self, snapshot: RedisSnapshot) -> bool {
        let written = |snapshot: RedisSnapshot| snapshot.buyers - snapshot.pending;
        if self.snapshot.replace(snapshot).is_some_and(|before| written(before) != written(snapshot)) {
            (self.waiting_since, self.progressed_at) = (None, Some(Instant::now()));
        }
        self.waiting_since = (snapshot.pending > 0).then(|| self.waiting_since.unwrap_or_else(Instant::now));
        let is_stalled = snapshot.pending > 0 && snapshot.in_stream == 0;
        self.stalled_sweeps = if is_stalled { self.stalled_sweeps % STALLED_SWEEPS + 1 } else { 0 };
        self.stalled_sweeps == STALLED_SWEEPS
    }

    pub(super) fn has_orders(&self) -> bool {
        self.snapshot.is_some_and(|snapshot| snapshot.pending > 0 || snapshot.in_stream > 0)
    }

    pub(super) fn is_progressing(&self) -> bool {
        self.progressed_at.is_some_and(|at| at.elapsed() < STUCK_AFTER)
    }

    pub(super) fn stuck_orders(&self) -> i64 {
        let is_stuck = self.waiting_since.is_some_and(|since| since.elapsed() > STUCK_AFTER);
        self.snapshot.filter(|_| is_stuck).map_or(0, |snapshot| snapshot.pending)
    }
}
