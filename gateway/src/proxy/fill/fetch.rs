//! The steps of a fill: take the fleet's lock, ask the origin, store the entry, and wake the waiters.

use std::sync::Arc;
use std::time::Instant;

use bytes::Bytes;

use super::buffer::BodyBuffer;
use super::entry;
use super::fill_lock::{self, LockOutcome};
use super::state::{FillResult, FillState};
use crate::app::cache::Entry;
use crate::app::http::{Forward, PreparedResponse, Response, ResponseHead, Source};
use crate::app::proxy::cache_request::CacheRequest;
use crate::app::proxy::coalescing::FillOutcome;
use crate::app::proxy::origin::{self, Purpose};
use crate::app::proxy::origin_response::{Admitted, OriginResponse};
use crate::app::upstream::UpstreamError;

pub(super) struct Fetch<'a> {
    pub request: CacheRequest<'a>,
    pub state: FillState,
}

impl Fetch<'_> {
    /// `response` is given if the origin has already been asked.
    pub(super) async fn run(mut self, response: Option<OriginResponse>) {
        if let Err(error) = self.try_run(response).await {
            self.state.wake_waiters(FillOutcome::Failed(error));
            self.state.answer_requester(Err(error));
        }
    }

    async fn try_run(&mut self, response: Option<OriginResponse>) -> Result<(), UpstreamError> {
        if self.state.leader.is_some() {
            match fill_lock::acquire(&mut self.request).await {
                LockOutcome::Fetch(lock) => self.state.lock = lock,
                LockOutcome::Found(entry, source) => {
                    let response = entry.hit(&self.request.routed.request, source, Instant::now());
                    self.complete(entry, source, response);
                    return Ok(());
                }
            }
        }
        let (response, revalidated) = match response {
            Some(response) => (response, None),
            None => self.ask_origin().await?,
        };
        let owned_head = response.exchange.owned_head()?;
        let head = owned_head.head();
        match revalidated.filter(|_| head.status == 304) {
            Some(stale) => self.renew(response, &head, &stale).await,
            None => self.receive(response, head).await?,
        }
        Ok(())
    }

    /// Makes the request conditional if the stale entry has a validator, and then returns that entry too.
    async fn ask_origin(&self) -> Result<(OriginResponse, Option<Arc<Entry>>), UpstreamError> {
        let (tiers, routed) = (&self.request.cache.tiers, self.request.routed);
        let mut outbound = origin::build_request(routed, Purpose::Fill, &self.state.context)?;
        // Read the log's position before checking the stale entry. A purge then either fails that check or invalidates
        // the renewed entry; it cannot fall between the two.
        let start = tiers.start_fetch();
        let mut revalidated = None;
        if let Some(stale) = self.state.stale.as_ref().filter(|stale| tiers.is_unpurged(stale)) {
            for (validator, condition) in [("etag", "If-None-Match"), ("last-modified", "If-Modified-Since")] {
                if let Some(value) = stale.content.response.header(validator) {
                    outbound.remove(condition);
                    outbound.append(condition, value)?;
                    revalidated = Some(stale.clone());
                }
            }
        }
        Ok((OriginResponse::fetch(routed, start, outbound, &self.state.context).await?, revalidated))
    }

    /// Handles a 304: the stale entry's body is stored again with updated headers (RFC 9111 §4.3.4).
    async fn renew(&mut self, response: OriginResponse, not_modified: &ResponseHead<'_>, stale: &Entry) {
        let (mut head, body) = (stale.head(), stale.content.response.body.clone());
        head.update(not_modified);
        let forward = Forward { status: Some(304), ..self.state.reason.forward() };
        let admitted = response.admit(&self.request, &head);
        response.exchange.discard_body().await;
        match admitted {
            Ok(admitted) => self.store(head, body, admitted, Some(stale), forward).await,
            Err(reason) => {
                self.state.end_unstored(&self.request, head.status, reason).await;
                let response = Response::new(PreparedResponse::new(&head, body).into(), Source::Origin);
                let response = response.with_conditions(&self.request.routed.request).with_cache_status(forward);
                self.state.answer_requester(Ok(FillResult::Response(response)));
            }
        }
    }

    /// Handles a full response.
    async fn receive(&mut self, response: OriginResponse, head: ResponseHead<'_>) -> Result<(), UpstreamError> {
        // A cacheable error must not replace an entry that `stale-if-error` would serve instead.
        let covers_errors =
            |stale: &Arc<Entry>| stale.allows_stale_if_error(&self.request.lookup.cache_control, true, Instant::now());
        let keeps_stale = head.status >= 500 && self.state.stale.as_ref().is_some_and(covers_errors);
        match if keeps_stale { Err("status") } else { response.admit(&self.request, &head) } {
            Ok(admitted) => {
                let buffer = BodyBuffer::new(&mut self.state, &self.request, &head);
                if let Some((body, tee)) = buffer.read(response.exchange).await? {
                    self.store(head, body, admitted, None, self.state.reason.forward()).await;
                    // Only now, so that a client which has the whole body can rely on the entry being there.
                    tee.end();
                }
            }
            Err(reason) => {
                self.state.end_unstored(&self.request, head.status, reason).await;
                self.state.answer_requester(Ok(FillResult::Uncacheable(response.exchange)));
            }
        }
        Ok(())
    }

    async fn store(
        &mut self,
        head: ResponseHead<'_>,
        body: Bytes,
        admitted: Admitted,
        renewed: Option<&Entry>,
        forward: Forward,
    ) {
        let CacheRequest { cache, routed, lookup } = &mut self.request;
        let had_age = head.header("age").is_some();
        let (entry, extra_headers) = entry::build(head, body, admitted, routed.route.config.compress, renewed).await;
        cache.hit_for_miss.clear(lookup.hit_for_miss_key().as_bytes());
        lookup.key.select(&entry.content.vary, &routed.request);
        // An entry that was purged during the fetch is not stored, because it could replace a newer one. It can still
        // answer the requests that arrived before the purge.
        let stored = cache.tiers.is_unpurged(&entry);
        if stored {
            cache.tiers.store(&lookup.key, &entry).await;
        }
        let response = entry.response(&routed.request, Source::Origin, entry.received);
        // `Age` would tell the client that the origin was not asked (RFC 9111 §5.1), so send it only if the origin did.
        let response = Response { extra_headers, age: response.age.filter(|_| had_age), ..response };
        self.complete(entry, Source::Origin, response.with_cache_status(Forward { stored, ..forward }));
    }

    fn complete(&mut self, entry: Arc<Entry>, source: Source, response: Response) {
        self.state.wake_waiters(FillOutcome::Stored { entry, key: Box::new(self.request.lookup.key.clone()), source });
        self.state.answer_requester(Ok(FillResult::Response(response)));
    }
}
