//! Request counts, both since startup and over the last few seconds, and the rates and latencies derived from them.

use std::collections::BTreeMap;
use std::ops::AddAssign;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::app::http::Source;
use crate::app::observe::Counts;

/// The sliding window over which rates and latencies are measured.
pub(super) const WINDOW: Duration = Duration::from_secs(10);

/// A counter's total, and its recent rate.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Counter {
    pub total: u64,
    /// Per second.
    pub rate: f64,
}

impl Counter {
    pub(crate) fn new(total: u64, earlier: u64, elapsed: Duration) -> Self {
        let rate = if elapsed.is_zero() { 0.0 } else { total.saturating_sub(earlier) as f64 / elapsed.as_secs_f64() };
        Self { total, rate }
    }
}

impl AddAssign for Counter {
    fn add_assign(&mut self, other: Self) {
        *self = Self { total: self.total.saturating_add(other.total), rate: self.rate + other.rate };
    }
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct WindowedCounts {
    pub total: Counts,
    /// The counts within the last [`WINDOW`].
    pub recent: Counts,
}

impl AddAssign<&Self> for WindowedCounts {
    fn add_assign(&mut self, other: &Self) {
        self.total += &other.total;
        self.recent += &other.recent;
    }
}

/// Hits as a share of the requests that needed either the cache or the origin.
pub(super) fn hit_ratio(counts: &Counts) -> Option<f64> {
    let hits: u64 = Source::ALL.into_iter().filter(|source| source.is_hit()).map(|source| counts.of(source)).sum();
    let lookups = hits + counts.of(Source::Origin) + counts.of(Source::Error);
    (lookups > 0).then(|| hits as f64 / lookups as f64)
}

#[derive(Serialize)]
pub(super) struct Traffic {
    pub requests: Counter,
    sources: BTreeMap<&'static str, Counter>,
    pub server_errors: Counter,
    bytes: Counter,
    /// `hit_ratio`, `p50` and `p99` cover the window, or all requests if the window had none.
    hit_ratio: Option<f64>,
    p50: Option<f64>,
    p99: Option<f64>,
}

impl From<&WindowedCounts> for Traffic {
    fn from(WindowedCounts { total, recent }: &WindowedCounts) -> Self {
        let counter = |count: &dyn Fn(&Counts) -> u64| Counter {
            total: count(total),
            rate: count(recent) as f64 / WINDOW.as_secs_f64(),
        };
        let measured = if recent.requests() > 0 { recent } else { total };
        Self {
            requests: counter(&Counts::requests),
            sources: Source::ALL.map(|source| (source.name(), counter(&|counts| counts.of(source)))).into(),
            server_errors: counter(&Counts::server_errors),
            bytes: counter(&|counts| counts.bytes),
            hit_ratio: hit_ratio(measured),
            p50: measured.latency.quantile(0.5),
            p99: measured.latency.quantile(0.99),
        }
    }
}
