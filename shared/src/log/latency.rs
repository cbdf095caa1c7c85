//! Decides whether a node's round trips to Redis are fast enough for it to hold a lease. Every purge waits for the
//! slowest lease holder, so Redis grants none to a slow node while there is a fast one.

use std::time::Duration;

const SLOW_ROUND_TRIP: Duration = Duration::from_millis(100);
/// How many slow round trips in a row mark a node as slow, and how many fast ones clear that.
const STREAK: u8 = 5;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Speed {
    Fast,
    /// There has been no round trip yet, or the last one was slow. When Redis itself slows down, every node passes
    /// through this state, so the first to turn slow finds no fast one.
    Unsure,
    Slow,
}

impl Speed {
    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Fast => "fast",
            Self::Unsure => "unsure",
            Self::Slow => "slow",
        }
    }
}

#[derive(Default)]
pub(super) struct LatencyMonitor {
    was_last_fast: bool,
    is_slow: bool,
    /// How many round trips in a row have contradicted `is_slow`.
    streak: u8,
}

impl LatencyMonitor {
    pub(super) fn speed(&self) -> Speed {
        match (self.is_slow, self.was_last_fast) {
            (true, _) => Speed::Slow,
            (false, true) => Speed::Fast,
            (false, false) => Speed::Unsure,
        }
    }

    pub(super) fn record(&mut self, round_trip: Duration) {
        self.was_last_fast = round_trip <= SLOW_ROUND_TRIP;
        self.streak = if self.was_last_fast == self.is_slow { self.streak + 1 } else { 0 };
        if self.streak == STREAK {
            (self.is_slow, self.streak) = (!self.is_slow, 0);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_five_round_trips_in_a_row_change_the_state() {
        let mut latency = LatencyMonitor::default();
        let mut after = |millis: &[u64]| {
            millis.iter().for_each(|millis| latency.record(Duration::from_millis(*millis)));
            latency.speed() == Speed::Slow
        };
        assert!(!after(&[300, 300, 300, 300, 1, 300, 300, 300, 300]));
        assert!(after(&[300]));
        assert!(after(&[1, 1, 1, 1, 300, 1, 1, 1, 1]));
        assert!(!after(&[1]));
    }
}
