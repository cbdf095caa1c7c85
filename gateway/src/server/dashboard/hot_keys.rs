//! The most requested or the most costly keys of the last minute, estimated from samples.

use std::collections::{HashMap, VecDeque};

use serde::{Deserialize, Serialize};

const PERIODS: usize = 6;
const REPORTS_PER_PERIOD: usize = 10;
const KEYS_PER_PERIOD: usize = 256;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct HotKey {
    pub key: String,
    pub requests: u64,
    pub hits: u64,
    /// These two are only for costly keys: the time that their requests took, and why the last was not cached.
    #[serde(default)]
    pub micros: u64,
    #[serde(default)]
    pub reason: Option<String>,
}

/// Sums the counts for each key, and returns the `limit` keys with the most time, or else the most requests.
pub(super) fn hottest(keys: impl IntoIterator<Item = HotKey>, limit: usize) -> Vec<HotKey> {
    let mut sums = HashMap::<String, HotKey>::new();
    for HotKey { key, requests, hits, micros, reason } in keys {
        let sum = sums.entry(key).or_default();
        sum.requests = sum.requests.saturating_add(requests);
        sum.hits = sum.hits.saturating_add(hits);
        (sum.micros, sum.reason) = (sum.micros.saturating_add(micros), reason);
    }
    let mut keys: Vec<_> = sums.into_iter().map(|(key, sum)| HotKey { key, ..sum }).collect();
    keys.sort_unstable_by(|a, b| (b.micros, b.requests, &a.key).cmp(&(a.micros, a.requests, &b.key)));
    keys.truncate(limit);
    keys
}

#[derive(Default)]
pub(super) struct HotKeys {
    /// The newest is last.
    periods: VecDeque<Vec<HotKey>>,
    reports: usize,
}

impl HotKeys {
    /// Call it once for each report, so that old periods age out.
    pub(super) fn add(&mut self, samples: impl Iterator<Item = HotKey>) {
        let earlier = if self.reports.is_multiple_of(REPORTS_PER_PERIOD) { None } else { self.periods.pop_back() };
        self.periods.push_back(hottest(earlier.into_iter().flatten().chain(samples), KEYS_PER_PERIOD));
        if self.periods.len() > PERIODS {
            self.periods.pop_front();
        }
        self.reports += 1;
    }

    pub(super) fn top(&self, limit: usize) -> Vec<HotKey> {
        hottest(self.periods.iter().flatten().cloned(), limit)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn hot_key(key: impl ToString, requests: u64) -> HotKey {
        HotKey { key: key.to_string(), requests, ..HotKey::default() }
    }

    #[test]
    fn a_hot_key_outlasts_a_scan_and_is_forgotten_after_a_minute() {
        let mut keys = HotKeys::default();
        for second in 0..60 {
            keys.add((0..1_000).map(|id| hot_key(second * 1_000 + id, 1)).chain([hot_key("hot", 2)]));
        }
        assert_eq!(keys.top(1), [hot_key("hot", 120)]);
        assert_eq!(keys.top(usize::MAX).len(), PERIODS * (KEYS_PER_PERIOD - 1) + 1);
        (0..60).for_each(|_| keys.add([].into_iter()));
        assert_eq!(keys.top(1), []);
    }
}
