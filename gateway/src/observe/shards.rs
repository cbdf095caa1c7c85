//! A value sharded by CPU core, so that threads can update counters without contending for a cache line.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{LazyLock, OnceLock};
use std::thread;

static SHARDS: LazyLock<usize> = LazyLock::new(|| thread::available_parallelism().map_or(1, usize::from));
static THREADS: AtomicUsize = AtomicUsize::new(0);

thread_local! {
    static SHARD: usize = THREADS.fetch_add(1, Ordering::Relaxed) % *SHARDS;
}

/// Aligned to two cache lines, because processors prefetch them in pairs.
#[derive(Default)]
#[repr(align(128))]
struct Padded<T>(T);

/// `T` must be thread-safe, because threads share shards when there are more threads than cores. A shard is allocated
/// on first use, which keeps idle routes small.
pub(super) struct Shards<T>(Box<[OnceLock<Box<Padded<T>>>]>);

impl<T> Default for Shards<T> {
    fn default() -> Self {
        Self((0..*SHARDS).map(|_| OnceLock::new()).collect())
    }
}

impl<T: Default> Shards<T> {
    #[inline]
    pub(super) fn local(&self) -> &T {
        &self.0[SHARD.with(|shard| *shard)].get_or_init(Box::default).0
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = &T> {
        self.0.iter().filter_map(OnceLock::get).map(|padded| &padded.0)
    }
}
