//! The cap on requests in flight, and the short queue in front of it.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::config::UpstreamConfig;

pub(super) struct ConcurrencyLimiter {
    flight: Arc<Semaphore>,
    max_in_flight: usize,
    queue: Semaphore,
    max_queued: usize,
    patience: Duration,
    refused: AtomicU64,
}

impl ConcurrencyLimiter {
    pub(super) fn new(config: &UpstreamConfig) -> Self {
        Self {
            flight: Arc::new(Semaphore::new(config.max_in_flight)),
            max_in_flight: config.max_in_flight,
            queue: Semaphore::new(config.queue),
            max_queued: config.queue,
            patience: config.queue_timeout,
            refused: AtomicU64::new(0),
        }
    }

    /// A freed place goes to the longest waiter, so a newcomer cannot jump the queue.
    pub(super) async fn enter(&self) -> Option<OwnedSemaphorePermit> {
        if let Ok(permit) = self.flight.clone().try_acquire_owned() {
            return Some(permit);
        }
        let permit = self.wait().await;
        if permit.is_none() {
            self.refused.fetch_add(1, Ordering::Relaxed);
        }
        permit
    }

    async fn wait(&self) -> Option<OwnedSemaphorePermit> {
        let _place = self.queue.try_acquire().ok()?;
        tokio::time::timeout(self.patience, self.flight.clone().acquire_owned()).await.ok()?.ok()
    }

    pub(super) fn in_flight(&self) -> usize {
        self.max_in_flight - self.flight.available_permits()
    }

    pub(super) fn queued(&self) -> usize {
        self.max_queued - self.queue.available_permits()
    }

    pub(super) fn refused(&self) -> u64 {
        self.refused.load(Ordering::Relaxed)
    }
}
