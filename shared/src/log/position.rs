//! Positions in the purge log, and the stamps that cache entries carry.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use serde::{Deserialize, Serialize};

/// A record's place in the log: its epoch, and its sequence number within that epoch.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Position {
    pub epoch: u64,
    pub seq: u64,
}

impl Position {
    /// Whether this position is in the same epoch as `other`, and at or after it.
    pub fn covers(self, other: Self) -> bool {
        self.epoch == other.epoch && self.seq >= other.seq
    }
}

/// The position up to which an entry is known to be valid.
///
/// It starts as the node's position before the fetch began, and advances each time the entry is found valid. So one
/// stamp must always be checked against the same groups.
#[derive(Debug)]
pub struct Stamp {
    epoch: u64,
    seq: AtomicU64,
    /// Advances in place of `seq` once the node has moved to a later epoch. It is an offset in that node's index.
    carried_to: AtomicU64,
}

impl Stamp {
    pub fn new(position: Position) -> Self {
        Self { epoch: position.epoch, seq: AtomicU64::new(position.seq), carried_to: AtomicU64::new(0) }
    }

    pub fn position(&self) -> Position {
        Position { epoch: self.epoch, seq: self.seq.load(Relaxed) }
    }

    /// If two threads race, the lower value may win. That only costs another check later.
    pub(super) fn advance(&self, seq: u64) {
        self.seq.store(seq, Relaxed);
    }

    pub(super) fn carried_to(&self) -> u64 {
        self.carried_to.load(Relaxed)
    }

    pub(super) fn carry_to(&self, offset: u64) {
        self.carried_to.store(offset, Relaxed);
    }
}

impl Clone for Stamp {
    fn clone(&self) -> Self {
        Self { carried_to: AtomicU64::new(self.carried_to()), ..Self::new(self.position()) }
    }
}
