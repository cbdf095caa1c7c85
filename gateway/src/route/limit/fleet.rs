//! The buckets of a fleet-wide limit. In Redis too they lie in sets of eight, which bounds the keys that a flood makes.

use std::sync::{Arc, LazyLock};
use std::time::Duration;

use levee_shared::Redis;
use redis::{RedisResult, Script};
use tokio::sync::Semaphore;

use super::config::LimitConfig;
use crate::app::route::expiry_table::SET_SIZE;

static TAKE: LazyLock<Script> = LazyLock::new(|| Script::new(include_str!("take.lua")));

/// Past this many charges on their way to Redis, further ones count on the node only.
const MAX_CHARGING: usize = 1024;

pub(super) struct Fleet {
    redis: Redis,
    key_prefix: String,
    sets: u64,
    interval_micros: u64,
    burst: u64,
    charging: Arc<Semaphore>,
}

pub(super) struct Bucket {
    /// Whether there was a token, or else how long until there is one.
    pub token: Result<(), Duration>,
    pub full_in: Duration,
}

impl Fleet {
    pub(super) fn new(redis: Redis, name: &str, config: &LimitConfig) -> Fleet {
        Fleet {
            key_prefix: redis.key(&format!("limit:{name}:")),
            redis,
            sets: config.max_keys.div_ceil(SET_SIZE) as u64,
            interval_micros: config.rate.interval().as_micros() as u64,
            burst: config.burst().into(),
            charging: Arc::new(Semaphore::new(MAX_CHARGING)),
        }
    }

    pub(super) fn is_up(&self) -> bool {
        self.redis.is_up()
    }

    pub(super) async fn take(&self, subject: blake3::Hash) -> RedisResult<Bucket> {
        self.run(subject, false).await
    }

    /// Takes a token whether or not one is left, then tells `learn` how long the bucket takes to fill.
    pub(super) fn charge_in_background(
        self: &Arc<Self>,
        subject: blake3::Hash,
        learn: impl FnOnce(Duration) + Send + 'static,
    ) {
        let Ok(permit) = self.charging.clone().try_acquire_owned() else { return };
        let fleet = self.clone();
        tokio::spawn(async move {
            if let Ok(bucket) = fleet.run(subject, true).await {
                learn(bucket.full_in);
            }
            drop(permit);
        });
    }

    async fn run(&self, subject: blake3::Hash, may_overdraw: bool) -> RedisResult<Bucket> {
        let digest = subject.as_bytes();
        let set = u64::from_le_bytes(std::array::from_fn(|at| digest[at])) % self.sets;
        let (wait, full_in): (u64, u64) = TAKE
            .key(format!("{}{set}", self.key_prefix))
            .arg(&digest[16..])
            .arg(self.interval_micros)
            .arg(self.interval_micros * self.burst)
            .arg(SET_SIZE)
            .arg(may_overdraw)
            .invoke_async(&mut self.redis.clone())
            .await?;
        let token = if wait == 0 { Ok(()) } else { Err(Duration::from_micros(wait)) };
        Ok(Bucket { token, full_in: Duration::from_micros(full_in) })
    }
}
