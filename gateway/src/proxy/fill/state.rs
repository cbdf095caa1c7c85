//! Who is waiting for a fill, and how they are let go.

use std::sync::Arc;
use std::time::{Duration, Instant};

use levee_shared::Lock;
use tokio::sync::oneshot;

use crate::app::cache::entry::Entry;
use crate::app::cache::lookup::Lookup;
use crate::app::http::response::{ForwardReason, Response};
use crate::app::proxy::coalescing::{FillOutcome, Flight};
use crate::app::proxy::origin::RequestContext;
use crate::app::upstream::{Exchange, UpstreamError};

/// How long other nodes' waiters can see that a response was not for sharing.
const PASS_NOTICE: Duration = Duration::from_secs(2);

pub struct FillState {
    /// The entry that the fill is to replace.
    pub stale: Option<Arc<Entry>>,
    pub miss: ForwardReason,
    pub caller: RequestContext,
    /// This node's waiters.
    pub flight: Option<Flight>,
    /// The other nodes' waiters.
    pub lock: Option<Lock>,
    pub requester: Option<oneshot::Sender<Result<Filled, UpstreamError>>>,
}

/// What the request that started a fill gets.
pub enum Filled {
    Response(Response),
    /// A whole response that is not for the cache, with its body still to be read.
    Unstored(Box<Exchange>),
    /// The body was too large to store, and the request wants only a part of it.
    AskYourself,
}

impl FillState {
    /// Sends the waiters to their own fetches. If the response says how the key now is, nobody queues for a while.
    pub async fn give_up(&mut self, lookup: &Lookup<'_>, status: u16, reason: &'static str) {
        lookup.routed.route.figures.not_stored(reason);
        // Otherwise a failing origin would lose the queue that shields it, and any client could end an entry by a bad
        // request.
        if !matches!(status, 400 | 406 | 408 | 411..=431 | 500..) {
            let (cache, pass) = (lookup.cache.clone(), lookup.key.of_pass(lookup.credentials));
            cache.passes.note(pass.as_bytes(), Instant::now());
            if self.stale.take().is_some() {
                cache.remove(&lookup.key).await;
            }
            if let Some(lock) = self.lock.take() {
                tokio::spawn(async move {
                    if let Some(redis) = cache.shared_tier() {
                        redis.mark(pass.as_bytes(), PASS_NOTICE).await;
                    }
                    lock.release().await;
                });
            }
        }
        self.release(FillOutcome::Unshared { credentials: lookup.credentials, status });
    }

    pub fn release(&mut self, outcome: FillOutcome) {
        self.lock = None;
        if let Some(flight) = self.flight.take() {
            flight.land(outcome);
        }
    }

    pub fn tell(&mut self, filled: Result<Filled, UpstreamError>) {
        // The client may be long gone.
        let _ = self.requester.take().map(|requester| requester.send(filled));
    }
}
