//! One route's counters.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use parking_lot::Mutex;

use super::counts::{Counts, RequestOutcome};
use super::histogram::{BUCKETS, Histogram};
use super::shards::Shards;
use super::throttle::Throttle;
use crate::app::http::Source;

pub struct RouteMetrics {
    name: String,
    shards: Shards<Shard>,
    warnings: Throttle,
}

/// What happened to a tag in one of a route's ESI pages.
#[derive(Clone, Copy)]
pub(crate) enum EsiEvent {
    /// The fragment was included without a request to the origin.
    Hit,
    Fetched,
    Failed,
    Malformed,
}

#[derive(Default)]
#[repr(C)] // Keeps this field order, in which counting a fast hit touches few CPU cache lines.
struct Shard {
    bytes: AtomicU64,
    micros: AtomicU64,
    classes: [AtomicU64; 5],
    sources: [AtomicU64; Source::ALL.len()],
    buckets: [AtomicU64; BUCKETS],
    /// One for each [`EsiEvent`].
    esi: [AtomicU64; 4],
    not_stored: Mutex<BTreeMap<&'static str, u64>>,
}

impl RouteMetrics {
    pub(super) fn new(name: &str) -> Self {
        Self { name: name.to_owned(), shards: Shards::default(), warnings: Throttle::default() }
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    /// Counts a response that the cache did not store. `reason` is in snake case, and becomes a metric label.
    pub fn not_stored(&self, reason: &'static str) {
        *self.shards.local().not_stored.lock().entry(reason).or_default() += 1;
    }

    /// Logs a warning about the route, unless there have just been many.
    pub(crate) fn warn(&self, message: fmt::Arguments<'_>) {
        self.warnings.warn(format_args!("route {:?}: {message}", self.name));
    }

    pub(crate) fn count_esi(&self, event: EsiEvent, times: u64) {
        self.shards.local().esi[event as usize].fetch_add(times, Relaxed);
    }

    pub(crate) fn esi_count(&self, event: EsiEvent) -> u64 {
        self.shards.iter().map(|shard| shard.esi[event as usize].load(Relaxed)).sum()
    }

    #[inline]
    pub(super) fn count(&self, outcome: &RequestOutcome<'_>) {
        let shard = self.shards.local();
        let (bucket, micros) = Histogram::bucket_of(outcome.elapsed);
        shard.sources[outcome.source as usize].fetch_add(1, Relaxed);
        shard.classes[usize::from(outcome.status / 100).clamp(1, 5) - 1].fetch_add(1, Relaxed);
        shard.buckets[bucket].fetch_add(1, Relaxed);
        shard.micros.fetch_add(micros, Relaxed);
        shard.bytes.fetch_add(outcome.bytes, Relaxed);
    }

    pub(crate) fn counts(&self) -> Counts {
        let read = |counter: &AtomicU64| counter.load(Relaxed);
        let mut sum = Counts::default();
        for shard in self.shards.iter() {
            sum += &Counts {
                sources: std::array::from_fn(|index| read(&shard.sources[index])),
                disk: read(&shard.sources[Source::Disk as usize]),
                classes: shard.classes.each_ref().map(read),
                bytes: read(&shard.bytes),
                latency: Histogram { buckets: shard.buckets.each_ref().map(read), micros: read(&shard.micros) },
            };
        }
        sum
    }

    /// How many responses were not stored, by reason.
    pub(crate) fn not_stored_by_reason(&self) -> BTreeMap<&'static str, u64> {
        let mut sum = BTreeMap::new();
        for shard in self.shards.iter() {
            for (&reason, count) in shard.not_stored.lock().iter() {
                *sum.entry(reason).or_default() += count;
            }
        }
        sum
    }
}

impl fmt::Debug for RouteMetrics {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_tuple("RouteMetrics").field(&self.name).finish()
    }
}
