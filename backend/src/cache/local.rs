//! A bounded in-memory cache that coalesces concurrent loads of a key, and never serves what an acknowledged purge has
//! invalidated.

use std::{
    hash::Hash,
    pin::pin,
    sync::Arc,
    time::{Duration, Instant},
};

use levee_shared::{Group, Position, PurgeLog, Stamp};
use moka::future::Cache;
use prometheus_client::metrics::counter::Counter;

use crate::error::Result;

struct Entry<V> {
    /// An error is shared with the requests that waited for this load. The next request loads again.
    value: Result<V>,
    /// The purge log's position before the load began.
    stamp: Stamp,
    groups: Vec<Group>,
}

impl<V> Entry<V> {
    fn new(value: Result<V>, position: Position, groups: &[impl AsRef<str>]) -> Arc<Self> {
        let groups = groups.iter().map(|name| Group::named(name.as_ref())).collect();
        Arc::new(Self { value, stamp: Stamp::new(position), groups })
    }
}

/// Cheap to clone. To cache that a row does not exist, use an `Option` or a refusal as `V`.
#[derive(Clone)]
pub(crate) struct LocalCache<K, V> {
    entries: Cache<K, Arc<Entry<V>>>,
    log: PurgeLog,
    hits: Counter,
    misses: Counter,
}

impl<K, V> LocalCache<K, V>
where
    K: Hash + Eq + Clone + Send + Sync + 'static,
    V: Clone + Send + Sync + 'static,
{
    pub(super) fn new(log: PurgeLog, entries: u64, ttl: Duration, hits: Counter, misses: Counter) -> Self {
        Self { entries: Cache::builder().max_capacity(entries).time_to_live(ttl).build(), log, hits, misses }
    }

    /// Returns the cached value, joins a load that is in progress, or runs `load`. A purge of any of `groups`
    /// invalidates the value.
    pub(crate) async fn get(
        &self,
        key: K,
        groups: &[impl AsRef<str>],
        load: impl Future<Output = Result<V>>,
    ) -> Result<V> {
        let mut load = pin!(load);
        // A load that we join may have begun before a write, and then its result is invalid. The next load began after
        // we arrived, so two tries are enough unless more purges come. Without a lease this node may have missed a
        // purge, so it bypasses the cache.
        for _ in 0..2 {
            if !self.log.is_leased(Instant::now()) {
                break;
            }
            let fill = async {
                let position = self.log.position();
                self.misses.inc();
                Entry::new(load.as_mut().await, position, groups)
            };
            let unusable = |entry: &Arc<Entry<V>>| entry.value.is_err() || !self.is_valid(entry);
            let found = self.entries.entry(key.clone()).or_insert_with_if(fill, unusable).await;
            // In moka, "fresh" means that this call ran the load itself.
            if found.is_fresh() {
                return found.value().value.clone();
            }
            if self.is_valid(found.value()) {
                self.hits.inc();
                return found.value().value.clone();
            }
        }
        self.misses.inc();
        load.await
    }

    /// The key's value if the cache has a valid one. Finding none is not counted as a miss.
    pub(crate) async fn peek(&self, key: &K) -> Option<V> {
        if !self.log.is_leased(Instant::now()) {
            return None;
        }
        let entry = self.entries.get(key).await.filter(|entry| self.is_valid(entry))?;
        self.hits.inc();
        entry.value.clone().ok()
    }

    /// The position to pass to [`Self::insert`]. Take it before computing the value.
    pub(crate) fn position(&self) -> Position {
        self.log.position()
    }

    pub(crate) async fn insert(&self, key: K, value: V, groups: &[impl AsRef<str>], position: Position) {
        self.entries.insert(key, Entry::new(Ok(value), position, groups)).await;
    }

    pub(super) async fn count(self) -> u64 {
        self.entries.run_pending_tasks().await;
        self.entries.entry_count()
    }

    fn is_valid(&self, entry: &Entry<V>) -> bool {
        self.log.is_valid(&entry.stamp, &entry.groups)
    }
}

#[cfg(test)]
mod tests {
    use futures::{future::ready, poll};
    use levee_shared::Record;
    use tokio::sync::oneshot;

    use super::*;
    use crate::error::Error;

    const GROUPS: &[&str] = &["shop-1"];

    fn cache() -> LocalCache<u8, &'static str> {
        let log = PurgeLog::in_memory(|_| {});
        LocalCache::new(log, 10, Duration::from_secs(60), Counter::default(), Counter::default())
    }

    #[tokio::test]
    async fn readers_of_one_key_share_one_load() {
        let cache = cache();
        let (finish, row) = oneshot::channel();
        let mut first = pin!(cache.get(1, GROUPS, async { Ok(row.await.unwrap()) }));
        let mut second = pin!(cache.get(1, GROUPS, ready(Ok("a second load"))));
        assert!(poll!(&mut first).is_pending() && poll!(&mut second).is_pending());

        finish.send("row").unwrap();
        assert_eq!((first.await.unwrap(), second.await.unwrap()), ("row", "row"));
        assert_eq!((cache.hits.get(), cache.misses.get()), (1, 1));
    }

    #[tokio::test]
    async fn a_reader_that_joins_a_load_from_before_a_write_gets_the_written_row() {
        let cache = cache();
        let (finish, row) = oneshot::channel();
        let mut early = pin!(cache.get(1, GROUPS, async { Ok(row.await.unwrap()) }));
        assert!(poll!(&mut early).is_pending());

        cache.log.purge(&Record { groups: vec![Group::named("shop-1")], added: Vec::new() }).await.unwrap();
        let mut late = pin!(cache.get(1, GROUPS, ready(Ok("new"))));
        assert!(poll!(&mut late).is_pending());

        finish.send("old").unwrap();
        assert_eq!((early.await.unwrap(), late.await.unwrap()), ("old", "new"));
        assert_eq!(cache.peek(&1).await, Some("new"));
    }

    #[tokio::test]
    async fn a_failed_load_is_not_remembered() {
        let cache = cache();
        assert!(cache.get(1, GROUPS, ready(Err(Error::internal("down")))).await.is_err());
        assert_eq!(cache.get(1, GROUPS, ready(Ok("row"))).await.unwrap(), "row");
    }
}
