//! One request's way through the gateway: [`try_ready`](Pipeline::try_ready), then `esi::respond` if that has no
//! response, then [`finalize`](Pipeline::finalize) and [`record`](Pipeline::record).

use std::sync::Arc;
use std::time::Instant;

use super::config::ClientConfig;
use super::origin::RequestContext;
use super::read::CacheRead;
use super::room_check::{self, Verdict, Visitor};
use super::snapshot::ConfigSnapshot;
use super::{dropped_query, repeat};
use crate::app::http::pages::Problem;
use crate::app::http::{Budget, Esi, Request, Response, Source, Summary, fields};
use crate::app::observe::RequestOutcome;
use crate::app::route::auth::USER_HEADER;
use crate::app::route::limit::{Admission, By, Limit};
use crate::app::route::room::RoomSet;
use crate::app::route::{Route, RoutedRequest, path};
use crate::app::upstream::Protocol;

pub(crate) struct Pipeline<'a> {
    pub snapshot: &'a ConfigSnapshot,
    pub routed: RoutedRequest<'a>,
    /// For an ESI fragment, the route of the page that the client asked for.
    pub(super) page_route: Option<&'a Route>,
    /// The route's `auth` has let the request in. Of the limits, only those by what it has verified are then left.
    pub(super) is_authenticated: bool,
}

/// How far a request got before it needed I/O.
#[derive(Default)]
pub(crate) struct Deferred<'a> {
    /// Bit `n` is set if the route's limit `n` is fleet-wide and still has to ask Redis.
    fleet_limits: u32,
    /// The route's waiting room has yet to let the request in.
    pub(super) needs_admission: bool,
    /// The cache read, if it has begun.
    pub(super) read: Option<Box<CacheRead<'a>>>,
    /// A hit whose ESI fragments have yet to be included.
    pub(super) template: Option<Box<Response>>,
}

impl Deferred<'_> {
    /// Makes it usable with another [`Pipeline`] for the same request. Its rate limits are not charged again.
    pub(crate) fn detach(self) -> Deferred<'static> {
        Deferred {
            fleet_limits: self.fleet_limits,
            needs_admission: self.needs_admission,
            read: None,
            template: self.template,
        }
    }
}

impl<'a> Pipeline<'a> {
    pub(crate) fn new(snapshot: &'a ConfigSnapshot, request: Request<'a>, began: Instant) -> Self {
        Self { snapshot, routed: snapshot.router.route(request, began), page_route: None, is_authenticated: false }
    }

    /// For a request that is refused before routing. Only `finalize` and `record` apply to it.
    pub(crate) fn unrouted(snapshot: &'a ConfigSnapshot, request: Request<'a>, began: Instant) -> Self {
        Self {
            snapshot,
            routed: snapshot.router.without_route(request, began),
            page_route: None,
            is_authenticated: false,
        }
    }

    /// Runs every step that needs no I/O. A memory hit returns here, usually without allocating.
    pub(crate) fn try_ready(&'a self) -> Result<Response, Deferred<'a>> {
        let RoutedRequest { request, route, path, began } = &self.routed;
        let config = &route.config;
        if config.deny.contains(request.client)
            || config.allow.as_ref().is_some_and(|allow| !allow.contains(request.client))
        {
            return Ok(Response::refusal(Problem::new(403, "This address is not allowed here.")));
        }
        let mut fleet_limits = 0;
        for (index, (limit, parameter)) in route.limits.iter().enumerate() {
            // The page has already been charged to a limit that both routes have.
            let is_of_page = |page: &Route| page.limits.iter().any(|(other, _)| Arc::ptr_eq(other, limit));
            if !self.applies(limit) || parameter.is_none() && self.page_route.is_some_and(is_of_page) {
                continue;
            }
            match limit.admit(request, parameter.map(|parameter| parameter.value(path)), *began) {
                Admission::Pass => {}
                Admission::Wait(wait) => return Ok(Response::rate_limited(wait)),
                Admission::AskFleet => fleet_limits |= 1 << index,
            }
        }
        if fleet_limits == 0 { self.after_limits() } else { Err(Deferred { fleet_limits, ..Deferred::default() }) }
    }

    /// If `try_ready` stopped at fleet-wide limits, asks Redis about them and then runs its remaining steps.
    pub(super) async fn check_fleet_limits(&'a self, deferred: Deferred<'a>) -> Result<Response, Deferred<'a>> {
        if deferred.fleet_limits == 0 {
            return Err(deferred);
        }
        let RoutedRequest { request, route, path, .. } = &self.routed;
        for (index, (limit, parameter)) in route.limits.iter().enumerate() {
            if deferred.fleet_limits & 1 << index != 0
                && let Admission::Wait(wait) =
                    Box::pin(limit.ask_fleet(request, parameter.map(|parameter| parameter.value(path)))).await
            {
                return Ok(Response::rate_limited(wait));
            }
        }
        self.after_limits()
    }

    fn applies(&self, limit: &Limit) -> bool {
        let (settings, route) = (limit.settings(), self.routed.route);
        let is_verified = |by: &By| matches!(by, By::Header(name) if route.cache_policy.is_verified(name));
        let needs_auth = || settings.is_by_user || settings.also_by.iter().chain([&settings.base.by]).any(is_verified);
        route.auth.is_none() || needs_auth() == self.is_authenticated
    }

    /// Charges the limits that count 404s or 401s.
    pub(super) fn count_not_found(&self, response: &Response) {
        let RoutedRequest { request, route, path, .. } = &self.routed;
        let is_unauthorized = response.prepared.status == 401 && response.source != Source::Bloom;
        if is_unauthorized || matches!(response.prepared.status, 404 | 410) || response.source == Source::Bloom {
            let is_charged =
                |limit: &Limit| limit.settings().counts_unauthorized == is_unauthorized && self.applies(limit);
            for (limit, parameter) in route.limits.iter().filter(|(limit, _)| is_charged(limit)) {
                limit.count_not_found(request, parameter.map(|parameter| parameter.value(path)), Instant::now());
            }
        }
    }

    fn after_limits(&'a self) -> Result<Response, Deferred<'a>> {
        let RoutedRequest { request, route, .. } = &self.routed;
        if let Some(answer) = route.config.cors.as_ref().and_then(|cors| cors.preflight(request)) {
            return Ok(Response::new(answer, Source::Fixed));
        }
        let needs_auth = route.auth.is_some() && !self.is_authenticated;
        let verdict = if route.room.is_some() {
            room_check::check(&self.snapshot.rooms, &self.routed, self.visitor(needs_auth))
        } else {
            Verdict::Admitted
        };
        match verdict {
            Verdict::Answered(response) => Ok(*response),
            _ if needs_auth => Err(Deferred::default()),
            Verdict::Undecided => Err(Deferred { needs_admission: true, ..Deferred::default() }),
            Verdict::Admitted => self.after_room(),
        }
    }

    fn visitor(&self, needs_auth: bool) -> Visitor<'a> {
        match self.page_route {
            Some(_) => Visitor::Fragment,
            None if needs_auth => Visitor::Unidentified,
            None => Visitor::Known(self.user()),
        }
    }

    /// The name that the route's `auth` has verified.
    pub(super) fn user(&self) -> Option<&'a [u8]> {
        self.routed.request.header(USER_HEADER).filter(|_| self.is_authenticated)
    }

    /// The rooms that the request has to pass, and the value that chooses among them. An ESI fragment passes none.
    pub(super) fn rooms(&self) -> Option<(&RoomSet, &str)> {
        room_check::rooms_of(&self.snapshot.rooms, &self.routed).filter(|_| self.page_route.is_none())
    }

    pub(super) fn after_room(&'a self) -> Result<Response, Deferred<'a>> {
        let (routed, cache) = (&self.routed, &self.snapshot.shared.cache);
        let RoutedRequest { request, route, path, .. } = routed;
        if let Some(fixed) = &route.fixed {
            return Ok(Response::new(fixed.clone(), Source::Fixed));
        }
        if let Some(redirect) = &route.redirect {
            return Ok(Response::new(redirect.prepare(request, path).into(), Source::Fixed));
        }
        if let Some(touch) = &route.touch {
            touch.send_if_due(request);
        }
        if route.config.repeat_refusals && request.is_write() {
            if let Some(response) = repeat::find_repeat(&cache.tiers, routed) {
                return Ok(response);
            }
        } else if route.upstream.is_some()
            && let Ok(mut read) = CacheRead::new(cache, routed)
        {
            let is_redis_before_guard =
                || cache.tiers.has_redis() && route.guard.as_ref().is_some_and(|guard| !guard.before_redis);
            let response =
                read.try_memory().or_else(|| if is_redis_before_guard() { None } else { self.guard_refusal() });
            return match response {
                Some(response) if !response.esi.needs_assembly() => Ok(response),
                Some(template) => Err(Deferred { template: Some(Box::new(template)), ..Deferred::default() }),
                None => Err(Deferred { read: Some(Box::new(read)), ..Deferred::default() }),
            };
        }
        self.guard_refusal().ok_or_else(Deferred::default)
    }

    pub(super) fn guard_refusal(&self) -> Option<Response> {
        self.routed.guard_refusal(self.snapshot.shared.cache.tiers.log())
    }

    /// The last step before a response is sent: charges the limits that count 404s, and applies `error_pages` and the
    /// headers that depend on the request. It needs `context` if [`needs_context`](Self::needs_context) says so.
    pub(crate) fn finalize(&self, response: &mut Response, context: Option<&RequestContext>) {
        let RoutedRequest { request, route, .. } = &self.routed;
        self.count_not_found(response);
        if let Some(page) = route.error_pages.get(&response.status()).filter(|_| !response.is_of_room) {
            let is_kept =
                |name: &str| fields::is_one_of(name, &["allow", "retry-after", "set-cookie", "www-authenticate"]);
            let kept = response.prepared.to_head().take(is_kept);
            let extra_headers = [kept, std::mem::take(&mut response.extra_headers)].concat();
            *response = Response { extra_headers, ..Response::new(page.clone(), response.source) }
                .with_cache_status(response.cache_status);
        }
        if (300..400).contains(&response.prepared.status) {
            dropped_query::restore(&self.routed, response);
        }
        if let Some(cors) = &route.config.cors {
            cors.write_headers(request, &mut response.route_headers);
        }
        if let Some(context) = context {
            for (name, value) in route.variable_response_headers.expand(request, context.request_id()) {
                fields::write(&mut response.route_headers, name, value.as_bytes());
            }
        }
    }

    /// Whether even a hit needs a request id.
    pub(crate) fn needs_context(&self) -> bool {
        !self.routed.route.variable_response_headers.is_empty()
    }

    /// Appends the response's head, with the route's `response_headers` applied.
    pub(crate) fn write_head(&self, response: &Response, out: &mut Vec<u8>) {
        let overrides = &self.routed.route.response_headers;
        match response.esi {
            Esi::Private => response.write_head(out, &overrides.without(fields::is_cache_control)),
            _ if response.has_room_cookie => response.write_head(out, &overrides.without(fields::is_cache_control)),
            _ if response.is_of_room && !overrides.names.is_empty() => {
                let is_own =
                    |name: &str| fields::is_cache_control(name) || name.eq_ignore_ascii_case("content-security-policy");
                response.write_head(out, &overrides.without(is_own));
            }
            _ => response.write_head(out, overrides),
        }
    }

    /// Counts and logs the request. Call it exactly once.
    pub(crate) fn record(
        &self,
        summary: Summary,
        bytes: u64,
        protocol: &'static str,
        context: Option<&RequestContext>,
    ) {
        let (RoutedRequest { request, route, began, .. }, Summary { source, status, reason }) = (&self.routed, summary);
        let trace = context.map(RequestContext::trace);
        let outcome = RequestOutcome { source, status, bytes, elapsed: began.elapsed(), protocol, trace, reason };
        self.snapshot.shared.observer.finished(&route.metrics, request, outcome);
    }

    /// Whether the request may be dropped when its client hangs up. A write has to go on as far as its purges, but gRPC
    /// relies on cancellation.
    pub(crate) fn is_cancellable(&self) -> bool {
        !self.routed.request.is_write() && self.routed.purge_host().is_none() || self.is_grpc()
    }

    /// Whether it is a POST of gRPC's media type to `/service/method`, on an upstream that can serve it.
    pub(super) fn is_grpc(&self) -> bool {
        let request = &self.routed.request;
        self.has_h2_upstream()
            && request.method == "POST"
            && request.header("content-type").is_some_and(fields::is_grpc)
            && path::after(&self.routed.path, self.routed.route.config.prefix()).matches('/').count() == 2
    }

    pub(super) fn has_h2_upstream(&self) -> bool {
        self.routed.route.upstream.as_ref().is_some_and(|upstream| upstream.settings().protocol == Protocol::H2)
    }

    pub(super) fn budget(&self) -> &'a Arc<Budget> {
        self.snapshot.shared.cache.tiers.budget()
    }

    pub(crate) fn client_config(&self) -> &'a ClientConfig {
        &self.snapshot.config.client
    }

    pub(crate) fn max_body_size(&self) -> u64 {
        self.routed.route.config.max_body_size.unwrap_or(self.client_config().max_body_size).as_u64()
    }
}
