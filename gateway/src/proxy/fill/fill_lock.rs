//! One fetch per key across the fleet: a node fetches only while it holds the key's lock in Redis.

use std::sync::Arc;
use std::time::{Duration, Instant};

use levee_shared::Lock;

use crate::app::cache::entry::Entry;
use crate::app::cache::lookup::Lookup;
use crate::app::observe::Source;

const FIRST_PAUSE: Duration = Duration::from_millis(2);
const LONGEST_PAUSE: Duration = Duration::from_millis(50);
/// A lock's owner renews it for as long as it works. After this long a waiter asks for itself all the same.
const LONGEST_WAIT: Duration = Duration::from_secs(60);

pub enum Turn {
    /// Somebody else has fetched it meanwhile.
    Found(Arc<Entry>, Source),
    /// Without a lock where there is no Redis to be had, or no point in queueing.
    Fetch(Option<Lock>),
}

pub async fn take(lookup: &mut Lookup<'_>) -> Turn {
    let (began, mut pause) = (Instant::now(), FIRST_PAUSE);
    loop {
        let locked_key = lookup.key.clone();
        let attempt = match lookup.cache.shared_tier() {
            Some(redis) => redis.try_lock(locked_key.as_bytes()).await.ok().map(|lock| (redis, lock)),
            None => None,
        };
        // Looking only now catches what the last owner stored just before it let go.
        let near = lookup.in_memory();
        if let Some((entry, source)) = lookup.youngest(near).await.filter(|(entry, _)| lookup.is_fresh(entry)) {
            return Turn::Found(entry, source);
        }
        let Some((redis, lock)) = attempt else { return Turn::Fetch(None) };
        if began.elapsed() > LONGEST_WAIT {
            return Turn::Fetch(lock);
        }
        if lookup.key != locked_key {
            // The response turned out to vary, and each variant has a lock of its own.
            continue;
        }
        if lock.is_some() || redis.is_marked(lookup.key.of_pass(lookup.credentials).as_bytes()).await {
            return Turn::Fetch(lock);
        }
        tokio::time::sleep(pause).await;
        pause = (pause * 3 / 2).min(LONGEST_PAUSE);
    }
}
