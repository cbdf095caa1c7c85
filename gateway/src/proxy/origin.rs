//! Sends a request to the route's upstream, and reads up to the head of its final response.

mod context;
mod request;
mod response;

use std::sync::Arc;
use std::time::Duration;

use self::context::MAX_INTERIM_RESPONSES;
pub(crate) use self::context::RequestContext;
pub(crate) use self::request::{Purpose, build_request};
pub(crate) use self::response::{ResponseBuilder, relay};
use crate::app::http::pages::{self, Problem};
use crate::app::http::{ForwardReason, PreparedResponse, Request, Response, Source};
use crate::app::route::RoutedRequest;
use crate::app::upstream::{Exchange, OutboundRequest, Upstream, UpstreamError};

/// Sends a request without a body.
pub(crate) async fn send(
    routed: &RoutedRequest<'_>,
    outbound: OutboundRequest,
    context: &RequestContext,
) -> Result<Box<Exchange>, UpstreamError> {
    let mut exchange = Box::new(upstream(routed)?.send(outbound, context.client(&routed.request)).await?);
    read_final_head(&mut exchange, context).await?;
    Ok(exchange)
}

/// Sends only the head of a request. The caller sends the body and reads the response.
pub(crate) async fn send_head(
    routed: &RoutedRequest<'_>,
    context: &RequestContext,
) -> Result<Box<Exchange>, UpstreamError> {
    let outbound = build_request(routed, Purpose::PassThrough, context)?;
    Ok(Box::new(upstream(routed)?.send_head(outbound, context.client(&routed.request)).await?))
}

fn upstream<'a>(routed: &RoutedRequest<'a>) -> Result<&'a Arc<Upstream>, UpstreamError> {
    routed.route.upstream.as_ref().ok_or(UpstreamError::Unreachable)
}

/// Reads past interim (1xx) responses. The exchange must already have read its first head.
pub(crate) async fn read_final_head(exchange: &mut Exchange, context: &RequestContext) -> Result<(), UpstreamError> {
    for _ in 0..=MAX_INTERIM_RESPONSES {
        if is_final(exchange, context)? {
            return Ok(());
        }
        exchange.read_head().await?;
    }
    Err(UpstreamError::Broken)
}

/// Whether the head that was just read is the final one. An interim one is passed on to the client (RFC 9110 §15.2).
pub(crate) fn is_final(exchange: &Exchange, context: &RequestContext) -> Result<bool, UpstreamError> {
    match exchange.status()? {
        101 | 200.. => return Ok(true),
        // Levee has already answered the client's `Expect: 100-continue` itself.
        100 => {}
        _ => context.send_interim(PreparedResponse::without_body(&exchange.head()?, None)),
    }
    Ok(false)
}

/// What the client gets when the origin gave no response.
pub(crate) fn error_response(request: &Request<'_>, error: UpstreamError, reason: ForwardReason) -> Response {
    let failure = |status, cause| Response::new(Problem::new(status, cause).prepare(), Source::Error);
    match error {
        UpstreamError::Busy => {
            Response::new(pages::busy(request), Source::Limited).with_retry_after(Duration::from_secs(3))
        }
        UpstreamError::Unreachable => failure(502, "The origin cannot be reached."),
        UpstreamError::Broken => failure(502, "The origin's response was malformed or cut short."),
        UpstreamError::TimedOut => failure(504, "The origin did not answer in time."),
    }
    .with_cache_status(reason)
}
