//! Decides whether a node is quick enough to hold a lease. Every purge in the fleet waits for the slowest holder.

use std::time::Duration;

const SLOW: Duration = Duration::from_millis(100);
/// Round trips in a row that change the verdict, either way.
const STREAK: u8 = 5;

#[derive(Default)]
pub struct Pace {
    is_slow: bool,
    against: u8,
}

impl Pace {
    pub fn is_slow(&self) -> bool {
        self.is_slow
    }

    pub fn note(&mut self, round_trip: Duration) {
        self.against = if (round_trip > SLOW) == self.is_slow { 0 } else { self.against + 1 };
        if self.against == STREAK {
            *self = Self { is_slow: !self.is_slow, against: 0 };
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_streak_changes_the_verdict() {
        let mut pace = Pace::default();
        let mut after = |millis: &[u64]| {
            millis.iter().for_each(|millis| pace.note(Duration::from_millis(*millis)));
            pace.is_slow()
        };
        assert!(!after(&[300, 300, 300, 300, 1, 300, 300, 300, 300]));
        assert!(after(&[300]));
        assert!(after(&[1, 1, 1, 1, 300, 1, 1, 1, 1]));
        assert!(!after(&[1]));
    }
}
