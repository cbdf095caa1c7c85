//! An upstream's caps: on requests in flight, on the short queue in front of that, and on streams.
//!
//! The limiter outlives a reload, so that requests from before it still count.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU64, AtomicUsize};

use parking_lot::Mutex;
use tokio::sync::Semaphore;

use super::settings::UpstreamSettings;

pub(crate) struct ConcurrencyLimiter {
    free: Semaphore,
    max_in_flight: Mutex<usize>,
    /// After the cap has been lowered: how many requests have to end before a place is free again.
    excess: AtomicUsize,
    queued: AtomicUsize,
    streams: AtomicUsize,
    max_streams: AtomicUsize,
    refused: AtomicU64,
}

/// A place in the queue. A cancelled request gives it up too.
struct Queued<'a>(&'a AtomicUsize);

impl ConcurrencyLimiter {
    pub(super) fn new(settings: &UpstreamSettings) -> Arc<Self> {
        let (max_in_flight, excess, queued, streams, max_streams, refused) = Default::default();
        let limiter = Self { free: Semaphore::new(0), max_in_flight, excess, queued, streams, max_streams, refused };
        limiter.resize(settings);
        Arc::new(limiter)
    }

    pub(super) fn resize(&self, settings: &UpstreamSettings) {
        self.max_streams.store(settings.max_streams, Relaxed);
        let (mut current, wanted) = (self.max_in_flight.lock(), settings.base.max_in_flight);
        let cut = current.saturating_sub(wanted);
        self.excess.fetch_add(cut - self.free.forget_permits(cut), Relaxed);
        self.add_places(wanted.saturating_sub(*current));
        *current = wanted;
    }

    fn add_places(&self, count: usize) {
        let pay = |excess: usize| (excess > 0).then(|| excess.saturating_sub(count));
        let excess = self.excess.fetch_update(Relaxed, Relaxed, pay).unwrap_or(0);
        self.free.add_permits(count.saturating_sub(excess));
    }

    /// Takes a place for one request, queueing if none is free. Returns false if the queue is full or the wait times
    /// out. The queue is first in, first out, so a new request cannot overtake a waiting one.
    pub(super) async fn begin_request(&self, settings: &UpstreamSettings) -> bool {
        let has_place = self.free.try_acquire().map(|place| place.forget()).is_ok()
            || Box::pin(self.wait(settings)).await.is_some();
        if !has_place {
            self.refused.fetch_add(1, Relaxed);
        }
        has_place
    }

    async fn wait(&self, settings: &UpstreamSettings) -> Option<()> {
        let _queued = increment_below(&self.queued, settings.base.queue).then(|| Queued(&self.queued))?;
        tokio::time::timeout(settings.base.queue_timeout, self.free.acquire()).await.ok()?.ok()?.forget();
        Some(())
    }

    pub(super) fn end_request(&self) {
        self.add_places(1);
    }

    /// Returns false, and changes nothing, if there are `max_streams` already.
    pub(super) fn move_to_streams(&self) -> bool {
        let has_room = increment_below(&self.streams, self.max_streams.load(Relaxed));
        if has_room {
            self.end_request();
        } else {
            self.refused.fetch_add(1, Relaxed);
        }
        has_room
    }

    pub(super) fn end_stream(&self) {
        self.streams.fetch_sub(1, Relaxed);
    }

    pub(super) fn in_flight(&self) -> usize {
        (*self.max_in_flight.lock() + self.excess.load(Relaxed)).saturating_sub(self.free.available_permits())
    }

    pub(super) fn queued(&self) -> usize {
        self.queued.load(Relaxed)
    }

    pub(super) fn streams(&self) -> usize {
        self.streams.load(Relaxed)
    }

    pub(super) fn refused(&self) -> u64 {
        self.refused.load(Relaxed)
    }
}

fn increment_below(count: &AtomicUsize, limit: usize) -> bool {
    count.fetch_update(Relaxed, Relaxed, |count| (count < limit).then_some(count + 1)).is_ok()
}

impl Drop for Queued<'_> {
    fn drop(&mut self) {
        self.0.fetch_sub(1, Relaxed);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::app::upstream::UpstreamConfig;

    #[tokio::test]
    async fn requests_from_before_a_lower_cap_count_against_it() {
        let cap =
            |max_in_flight| UpstreamSettings::from(UpstreamConfig { max_in_flight, queue: 0, ..Default::default() });
        let limiter = ConcurrencyLimiter::new(&cap(3));
        for _ in 0..3 {
            assert!(limiter.begin_request(&cap(3)).await);
        }
        limiter.resize(&cap(1));
        limiter.resize(&cap(2));
        assert_eq!(limiter.in_flight(), 3);
        limiter.end_request();
        assert!(!limiter.begin_request(&cap(2)).await);
        limiter.end_request();
        assert!(limiter.begin_request(&cap(2)).await);
    }
}
