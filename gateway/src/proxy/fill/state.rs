//! Wakes the requests that are waiting for a fill, when it completes or fails.

use std::sync::Arc;
use std::time::{Duration, Instant};

use levee_shared::Lock;
use tokio::sync::oneshot;

use crate::app::cache::Entry;
use crate::app::http::{ForwardReason, Response};
use crate::app::proxy::cache_request::CacheRequest;
use crate::app::proxy::coalescing::{FillOutcome, Leader};
use crate::app::proxy::origin::RequestContext;
use crate::app::upstream::{Exchange, UpstreamError};

/// How long a hit-for-miss marker stays in Redis. It only has to reach the other nodes that are waiting for the lock.
const SHARED_MARKER_TTL: Duration = Duration::from_secs(2);

pub(super) struct FillState {
    /// The entry that the fill will revalidate or replace.
    pub stale: Option<Arc<Entry>>,
    pub reason: ForwardReason,
    pub context: RequestContext,
    /// The requests on this node wait for this.
    pub leader: Option<Leader>,
    /// The other nodes wait for this lock in Redis.
    pub lock: Option<Lock>,
    /// The request that started the fill. `None` for a background refresh, and once it has been answered.
    pub requester: Option<oneshot::Sender<Result<FillResult, UpstreamError>>>,
}

/// What the request that started a fill gets.
pub(crate) enum FillResult {
    Response(Response),
    /// The response will not be stored. Its body is still unread.
    Uncacheable(Box<Exchange>),
    /// The body turned out too large or too slow to store, and cannot be streamed to a HEAD, range or conditional
    /// request. The requester has to send its original request to the origin.
    Refetch,
}

impl FillState {
    /// Ends the fill without an entry, and releases the waiters to fetch for themselves.
    ///
    /// An uncacheable response also marks the key hit-for-miss, so that later requests skip coalescing, and removes the
    /// stale entry.
    pub(super) async fn end_unstored(&mut self, request: &CacheRequest<'_>, status: u16, reason: &'static str) {
        request.routed.route.metrics.not_stored(reason);
        // Errors are exempt. A failing origin needs coalescing most, and a client's bad request must not remove an entry.
        if !matches!(status, 400 | 406 | 408 | 411..=431 | 500..) {
            let (cache, marker) = (request.cache.clone(), request.lookup.hit_for_miss_key());
            cache.hit_for_miss.mark(marker.as_bytes(), Instant::now());
            if self.stale.take().is_some() {
                cache.tiers.remove(&request.lookup.key).await;
            }
            if let Some(lock) = self.lock.take() {
                tokio::spawn(async move {
                    if let Some(redis) = cache.tiers.redis() {
                        redis.mark(marker.as_bytes(), SHARED_MARKER_TTL).await;
                    }
                    lock.release().await;
                });
            }
        }
        self.wake_waiters(FillOutcome::Uncacheable { credentials: request.lookup.credentials, status });
    }

    /// Releases the lock in Redis, and gives the outcome to the waiters on this node.
    pub(super) fn wake_waiters(&mut self, outcome: FillOutcome) {
        self.lock = None;
        if let Some(leader) = self.leader.take() {
            leader.complete(outcome);
        }
    }

    /// Only the first call has an effect.
    pub(super) fn answer_requester(&mut self, result: Result<FillResult, UpstreamError>) {
        // Sending fails if the client has disconnected, which does not matter to the fill.
        let _ = self.requester.take().map(|requester| requester.send(result));
    }
}
