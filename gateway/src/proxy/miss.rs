//! A request that memory could not answer: Redis, the guard, and then its own fetch or another's.

use std::sync::Arc;
use std::time::Instant;

use super::coalescing::{FillOutcome, Role};
use super::fill::{Fill, Filled};
use super::origin::{self, Purpose, RequestContext, ResponseBuilder};
use super::origin_response::OriginResponse;
use crate::app::cache::entry::Entry;
use crate::app::cache::lookup::Lookup;
use crate::app::http::conditions::{self, Part};
use crate::app::http::pages::Problem;
use crate::app::http::response::{CacheStatus, Forward, ForwardReason, Response};
use crate::app::observe::Source;
use crate::app::upstream::{Exchange, UpstreamError};

/// How many fetches by others a request waits for before it makes its own.
const MAX_WAITS: usize = 4;

/// What went wrong at the origin.
#[derive(Clone, Copy)]
enum Trouble {
    Status(u16),
    Failure(UpstreamError),
}

impl Lookup<'_> {
    pub async fn later(&mut self, caller: &RequestContext) -> Response {
        let (cache, routed) = (self.cache, self.routed);
        self.arrived = cache.log.is_leased(routed.began).then(|| cache.log.position());
        let near = if self.is_absent { None } else { self.in_memory() };
        let is_passed = near.as_ref().is_none_or(|entry| !cache.is_unpurged(entry))
            && cache.passes.renew(self.key.of_pass(self.credentials).as_bytes(), routed.began);
        let seen = if is_passed { None } else { self.youngest(near).await };
        if let Some(answer) = seen.as_ref().and_then(|(entry, source)| self.hit(entry, *source, Instant::now())) {
            return answer;
        }
        // Boxed, so that a Redis hit does not pay for the size of a fetch.
        Box::pin(self.miss(seen.map(|(entry, _)| entry), is_passed, caller)).await
    }

    async fn miss(&mut self, stale: Option<Arc<Entry>>, is_passed: bool, caller: &RequestContext) -> Response {
        if let Some(refusal) = self.cache.refusal(self.routed) {
            return refusal;
        }
        if self.wants.only_if_cached {
            return Response::refusal(Problem::new(
                504,
                "The request says only-if-cached, and nothing fresh is stored.",
            ));
        }
        let miss = match &stale {
            Some(entry) if entry.ttl(Instant::now()) >= 0 && self.is_current(entry) => ForwardReason::Request,
            Some(_) => ForwardReason::Stale,
            None if self.key.is_variant() => ForwardReason::Vary,
            None => ForwardReason::Uri,
        };
        let is_alone =
            is_passed || self.wants.no_store || stale.as_ref().is_some_and(|entry| !entry.content.terms.is_shareable());
        let fetched = if is_alone {
            self.alone(&stale, miss, caller).await
        } else {
            Box::pin(self.together(&stale, miss, caller)).await
        };
        match fetched {
            Ok(answer) => self.stand_in(&stale, Trouble::Status(answer.reply.status)).unwrap_or(answer),
            Err(failure) => self.stand_in(&stale, Trouble::Failure(failure)).unwrap_or_else(|| {
                // RFC 9111 §5.2.2.2.
                let forbidden =
                    failure != UpstreamError::Busy && stale.is_some_and(|entry| entry.content.terms.must_revalidate);
                Response::failure(&self.routed.request, if forbidden { UpstreamError::TimedOut } else { failure })
                    .with_status(miss.into())
            }),
        }
    }

    async fn together(
        &mut self,
        stale: &Option<Arc<Entry>>,
        miss: ForwardReason,
        caller: &RequestContext,
    ) -> Result<Response, UpstreamError> {
        for _ in 0..MAX_WAITS {
            let outcome = match self.cache.flights.join(&self.key) {
                Role::Leader(flight) => {
                    let filled = Fill::new(self, stale.clone(), miss, caller.clone()).leading(flight).wait().await;
                    return self.deliver(filled?, miss, caller).await;
                }
                Role::Waiter(waiting) => waiting.outcome().await,
            };
            match outcome {
                FillOutcome::Stored { entry, key, source } => {
                    self.key.select(&entry.content.vary, &self.routed.request);
                    if !entry.content.terms.is_shareable() || !self.is_open(&entry) {
                        break;
                    }
                    if self.key == *key
                        && self.is_current(&entry)
                        && (source == Source::Origin || self.is_fresh(&entry))
                    {
                        let status = CacheStatus::Forward(Forward { collapsed: true, ..miss.forward() });
                        return Ok(entry
                            .answer(&self.routed.request, Source::Collapsed, Instant::now())
                            .with_status(status));
                    }
                }
                FillOutcome::Unshared { credentials, status } => {
                    if let Some(answer) = self.stand_in(stale, Trouble::Status(status)) {
                        return Ok(answer);
                    }
                    // With fewer credentials than the leader's, the response may yet be one for everybody.
                    if credentials.are_within(self.credentials) {
                        break;
                    }
                }
                // The leader's own request may have caused this one.
                FillOutcome::Failed(UpstreamError::Broken) => {}
                FillOutcome::Failed(failure) => return Err(failure),
            }
        }
        self.alone(stale, miss, caller).await
    }

    /// Asks the origin without waiting for anybody, and still stores a response that allows it.
    async fn alone(
        &self,
        stale: &Option<Arc<Entry>>,
        miss: ForwardReason,
        caller: &RequestContext,
    ) -> Result<Response, UpstreamError> {
        let fill = || Fill::new(self, stale.clone(), miss, caller.clone());
        // Boxed, so that a private answer does not pay for the size of a fill.
        let finish = |fill: Box<Fill>| Box::pin(async move { self.deliver(fill.wait().await?, miss, caller).await });
        if stale.is_some() && !self.wants.no_store {
            return finish(fill()).await;
        }
        let asked = OriginResponse::send(
            self,
            self.cache.attempt(),
            origin::head(self.routed, Purpose::Keyed, caller)?,
            caller,
        )
        .await?;
        let head = origin::response_head(&asked.exchange)?;
        let reason = match asked.approve(self, &head) {
            Err(reason) => reason,
            Ok(_) if self.wants.no_store || self.routed.request.method == "HEAD" => "request",
            Ok(_) => return finish(fill().continuing(asked)).await,
        };
        self.routed.route.figures.not_stored(reason);
        Ok(ResponseBuilder::new(self.routed, head).read(asked.exchange, false).await?.with_status(miss.into()))
    }

    async fn deliver(
        &self,
        filled: Filled,
        miss: ForwardReason,
        caller: &RequestContext,
    ) -> Result<Response, UpstreamError> {
        let answer = match filled {
            Filled::Response(answer) => return Ok(answer),
            Filled::Unstored(exchange) => self.part_of(exchange).await?,
            Filled::AskYourself => None,
        };
        let answer = match answer {
            Some(answer) => answer,
            None => {
                let head = origin::head(self.routed, Purpose::Keyed, caller)?;
                origin::answer(self.routed, origin::ask(self.routed, head, caller).await?).await?
            }
        };
        Ok(answer.with_status(miss.into()))
    }

    /// The part that this request asked for, of a whole response that is not stored. `None` for a range of a stream.
    async fn part_of(&self, exchange: Box<Exchange>) -> Result<Option<Response>, UpstreamError> {
        let request = &self.routed.request;
        let answer = origin::answer(self.routed, exchange).await?;
        // With nothing stored, `Date` is no stand-in for the time of the last change.
        let can_tell = request.header("if-none-match").is_some() || answer.reply.header("last-modified").is_some();
        let length = answer.reply.body.len() as u64;
        Ok(match conditions::part(request, &answer.reply, length) {
            Part::NotModified if can_tell => Some(Response { part: Part::NotModified, rest: None, ..answer }),
            _ if answer.rest.is_some() && answer.reply.status == 200 && request.header("range").is_some() => None,
            Part::NotModified => Some(answer),
            part => Some(Response { part, ..answer }),
        })
    }

    /// The stale entry, where it may answer in place of a failing origin.
    fn stand_in(&self, stale: &Option<Arc<Entry>>, trouble: Trouble) -> Option<Response> {
        let (entry, now) = (stale.as_ref()?, Instant::now());
        let (status, detail) = match trouble {
            Trouble::Status(status @ (500 | 502 | 503 | 504)) => (Some(status), "origin-error"),
            Trouble::Status(_) => return None,
            Trouble::Failure(UpstreamError::Busy) => (None, "origin-busy"),
            Trouble::Failure(_) => (None, "origin-unreachable"),
        };
        let forward = Forward { status, detail: Some(detail), ..ForwardReason::Stale.forward() };
        (entry.stands_in(&self.wants, status.is_some(), now) && self.cache.is_current(entry, self.routed.began))
            .then(|| entry.answer(&self.routed.request, Source::Memory, now).with_status(CacheStatus::Forward(forward)))
    }

    /// Starts to fetch a newer version in the background, unless that is under way.
    pub(crate) fn refresh(&self, stale: &Arc<Entry>) {
        if let Role::Leader(flight) = self.cache.flights.join(&self.key) {
            let caller = RequestContext {
                request_id: origin::request_id(&self.routed.request),
                connection: None,
                interim: None,
            };
            Fill::new(self, Some(stale.clone()), ForwardReason::Stale, caller).leading(flight).start();
        }
    }
}
