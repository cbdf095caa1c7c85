//! A cache fill: fetching a response in order to store it.
//!
//! A fill runs as its own task, so it completes for the other waiters even if the client that started it disconnects.
//! `fetch` has its steps, and `state` the requests that wait for it. A body that takes a while is read by all of them
//! as it arrives (`buffer`).

mod buffer;
mod entry;
mod fetch;
mod fill_lock;
mod state;

use std::borrow::Cow;
use std::sync::Arc;
use std::time::Instant;

use levee_shared::Position;
use tokio::sync::oneshot;

use self::fetch::Fetch;
pub(super) use self::state::FillResult;
use self::state::FillState;
use super::cache_request::CacheRequest;
use super::coalescing::Leader;
use super::origin::RequestContext;
use super::origin_response::OriginResponse;
use super::read_through::ReadThroughCache;
use crate::app::cache::{Entry, Key, Lookup};
use crate::app::http::{Body, ForwardReason, OwnedRequest};
use crate::app::route::{Route, RoutedRequest};
use crate::app::upstream::UpstreamError;

/// A fill that has not started yet. It owns a copy of the [`CacheRequest`], because its task may outlive that.
pub(super) struct Fill {
    cache: Arc<ReadThroughCache>,
    route: Arc<Route>,
    request: OwnedRequest,
    path: String,
    began: Instant,
    key: Key,
    position_at_arrival: Option<Position>,
    response: Option<(OriginResponse, Body)>,
    state: FillState,
}

impl Fill {
    pub(super) fn new(
        cache_request: &CacheRequest<'_>,
        stale: Option<Arc<Entry>>,
        reason: ForwardReason,
        context: RequestContext,
    ) -> Box<Self> {
        let CacheRequest { cache, routed: RoutedRequest { request, route, path, began }, lookup } = cache_request;
        Box::new(Self {
            cache: Arc::clone(cache),
            route: Arc::clone(route),
            request: OwnedRequest::new(request),
            path: path.to_string(),
            began: *began,
            key: lookup.key.clone(),
            position_at_arrival: lookup.position_at_arrival,
            response: None,
            state: FillState { stale, reason, context, leader: None, lock: None, requester: None },
        })
    }

    /// Makes this the fill that other requests for the key wait for, on this node and across the fleet.
    pub(super) fn leading(mut self: Box<Self>, leader: Leader) -> Box<Self> {
        self.state.leader = Some(leader);
        self
    }

    /// Stores a response whose head has already arrived, instead of sending a request.
    pub(super) fn continuing(mut self: Box<Self>, response: OriginResponse, body: Body) -> Box<Self> {
        self.response = Some((response, body));
        self
    }

    /// Runs the fill in the background.
    pub(super) fn start(self: Box<Self>) {
        tokio::spawn(self.run());
    }

    /// Starts the fill, and waits until it has something for the request that started it.
    pub(super) async fn wait(mut self: Box<Self>) -> Result<FillResult, UpstreamError> {
        let (requester, result) = oneshot::channel();
        self.state.requester = Some(requester);
        self.start();
        result.await.unwrap_or(Err(UpstreamError::Broken))
    }

    async fn run(self: Box<Self>) {
        let Self { cache, route, request, path, began, key, position_at_arrival, response, state } = *self;
        let headers = request.headers();
        let routed =
            RoutedRequest { request: request.with(&headers), route: &route, path: Cow::Borrowed(&path), began };
        let mut lookup = Lookup::new(&cache.tiers, &route.cache_policy, &routed.request, began);
        (lookup.key, lookup.position_at_arrival, lookup.coalesces_reads) = (key, position_at_arrival, false);
        Fetch { request: CacheRequest { cache: &cache, routed: &routed, lookup }, state }.run(response).await;
    }
}
