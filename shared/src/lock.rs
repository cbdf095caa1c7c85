//! A lock in Redis that outlives neither its owner nor its owner's interest.
//!
//! It spares work and guards no data: an owner that is frozen for longer than the expiry loses it unawares.

use std::sync::LazyLock;
use std::time::Duration;

use redis::{RedisResult, Script};
use tokio::sync::oneshot;
use tokio::task::JoinHandle;
use tokio::time::{Instant, sleep, timeout};

use crate::Redis;

static EXTEND: LazyLock<Script> = LazyLock::new(|| Script::new(include_str!("lock/extend.lua")));

const MAX_BACKOFF: Duration = Duration::from_millis(50);

/// Renews itself, and is released in the background when dropped.
#[derive(Debug)]
pub struct Lock {
    held: oneshot::Sender<()>,
    watchdog: JoinHandle<()>,
}

impl Lock {
    /// How long the lock of a dead owner stays.
    pub const EXPIRY: Duration = Duration::from_secs(2);

    /// `key` is the whole key, as `Redis::key` gives it. `None` means that another owner has it.
    pub async fn try_acquire(redis: &Redis, key: impl AsRef<str>) -> RedisResult<Option<Self>> {
        let (mut redis, key) = (redis.clone(), key.as_ref());
        let token = format!("{:032x}", rand::random::<u128>());
        let mut set = redis::cmd("SET");
        set.arg(key).arg(&token).arg("NX").arg("GET").arg("PX").arg(Self::EXPIRY.as_millis() as u64);
        // A command that was sent twice finds its own token.
        if set.query_async::<Option<String>>(&mut redis).await?.is_some_and(|owner| owner != token) {
            return Ok(None);
        }
        let (held, dropped) = oneshot::channel();
        Ok(Some(Self { held, watchdog: tokio::spawn(watchdog(redis, key.to_owned(), token, dropped)) }))
    }

    /// Tries again and again. `None` means that `wait` has passed.
    pub async fn acquire(redis: &Redis, key: impl AsRef<str>, wait: Duration) -> RedisResult<Option<Self>> {
        let started = Instant::now();
        loop {
            let lock = Self::try_acquire(redis, key.as_ref()).await?;
            let waited = started.elapsed();
            if lock.is_some() || waited >= wait {
                return Ok(lock);
            }
            sleep((waited / 4).min(MAX_BACKOFF).min(wait - waited)).await;
        }
    }

    /// Returns once Redis has been told. If Redis cannot be told, the lock expires.
    pub async fn release(self) {
        drop(self.held);
        let _ = self.watchdog.await;
    }
}

async fn watchdog(mut redis: Redis, key: String, token: String, mut dropped: oneshot::Receiver<()>) {
    loop {
        let is_held = timeout(Lock::EXPIRY / 4, &mut dropped).await.is_err();
        let expiry = if is_held { Lock::EXPIRY.as_millis() as u64 } else { 0 };
        let is_owned = EXTEND.key(&key).arg(&token).arg(expiry).invoke_async::<bool>(&mut redis).await;
        if !is_held || is_owned == Ok(false) {
            return;
        }
    }
}
