//! The Redis tier. Any failure here is a miss.
//!
//! Entries are spread over shards, each with its own Cluster slot and an index of sizes and expiry times. A write
//! evicts from its own shard, so that a flood of distinct URLs cannot push logins or orders out of Redis.

use std::sync::LazyLock;
use std::time::{Duration, Instant};

use levee_shared::{Lock, Redis};
use redis::{RedisResult, Script};

use super::entry::Stored;
use super::format;

const SHARDS: u8 = 32;
/// The bytes that Redis spends on a key, its expiry and its two items in the shard's index.
const OVERHEAD: u64 = 500;

static PUT: LazyLock<Script> = LazyLock::new(|| Script::new(include_str!("put.lua")));

pub(crate) struct RedisTier {
    redis: Redis,
    /// The start of every key in each shard.
    shards: Vec<String>,
}

impl RedisTier {
    pub(crate) fn new(redis: Redis) -> Self {
        Self { shards: (0..SHARDS).map(|shard| redis.key(&format!("entry:{{{shard}}}:"))).collect(), redis }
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

    pub(crate) async fn get(&self, key: &[u8]) -> Option<Stored> {
        let (name, asked) = (self.name(key), Instant::now());
        // Read the TTL first. If the value is replaced between the two reads, it looks older than it is, never younger.
        let mut both = redis::Pipeline::with_capacity(2);
        both.pttl(&name).get(&name);
        let (left, bytes): (i64, Option<Vec<u8>>) = both.query_async(&mut self.redis.clone()).await.ok()?;
        format::decode(&bytes?, u64::try_from(left).ok().map(Duration::from_millis), asked)
    }

    pub(crate) async fn put(&self, key: &[u8], stored: &Stored) {
        let now = Instant::now();
        let ttl = Duration::from_millis(stored.retention_left(now).as_millis() as u64);
        if let Some(bytes) = format::encode(stored, ttl, now) {
            self.write(key, &bytes, ttl).await;
        }
    }

    /// Stores an empty value, as a marker that other nodes can see.
    pub(crate) async fn mark(&self, key: &[u8], ttl: Duration) {
        self.write(key, b"", ttl).await;
    }

    pub(crate) async fn is_marked(&self, key: &[u8]) -> bool {
        redis::cmd("EXISTS").arg(self.name(key)).query_async(&mut self.redis.clone()).await.unwrap_or(false)
    }

    async fn write(&self, key: &[u8], bytes: &[u8], ttl: Duration) {
        let half_of_redis = self.redis.max_memory().map_or(u64::MAX, |bytes| bytes / 2);
        let shard_capacity = self.redis.config().size.as_u64().min(half_of_redis) / u64::from(SHARDS);
        // Redis's allocator rounds a large value up by as much as a quarter.
        let size = bytes.len() as u64 * 9 / 8 + OVERHEAD;
        if ttl.is_zero() || size > shard_capacity {
            return;
        }
        let (shard, name) = self.locate(key);
        let mut put = PUT.prepare_invoke();
        for key in [&name, "by-expiry", "sizes"] {
            put.key([shard, key].concat());
        }
        put.arg(shard).arg(&*name).arg(bytes).arg(ttl.as_millis() as u64).arg(size).arg(shard_capacity);
        if let Err(error) = put.invoke_async::<()>(&mut self.redis.clone()).await {
            tracing::debug!(%error, "an entry was not written to Redis");
        }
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
