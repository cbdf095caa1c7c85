//! The last 15 minutes of traffic, in slots of five seconds.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::fleet::Member;
use super::traffic::hit_ratio;
use crate::observe::{Counts, Source};

const SLOT_MS: u64 = 5_000;
const SLOTS: u64 = 180;
pub const SPAN_MS: u64 = SLOT_MS * SLOTS;
/// How long after a slot's end every node's part of it has reached Redis.
const SETTLING_MS: u64 = 1_500;

pub fn slot(clock_ms: u64) -> u64 {
    clock_ms / SLOT_MS
}

/// One node's counts by slot of its own clock. A slot without requests is left out.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct History(BTreeMap<u64, Counts>);

impl History {
    pub fn add(&mut self, clock_ms: u64, counts: &Counts) {
        let now = slot(clock_ms);
        if counts.requests() > 0 {
            *self.0.entry(now).or_default() += counts;
        }
        self.0.retain(|&slot, _| slot <= now && slot + SLOTS + 2 >= now);
    }
}

/// Columns with one value for each slot, oldest first. Counts are per second, and latencies in seconds.
#[derive(Serialize)]
pub struct Series {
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
    pub fn new(members: &[&Member], clock_ms: u64) -> Self {
        let end = slot(clock_ms.saturating_sub(SETTLING_MS));
        let mut slots = vec![Counts::default(); SLOTS as usize];
        for member in members {
            // A node whose clock is wrong is moved by whole slots to where it belongs.
            let behind_ms = clock_ms as f64 - member.age.as_millis() as f64 - member.report.clock_ms as f64;
            let shift = (behind_ms / SLOT_MS as f64).round() as i64;
            for (slot, counts) in &member.history.0 {
                let place = slot.saturating_add_signed(shift).checked_sub(end.saturating_sub(SLOTS));
                if let Some(sum) = place.and_then(|place| slots.get_mut(place as usize)) {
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
