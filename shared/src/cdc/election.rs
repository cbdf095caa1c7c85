//! Chooses the node that reads the stream, by a lock in Redis.
//!
//! The lock only saves duplicate work. Two leaders at once would purge the same rows twice, which is harmless.

use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;

use super::session;
use super::state::Shared;
use crate::Lock;

const POLL_EVERY: Duration = Duration::from_millis(200);
/// Longer than a poll, so that a node which cannot reach the database leaves the lead to one that can.
const AFTER_FAILURE: Duration = Duration::from_millis(500);
/// The leader publishes at least this often, which restores the checkpoint after a flush of Redis.
const PUBLISH_EVERY: Duration = Duration::from_millis(500);
/// Keeps a busy database from costing Redis a write for every commit.
const BETWEEN_PUBLISHING: Duration = Duration::from_millis(1);

pub(super) async fn run(shared: &Shared, stop: &CancellationToken) {
    let mut logged = None;
    while !stop.is_cancelled() {
        let elected = stand(shared).await;
        *shared.election_error.lock() =
            elected.as_ref().err().map(|error| format!("no leader can be chosen: {error:#}"));
        let mut pause = POLL_EVERY;
        if let Ok(Some(lock)) = elected
            && let Err(error) = lead(shared, lock, stop).await
        {
            if logged.as_ref() != Some(&error) {
                tracing::error!(database = shared.source.name, "changes are not being purged: {error}");
            }
            (logged, pause) = (Some(error), AFTER_FAILURE);
        } else if shared.progress.borrow().is_following {
            logged = None;
        }
        stop.run_until_cancelled(sleep(pause)).await;
    }
}

/// `None` if another node leads. Otherwise the lock, where there is a Redis to hold one in.
async fn stand(shared: &Shared) -> anyhow::Result<Option<Option<Lock>>> {
    let Some(redis) = &shared.redis else { return Ok(Some(None)) };
    let lock = Lock::try_acquire(redis, shared.lock_key()).await?;
    shared.refresh().await?;
    Ok(lock.map(Some))
}

/// Ends this node's lead when it is dropped, also by a panic.
struct Leading<'a>(&'a Shared);

impl Drop for Leading<'_> {
    fn drop(&mut self) {
        self.0.is_leader.store(false, Relaxed);
    }
}

/// Follows the database until that fails, the lock is lost or the node stops.
async fn lead(shared: &Shared, mut lock: Option<Lock>, stop: &CancellationToken) -> Result<(), String> {
    shared.is_leader.store(true, Relaxed);
    let _leading = Leading(shared);
    let is_elected = lock.is_some();
    let lost = async {
        match &mut lock {
            Some(lock) => lock.lost().await,
            None => std::future::pending().await,
        }
    };
    let error = tokio::select! {
        error = session::follow(shared, is_elected) => Some(error),
        error = keep_publishing(shared) => Some(error),
        () = stop.cancelled() => None,
        () = lost => return Ok(()),
    };
    let error = error.map(|error| format!("{error:#}"));
    shared.progress.send_modify(|progress| (progress.is_following, progress.error) = (false, error.clone()));
    let _ = shared.publish().await;
    if let Some(lock) = lock {
        lock.release().await;
    }
    error.map_or(Ok(()), Err)
}

async fn keep_publishing(shared: &Shared) -> anyhow::Error {
    let mut progress = shared.progress.subscribe();
    loop {
        let _ = timeout(PUBLISH_EVERY, progress.changed()).await;
        if let Err(error) = shared.publish().await {
            return error;
        }
        sleep(BETWEEN_PUBLISHING).await;
    }
}
