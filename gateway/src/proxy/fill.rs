//! A fetch for the cache. It is a task of its own, so it outlives the client that started it.

pub mod buffer;
pub mod entry;
mod fetch;
pub mod fill_lock;
pub mod state;

use std::borrow::Cow;
use std::sync::Arc;
use std::time::Instant;

use levee_shared::Position;
use tokio::sync::oneshot;

use self::state::FillState;
pub use self::state::Filled;
use super::coalescing::{FillOutcome, Flight};
use super::origin::RequestContext;
use super::origin_response::OriginResponse;
use crate::app::cache::Cache;
use crate::app::cache::entry::Entry;
use crate::app::cache::key::Key;
use crate::app::cache::lookup::Lookup;
use crate::app::http::request::OwnedRequest;
use crate::app::http::response::ForwardReason;
use crate::app::route::{Route, RoutedRequest};
use crate::app::upstream::UpstreamError;

/// A lookup that owns what it needs, and the duty that it takes on.
pub struct Fill {
    cache: Arc<Cache>,
    route: Arc<Route>,
    request: OwnedRequest,
    path: String,
    began: Instant,
    key: Key,
    arrived: Option<Position>,
    asked: Option<OriginResponse>,
    duty: FillState,
}

impl Fill {
    pub fn new(
        lookup: &Lookup<'_>,
        stale: Option<Arc<Entry>>,
        miss: ForwardReason,
        caller: RequestContext,
    ) -> Box<Self> {
        let RoutedRequest { request, route, path, began } = lookup.routed;
        Box::new(Self {
            cache: lookup.cache.clone(),
            route: Arc::clone(route),
            request: OwnedRequest::new(request),
            path: path.to_string(),
            began: *began,
            key: lookup.key.clone(),
            arrived: lookup.arrived,
            asked: None,
            duty: FillState { stale, miss, caller, flight: None, lock: None, requester: None },
        })
    }

    /// Fetches on behalf of everybody who wants the key.
    pub fn leading(mut self: Box<Self>, flight: Flight) -> Box<Self> {
        self.duty.flight = Some(flight);
        self
    }

    /// Stores a response that has already begun.
    pub fn continuing(mut self: Box<Self>, asked: OriginResponse) -> Box<Self> {
        self.asked = Some(asked);
        self
    }

    pub fn start(self: Box<Self>) {
        tokio::spawn(self.run());
    }

    pub async fn wait(mut self: Box<Self>) -> Result<Filled, UpstreamError> {
        let (requester, filled) = oneshot::channel();
        self.duty.requester = Some(requester);
        self.start();
        filled.await.unwrap_or(Err(UpstreamError::Broken))
    }

    async fn run(self: Box<Self>) {
        let Self { cache, route, request, path, began, key, arrived, asked, mut duty } = *self;
        let headers = request.headers();
        let routed =
            RoutedRequest { request: request.with(&headers), route: &route, path: Cow::Borrowed(&path), began };
        let mut lookup = Lookup { key, arrived, ..Lookup::of_read(&cache, &routed) };
        if let Err(failure) = duty.fetch(&mut lookup, asked).await {
            duty.release(FillOutcome::Failed(failure));
            duty.tell(Err(failure));
        }
    }
}
