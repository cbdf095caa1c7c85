//! Samples requested keys, ever more thinly as requests pile up between two readings.
//!
//! The gap between samples doubles after every [`STAGE`] of them, so a quiet gateway sees every request, and a million
//! requests cost under a thousand samples.

use std::mem;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use parking_lot::Mutex;

use super::mask::Masked;
use super::shards::Shards;
use crate::app::http::{Request, Source};

const STAGE: usize = 64;
const MAX_SAMPLES: usize = 32 * STAGE;
const MAX_KEY_BYTES: usize = 200;

pub(crate) struct Sample {
    pub key: String,
    /// How many requests it stands for.
    pub weight: u64,
    pub is_hit: bool,
}

#[derive(Default)]
pub(super) struct Sampler(Shards<Shard>);

#[derive(Default)]
struct Shard {
    /// How many requests to pass over before the next sample. A lost update only moves that sample.
    skip: AtomicU64,
    samples: Mutex<Vec<Sample>>,
}

impl Sampler {
    #[inline]
    pub(super) fn notice(&self, request: &Request<'_>, source: Source) {
        let shard = self.0.local();
        match shard.skip.load(Relaxed) {
            0 => shard.sample(request, source),
            skip => shard.skip.store(skip - 1, Relaxed),
        }
    }

    pub(super) fn take(&self) -> Vec<Sample> {
        let take = |shard: &Shard| {
            let mut samples = shard.samples.lock();
            shard.skip.store(0, Relaxed);
            mem::take(&mut *samples)
        };
        self.0.iter().flat_map(take).collect()
    }
}

impl Shard {
    #[cold]
    fn sample(&self, request: &Request<'_>, source: Source) {
        let mut samples = self.samples.lock();
        let weight = 1 << (samples.len() / STAGE);
        // A fixed gap would keep landing on the same few keys of a client that goes round a list.
        self.skip.store(rand::random_range(0..2 * weight - 1), Relaxed);
        // A request that could not be read has no URL.
        if samples.len() < MAX_SAMPLES && request.target.starts_with('/') {
            let mut key = format!("{}://{}{}", request.scheme, request.host, Masked(request.target));
            key.truncate(key.floor_char_boundary(MAX_KEY_BYTES));
            key.shrink_to(MAX_KEY_BYTES);
            samples.push(Sample { key, weight, is_hit: source.is_hit() });
        }
    }
}
