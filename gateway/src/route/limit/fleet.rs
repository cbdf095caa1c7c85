//! The buckets of a fleet-wide limit, kept in Redis. As in memory, they are grouped in a fixed number of sets of eight,
//! so a flood cannot create unbounded Redis keys.

use std::sync::{Arc, LazyLock};
use std::time::Duration;

use levee_shared::{Redis, Script};
use redis::RedisResult;
use tokio::sync::Semaphore;

use super::config::LimitConfig;
use crate::app::route::expiry_table::SET_SIZE;

static TAKE: LazyLock<Script> = LazyLock::new(|| Script::new(include_str!("take.lua")));

/// The most background charges in flight to Redis. Further ones are counted on this node only.
const MAX_PENDING_CHARGES: usize = 1024;

pub(super) struct FleetBuckets {
    redis: Redis,
    key_prefix: String,
    sets: u64,
    interval_micros: u64,
    burst: u64,
    pending_charges: Arc<Semaphore>,
}

pub(super) struct BucketState {
    /// `Ok` if there was a token. The error is the wait until there is one.
    pub token: Result<(), Duration>,
    pub full_in: Duration,
}

impl FleetBuckets {
    pub(super) fn new(redis: Redis, name: &str, config: &LimitConfig) -> FleetBuckets {
        FleetBuckets {
            key_prefix: redis.key(&format!("limit:{name}:")),
            redis,
            sets: config.max_keys.div_ceil(SET_SIZE) as u64,
            interval_micros: config.rate.interval().as_micros() as u64,
            burst: config.burst().into(),
            pending_charges: Arc::new(Semaphore::new(MAX_PENDING_CHARGES)),
        }
    }

    pub(super) fn is_up(&self) -> bool {
        self.redis.is_up()
    }

    pub(super) async fn take(&self, subject: blake3::Hash) -> RedisResult<BucketState> {
        self.run(subject, false).await
    }

    /// Takes a token even if none is left, then calls `on_result` with the time until the bucket is full.
    pub(super) fn charge_in_background(
        self: &Arc<Self>,
        subject: blake3::Hash,
        on_result: impl FnOnce(Duration) + Send + 'static,
    ) {
        let Ok(permit) = self.pending_charges.clone().try_acquire_owned() else { return };
        let fleet = self.clone();
        tokio::spawn(async move {
            if let Ok(bucket) = fleet.run(subject, true).await {
                on_result(bucket.full_in);
            }
            drop(permit);
        });
    }

    async fn run(&self, subject: blake3::Hash, may_overdraw: bool) -> RedisResult<BucketState> {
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
        Ok(BucketState { token, full_in: Duration::from_micros(full_in) })
    }
}
