//! Wakes the requests that are waiting for a fill, when it completes or fails.

use std::sync::Arc;
use std::time::Instant;

use tokio::sync::oneshot;

use super::fill_lock::FillLock;
use crate::app::cache::Entry;
use crate::app::http::{Body, ForwardReason, Response};
use crate::app::proxy::cache_request::CacheRequest;
use crate::app::proxy::coalescing::{FillOutcome, Leader};
use crate::app::proxy::origin::RequestContext;
use crate::app::upstream::{OwnedHead, UpstreamError};

/// The reason for not storing a response while the memory budget is used up.
pub(super) const NO_ROOM: &str = "no_room";

pub(super) struct FillState {
    /// The entry that the fill will revalidate or replace.
    pub stale: Option<Arc<Entry>>,
    pub reason: ForwardReason,
    pub context: RequestContext,
    /// The requests on this node wait for this.
    pub leader: Option<Leader>,
    /// The other nodes wait for this lock in Redis.
    pub lock: Option<Box<FillLock>>,
    /// The request that started the fill. `None` for a background refresh, and once it has been answered.
    pub requester: Option<oneshot::Sender<Result<FillResult, UpstreamError>>>,
}

/// What the request that started a fill gets.
pub(crate) enum FillResult {
    Response(Response),
    /// The response will not be stored, for this reason. Its body is still unread.
    Uncacheable(OwnedHead, Body, &'static str),
}

impl FillState {
    /// Ends the fill without an entry, and releases the waiters to fetch for themselves.
    ///
    /// An uncacheable response also marks the key hit-for-miss, so that later requests skip coalescing, and removes the
    /// stale entry.
    pub(super) async fn end_unstored(&mut self, request: &CacheRequest<'_>, status: u16, reason: &'static str) {
        request.record_unstored(reason, status);
        // Errors are exempt. A failing origin needs coalescing most, and a client's bad request must not remove an entry.
        if reason == NO_ROOM {
            self.release_other_nodes(request);
        } else if !matches!(status, 400 | 406 | 408 | 411..=431 | 500..) {
            request.cache.hit_for_miss.mark(request.lookup.hit_for_miss_key().as_bytes(), Instant::now());
            if self.stale.take().is_some() {
                request.cache.tiers.remove(&request.lookup.key).await;
            }
            self.release_other_nodes(request);
        }
        self.wake_waiters(FillOutcome::Uncacheable { credentials: request.lookup.credentials, status });
    }

    /// For a response that other nodes will not find in Redis, or not soon.
    pub(super) fn release_other_nodes(&mut self, request: &CacheRequest<'_>) {
        if let Some(lock) = self.lock.take() {
            lock.release_all(request.cache.clone());
        }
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
        if let Some(requester) = self.requester.take() {
            // Sending fails if the client has disconnected, which does not matter to the fill.
            let _ = requester.send(result);
        }
    }
}
