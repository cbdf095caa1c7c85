//! Measures how far the follower is behind, by this node's own clock. No I/O.
//!
//! Each node asks for the end of the log once a second. The lag is the age of the oldest question whose answer the
//! checkpoint has not reached. So it also grows while the database cannot be asked, and is zero while it is idle.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use super::checkpoint::{Checkpoint, Target};

const MAX_PROBES: usize = 600;

#[derive(Default)]
pub(super) struct Lag {
    /// When each question was asked, with its answer if it got one.
    probes: VecDeque<(Instant, Option<Target>)>,
}

impl Lag {
    pub(super) fn record(&mut self, asked: Instant, answer: Option<Target>) {
        if self.probes.len() == MAX_PROBES {
            self.probes.pop_back();
        }
        self.probes.push_back((asked, answer));
    }

    pub(super) fn at(&mut self, now: Instant, checkpoint: Option<&Checkpoint>) -> Duration {
        let is_reached = |target: &Option<Target>| {
            target.as_ref().zip(checkpoint).is_some_and(|(target, it)| target.is_reached_by(it))
        };
        if let Some(last) = self.probes.iter().rposition(|(_, target)| is_reached(target)) {
            self.probes.drain(..=last);
        }
        self.probes.front().map_or(Duration::ZERO, |(asked, _)| now.saturating_duration_since(*asked))
    }
}

#[cfg(test)]
mod tests {
    use super::super::checkpoint::Place;
    use super::*;

    #[test]
    fn the_lag_is_the_age_of_the_oldest_question_after_the_checkpoint() {
        let (start, mut lag) = (Instant::now(), Lag::default());
        let place = |position| Place { log: "a".into(), position, tables: Vec::new() };
        for (second, position) in [(0, None), (1, Some(10)), (2, Some(20))] {
            lag.record(start + Duration::from_secs(second), position.map(|it| Target::new(place(it), None)));
        }
        let mut at = |position| {
            lag.at(start + Duration::from_secs(9), Some(&Checkpoint { generation: 1, place: place(position) }))
        };
        assert_eq!([at(5), at(15), at(20)].map(|lag| lag.as_secs()), [9, 7, 0]);
    }
}
