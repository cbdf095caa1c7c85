//! Answers a cacheable request from memory, else from the disk, else from Redis, else as a miss.

use std::sync::Arc;
use std::time::Instant;

use super::cache_request::CacheRequest;
use super::coalescing::Role;
use super::fill::Fill;
use super::miss::Miss;
use super::origin::{self, RequestContext};
use super::read_through::ReadThroughCache;
use super::slice_fills::SliceError;
use super::slices;
use crate::app::cache::{Entry, Usability};
use crate::app::http::{ForwardReason, Response, Source};
use crate::app::route::RoutedRequest;
use crate::app::upstream::UpstreamError;

/// A request fails if this many versions of a large object in a row are gone before their first slice.
const MAX_VERSIONS: usize = 3;

enum OnDisk {
    /// It is sent straight from the file.
    Hit(Response),
    /// It has been read into memory, and may be stale.
    Entry(Arc<Entry>),
    Nothing,
}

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
        self.hit(&entry.filter(|entry| entry.content.slices.is_none())?, Source::Memory, self.request.routed.began)
    }

    /// Tries the other tiers, and then handles the request as a miss.
    pub(crate) async fn finish(&mut self, context: &RequestContext) -> Response {
        let response = self.find(context).await;
        if response.slices.is_some() { Box::pin(self.open_slices(response, context)).await } else { response }
    }

    /// Nothing has been sent yet, so if the object has changed, the client can still get the new one.
    async fn open_slices(&mut self, mut response: Response, context: &RequestContext) -> Response {
        let mut tries = 0;
        while let Some(slices) = response.slices.take() {
            tries += 1;
            let failed = |error| origin::error_response(&self.request.routed.request, error, ForwardReason::Uri);
            response = match slices::open(&self.request, slices, response, context).await {
                Ok(response) => response,
                Err(SliceError::Origin(error)) => failed(error),
                Err(_) if tries == MAX_VERSIONS => failed(UpstreamError::Broken),
                Err(SliceError::Changed) if tries == 1 => self.find(context).await,
                Err(_) => Miss::new(&mut self.request, None, context).respond(true).await,
            };
        }
        response
    }

    async fn find(&mut self, context: &RequestContext) -> Response {
        let CacheRequest { cache, routed, lookup } = &mut self.request;
        lookup.record_arrival();
        let in_memory = if std::mem::take(&mut self.is_absent_from_memory) { None } else { lookup.in_memory() };
        let is_hit_for_miss = in_memory.as_ref().is_none_or(|entry| !cache.tiers.is_unpurged(entry))
            && cache.hit_for_miss.renew(lookup.hit_for_miss_key().as_bytes(), routed.began);
        let found = match cache.coalescer.stale_entry_of_fill(&lookup.key) {
            _ if is_hit_for_miss => None,
            // The running fill has already looked in Redis, and passes on what it found there.
            Some(stale) => {
                let tier =
                    if cache.tiers.has_redis() || cache.tiers.disk().is_none() { Source::Redis } else { Source::Disk };
                let found = [(in_memory, Source::Memory), (stale, tier)].into_iter();
                let mut found = found.filter_map(|(entry, source)| Some((entry?, source)));
                found.find(|(entry, _)| lookup.may_use(entry) && cache.tiers.is_unpurged(entry))
            }
            // An entry in memory is at least as young as its file.
            None if cache.tiers.disk().is_none()
                || in_memory.as_ref().is_some_and(|it| cache.tiers.is_unpurged(it)) =>
            {
                lookup.youngest(in_memory).await
            }
            None => match Box::pin(self.read_disk()).await {
                OnDisk::Hit(response) => return response,
                OnDisk::Entry(entry) if self.request.lookup.is_fresh(&entry) => Some((entry, Source::Disk)),
                OnDisk::Entry(entry) => {
                    let in_redis = self.request.lookup.youngest(in_memory).await;
                    // The lookup in Redis may have found that the response varies by other headers now.
                    in_redis.or(Some((entry, Source::Disk)).filter(|(entry, _)| self.request.lookup.has_key_of(entry)))
                }
                OnDisk::Nothing => self.request.lookup.youngest(in_memory).await,
            },
        };
        if let Some(response) = found.as_ref().and_then(|(entry, source)| self.hit(entry, *source, Instant::now())) {
            return response;
        }
        let miss = Miss::new(&mut self.request, found.map(|(entry, _)| entry), context);
        // Boxed to keep this future small: a Redis hit should not have to allocate the state of a whole fetch.
        Box::pin(miss.respond(is_hit_for_miss)).await
    }

    async fn read_disk(&mut self) -> OnDisk {
        let CacheRequest { cache, routed, lookup } = &mut self.request;
        let Some(found) = lookup.useful_on_disk().await else { return OnDisk::Nothing };
        let may_stay_in_file = found.entry.content.template.is_none() && lookup.is_fresh(&found.entry);
        let promotes = cache.tiers.memory().wants(found.size());
        let loaded =
            if may_stay_in_file && !promotes { Err(Some(found)) } else { Box::pin(lookup.load(found, promotes)).await };
        match loaded {
            Ok(entry) => OnDisk::Entry(entry),
            Err(Some(found)) if may_stay_in_file => OnDisk::Hit(found.hit(&routed.request, Instant::now())),
            Err(_) => OnDisk::Nothing,
        }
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
            && request.may_fill()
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
