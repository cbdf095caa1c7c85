//! Large objects. Their entry has only the head, and the body is put together from slices as a client reads it.
//!
//! Each slice comes from the disk, from a fetch that is under way (`slice_fills`), or from a new one (`object`). An origin's
//! response may have more than one slice, and is then read for as long as somebody follows it (`run`).

mod body;
mod object;
mod run;

use std::sync::Arc;

use self::body::SlicedBody;
use self::object::Object;
pub(super) use self::run::Run;
use super::cache_request::CacheRequest;
use super::conversion;
use super::origin::RequestContext;
use super::slice_fills::SliceError;
use crate::app::http::slices::Slices;
use crate::app::http::{Body, CacheStatus, Forward, ForwardReason, Response, Source};

/// For `Cache-Status`, only this many of a response's slices are looked for.
const MAX_CHECKED: usize = 4096;

/// Gives `response` its body. It waits until the first slice has begun, so that a failure can still change the response.
pub(super) async fn open(
    request: &CacheRequest<'_>,
    slices: Arc<Slices>,
    mut response: Response,
    context: &RequestContext,
) -> Result<Response, SliceError> {
    let (client, wanted) = (&request.routed.request, response.wanted_bytes(request.routed.request.method));
    let Some(disk) = request.cache.tiers.disk().filter(|_| !wanted.is_empty()) else { return Ok(response) };
    let is_stored = Slices::covering(&wanted).take(MAX_CHECKED).all(|index| disk.has_slice(&slices, index));
    if !is_stored && (conversion::is_signed(client) || request.lookup.cache_control.only_if_cached) {
        return Err(SliceError::Refused);
    }
    let object = Arc::new(Object::new(request, disk.clone(), slices, context));
    let (first, source) = object.open(wanted.clone()).await?;
    if let CacheStatus::Hit { ttl, .. } = response.cache_status {
        let collapsed = source == Source::Collapsed;
        (response.source, response.cache_status) = match source {
            Source::Disk if is_stored || disk.is_loading() => (source, CacheStatus::Hit { detail: "disk", ttl }),
            _ => (
                if collapsed { source } else { Source::Origin },
                Forward { stored: !collapsed, collapsed, ..ForwardReason::Uri.unstored("slices") }.into(),
            ),
        };
    }
    response.stream = Some(Box::new(Body::new(Box::new(SlicedBody::new(object, wanted, first)))));
    Ok(response)
}
