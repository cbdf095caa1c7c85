//! Request coalescing across the fleet: a node fetches a key only while it holds that key's lock in Redis.

use std::sync::Arc;
use std::time::{Duration, Instant};

use levee_shared::Lock;

use crate::app::cache::{Entry, Key};
use crate::app::http::Source;
use crate::app::proxy::cache_request::CacheRequest;
use crate::app::proxy::read_through::ReadThroughCache;

const MIN_POLL_INTERVAL: Duration = Duration::from_millis(2);
const MAX_POLL_INTERVAL: Duration = Duration::from_millis(50);
/// The holder renews the lock for as long as its fetch runs. After this long, a waiter fetches without the lock.
const MAX_WAIT: Duration = Duration::from_secs(60);

/// How long a hit-for-miss marker stays in Redis. It only has to reach the other nodes that are waiting for the lock.
const MARKER_TTL: Duration = Duration::from_secs(2);

/// Dropping it lets the next node take the lock.
pub(super) struct FillLock {
    lock: Lock,
    /// The key at which the waiting nodes look for a hit-for-miss marker.
    marker: Key,
}

impl FillLock {
    /// Tells the waiting nodes that no entry will reach Redis, so that they fetch side by side instead of one by one.
    pub(super) fn release_all(self, cache: Arc<ReadThroughCache>) {
        tokio::spawn(async move {
            if let Some(redis) = cache.tiers.redis() {
                redis.mark(self.marker.as_bytes(), MARKER_TTL).await;
            }
            self.lock.release().await;
        });
    }
}

pub(super) enum LockOutcome {
    /// Another fill stored the entry in the meantime.
    Found(Arc<Entry>, Source),
    /// This node should fetch. It has no lock if Redis is unavailable, the wait timed out, or the key is hit-for-miss.
    Fetch(Option<Box<FillLock>>),
}

/// Polls until this node gets the lock or a fresh entry appears.
pub(super) async fn acquire(request: &mut CacheRequest<'_>) -> LockOutcome {
    let CacheRequest { cache, lookup, .. } = request;
    let (began, mut interval) = (Instant::now(), MIN_POLL_INTERVAL);
    loop {
        let locked_key = lookup.key.clone();
        let attempt = match cache.tiers.redis() {
            Some(redis) => redis.try_lock(locked_key.as_bytes()).await.ok().map(|lock| (redis, lock)),
            None => None,
        };
        // Look for the entry after trying the lock, to find one that the last holder stored just before releasing it.
        let in_memory = lookup.in_memory();
        if let Some((entry, source)) = lookup.youngest(in_memory).await.filter(|(entry, _)| lookup.is_fresh(entry)) {
            return LockOutcome::Found(entry, source);
        }
        // A fill on this node may just have ended, with an entry that memory had no room for.
        if interval == MIN_POLL_INTERVAL
            && let Some(found) = lookup.on_disk().await.filter(|found| lookup.is_fresh(&found.entry))
            && let Ok(entry) = Box::pin(lookup.load(found, false)).await
        {
            return LockOutcome::Found(entry, Source::Disk);
        }
        let Some((redis, lock)) = attempt else { return LockOutcome::Fetch(None) };
        let lock =
            lock.map(|lock| Box::new(FillLock { lock, marker: locked_key.for_hit_for_miss(lookup.credentials) }));
        if began.elapsed() > MAX_WAIT {
            return LockOutcome::Fetch(lock);
        }
        if lookup.key != locked_key {
            // The response turned out to vary, and each variant has its own lock.
            continue;
        }
        if lock.is_some() || redis.is_marked(lookup.hit_for_miss_key().as_bytes()).await {
            return LockOutcome::Fetch(lock);
        }
        tokio::time::sleep(interval).await;
        interval = (interval * 3 / 2).min(MAX_POLL_INTERVAL);
    }
}
