//! Decides whether a node's round trips to Redis are fast enough for it to hold a lease. Every purge waits for the
//! slowest lease holder, so a slow node stops renewing.

use std::time::Duration;

const SLOW_ROUND_TRIP: Duration = Duration::from_millis(100);
/// How many slow round trips in a row mark a node as slow, and how many fast ones clear that.
const STREAK: u8 = 5;

#[derive(Default)]
pub(super) struct LatencyMonitor {
    is_slow: bool,
    /// How many round trips in a row have contradicted `is_slow`.
    streak: u8,
}

impl LatencyMonitor {
    pub(super) fn is_slow(&self) -> bool {
        self.is_slow
    }

    pub(super) fn record(&mut self, round_trip: Duration) {
        self.streak = if (round_trip > SLOW_ROUND_TRIP) == self.is_slow { 0 } else { self.streak + 1 };
        if self.streak == STREAK {
            *self = Self { is_slow: !self.is_slow, streak: 0 };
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
            latency.is_slow()
        };
        assert!(!after(&[300, 300, 300, 300, 1, 300, 300, 300, 300]));
        assert!(after(&[300]));
        assert!(after(&[1, 1, 1, 1, 300, 1, 1, 1, 1]));
        assert!(!after(&[1]));
    }
}
