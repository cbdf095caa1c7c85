//! Answers a cacheable request from memory, else from Redis, else as a miss.

use std::sync::Arc;
use std::time::Instant;

use super::cache_request::CacheRequest;
use super::coalescing::Role;
use super::fill::Fill;
use super::miss::Miss;
use super::origin::RequestContext;
use super::read_through::ReadThroughCache;
use crate::app::cache::{Entry, Usability};
use crate::app::http::{ForwardReason, Response, Source};
use crate::app::route::RoutedRequest;

pub(crate) struct CacheRead<'a> {
    request: CacheRequest<'a>,
    /// [`try_memory`](Self::try_memory) found no entry at all, so there is no point in searching memory again.
    is_absent_from_memory: bool,
}

impl<'a> CacheRead<'a> {
    /// The error says why the request bypasses the cache.
    pub(crate) fn new(cache: &'a Arc<ReadThroughCache>, routed: &'a RoutedRequest<'a>) -> Result<Self, ForwardReason> {
        Ok(Self { request: CacheRequest::new(cache, routed)?, is_absent_from_memory: false })
    }

    /// A memory hit, if there is one. No I/O.
    pub(crate) fn try_memory(&mut self) -> Option<Response> {
        let entry = self.request.lookup.in_memory();
        self.is_absent_from_memory = entry.is_none();
        self.hit(&entry?, Source::Memory, self.request.routed.began)
    }

    /// Tries Redis, and then handles the request as a miss.
    pub(crate) async fn finish(&mut self, context: &RequestContext) -> Response {
        let CacheRequest { cache, routed, lookup } = &mut self.request;
        lookup.record_arrival();
        let in_memory = if self.is_absent_from_memory { None } else { lookup.in_memory() };
        let is_hit_for_miss = in_memory.as_ref().is_none_or(|entry| !cache.tiers.is_unpurged(entry))
            && cache.hit_for_miss.renew(lookup.hit_for_miss_key().as_bytes(), routed.began);
        let found = match cache.coalescer.stale_entry_of_fill(&lookup.key) {
            _ if is_hit_for_miss => None,
            // The running fill has already looked in Redis, and passes on what it found there.
            Some(stale) => {
                let found = [(in_memory, Source::Memory), (stale, Source::Redis)].into_iter();
                let mut found = found.filter_map(|(entry, source)| Some((entry?, source)));
                found.find(|(entry, _)| lookup.may_use(entry) && cache.tiers.is_unpurged(entry))
            }
            None => lookup.youngest(in_memory).await,
        };
        if let Some(response) = found.as_ref().and_then(|(entry, source)| self.hit(entry, *source, Instant::now())) {
            return response;
        }
        let miss = Miss::new(&mut self.request, found.map(|(entry, _)| entry), context);
        // Boxed to keep this future small: a Redis hit should not have to allocate the state of a whole fetch.
        Box::pin(miss.respond(is_hit_for_miss)).await
    }

    /// Answers from the entry, unless the origin has to be asked first.
    fn hit(&self, entry: &Arc<Entry>, source: Source, now: Instant) -> Option<Response> {
        match self.request.lookup.usability(entry, now) {
            Usability::Revalidate => return None,
            Usability::ServeAndRefresh => self.refresh_in_background(entry),
            Usability::Serve => {}
        }
        Some(entry.hit(&self.request.routed.request, source, now))
    }

    /// Does nothing if a fill for the key is already running, or this request cannot start one.
    fn refresh_in_background(&self, stale: &Arc<Entry>) {
        let request = &self.request;
        if !request.lookup.cache_control.no_store
            && request.may_fetch_whole()
            && let Role::Leader(leader) = request
                .cache
                .coalescer
                .join(&request.lookup.key, Some(stale).filter(|stale| request.lookup.has_key_of(stale)))
        {
            let context = RequestContext::background(&request.routed.request);
            Fill::new(request, Some(stale.clone()), ForwardReason::Stale, context).leading(leader).start();
        }
    }
}
