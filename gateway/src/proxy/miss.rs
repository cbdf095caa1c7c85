//! A request that neither tier could answer. The guard may refuse it; otherwise it starts a fill or waits for one.

use std::sync::Arc;
use std::time::Instant;

use super::cache_request::CacheRequest;
use super::coalescing::{FillOutcome, Role};
use super::fill::{Fill, FillResult};
use super::origin::{self, Purpose, RequestContext, ResponseBuilder};
use super::origin_response::OriginResponse;
use crate::app::cache::Entry;
use crate::app::http::conditions::{self, Part};
use crate::app::http::pages::Problem;
use crate::app::http::{Forward, ForwardReason, Request, Response, Source};
use crate::app::upstream::UpstreamError;

/// How many other requests' fills a request waits for before it fetches for itself. It has to wait again if a fill
/// turns out to be for another variant, or was purged.
const MAX_WAITS: usize = 4;

pub(super) struct Miss<'m, 'a> {
    request: &'m mut CacheRequest<'a>,
    /// An entry that exists but cannot be served as it is. It can be revalidated, or served if the origin fails.
    stale: Option<Arc<Entry>>,
    reason: ForwardReason,
    context: &'m RequestContext,
}

impl<'m, 'a> Miss<'m, 'a> {
    pub(super) fn new(
        request: &'m mut CacheRequest<'a>,
        stale: Option<Arc<Entry>>,
        context: &'m RequestContext,
    ) -> Self {
        let reason = match &stale {
            Some(entry) if entry.ttl(Instant::now()) >= 0 && request.lookup.is_current(entry) => ForwardReason::Request,
            Some(_) => ForwardReason::Stale,
            None if request.lookup.key.is_variant() => ForwardReason::Vary,
            None => ForwardReason::Uri,
        };
        Self { request, stale, reason, context }
    }

    pub(super) async fn respond(mut self, is_hit_for_miss: bool) -> Response {
        let (routed, cache_control) = (self.request.routed, self.request.lookup.cache_control);
        if let Some(refusal) = routed.guard_refusal(self.request.cache.tiers.log()) {
            return refusal;
        }
        if cache_control.only_if_cached {
            return Response::refusal(Problem::new(
                504,
                "The request says only-if-cached, and nothing fresh is stored.",
            ));
        }
        let stale_freshness = self.stale.as_ref().map(|entry| entry.content.freshness);
        let skips_coalescing =
            is_hit_for_miss || cache_control.no_store || stale_freshness.is_some_and(|stale| !stale.is_reusable());
        let fetched = if skips_coalescing { self.fetch_alone().await } else { Box::pin(self.fetch_coalesced()).await };
        match fetched {
            Ok(response) => self.stale_if_error(Ok(response.prepared.status)).unwrap_or(response),
            Err(error) => self.stale_if_error(Err(error)).unwrap_or_else(|| {
                // An entry that must be revalidated, but cannot be, gives 504 (RFC 9111 §5.2.2.2).
                let is_504 = error != UpstreamError::Busy && stale_freshness.is_some_and(|stale| stale.must_revalidate);
                origin::error_response(
                    &routed.request,
                    if is_504 { UpstreamError::TimedOut } else { error },
                    self.reason,
                )
            }),
        }
    }

    /// Leads a fill for everybody who wants this key, or waits for the one that is running.
    async fn fetch_coalesced(&mut self) -> Result<Response, UpstreamError> {
        for _ in 0..MAX_WAITS {
            let outcome = match self.request.cache.coalescer.join(&self.request.lookup.key) {
                Role::Leader(leader) => return self.run_fill(self.fill().leading(leader)).await,
                Role::Waiter(waiter) => waiter.outcome().await,
            };
            let CacheRequest { routed, lookup, .. } = &mut *self.request;
            match outcome {
                FillOutcome::Stored { entry, key, source } => {
                    // The entry was fetched for another request, so check it as if it had been found in a tier.
                    lookup.key.select(&entry.content.vary, &routed.request);
                    if !entry.content.freshness.is_reusable() || !lookup.may_use(&entry) {
                        break;
                    }
                    if lookup.key == *key
                        && lookup.is_current(&entry)
                        && (source == Source::Origin || lookup.is_fresh(&entry))
                    {
                        let response = entry.response(&routed.request, Source::Collapsed, Instant::now());
                        return Ok(response.with_cache_status(Forward { collapsed: true, ..self.reason.forward() }));
                    }
                }
                FillOutcome::Uncacheable { credentials, status } => {
                    if let Some(response) = self.stale_if_error(Ok(status)) {
                        return Ok(response);
                    }
                    // If the leader had credentials that this request lacks, this one's response may still be cacheable.
                    if credentials.are_within(self.request.lookup.credentials) {
                        break;
                    }
                }
                // Something in the leader's own request may have caused this, so try again.
                FillOutcome::Failed(UpstreamError::Broken) => {}
                FillOutcome::Failed(error) => return Err(error),
            }
        }
        self.fetch_alone().await
    }

    /// Asks the origin without waiting for other requests. A cacheable response is still stored.
    async fn fetch_alone(&self) -> Result<Response, UpstreamError> {
        let CacheRequest { cache, routed, lookup } = &*self.request;
        // The fills are boxed to keep this future small, because most requests that come here are uncacheable.
        if self.stale.is_some() && !lookup.cache_control.no_store {
            return Box::pin(self.run_fill(self.fill())).await;
        }
        let outbound = origin::build_request(routed, Purpose::MayStore, self.context)?;
        let response = OriginResponse::fetch(routed, cache.tiers.start_fetch(), outbound, self.context).await?;
        let head = response.exchange.head()?;
        let not_stored = match response.admit(self.request, &head) {
            Err(reason) => reason,
            Ok(_) if lookup.cache_control.no_store || routed.request.method == "HEAD" => "request",
            Ok(_) => return Box::pin(self.run_fill(self.fill().continuing(response))).await,
        };
        routed.route.metrics.not_stored(not_stored);
        Ok(ResponseBuilder::new(routed, head).read(response.exchange, false).await?.with_cache_status(self.reason))
    }

    fn fill(&self) -> Box<Fill> {
        Fill::new(self.request, self.stale.clone(), self.reason, self.context.clone())
    }

    /// Runs this request's own fill, and turns its result into the response.
    async fn run_fill(&self, fill: Box<Fill>) -> Result<Response, UpstreamError> {
        let routed = self.request.routed;
        let response = match fill.wait().await? {
            FillResult::Response(response) => return Ok(response),
            FillResult::Uncacheable(exchange) => {
                apply_conditions(&routed.request, origin::relay(routed, exchange).await?)
            }
            FillResult::Refetch => None,
        };
        let response = match response {
            Some(response) => response,
            None => {
                let outbound = origin::build_request(routed, Purpose::MayStore, self.context)?;
                origin::relay(routed, origin::send(routed, outbound, self.context).await?).await?
            }
        };
        Ok(response.with_cache_status(self.reason))
    }

    /// The stale entry, if the origin's status or error is a failure and the entry's stale window allows serving it.
    fn stale_if_error(&self, origin: Result<u16, UpstreamError>) -> Option<Response> {
        let (entry, now) = (self.stale.as_ref()?, Instant::now());
        let (status, detail) = match origin {
            Ok(status @ (500 | 502 | 503 | 504)) => (Some(status), "origin-error"),
            Ok(_) => return None,
            Err(UpstreamError::Busy) => (None, "origin-busy"),
            Err(_) => (None, "origin-unreachable"),
        };
        let CacheRequest { cache, routed, lookup } = &*self.request;
        let forward = Forward { status, detail: Some(detail), ..ForwardReason::Stale.forward() };
        (entry.allows_stale_if_error(&lookup.cache_control, status.is_some(), now)
            && cache.tiers.is_current(entry, routed.began))
        .then(|| entry.response(&routed.request, Source::Memory, now).with_cache_status(forward))
    }
}

/// A fill asks for the whole response. If that is then not stored, this applies the request's conditions and range to it.
/// Returns `None` for a range of a streamed body, which has to be fetched again.
fn apply_conditions(request: &Request<'_>, response: Response) -> Option<Response> {
    // For an entry, `If-Modified-Since` may be compared with `Date`. Here it needs a real `Last-Modified`.
    let has_validator =
        request.header("if-none-match").is_some() || response.prepared.header("last-modified").is_some();
    match conditions::part(request, &response.prepared, response.prepared.body.len() as u64) {
        Part::NotModified if has_validator => Some(Response { part: Part::NotModified, stream: None, ..response }),
        _ if response.stream.is_some() && response.prepared.status == 200 && request.header("range").is_some() => None,
        Part::NotModified => Some(response),
        part => Some(Response { part, ..response }),
    }
}
