//! The steps of a fill: take the fleet's lock, ask the origin, store the entry, and wake the waiters.

use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::Bytes;

use super::buffer::FillBuffer;
use super::entry::NewEntry;
use super::fill_lock::{self, LockOutcome};
use super::state::{FillResult, FillState};
use crate::app::cache::Entry;
use crate::app::http::slices::{self, ContentRange, Slices};
use crate::app::http::{Body, Esi, Forward, PreparedResponse, Response, ResponseHead, Source, conditions};
use crate::app::proxy::cache_request::CacheRequest;
use crate::app::proxy::coalescing::{FillOutcome, Leader};
use crate::app::proxy::origin::{self, Purpose};
use crate::app::proxy::origin_response::{Admitted, OriginResponse};
use crate::app::proxy::slices::Run;
use crate::app::upstream::UpstreamError;

const VALIDATORS: [(&str, &str); 2] = [("etag", "If-None-Match"), ("last-modified", "If-Modified-Since")];
const ABANDONED_CHECK_INTERVAL: Duration = Duration::from_millis(50);

enum NewBody {
    Whole(Bytes),
    Sliced(Arc<Slices>),
}

pub(super) struct Fetch<'a> {
    pub request: CacheRequest<'a>,
    pub state: FillState,
}

impl Fetch<'_> {
    /// `response` is given if the origin has already been asked.
    pub(super) async fn run(mut self, response: Option<(OriginResponse, Body)>) {
        if let Err(error) = self.try_run(response).await {
            self.state.wake_waiters(FillOutcome::Failed(error));
            self.state.answer_requester(Err(error));
        }
    }

    async fn try_run(&mut self, response: Option<(OriginResponse, Body)>) -> Result<(), UpstreamError> {
        // A fill that replaces another would wait for the lock that the other one holds.
        if self.state.leader.as_ref().is_some_and(|leader| !leader.is_replacement) {
            match fill_lock::acquire(&mut self.request).await {
                LockOutcome::Fetch(lock) => self.state.lock = lock,
                LockOutcome::Found(entry, source) => {
                    let response = entry.hit(&self.request.routed.request, source, Instant::now());
                    self.complete(entry, source, response);
                    return Ok(());
                }
            }
        }
        let (mut stale, slice) = (self.state.stale.clone().filter(|_| response.is_none()), self.request.first_slice());
        let (mut response, mut body) = match response {
            Some(response) => response,
            None => self.ask_origin(&mut stale, slice).await?,
        };
        if let Some(stale) = stale.filter(|_| response.head.status == 304) {
            // A 304 with another tag confirms some other version than the stored one (RFC 9111 §4.3.4).
            let tags = response.head.head().header("etag").zip(stale.content.response.header("etag"));
            if tags.is_none_or(|(confirmed, stored)| conditions::lists_etag(confirmed, stored)) {
                self.renew(&response, &stale).await;
                return Ok(());
            }
            (response, body) = Box::pin(self.ask_origin(&mut None, slice)).await?;
        }
        let max_object_size = self.request.cache.tiers.max_object_size() as u64;
        let part = (response.head.status == 206).then(|| ContentRange::of(&response.head.head())).flatten();
        if slice.is_some() && part.is_some_and(|part| part.length <= max_object_size && !part.is_whole()) {
            // The object is small enough for one entry after all.
            drop(body);
            (response, body) = Box::pin(self.ask_origin(&mut None, None)).await?;
        }
        self.receive(response, body).await
    }

    /// Makes the request conditional on `stale`. If that is purged or has no validator, it is set to `None` instead.
    /// With `slice`, only that is asked for.
    async fn ask_origin(
        &mut self,
        stale: &mut Option<Arc<Entry>>,
        slice: Option<u64>,
    ) -> Result<(OriginResponse, Body), UpstreamError> {
        let (tiers, routed) = (&self.request.cache.tiers, self.request.routed);
        let mut outbound = origin::build_request(routed, Purpose::Fill, &self.state.context);
        // Read the log's position before checking the stale entry. A purge then either fails that check or invalidates
        // the renewed entry; it cannot fall between the two.
        let start = tiers.start_fetch();
        if let Some(index) = slice {
            outbound.append("Range", slices::range_header(index));
        }
        if let Some(entry) = stale.take() {
            // Only a strong tag can confirm an entry that may have been purged.
            let usable = if tiers.is_unpurged(&entry) { 2 } else { usize::from(tiers.may_revalidate(&entry)) };
            for &(validator, condition) in &VALIDATORS[..usable] {
                if let Some(value) = entry.content.response.header(validator) {
                    outbound.remove(condition);
                    outbound.append(condition, value);
                    *stale = Some(entry.clone());
                }
            }
        }
        let FillState { context, requester, leader, .. } = &mut self.state;
        // A fill that nobody waits for any more goes on for the cache's sake, unless other requests may need its place.
        let abandoned = async {
            let (requester, upstream) = requester.as_mut().zip(routed.route.upstream.as_ref())?;
            requester.closed().await;
            while leader.as_ref().is_some_and(Leader::has_waiters) || !upstream.is_busy() {
                Box::pin(tokio::time::sleep(ABANDONED_CHECK_INTERVAL)).await;
            }
            Some(())
        };
        tokio::select! {
            biased;
            fetched = OriginResponse::fetch(routed, start, outbound, context) => fetched,
            Some(()) = abandoned => Err(UpstreamError::Broken),
        }
    }

    /// Handles a 304: the stale entry's body is stored again with updated headers (RFC 9111 §4.3.4).
    async fn renew(&mut self, response: &OriginResponse, stale: &Entry) {
        let (mut head, body) = (stale.head(), stale.content.response.body.clone());
        head.update(&response.head.head());
        let forward = Forward { status: Some(304), ..self.state.reason.forward() };
        match response.admit(&self.request, &head) {
            Ok(admitted) => {
                let body = stale.content.slices.clone().map_or(NewBody::Whole(body), NewBody::Sliced);
                self.store(head, body, admitted, Some(stale), forward).await;
            }
            Err(reason) => {
                self.state.end_unstored(&self.request, head.status, reason).await;
                let prepared = PreparedResponse::without_body(&head, stale.content.response.length()).with_body(body);
                let response =
                    Response { slices: stale.content.slices.clone(), ..Response::new(prepared.into(), Source::Origin) };
                let forward = Forward { detail: Some(reason), ..forward };
                let response = match &stale.content.template {
                    Some(template) => Response { esi: Esi::Parsed(template.clone()), ..response },
                    None => response.with_conditions(&self.request.routed.request),
                };
                self.state.answer_requester(Ok(FillResult::Response(response.with_cache_status(forward))));
            }
        }
    }

    /// Handles a full response, or the slice that was asked for.
    async fn receive(&mut self, response: OriginResponse, body: Body) -> Result<(), UpstreamError> {
        let (mut digits, slice) = (itoa::Buffer::new(), self.request.first_slice());
        let mut head = response.head.head();
        let part = slice.filter(|_| head.status == 206).and_then(|index| {
            let is_large = |part: &ContentRange| part.length > self.request.cache.tiers.max_object_size() as u64;
            ContentRange::of(&head).filter(|part| part.is_whole() || is_large(part) && part.has_slice(index))
        });
        if let Some(part) = &part {
            part.widen(&mut head, &mut digits);
        }
        // A cacheable error must not replace an entry that `stale-if-error` would serve instead.
        let covers_errors =
            |stale: &Arc<Entry>| stale.allows_stale_if_error(&self.request.lookup.cache_control, true, Instant::now());
        let keeps_stale = head.status >= 500 && self.state.stale.as_ref().is_some_and(covers_errors);
        let admitted = if keeps_stale { Err("status") } else { response.admit(&self.request, &head) };
        let reserve =
            |admitted: &Admitted| if admitted.is_sliced { Ok(None) } else { FillBuffer::reserve(&self.request, &head) };
        match admitted.and_then(|admitted| Ok((reserve(&admitted)?, admitted))) {
            Ok((_, admitted)) if admitted.is_sliced => {
                let key = self.request.lookup.key_for(&admitted.storable.vary);
                // An origin that ignores conditions sends the same version again. Its slices are then still good.
                let unpurged = self.state.stale.as_ref().filter(|stale| self.request.cache.tiers.is_unpurged(stale));
                let is_same = |old: &Arc<Slices>| {
                    old.key == key.as_bytes() && ContentRange::of(&head).is_some_and(|it| old.is_version_of(&head, &it))
                };
                let slices = unpurged.and_then(|stale| stale.content.slices.clone()).filter(is_same);
                let slices = slices.unwrap_or_else(|| Arc::new(Slices::new(&head, key.as_bytes())));
                let ignores_range =
                    part.is_none() && (slice.is_some() || head.header("accept-ranges") != Some(b"bytes"));
                let content = part.unwrap_or(ContentRange { bytes: 0..slices.length, length: slices.length });
                Run::new(self.request.cache.clone(), slices.clone(), body, content, ignores_range)
                    .start(slice.unwrap_or(0));
                self.store(head, NewBody::Sliced(slices), admitted, None, self.state.reason.forward()).await;
            }
            Ok((buffer, admitted)) => {
                let filling =
                    FillBuffer { state: &mut self.state, request: &self.request, head: &head, admitted: &admitted };
                if let Some((body, readers)) = filling.read(body, buffer).await? {
                    self.store(head, NewBody::Whole(body), admitted, None, self.state.reason.forward()).await;
                    // Only now, so that a client which has the whole body can rely on the entry being there.
                    readers.into_iter().for_each(|readers| readers.end(None));
                }
            }
            Err(reason) => {
                self.state.end_unstored(&self.request, head.status, reason).await;
                self.state.answer_requester(Ok(FillResult::Uncacheable(response.head, body, reason)));
            }
        }
        Ok(())
    }

    async fn store(
        &mut self,
        head: ResponseHead<'_>,
        body: NewBody,
        admitted: Admitted,
        renewed: Option<&Entry>,
        forward: Forward,
    ) {
        let CacheRequest { cache, routed, lookup } = &mut self.request;
        let had_age = head.header("age").is_some();
        let (body, slices) = match body {
            NewBody::Whole(body) => (Some(body), None),
            NewBody::Sliced(slices) => (None, Some(slices)),
        };
        // A renewed entry stays in slices even if `max_object_size` has grown since.
        let mut new = NewEntry::new(head, body, Admitted { is_sliced: slices.is_some(), ..admitted }, routed);
        new.entry.content.slices = slices;
        new.compress(renewed, cache.tiers.budget()).await;
        let (entry, extra_headers) = (Arc::new(new.entry), new.requester_only);
        cache.hit_for_miss.clear(lookup.hit_for_miss_key().as_bytes());
        lookup.key = lookup.key_of(&entry);
        // An entry that was purged during the fetch is not stored, because it could replace a newer one. It can still
        // answer the requests that arrived before the purge.
        let stored = cache.tiers.is_unpurged(&entry);
        let response = entry.response(&routed.request, Source::Origin, entry.received);
        if stored && !cache.tiers.store(&lookup.key, &entry, renewed).await {
            self.state.release_other_nodes(&self.request);
        }
        let detail = (!stored).then_some("purged");
        match detail {
            Some(reason) => self.request.record_unstored(reason, response.prepared.status),
            None => self.request.cache.unstored.clear(self.request.lookup.key.url()),
        }
        // `Age` would tell the client that the origin was not asked (RFC 9111 §5.1), so send it only if the origin did.
        let response = Response { extra_headers, age: response.age.filter(|_| had_age), ..response };
        self.complete(entry, Source::Origin, response.with_cache_status(Forward { stored, detail, ..forward }));
    }

    fn complete(&mut self, entry: Arc<Entry>, source: Source, response: Response) {
        self.state.wake_waiters(FillOutcome::Stored { entry, key: Box::new(self.request.lookup.key.clone()), source });
        self.state.answer_requester(Ok(FillResult::Response(response)));
    }
}
