//! Samples requested URLs, for the dashboard's lists of hot keys and of costly URLs.
//!
//! The sampling interval starts at one request whenever the samples are collected, and doubles after every
//! [`SAMPLES_PER_STAGE`] samples. So a quiet gateway samples every request, and a million requests cost under a
//! thousand samples.

use std::mem;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use parking_lot::Mutex;

use super::counts::RequestOutcome;
use super::mask::Masked;
use super::shards::Shards;
use crate::app::http::Request;

const SAMPLES_PER_STAGE: usize = 64;
const MAX_SAMPLES: usize = 32 * SAMPLES_PER_STAGE;
const MAX_KEY_BYTES: usize = 200;

pub(crate) struct Sample {
    pub key: String,
    /// How many requests this sample represents.
    pub weight: u64,
    pub is_hit: bool,
    pub elapsed: Duration,
    /// Why the response was not cached.
    pub reason: Option<&'static str>,
}

#[derive(Default)]
pub(super) struct Sampler(Shards<Shard>);

#[derive(Default)]
struct Shard {
    /// How many requests to skip before the next sample. Threads may race on it, but a lost update only shifts that
    /// sample.
    skip: AtomicU64,
    samples: Mutex<Vec<Sample>>,
}

impl Sampler {
    #[inline]
    pub(super) fn record(&self, request: &Request<'_>, outcome: &RequestOutcome<'_>) {
        let shard = self.0.local();
        match shard.skip.load(Relaxed) {
            0 => shard.sample(request, outcome),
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
    fn sample(&self, request: &Request<'_>, outcome: &RequestOutcome<'_>) {
        let mut samples = self.samples.lock();
        let weight = 1 << (samples.len() / SAMPLES_PER_STAGE);
        // The interval is random, because a fixed one would keep sampling the same few keys of a client that cycles
        // through a list.
        self.skip.store(rand::random_range(0..2 * weight - 1), Relaxed);
        // A request that could not be parsed has no URL.
        if samples.len() < MAX_SAMPLES && request.target.starts_with('/') {
            let mut key = format!("{}://{}{}", request.scheme, request.host, Masked(request.target));
            key.truncate(key.floor_char_boundary(MAX_KEY_BYTES));
            key.shrink_to(MAX_KEY_BYTES);
            let RequestOutcome { source, elapsed, reason, .. } = *outcome;
            samples.push(Sample { key, weight, is_hit: source.is_hit(), elapsed, reason });
        }
    }
}
