//! The cap on requests in flight, and the short queue in front of it.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::config::UpstreamConfig;

pub(super) struct ConcurrencyLimiter {
    permits: Arc<Semaphore>,
    max_in_flight: usize,
    queue: Semaphore,
    max_queued: usize,
    queue_timeout: Duration,
    refused: AtomicU64,
}

impl ConcurrencyLimiter {
    pub(super) fn new(config: &UpstreamConfig) -> Self {
        Self {
            permits: Arc::new(Semaphore::new(config.max_in_flight)),
            max_in_flight: config.max_in_flight,
            queue: Semaphore::new(config.queue),
            max_queued: config.queue,
            queue_timeout: config.queue_timeout,
            refused: AtomicU64::new(0),
        }
    }

    /// Takes a permit for one request, queueing if none is free. Returns `None` if the queue is full or the wait times
    /// out. The queue is first in, first out, so a new request cannot overtake a waiting one.
    pub(super) async fn acquire(&self) -> Option<OwnedSemaphorePermit> {
        if let Ok(permit) = self.permits.clone().try_acquire_owned() {
            return Some(permit);
        }
        let permit = self.wait().await;
        if permit.is_none() {
            self.refused.fetch_add(1, Ordering::Relaxed);
        }
        permit
    }

    async fn wait(&self) -> Option<OwnedSemaphorePermit> {
        let _queue_slot = self.queue.try_acquire().ok()?;
        tokio::time::timeout(self.queue_timeout, self.permits.clone().acquire_owned()).await.ok()?.ok()
    }

    pub(super) fn in_flight(&self) -> usize {
        self.max_in_flight - self.permits.available_permits()
    }

    pub(super) fn queued(&self) -> usize {
        self.max_queued - self.queue.available_permits()
    }

    pub(super) fn refused(&self) -> u64 {
        self.refused.load(Ordering::Relaxed)
    }
}
