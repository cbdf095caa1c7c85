//! A latency histogram. Its buckets are fixed, so that histograms can be summed across threads, routes and nodes.

use std::ops::AddAssign;
use std::time::Duration;

use serde::{Deserialize, Serialize};

pub(super) const BUCKETS: usize = Histogram::BOUNDS.len() + 1;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Histogram {
    /// One count for each bound, and a last one for everything slower. They are not cumulative.
    pub buckets: [u64; BUCKETS],
    /// The sum of all observed durations, in microseconds.
    pub micros: u64,
}

impl Histogram {
    /// Each bucket's upper bound, in microseconds.
    pub(crate) const BOUNDS: [u64; 20] = [
        10, 25, 50, 100, 250, 500, 1_000, 2_500, 5_000, 10_000, 25_000, 50_000, 100_000, 250_000, 500_000, 1_000_000,
        2_500_000, 5_000_000, 10_000_000, 30_000_000,
    ];

    /// The index of the bucket for a duration, and the duration in microseconds.
    #[inline]
    pub(super) fn bucket_of(elapsed: Duration) -> (usize, u64) {
        let micros = u64::try_from(elapsed.as_micros()).unwrap_or(u64::MAX);
        (Self::BOUNDS.iter().position(|&bound| micros <= bound).unwrap_or(Self::BOUNDS.len()), micros)
    }

    pub(crate) fn observe(&mut self, elapsed: Duration) {
        let (bucket, micros) = Self::bucket_of(elapsed);
        self.buckets[bucket] += 1;
        self.micros = self.micros.saturating_add(micros);
    }

    pub(crate) fn count(&self) -> u64 {
        self.buckets.iter().sum()
    }

    /// A quantile in seconds, interpolated within its bucket as Prometheus's `histogram_quantile` does. `None` if the
    /// histogram is empty.
    pub(crate) fn quantile(&self, quantile: f64) -> Option<f64> {
        let mut rank = quantile * self.count() as f64;
        if rank == 0.0 {
            return None;
        }
        let mut lower = 0;
        for (&count, upper) in self.buckets.iter().zip(Self::BOUNDS) {
            if rank <= count as f64 {
                return Some((lower as f64 + (upper - lower) as f64 * rank / count as f64) / 1e6);
            }
            rank -= count as f64;
            lower = upper;
        }
        Some(lower as f64 / 1e6)
    }

    pub(super) fn combine(&mut self, other: &Self, with: fn(u64, u64) -> u64) {
        self.buckets.iter_mut().zip(other.buckets).for_each(|(ours, theirs)| *ours = with(*ours, theirs));
        self.micros = with(self.micros, other.micros);
    }
}

impl AddAssign<&Self> for Histogram {
    fn add_assign(&mut self, other: &Self) {
        self.combine(other, u64::saturating_add);
    }
}
