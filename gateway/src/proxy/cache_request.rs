//! A GET or HEAD that may be answered from the cache, and whose response may be stored.

use std::sync::Arc;

use super::conversion;
use super::read_through::ReadThroughCache;
use super::unstored::Unstored;
use crate::app::cache::Lookup;
use crate::app::http::slices::SLICE_SIZE;
use crate::app::http::{ForwardReason, conditions};
use crate::app::route::RoutedRequest;

pub(super) struct CacheRequest<'a> {
    pub cache: &'a Arc<ReadThroughCache>,
    pub routed: &'a RoutedRequest<'a>,
    pub lookup: Lookup<'a>,
}

impl<'a> CacheRequest<'a> {
    /// The error says why the request bypasses the cache.
    pub(super) fn new(cache: &'a Arc<ReadThroughCache>, routed: &'a RoutedRequest<'a>) -> Result<Self, ForwardReason> {
        let RoutedRequest { request, route, began, .. } = routed;
        // A GET that changes something has to reach the origin.
        match route.cache_policy.bypass_reason(request).or_else(|| routed.purge_host().map(|_| ForwardReason::Bypass)) {
            Some(reason) => Err(reason),
            None => Ok(Self { cache, routed, lookup: Lookup::new(&cache.tiers, &route.cache_policy, request, *began) }),
        }
    }

    /// Counts a response that was not stored, and remembers why.
    pub(super) fn record_unstored(&self, reason: &'static str, status: u16) {
        self.routed.route.metrics.not_stored(reason);
        self.cache.unstored.record(self.lookup.key.url(), Unstored { reason, status, at: self.routed.began });
    }

    /// Whether it may start a fill. See [`conversion::may_fetch_whole`].
    pub(super) fn may_fill(&self) -> bool {
        let (request, max_object_size) = (&self.routed.request, self.cache.tiers.max_object_size());
        conversion::may_fetch_whole(request, self.lookup.credentials, max_object_size) || self.first_slice().is_some()
    }

    /// For a range request on a node with a disk, the slice that a fill asks for, in case the object is large.
    pub(super) fn first_slice(&self) -> Option<u64> {
        let request = &self.routed.request;
        let is_range =
            self.cache.tiers.disk().is_some() && request.method == "GET" && request.header("range").is_some();
        (is_range && !conversion::is_signed(request))
            .then(|| conditions::range_start(request).unwrap_or(0) / SLICE_SIZE)
    }
}
