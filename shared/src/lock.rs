//! A distributed lock in Redis, with an owner token and an expiry that a watchdog task keeps extending.
//!
//! Use it only to avoid duplicate work, never to protect data: an owner that is paused for longer than the expiry loses
//! the lock without noticing.

use std::sync::LazyLock;
use std::time::Duration;

use redis::RedisResult;
use tokio::sync::oneshot;
use tokio::task::JoinHandle;
use tokio::time::{Instant, sleep, timeout};

use crate::{Redis, Script};

static EXTEND: LazyLock<Script> = LazyLock::new(|| Script::new(include_str!("lock/extend.lua")));

const MAX_BACKOFF: Duration = Duration::from_millis(50);

/// A held lock. Dropping it releases the lock in the background.
#[derive(Debug)]
pub struct Lock {
    /// Dropping this tells the watchdog to release the lock.
    held: oneshot::Sender<()>,
    watchdog: JoinHandle<()>,
}

impl Lock {
    /// How long the lock stays held after its owner dies.
    pub const EXPIRY: Duration = Duration::from_secs(2);

    /// `key` is the full key, including the prefix from `Redis::key`. Returns `None` if another owner holds the lock.
    pub async fn try_acquire(redis: &Redis, key: impl AsRef<str>) -> RedisResult<Option<Self>> {
        let (mut redis, key) = (redis.clone(), key.as_ref());
        let token = format!("{:032x}", rand::random::<u128>());
        let mut set = redis::cmd("SET");
        set.arg(key).arg(&token).arg("NX").arg("GET").arg("PX").arg(Self::EXPIRY.as_millis() as u64);
        // If the command was retried after a reconnect, it finds our own token, and that counts as success.
        if set.query_async::<Option<String>>(&mut redis).await?.is_some_and(|owner| owner != token) {
            return Ok(None);
        }
        let (held, dropped) = oneshot::channel();
        Ok(Some(Self { held, watchdog: tokio::spawn(watchdog(redis, key.to_owned(), token, dropped)) }))
    }

    /// Polls for the lock with a growing delay. Returns `None` if it is still taken after `wait`.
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

    /// Returns once the watchdog has found the lock expired or taken. Drop the lock afterwards.
    pub(crate) async fn lost(&mut self) {
        let _ = (&mut self.watchdog).await;
    }

    /// Releases the lock and waits for Redis's reply. If Redis is unreachable, the lock expires by itself.
    pub async fn release(self) {
        drop(self.held);
        let _ = self.watchdog.await;
    }
}

/// Extends the lock until it is lost, or until the [`Lock`] is dropped, and then releases it.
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
