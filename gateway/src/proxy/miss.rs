//! A request that no tier could answer. The guard may refuse it; otherwise it starts a fill or waits for one.

use std::sync::Arc;
use std::time::Instant;

use super::cache_request::CacheRequest;
use super::coalescing::{FillOutcome, Role, Waiter};
use super::conversion;
use super::fill::{Fill, FillResult};
use super::origin::{self, Purpose, RequestContext, ResponseBuilder};
use super::origin_response::OriginResponse;
use crate::app::cache::{Credentials, Entry};
use crate::app::http::pages::Problem;
use crate::app::http::slices::ContentRange;
use crate::app::http::{Body, Forward, ForwardReason, Response, ResponseHead, Source};
use crate::app::upstream::UpstreamError;

/// How many other requests' fills a request waits for before it fetches for itself. It has to wait again if a fill
/// turns out to be for another variant, or was purged.
const MAX_WAITS: usize = 4;
/// Something in a leader's own request may have made its fill fail, so another request tries. After this many failures
/// the waiters fail too, instead of all going to an origin that is in trouble.
const MAX_FAILURES: usize = 3;

/// What a request does after waiting for another's fill.
enum AfterWait {
    Answer(Result<Response, UpstreamError>),
    /// This is the answer if there have been too many failures.
    Failed(Result<Response, UpstreamError>),
    JoinAgain,
    /// The fill is still running, but is purged or stale.
    Replace,
    FetchAlone,
}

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
        let may_lead = self.request.may_fill();
        let (mut waits, mut failures, mut outdated) = (0, 0, None);
        while waits < MAX_WAITS {
            let (coalescer, key) = (&self.request.cache.coalescer, &self.request.lookup.key);
            let mut waiter = if may_lead {
                let stale = self.stale.as_ref().filter(|stale| self.request.lookup.has_key_of(stale));
                match coalescer.replace(key, stale, outdated.take()) {
                    Role::Leader(leader) => return self.run_fill(self.fill().leading(leader)).await,
                    Role::Waiter(waiter) => waiter,
                }
            } else {
                let Some(waiter) = coalescer.wait(key).filter(|_| outdated.is_none()) else { break };
                waiter
            };
            match self.wait(&mut waiter).await {
                AfterWait::Answer(answer) => return answer,
                AfterWait::Failed(answer) if failures + 1 == MAX_FAILURES => return answer,
                AfterWait::Failed(_) => failures += 1,
                AfterWait::JoinAgain => waits += 1,
                AfterWait::Replace => (waits, outdated) = (waits + 1, Some(waiter)),
                AfterWait::FetchAlone => break,
            }
        }
        Box::pin(self.fetch_alone()).await
    }

    /// The fill was made for another request, so its entry is checked as if it had been found in a tier.
    async fn wait(&mut self, waiter: &mut Waiter) -> AfterWait {
        let collapsed = Forward { collapsed: true, ..self.reason.forward() };
        loop {
            let outcome = waiter.next().await;
            let CacheRequest { cache, routed, lookup } = &mut *self.request;
            let (entry, key) = match &outcome {
                FillOutcome::Growing(fill) => (&fill.entry, &fill.key),
                FillOutcome::Stored { entry, key, .. } => (&**entry, &**key),
                FillOutcome::Uncacheable { credentials, status } => {
                    return self.after_uncacheable(*credentials, *status);
                }
                FillOutcome::Failed(UpstreamError::Broken) => return AfterWait::Failed(Err(UpstreamError::Broken)),
                FillOutcome::Failed(error) => return AfterWait::Answer(Err(*error)),
            };
            lookup.key = lookup.key_of(entry);
            if !entry.content.freshness.is_reusable() || !lookup.may_use(entry) {
                // Each has to ask the origin, but a 304 lets them all share one copy of a large object.
                if let FillOutcome::Stored { entry, .. } = &outcome
                    && entry.content.slices.is_some()
                    && lookup.may_use(entry)
                    && lookup.key == *key
                {
                    self.stale = Some(entry.clone());
                }
                return AfterWait::FetchAlone;
            }
            if lookup.key != *key {
                return AfterWait::JoinAgain;
            }
            // A response that came from the origin after this request arrived is as fresh as its own would have been.
            let is_newer = !matches!(outcome, FillOutcome::Stored { source, .. } if source.is_tier())
                && entry.received >= routed.began;
            let (is_usable, now) = (lookup.is_current(entry) && (is_newer || lookup.is_fresh(entry)), Instant::now());
            let response = match &outcome {
                FillOutcome::Growing(_) if !is_usable => return AfterWait::Replace,
                FillOutcome::Growing(fill) if !fill.suits(&routed.request) => None,
                FillOutcome::Growing(fill) => fill.response(routed, cache.tiers.budget(), Source::Collapsed),
                _ if !is_usable => return AfterWait::JoinAgain,
                _ => Some(entry.response(&routed.request, Source::Collapsed, now)),
            };
            if let Some(response) = response {
                let response = Response { age: Some(entry.age(now).as_secs()), ..response };
                return AfterWait::Answer(Ok(response.with_cache_status(collapsed)));
            }
        }
    }

    /// `credentials` are those of the request that got the response.
    fn after_uncacheable(&self, credentials: Credentials, status: u16) -> AfterWait {
        if let Some(response) = self.stale_if_error(Ok(status)) {
            AfterWait::Answer(Ok(response))
        } else if status >= 500 || status == 429 && credentials == Credentials::default() {
            let problem = Problem::new(status, "The origin has just failed other requests for this URL.");
            AfterWait::Failed(Ok(Response::new(problem.prepare(), Source::Error).with_cache_status(self.reason)))
        } else if credentials.are_within(self.request.lookup.credentials) {
            AfterWait::FetchAlone
        } else {
            // The leader had credentials that this request lacks, so this one's response may still be cacheable.
            AfterWait::JoinAgain
        }
    }

    /// Asks the origin without waiting for other requests. A cacheable response is still stored.
    async fn fetch_alone(&self) -> Result<Response, UpstreamError> {
        let CacheRequest { cache, routed, lookup } = &*self.request;
        // The fills are boxed to keep this future small, because most requests that come here are uncacheable.
        if self.stale.is_some() && !lookup.cache_control.no_store && self.request.may_fill() {
            return Box::pin(self.run_fill(self.fill())).await;
        }
        let outbound = origin::build_request(routed, Purpose::MayStore, self.context);
        let (response, body) = OriginResponse::fetch(routed, cache.tiers.start_fetch(), outbound, self.context).await?;
        let head = response.head.head();
        let not_stored = match response.admit(self.request, &head) {
            Err(reason) => reason,
            Ok(_) if lookup.cache_control.no_store || routed.request.method == "HEAD" => "request",
            Ok(_) => return Box::pin(self.run_fill(self.fill().continuing(response, body))).await,
        };
        if head.status == 206 && self.may_slice(&response) {
            // Only ranges may ever be asked of a video, and their responses would never clear the marker.
            cache.hit_for_miss.clear(lookup.hit_for_miss_key().as_bytes());
        }
        self.request.record_unstored(not_stored, head.status);
        Ok(conversion::apply_range(&routed.request, self.relay(head, body, not_stored).await?))
    }

    /// Whether the object that this 206 is a part of could be stored in slices.
    fn may_slice(&self, response: &OriginResponse) -> bool {
        let mut digits = itoa::Buffer::new();
        let mut head = response.head.head();
        self.request.first_slice().and_then(|_| ContentRange::of(&head)).is_some_and(|part| {
            part.widen(&mut head, &mut digits);
            response.admit(self.request, &head).is_ok_and(|admitted| admitted.is_sliced)
        })
    }

    fn fill(&self) -> Box<Fill> {
        Fill::new(self.request, self.stale.clone(), self.reason, self.context.clone())
    }

    /// Runs this request's own fill, and turns its result into the response.
    async fn run_fill(&self, fill: Box<Fill>) -> Result<Response, UpstreamError> {
        let routed = self.request.routed;
        let (mut head, mut body, not_stored) = match fill.wait().await? {
            FillResult::Response(response) => return Ok(response),
            FillResult::Uncacheable(head, body, not_stored) => (head, body, not_stored),
        };
        // The fill gained nothing. An origin may answer a HEAD differently, and a slice is not the client's range.
        if routed.request.method == "HEAD" || matches!(head.status, 206 | 416) && self.request.first_slice().is_some() {
            drop(body);
            let mut outbound = origin::build_request(routed, Purpose::MayStore, self.context);
            (head, body) = Box::pin(origin::send(routed, &mut outbound, self.context)).await?;
        }
        Ok(conversion::apply_conditions(&routed.request, self.relay(head.head(), body, not_stored).await?))
    }

    async fn relay(
        &self,
        head: ResponseHead<'_>,
        body: Body,
        not_stored: &'static str,
    ) -> Result<Response, UpstreamError> {
        let builder =
            ResponseBuilder::new(self.request.routed, head, self.request.cache.tiers.budget(), Source::Origin);
        Ok(builder.read(body).await?.with_cache_status(self.reason.unstored(not_stored)))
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
        let is_in_window = entry.allows_stale_if_error(&lookup.cache_control, status.is_some(), now);
        let may_serve = if cache.tiers.is_current(entry, routed.began) {
            is_in_window
        } else {
            (is_in_window || entry.ttl(now) > 0) && cache.tiers.allows_stale_if_cut_off(entry, now)
        };
        may_serve.then(|| entry.response(&routed.request, Source::Memory, now).with_cache_status(forward))
    }
}
