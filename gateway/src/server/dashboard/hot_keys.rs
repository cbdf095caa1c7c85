//! The most requested keys of the last minute, estimated from samples.

use std::cmp::Reverse;
use std::collections::{HashMap, VecDeque};

use serde::{Deserialize, Serialize};

const PERIODS: usize = 6;
const REPORTS_PER_PERIOD: usize = 10;
const KEYS_PER_PERIOD: usize = 256;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct HotKey {
    pub key: String,
    pub requests: u64,
    pub hits: u64,
}

/// Sums the counts for each key, and returns the `limit` most requested keys.
pub(super) fn hottest(keys: impl IntoIterator<Item = HotKey>, limit: usize) -> Vec<HotKey> {
    let mut sums = HashMap::<String, (u64, u64)>::new();
    for HotKey { key, requests, hits } in keys {
        let sum = sums.entry(key).or_default();
        *sum = (sum.0.saturating_add(requests), sum.1.saturating_add(hits));
    }
    let mut keys: Vec<_> = sums.into_iter().map(|(key, (requests, hits))| HotKey { key, requests, hits }).collect();
    keys.sort_unstable_by(|a, b| (Reverse(a.requests), &a.key).cmp(&(Reverse(b.requests), &b.key)));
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
        HotKey { key: key.to_string(), requests, hits: 0 }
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
