//! Sends a request to the route's upstream, and reads up to the head of its final response.

mod context;
mod request;
mod response;

use std::time::Instant;

pub(crate) use self::context::RequestContext;
pub(crate) use self::request::{Purpose, build_request};
pub(crate) use self::response::ResponseBuilder;
use crate::app::cache::groups;
use crate::app::http::pages::Problem;
use crate::app::http::{Body, ForwardReason, Request, Response, ResponseHead, Source, esi};
use crate::app::route::RoutedRequest;
use crate::app::upstream::{ExchangeError, OutboundRequest, OwnedHead, UpstreamError};

/// Interim responses are passed on to the client (RFC 9110 §15.2).
pub(super) async fn send(
    routed: &RoutedRequest<'_>,
    outbound: &mut OutboundRequest,
    context: &RequestContext,
) -> Result<(OwnedHead, Body), ExchangeError> {
    let upstream = routed.route.upstream.as_ref().ok_or(ExchangeError::Origin(UpstreamError::Unreachable))?;
    let on_interim = |interim: &OwnedHead| context.send_interim(&interim.head());
    let began = context.is_logged().then(Instant::now);
    let sent = upstream.send(outbound, context.client(&routed.request), &on_interim).await;
    if let Some(visit) = began.and_then(|began| Some((outbound.server_address()?, began.elapsed()))) {
        context.trace().upstream.get_or_init(|| visit);
    }
    let (mut head, mut body) = sent?;
    if routed.route.config.esi {
        head.rename(&[esi::CONTROL]);
        if is_part_of_page(&head.head()) && outbound.is_repeatable() {
            drop(body);
            outbound.remove("range");
            (head, body) = Box::pin(upstream.send(outbound, context.client(&routed.request), &on_interim)).await?;
            head.rename(&[esi::CONTROL]);
        }
    }
    if routed.route.config.room.is_some() {
        context.keep_room_header(&head.head());
    } else if routed.request.is_write() && head.head().header("levee-room").is_some() {
        routed.route.metrics.warn(format_args!("Levee-Room has no effect, because this route has no `room`"));
    }
    if routed.route.hides_tags {
        head.rename(&groups::TAG_HEADERS);
    }
    Ok((head, body))
}

/// A range of a page that has ESI tags is no range of the assembled page, and would show the tags.
fn is_part_of_page(head: &ResponseHead<'_>) -> bool {
    head.status == 206 && (esi::is_page(head) || head.media_type() == Some("multipart/byteranges"))
}

/// What the client gets when the origin gave no response.
pub(crate) fn error_response(request: &Request<'_>, error: UpstreamError, reason: ForwardReason) -> Response {
    let failure = |status, cause| Response::new(Problem::new(status, cause).prepare(), Source::Error);
    match error {
        UpstreamError::Busy => Response::busy(request),
        UpstreamError::Unreachable => failure(502, "The origin cannot be reached."),
        UpstreamError::Broken => failure(502, "The origin's response was malformed or cut short."),
        UpstreamError::TimedOut => failure(504, "The origin did not answer in time."),
    }
    .with_cache_status(reason)
}
