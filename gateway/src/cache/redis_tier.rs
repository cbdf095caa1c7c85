//! The Redis tier. Any failure here is a miss.
//!
//! Entries are spread over shards, each with its own Cluster slot and an index of sizes and expiry times. A write
//! evicts from its own shard, so that a flood of distinct URLs cannot push logins or orders out of Redis.

use std::sync::{Arc, LazyLock};
use std::time::{Duration, Instant};

use futures::FutureExt;
use levee_shared::{Lock, Redis, Script};
use redis::RedisResult;
use tokio::sync::{Semaphore, SemaphorePermit};

use super::entry::Stored;
use super::format;
use super::single_flight::SingleFlight;
use crate::app::http::{Budget, LARGE_BODY};

const SHARDS: u8 = 32;
/// The bytes that Redis spends on a key, its expiry and its two items in the shard's index.
const OVERHEAD: u64 = 500;

/// How many bytes of large values this node reads and writes at once. Redis copies each into a buffer of its own, which
/// counts toward its `maxmemory`, and small commands wait behind them.
const MAX_TRANSFER: usize = 8 << 20;

static TRANSFERS: Semaphore = Semaphore::const_new(MAX_TRANSFER);
static PUT: LazyLock<Script> = LazyLock::new(|| Script::new(include_str!("put.lua")));

pub(crate) struct RedisTier {
    redis: Redis,
    /// The start of every key in each shard.
    shards: Vec<String>,
    reads: SingleFlight<Option<Stored>>,
    budget: Arc<Budget>,
}

impl RedisTier {
    pub(crate) fn new(redis: Redis, budget: Arc<Budget>) -> Self {
        let shards = (0..SHARDS).map(|shard| redis.key(&format!("entry:{{{shard}}}:"))).collect();
        Self { redis, shards, reads: SingleFlight::default(), budget }
    }

    /// The shard's prefix, and the key's name within it.
    fn locate(&self, key: &[u8]) -> (&str, impl std::ops::Deref<Target = str> + Send + use<>) {
        let hash = blake3::hash(key);
        (&self.shards[usize::from(hash.as_bytes()[0] % SHARDS)], hash.to_hex())
    }

    fn name(&self, key: &[u8]) -> String {
        let (shard, name) = self.locate(key);
        [shard, &name].concat()
    }

    /// Like [`get`](Self::get), but shares the result of a read of `key` that is already under way.
    pub(crate) async fn get_coalesced(&self, key: &[u8]) -> Option<Stored> {
        self.reads.run(key, || self.get(key)).await
    }

    pub(crate) async fn get(&self, key: &[u8]) -> Option<Stored> {
        let (name, asked) = (self.name(key), Instant::now());
        // Read the TTL first. If the value is replaced between the two reads, it looks older than it is, never younger.
        let mut both = redis::Pipeline::with_capacity(2);
        both.pttl(&name).getrange(&name, 0, LARGE_BODY as isize);
        let (left, start): (i64, Vec<u8>) = both.query_async(&mut self.redis.clone()).await.ok()?;
        if start.len() <= LARGE_BODY {
            return decode(&start, left, asked);
        }
        drop(start);
        let length: usize = redis::cmd("STRLEN").arg(&name).query_async(&mut self.redis.clone()).await.ok()?;
        // It is a miss if the budget has no room for the value.
        let held = (transfer_permit(length).await, self.budget.reserve(length)?);
        let reading = get_large(self.redis.clone(), name, self.budget.clone());
        // In a task, because Redis sends the value even if this request is cancelled, so the permit has to last.
        tokio::spawn(reading.inspect(move |_| drop(held))).await.ok()?
    }

    /// Returns whether the value was written.
    pub(crate) async fn put(&self, key: &[u8], stored: &Stored) -> bool {
        let _permit = match stored.counted() {
            0 => None,
            length if self.can_hold(length) => transfer_permit(length as usize).await,
            _ => return false,
        };
        let now = Instant::now();
        let ttl = Duration::from_millis(stored.retention_left(now).as_millis() as u64);
        let Some(bytes) = format::encode(stored, ttl, now) else { return false };
        self.write(key, &bytes, ttl).await
    }

    /// Whether a value of this length fits in a shard.
    pub(crate) fn can_hold(&self, length: u64) -> bool {
        size_in_redis(length) <= self.shard_capacity()
    }

    fn shard_capacity(&self) -> u64 {
        let half_of_redis = self.redis.max_memory().map_or(u64::MAX, |bytes| bytes / 2);
        self.redis.config().size.as_u64().min(half_of_redis) / u64::from(SHARDS)
    }

    /// Stores an empty value, as a marker that other nodes can see.
    pub(crate) async fn mark(&self, key: &[u8], ttl: Duration) {
        self.write(key, b"", ttl).await;
    }

    pub(crate) async fn is_marked(&self, key: &[u8]) -> bool {
        redis::cmd("EXISTS").arg(self.name(key)).query_async(&mut self.redis.clone()).await.unwrap_or(false)
    }

    async fn write(&self, key: &[u8], bytes: &[u8], ttl: Duration) -> bool {
        let (size, shard_capacity) = (size_in_redis(bytes.len() as u64), self.shard_capacity());
        if ttl.is_zero() || size > shard_capacity {
            return false;
        }
        let (shard, name) = self.locate(key);
        let mut put = PUT.key([shard, &name].concat());
        put.key([shard, "by-expiry"].concat()).key([shard, "sizes"].concat());
        put.arg(shard).arg(&*name).arg(bytes).arg(ttl.as_millis() as u64).arg(size).arg(shard_capacity);
        let written = put.invoke_async::<Vec<String>>(&mut self.redis.clone()).await;
        if let Ok(evicted @ [_, ..]) = written.as_deref() {
            // In a task, so that it is not cancelled with its request. If it fails, the entries expire by themselves.
            let (unlink, mut redis) = (redis::cmd("UNLINK").arg(evicted).clone(), self.redis.clone());
            tokio::spawn(async move { unlink.exec_async(&mut redis).await });
        }
        written.inspect_err(|error| tracing::debug!(%error, "an entry was not written to Redis")).is_ok()
    }

    /// The shard's index counts the entry's size until its expiry, so the shard only appears fuller than it is.
    pub(crate) async fn remove(&self, key: &[u8]) {
        let _ = redis::cmd("UNLINK").arg(self.name(key)).exec_async(&mut self.redis.clone()).await;
    }

    /// Tries to take the fleet-wide lock for fetching `key`.
    pub(crate) async fn try_lock(&self, key: &[u8]) -> RedisResult<Option<Lock>> {
        Lock::try_acquire(&self.redis, self.name(key) + ":lock").await
    }
}

/// Redis's allocator rounds a large value up by as much as a quarter.
fn size_in_redis(length: u64) -> u64 {
    length.saturating_add(length / 8 + OVERHEAD)
}

async fn transfer_permit(length: usize) -> Option<SemaphorePermit<'static>> {
    TRANSFERS.acquire_many(length.min(MAX_TRANSFER) as u32).await.ok()
}

async fn get_large(mut redis: Redis, name: String, budget: Arc<Budget>) -> Option<Stored> {
    let asked = Instant::now();
    let (left, bytes): (i64, Option<Vec<u8>>) =
        redis::pipe().pttl(&name).get(&name).query_async(&mut redis).await.ok()?;
    let mut stored = decode(&bytes?, left, asked)?;
    if let Stored::Entry(entry) = &mut stored {
        Arc::get_mut(entry)?.content.track(&budget);
    }
    Some(stored)
}

/// `left` is the reply to `PTTL`.
fn decode(bytes: &[u8], left: i64, asked: Instant) -> Option<Stored> {
    format::decode(bytes, u64::try_from(left).ok().map(Duration::from_millis), asked)
}
