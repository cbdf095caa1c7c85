//! A response from the origin whose head has arrived, and the decision whether to store it.

use std::time::{Instant, SystemTime};

use levee_shared::Group;

use super::cache_request::CacheRequest;
use super::origin::{self, RequestContext};
use super::{conversion, doubts};
use crate::app::cache::FetchStart;
use crate::app::cache::storability::{self, FetchContext, JITTER, Storable};
use crate::app::http::slices::Slices;
use crate::app::http::{Body, ResponseHead, esi};
use crate::app::route::RoutedRequest;
use crate::app::upstream::{OutboundRequest, OwnedHead, UpstreamError};

pub(super) struct OriginResponse {
    pub head: OwnedHead,
    start: FetchStart,
    received: Instant,
}

/// A response was admitted to the cache. This is all that its entry needs besides the head and the body.
#[derive(Clone)]
pub(super) struct Admitted {
    pub storable: Storable,
    pub groups: Vec<Group>,
    /// Its body is too large for an entry, and goes to the disk in slices.
    pub is_sliced: bool,
    pub start: FetchStart,
    pub received: Instant,
}

impl OriginResponse {
    pub(super) async fn fetch(
        routed: &RoutedRequest<'_>,
        start: FetchStart,
        mut outbound: OutboundRequest,
        context: &RequestContext,
    ) -> Result<(Self, Body), UpstreamError> {
        let (head, body) = origin::send(routed, &mut outbound, context).await?;
        Ok((Self { head, start, received: Instant::now() }, body))
    }

    /// Decides whether a response with this head may be stored. The error is the reason why not.
    pub(super) fn admit(&self, request: &CacheRequest<'_>, head: &ResponseHead<'_>) -> Result<Admitted, &'static str> {
        doubts::of_read(request.routed, head);
        let mut storable = storability::decide(head, &request.routed.route.cache_policy, || FetchContext {
            credentials: request.lookup.credentials,
            delay: self.received - self.start.began,
            at: SystemTime::now(),
            jitter: rand::random_range(0.0..JITTER),
        })?;
        if request.routed.route.cache_policy.cookies.changes_key(&request.routed.request, head) {
            return Err("key_cookie");
        }
        let is_sliced = head.length().is_some_and(|length| length > request.cache.tiers.max_object_size() as u64);
        let may_have_tags = || request.routed.route.config.esi && esi::may_have_tags(head);
        // A 304 only renews an entry that is in slices already.
        let is_signed = || self.head.status != 304 && conversion::is_signed(&request.routed.request);
        if is_sliced && (request.cache.tiers.disk().is_none() || !Slices::suit(head) || may_have_tags() || is_signed())
        {
            return Err("too_large");
        }
        doubts::of_variants(request.routed, &storable.vary);
        request.lookup.key.share_coding(&mut storable.vary, head, &request.routed.request);
        let groups = request.routed.entry_groups(head)?;
        Ok(Admitted { storable, groups, is_sliced, start: self.start, received: self.received })
    }
}
