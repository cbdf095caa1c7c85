//! Records when each write was acknowledged, and checks each read against that.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use super::stack::CUT_OFF_TTL;

#[derive(Clone, Copy, Debug, Default)]
pub struct Counts {
    pub reads: u64,
    /// Acknowledged writes.
    pub writes: u64,
    /// Writes that failed, or that were committed with their purge pending.
    pub failed_writes: u64,
    /// Failed reads, on a live gateway, of a page that nobody writes.
    pub failed_reads: u64,
    /// Failed reads, on a live gateway, of a page that may just have been purged.
    pub failed_refills: u64,
    /// Reads older than a write that was acknowledged before they began.
    pub stale_reads: u64,
    /// The longest time from a write's acknowledgement to a read that missed it.
    pub stalest: Duration,
    pub created: u64,
    /// Reads that got "not found" for a shop whose creation was acknowledged.
    pub refused: u64,
}

impl Counts {
    /// The promise under faults: a node that is cut off may lag by `cut_off_ttl`.
    pub fn is_within_bounds(&self) -> bool {
        self.failed_reads == 0 && self.refused == 0 && self.stalest <= CUT_OFF_TTL
    }
}

#[derive(Default)]
pub struct History {
    pub counts: Counts,
    /// For each shop, rising versions and when each was acknowledged.
    acknowledged: HashMap<u64, Vec<(u64, Instant)>>,
}

impl History {
    pub fn wrote(&mut self, shop: u64, version: u64, acknowledged: Instant) {
        self.counts.writes += 1;
        self.acknowledged.entry(shop).or_default().push((version, acknowledged));
    }

    /// `seen` is each shop on the page, with its version.
    pub fn read(&mut self, began: Instant, seen: impl IntoIterator<Item = (u64, u64)>) {
        self.counts.reads += 1;
        let lags = seen.into_iter().filter_map(|(shop, version)| {
            let writes = self.acknowledged.get(&shop)?;
            let (_, superseded) = writes.get(writes.partition_point(|(written, _)| *written <= version))?;
            began.checked_duration_since(*superseded)
        });
        if let Some(lag) = lags.max() {
            self.counts.stale_reads += 1;
            self.counts.stalest = self.counts.stalest.max(lag);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_read_is_stale_only_if_it_began_after_a_newer_write_was_acknowledged() {
        let start = Instant::now();
        let at = |seconds| start + Duration::from_secs(seconds);
        let mut history = History::default();
        history.wrote(1, 5, at(2));
        history.wrote(1, 7, at(4));
        history.read(at(1), [(1, 0)]);
        history.read(at(3), [(1, 5), (2, 0)]);
        history.read(at(9), [(1, 8)]);
        assert_eq!(history.counts.stale_reads, 0);
        history.read(at(5), [(2, 0), (1, 4)]);
        assert_eq!((history.counts.stale_reads, history.counts.stalest), (1, Duration::from_secs(3)));
    }
}
