//! The last 15 minutes of traffic, in slots of five seconds.

use std::collections::BTreeMap;

use serde::Serialize;

use super::traffic::hit_ratio;
use crate::app::http::Source;
use crate::app::observe::{Counts, Histogram};

const SLOT_MS: u64 = 5_000;
const SLOTS: u64 = 180;
pub(super) const SPAN_MS: u64 = SLOT_MS * SLOTS;
/// How long after a slot ends it takes for every node's counts for it to reach Redis.
const PUBLISH_DELAY_MS: u64 = 1_500;

pub(super) fn slot(clock_ms: u64) -> u64 {
    clock_ms / SLOT_MS
}

/// One node's counts, keyed by time slot on its own clock. Slots without requests are omitted.
#[derive(Clone, Default)]
pub(crate) struct History(BTreeMap<u64, Counts>);

/// A slot as release 0.1 encodes it: its number, and its sources, classes, bytes and latency.
type EncodedSlot = (u64, [u64; 10], [u64; 5], u64, Histogram);

impl History {
    /// The disk hits of all slots come last, where a node of release 0.1 ignores them.
    pub(super) fn encode(&self) -> postcard::Result<Vec<u8>> {
        let slots = self.0.iter().map(|(&slot, it)| (slot, it.sources, it.classes, it.bytes, it.latency.clone()));
        let disk = self.0.values().map(|counts| counts.disk);
        postcard::to_stdvec(&(Vec::<EncodedSlot>::from_iter(slots), Vec::from_iter(disk)))
    }

    pub(super) fn decode(bytes: &[u8]) -> Self {
        let (slots, rest) = postcard::take_from_bytes::<Vec<EncodedSlot>>(bytes).unwrap_or_default();
        let mut disk = postcard::from_bytes::<Vec<u64>>(rest).unwrap_or_default().into_iter();
        let slots = slots.into_iter().map(|(slot, sources, classes, bytes, latency)| {
            (slot, Counts { sources, disk: disk.next().unwrap_or(0), classes, bytes, latency })
        });
        Self(slots.collect())
    }

    pub(crate) fn add(&mut self, clock_ms: u64, counts: &Counts) {
        let now = slot(clock_ms);
        if counts.requests() > 0 {
            *self.0.entry(now).or_default() += counts;
        }
        self.0.retain(|&slot, _| slot <= now && slot + SLOTS + 2 >= now);
    }
}

/// Columns with one value for each slot, oldest first. Counts are per second, and latencies in seconds.
#[derive(Serialize)]
pub(super) struct Series {
    /// When the last slot ended, in milliseconds since 1970.
    end_ms: u64,
    step_ms: u64,
    sources: BTreeMap<&'static str, Vec<f64>>,
    server_errors: Vec<f64>,
    hit_ratio: Vec<Option<f64>>,
    p50: Vec<Option<f64>>,
    p99: Vec<Option<f64>>,
}

impl Series {
    /// Sums the nodes' histories. Each comes with the milliseconds by which its node's clock is behind `clock_ms`.
    pub(super) fn new<'a>(histories: impl Iterator<Item = (&'a History, i64)>, clock_ms: u64) -> Self {
        let end = slot(clock_ms.saturating_sub(PUBLISH_DELAY_MS));
        let mut slots = vec![Counts::default(); SLOTS as usize];
        for (history, clock_offset_ms) in histories {
            let shift = (clock_offset_ms as f64 / SLOT_MS as f64).round() as i64;
            for (slot, counts) in &history.0 {
                let index = slot.saturating_add_signed(shift).checked_sub(end.saturating_sub(SLOTS));
                if let Some(sum) = index.and_then(|index| slots.get_mut(index as usize)) {
                    *sum += counts;
                }
            }
        }
        let rates = |count: &dyn Fn(&Counts) -> u64| {
            slots.iter().map(|counts| count(counts) as f64 * 1e3 / SLOT_MS as f64).collect()
        };
        Self {
            end_ms: end * SLOT_MS,
            step_ms: SLOT_MS,
            sources: Source::ALL.map(|source| (source.name(), rates(&|counts| counts.of(source)))).into(),
            server_errors: rates(&Counts::server_errors),
            hit_ratio: slots.iter().map(hit_ratio).collect(),
            p50: slots.iter().map(|counts| counts.latency.quantile(0.5)).collect(),
            p99: slots.iter().map(|counts| counts.latency.quantile(0.99)).collect(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const HOUR_MS: u64 = 3_600_000;

    fn counts(source: Source, requests: u64) -> Counts {
        let mut counts = Counts::default();
        counts.sources[source as usize] = requests;
        counts
    }

    #[test]
    fn a_node_whose_clock_is_an_hour_behind_adds_to_the_right_slot() {
        let (mut right, mut behind) = (History::default(), History::default());
        right.add(9 * HOUR_MS + 1_000, &counts(Source::Memory, 15));
        behind.add(8 * HOUR_MS + 1_000, &counts(Source::Origin, 5));
        let series = Series::new([(&right, 0), (&behind, HOUR_MS as i64)].into_iter(), 9 * HOUR_MS + 12_000);
        assert_eq!(series.end_ms, 9 * HOUR_MS + 10_000);
        assert_eq!(series.hit_ratio[177..], [None, Some(0.75), None]);
        assert_eq!(series.sources["memory"][177..], [0.0, 3.0, 0.0]);
    }

    #[test]
    fn an_hour_of_traffic_fills_the_chart_and_keeps_little_more() {
        let mut history = History::default();
        (0..HOUR_MS).step_by(1_000).for_each(|clock_ms| history.add(clock_ms, &counts(Source::Memory, 7)));
        assert!(history.0.len() < 190);
        assert_eq!(Series::new([(&history, 0)].into_iter(), HOUR_MS).sources["memory"], [7.0; 180]);
    }
}
