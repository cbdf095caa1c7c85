//! The steps of a request, the same whichever way it came in: access, limits, memory, guard, and then whatever waits.

use std::time::Instant;

pub use super::pending::{Event, PendingResponse};
use super::snapshot::ConfigSnapshot;
use crate::app::cache::Lookup;
pub use crate::app::downstream::check::{MAX_HEADERS, TOO_LARGE, TOO_MANY_HEADERS, URL_TOO_LONG, check};
use crate::app::http::pages::{self, Problem};
use crate::app::http::response::Response;
use crate::app::observe::{RequestOutcome, Source};
use crate::app::route::RoutedRequest;
use crate::app::route::limit::Admission;

pub const BODY_TOO_LARGE: Problem = Problem::new(413, "The request's body is larger than max_body_size.");

/// A request that cannot be answered without waiting.
#[derive(Default)]
pub struct Deferred<'a> {
    /// A bit for each of the route's limits that has to ask Redis.
    fleet_limits: u32,
    /// The search of the cache, if it has begun.
    pub(crate) lookup: Option<Box<Lookup<'a>>>,
}

impl ConfigSnapshot {
    /// Everything that takes no I/O.
    pub fn try_ready<'a>(&'a self, routed: &'a RoutedRequest<'a>) -> Result<Response, Deferred<'a>> {
        let RoutedRequest { request, route, path, began } = routed;
        let config = &route.config;
        if config.deny.contains(request.client)
            || config.allow.as_ref().is_some_and(|allow| !allow.contains(request.client))
        {
            return Ok(Response::refusal(Problem::new(403, "This address is not allowed here.")));
        }
        let mut fleet_limits = 0;
        for (index, (limit, place)) in route.limits.iter().enumerate() {
            match limit.admit(request, place.map(|place| place.value(path)), *began) {
                Admission::Pass => {}
                Admission::Wait(wait) => return Ok(Response::new(pages::too_many(), Source::Limited).retry_after(wait)),
                Admission::AskFleet => fleet_limits |= 1 << index,
            }
        }
        if fleet_limits == 0 { self.admitted(routed) } else { Err(Deferred { fleet_limits, lookup: None }) }
    }

    /// Finishes what [`at_once`](Self::at_once) had to leave to a limit in Redis.
    pub async fn ask_fleet<'a>(
        &'a self,
        routed: &'a RoutedRequest<'a>,
        waiting: Deferred<'a>,
    ) -> Result<Response, Deferred<'a>> {
        if waiting.fleet_limits == 0 {
            return Err(waiting);
        }
        for (index, (limit, place)) in routed.route.limits.iter().enumerate() {
            if waiting.fleet_limits & 1 << index != 0
                && let Admission::Wait(wait) =
                    Box::pin(limit.ask_fleet(&routed.request, place.map(|place| place.value(&routed.path)))).await
            {
                return Ok(Response::new(pages::too_many(), Source::Limited).retry_after(wait));
            }
        }
        self.admitted(routed)
    }

    fn admitted<'a>(&'a self, routed: &'a RoutedRequest<'a>) -> Result<Response, Deferred<'a>> {
        let (RoutedRequest { request, route, path, .. }, cache) = (routed, &self.lasting.cache);
        if let Some(reply) = &route.fixed {
            return Ok(Response::new(reply.clone(), Source::Fixed));
        }
        if let Some(redirect) = &route.redirect {
            return Ok(Response::new(redirect.reply(request, path).into(), Source::Fixed));
        }
        if let Some(touch) = &route.touch {
            touch.notice(request);
        }
        if route.config.repeat_refusals && request.is_write() {
            if let Some(answer) = cache.repeated(routed) {
                return Ok(answer);
            }
        } else if route.upstream.is_some()
            && let Ok(mut lookup) = Lookup::new(cache, routed)
        {
            let asks_redis_first =
                || cache.has_redis() && route.guard.as_ref().is_some_and(|guard| !guard.before_redis);
            let answer = lookup.try_ready().or_else(|| if asks_redis_first() { None } else { cache.refusal(routed) });
            return answer.ok_or_else(|| Deferred { fleet_limits: 0, lookup: Some(Box::new(lookup)) });
        }
        cache.refusal(routed).ok_or_else(Deferred::default)
    }

    /// The last step before an answer is sent.
    pub fn finalize(&self, routed: &RoutedRequest<'_>, answer: &mut Response) {
        let RoutedRequest { request, route, path, .. } = routed;
        if matches!(answer.reply.status, 404 | 410) || answer.source == Source::Bloom {
            for (limit, place) in &route.limits {
                limit.count_not_found(request, place.map(|place| place.value(path)), Instant::now());
            }
        }
        if let Some(page) = route.error_pages.get(&answer.status()) {
            let keeps = |name: &str| {
                crate::app::http::fields::is_one_of(name, &["allow", "retry-after", "set-cookie", "www-authenticate"])
            };
            let own_lines = [answer.reply.to_head().take(keeps), std::mem::take(&mut answer.own_lines)].concat();
            *answer =
                Response { own_lines, ..Response::new(page.clone(), answer.source) }.with_status(answer.cache_status);
        }
    }

    /// Counts and logs a request, once.
    pub fn record(&self, routed: &RoutedRequest<'_>, answer: &Response, bytes: u64, request_id: Option<&str>) {
        let visit = RequestOutcome {
            source: answer.source,
            status: answer.status(),
            bytes,
            elapsed: routed.began.elapsed(),
            request_id,
        };
        self.lasting.observer.record(&routed.route.figures, &routed.request, visit);
    }

    pub fn max_body_size(&self, routed: &RoutedRequest<'_>) -> u64 {
        routed.route.config.max_body_size.unwrap_or(self.config.client.max_body_size).as_u64()
    }
}
