//! The defence against Rapid Reset (CVE-2023-44487).
//!
//! `h2` counts only the streams that are reset before they are accepted, but one that is reset later has already cost the
//! origin a request. Each of those adds to a score, which falls with each answered request and with time.

use std::time::{Duration, Instant};

const PENALTY: u32 = 4;
const MAX_SCORE: u32 = 1024;
/// The time that takes one off the score. It allows 100 cancellations a second, as when gRPC calls keep meeting their
/// deadlines.
const DECAY: Duration = Duration::from_micros(2500);

#[derive(Default)]
pub(super) struct ResetScore {
    score: u32,
    /// Up to when the decay has been applied.
    decayed_at: Option<Instant>,
    is_exceeded: bool,
}

impl ResetScore {
    /// Returns true once, when the connection has to be closed. The clock is read only for a cancellation.
    pub(super) fn record(&mut self, was_answered: bool, now: impl FnOnce() -> Instant) -> bool {
        if was_answered {
            self.score = self.score.saturating_sub(1);
            return false;
        }
        let now = now();
        let since = self.decayed_at.get_or_insert(now);
        let decay = now.saturating_duration_since(*since).div_duration_f64(DECAY) as u32;
        *since += DECAY * decay;
        self.score = self.score.saturating_sub(decay) + PENALTY;
        self.score > MAX_SCORE && !std::mem::replace(&mut self.is_exceeded, true)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// How many cancellations at this interval close the connection.
    fn closes_after(interval: Duration) -> Option<u32> {
        let (mut score, began) = (ResetScore::default(), Instant::now());
        (1..10_000).find(|&nth| score.record(false, || began + interval * nth))
    }

    #[test]
    fn a_burst_of_cancellations_closes_a_connection_and_a_steady_hundred_a_second_do_not() {
        assert_eq!(closes_after(Duration::ZERO), Some(257));
        assert!(closes_after(Duration::from_millis(5)).is_some());
        assert_eq!(closes_after(Duration::from_millis(10)), None);
    }
}
