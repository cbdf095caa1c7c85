//! Finds the entry for one request, in each tier, and checks it against the purge log.

use std::sync::Arc;
use std::time::Instant;

use levee_shared::Position;

use super::Cache;
use super::directives::RequestCacheControl;
use super::disk::{DiskEntry, Found};
use super::entry::{Entry, Stored, Usability};
use super::freshness::Credentials;
use super::key::Key;
use super::policy::CachePolicy;
use crate::app::http::{Request, Source};

pub(crate) struct Lookup<'a> {
    cache: &'a Cache,
    policy: &'a CachePolicy,
    request: &'a Request<'a>,
    began: Instant,
    pub credentials: Credentials,
    pub cache_control: RequestCacheControl,
    /// Starts as the base key. It is extended to the request's variant once the response is known to vary.
    pub key: Key,
    /// The purge log's position when the request arrived. Set only for a request that waits, on a node with a lease.
    pub position_at_arrival: Option<Position>,
    /// Whether it may share a read of Redis that began earlier, and so might miss what was written since.
    pub coalesces_reads: bool,
}

impl<'a> Lookup<'a> {
    pub(crate) fn new(cache: &'a Cache, policy: &'a CachePolicy, request: &'a Request<'a>, began: Instant) -> Self {
        let cache_control = if policy.ignore_request_directives {
            RequestCacheControl::default()
        } else {
            RequestCacheControl::of(request)
        };
        let (credentials, key) = (policy.credentials(request), Key::new(policy, request));
        Self {
            cache,
            policy,
            request,
            began,
            credentials,
            cache_control,
            key,
            position_at_arrival: None,
            coalesces_reads: true,
        }
    }

    /// Call this before the request first waits for I/O. See [`is_current`](Self::is_current).
    pub(crate) fn record_arrival(&mut self) {
        let log = self.cache.log();
        self.position_at_arrival = log.is_leased(self.began).then(|| log.position());
    }

    pub(crate) fn hit_for_miss_key(&self) -> Key {
        self.key.for_hit_for_miss(self.credentials)
    }

    /// Whether the entry can answer this request, given its age and the purge log.
    pub(crate) fn usability(&self, entry: &Entry, now: Instant) -> Usability {
        match entry.usability(&self.cache_control, now) {
            Usability::Revalidate => Usability::Revalidate,
            _ if !self.is_current(entry) => Usability::Revalidate,
            usability => usability,
        }
    }

    pub(crate) fn is_fresh(&self, entry: &Entry) -> bool {
        self.usability(entry, Instant::now()) == Usability::Serve
    }

    /// Whether the entry reflects every purge that was acknowledged before this request began.
    pub(crate) fn is_current(&self, entry: &Entry) -> bool {
        // Purges after the request's arrival do not count. Otherwise, on a key that is purged faster than it can be
        // fetched, a waiting request would never get a usable entry.
        self.position_at_arrival.is_some_and(|arrival| entry.stamp.position().covers(arrival))
            || self.cache.is_current(entry, self.began)
    }

    /// Whether the entry may be shared with a request that has these credentials.
    pub(crate) fn may_use(&self, entry: &Entry) -> bool {
        self.credentials.are_within(entry.content.freshness.allowed_credentials)
    }

    /// Whether the entry belongs under the present key. One that was found earlier does not if `Vary` has since changed.
    pub(crate) fn has_key_of(&self, entry: &Entry) -> bool {
        self.key_of(entry) == self.key
    }

    /// This request's key for a response that varies as the entry does.
    pub(crate) fn key_of(&self, entry: &Entry) -> Key {
        self.key_for(&entry.content.vary)
    }

    /// The same for a response that varies by these headers.
    pub(crate) fn key_for(&self, vary: &[String]) -> Key {
        let mut key = self.key.clone();
        key.select(vary, self.policy, self.request);
        key
    }

    /// The entry in memory that this request [may use](Self::may_use). It may be stale or purged.
    pub(crate) fn in_memory(&mut self) -> Option<Arc<Entry>> {
        let (memory, disk) = (self.cache.memory(), self.cache.disk());
        let get = |key: &[u8]| memory.get_and_sample(key, || disk.iter().for_each(|disk| disk.touch(key)));
        let mut stored = get(self.key.base())?;
        if let Stored::VaryIndex(index) = &stored {
            self.key.select(&index.names, self.policy, self.request);
            stored = get(self.key.as_bytes())?;
        }
        self.usable_entry(stored)
    }

    /// Like [`in_memory`](Self::in_memory), for the disk tier.
    pub(crate) async fn on_disk(&mut self) -> Option<DiskEntry> {
        let disk = self.cache.disk()?;
        let mut found = disk.get(self.key.as_bytes()).await?;
        if let Found::VaryIndex(index) = found {
            self.key.select(&index.names, self.policy, self.request);
            self.cache.memory().insert(self.key.base(), &Stored::VaryIndex(index));
            found = disk.get(self.key.as_bytes()).await?;
        }
        match found {
            Found::Entry(found) if self.may_use(&found.entry) => Some(*found),
            _ => None,
        }
    }

    /// Like [`on_disk`](Self::on_disk), without an entry that can neither be served nor revalidated. That is deleted.
    pub(crate) async fn useful_on_disk(&mut self) -> Option<DiskEntry> {
        let (found, cache) = (self.on_disk().await?, self.cache);
        if cache.is_unpurged(&found.entry) || cache.may_revalidate(&found.entry) {
            return Some(found);
        }
        // Without a lease the node may still be catching up on the log, and then finds the entry valid after all.
        if cache.log().is_leased(self.began) && !cache.is_unpurged(&found.entry) {
            cache.disk()?.discard(self.key.as_bytes());
        }
        None
    }

    /// Reads an entry from its file, and with `promotes` copies it to memory. The error is that of [`DiskEntry::load`].
    pub(crate) async fn load(&self, found: DiskEntry, promotes: bool) -> Result<Arc<Entry>, Option<DiskEntry>> {
        let entry = found.load(self.cache.budget()).await?;
        if promotes && self.cache.is_unpurged(&entry) {
            self.cache.memory().insert(self.key.as_bytes(), &Stored::Entry(entry.clone()));
        }
        Ok(entry)
    }

    /// Like [`in_memory`](Self::in_memory), for the Redis tier.
    pub(crate) async fn in_redis(&mut self) -> Option<Arc<Entry>> {
        let mut stored = self.read_redis().await?;
        if let Stored::VaryIndex(index) = &stored {
            self.cache.memory().insert(self.key.base(), &stored);
            self.cache.disk().iter().for_each(|disk| disk.put(self.key.base(), &stored));
            self.key.select(&index.names, self.policy, self.request);
            stored = self.read_redis().await?;
        }
        self.usable_entry(stored)
    }

    async fn read_redis(&self) -> Option<Stored> {
        let (redis, key) = (self.cache.redis()?, self.key.as_bytes());
        if self.coalesces_reads { redis.get_coalesced(key).await } else { redis.get(key).await }
    }

    fn usable_entry(&self, stored: Stored) -> Option<Arc<Entry>> {
        match stored {
            Stored::Entry(entry) if self.may_use(&entry) => Some(entry),
            _ => None,
        }
    }

    /// The younger of the entries in memory and in Redis, with its tier. It may be stale, but is not known to be purged.
    ///
    /// Redis is not asked if `in_memory` is fresh. An entry from Redis is copied to this node's tiers.
    pub(crate) async fn youngest(&mut self, in_memory: Option<Arc<Entry>>) -> Option<(Arc<Entry>, Source)> {
        let in_memory = in_memory.filter(|entry| self.is_current(entry) || self.cache.is_unpurged(entry));
        if !in_memory.as_ref().is_some_and(|entry| self.is_fresh(entry))
            && let Some(in_redis) = self.in_redis().await.filter(|entry| self.is_current(entry))
        {
            let now = Instant::now();
            if in_memory.as_ref().is_none_or(|in_memory| in_redis.age(now) < in_memory.age(now)) {
                if self.cache.is_unpurged(&in_redis) {
                    let stored = Stored::Entry(in_redis.clone());
                    self.cache.memory().insert(self.key.as_bytes(), &stored);
                    self.cache.disk().iter().for_each(|disk| disk.put(self.key.as_bytes(), &stored));
                }
                return Some((in_redis, Source::Redis));
            }
        }
        in_memory.map(|entry| (entry, Source::Memory))
    }
}
