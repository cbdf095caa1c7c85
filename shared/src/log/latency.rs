//! Decides whether a node is quick enough to hold a lease. Every purge in the fleet waits for the slowest holder.

use std::time::Duration;

const SLOW_ROUND_TRIP: Duration = Duration::from_millis(100);
/// Round trips in a row that change the verdict, either way.
const STREAK: u8 = 5;

#[derive(Default)]
pub struct LatencyMonitor {
    is_slow: bool,
    streak: u8,
}

impl LatencyMonitor {
    pub fn is_slow(&self) -> bool {
        self.is_slow
    }

    pub fn record(&mut self, round_trip: Duration) {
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
