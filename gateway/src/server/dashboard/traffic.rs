//! Requests since a node started and in the last few seconds, and the figures that follow from them.

use std::collections::BTreeMap;
use std::ops::AddAssign;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::app::http::Source;
use crate::app::observe::Counts;

/// Rates and latencies are taken over this time.
pub(super) const WINDOW: Duration = Duration::from_secs(10);

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Tally {
    pub total: u64,
    /// Per second.
    pub rate: f64,
}

impl Tally {
    pub(crate) fn new(total: u64, earlier: u64, between: Duration) -> Self {
        let rate = if between.is_zero() { 0.0 } else { total.saturating_sub(earlier) as f64 / between.as_secs_f64() };
        Self { total, rate }
    }
}

impl AddAssign for Tally {
    fn add_assign(&mut self, other: Self) {
        *self = Self { total: self.total.saturating_add(other.total), rate: self.rate + other.rate };
    }
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Counted {
    pub total: Counts,
    /// Within the window.
    pub recent: Counts,
}

impl AddAssign<&Self> for Counted {
    fn add_assign(&mut self, other: &Self) {
        self.total += &other.total;
        self.recent += &other.recent;
    }
}

/// Of the requests that either the cache or the origin had to answer, the cache's share.
pub(super) fn hit_ratio(counts: &Counts) -> Option<f64> {
    let hits: u64 = Source::ALL.into_iter().filter(|source| source.is_hit()).map(|source| counts.of(source)).sum();
    let asked = hits + counts.of(Source::Origin) + counts.of(Source::Error);
    (asked > 0).then(|| hits as f64 / asked as f64)
}

#[derive(Serialize)]
pub(super) struct Traffic {
    pub requests: Tally,
    sources: BTreeMap<&'static str, Tally>,
    pub server_errors: Tally,
    bytes: Tally,
    /// These three are of the window or, if that saw no request, of all requests.
    hit_ratio: Option<f64>,
    p50: Option<f64>,
    p99: Option<f64>,
}

impl From<&Counted> for Traffic {
    fn from(Counted { total, recent }: &Counted) -> Self {
        let tally = |count: &dyn Fn(&Counts) -> u64| Tally {
            total: count(total),
            rate: count(recent) as f64 / WINDOW.as_secs_f64(),
        };
        let telling = if recent.requests() > 0 { recent } else { total };
        Self {
            requests: tally(&Counts::requests),
            sources: Source::ALL.map(|source| (source.name(), tally(&|counts| counts.of(source)))).into(),
            server_errors: tally(&Counts::server_errors),
            bytes: tally(&|counts| counts.bytes),
            hit_ratio: hit_ratio(telling),
            p50: telling.latency.quantile(0.5),
            p99: telling.latency.quantile(0.99),
        }
    }
}
