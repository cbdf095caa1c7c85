//! Request coalescing across the fleet: a node fetches a key only while it holds that key's lock in Redis.

use std::sync::Arc;
use std::time::{Duration, Instant};

use levee_shared::Lock;

use crate::app::cache::Entry;
use crate::app::http::Source;
use crate::app::proxy::cache_request::CacheRequest;

const MIN_POLL_INTERVAL: Duration = Duration::from_millis(2);
const MAX_POLL_INTERVAL: Duration = Duration::from_millis(50);
/// The holder renews the lock for as long as its fetch runs. After this long, a waiter fetches without the lock.
const MAX_WAIT: Duration = Duration::from_secs(60);

pub(super) enum LockOutcome {
    /// Another fill stored the entry in the meantime.
    Found(Arc<Entry>, Source),
    /// This node should fetch. It has no lock if Redis is unavailable, the wait timed out, or the key is hit-for-miss.
    Fetch(Option<Lock>),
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
        let Some((redis, lock)) = attempt else { return LockOutcome::Fetch(None) };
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
