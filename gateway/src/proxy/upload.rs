//! Gets a request's body ready for the origin. A small one is read whole first, so that a slow client does not occupy
//! the origin. Any other is streamed, in constant memory.

use std::future::poll_fn;
use std::task::{Poll, ready};
use std::time::Duration;

use bytes::Bytes;

use super::origin::RequestContext;
use super::pipeline::Pipeline;
use crate::app::http::pages::Problem;
use crate::app::http::{Body, BodyError, LimitedBody, RequestBody, ResponseHead, SMALL_BODY, Timer};

pub(crate) const BODY_TOO_LARGE: Problem = Problem::new(413, "The request's body is larger than max_body_size.");
/// How long to wait for the end of a body of unknown length. If it comes, the origin gets `Content-Length`, without
/// which WSGI and FastCGI applications read no body.
const UNKNOWN_LENGTH_WAIT: Duration = Duration::from_secs(1);

pub(super) async fn prepare(
    pipeline: &Pipeline<'_>,
    body: RequestBody,
    context: &RequestContext,
) -> Result<RequestBody, BodyError> {
    let request = &pipeline.routed.request;
    let (mut body, length) = match body {
        RequestBody::None if matches!(request.method, "POST" | "PUT" | "PATCH") || request.length().is_some() => {
            return Ok(RequestBody::Whole(Bytes::new()));
        }
        RequestBody::Stream { body, length: None } => (LimitedBody::wrap(body, pipeline.max_body_size()), None),
        RequestBody::Stream { body, length: Some(length) } if length <= SMALL_BODY as u64 => (body, Some(length)),
        other => return Ok(other),
    };
    context.send_interim(&ResponseHead::new(100, &[]));
    let body_timeout = pipeline.client_config().body_timeout;
    let whole = match length {
        Some(_) => read_small(&mut body, body_timeout).await?,
        // An HTTP/2 origin needs no length, and a gRPC client may be waiting for an answer before it sends more.
        None if pipeline.has_h2_upstream() => body.collect(Duration::ZERO).await?,
        None => body.collect(UNKNOWN_LENGTH_WAIT.min(body_timeout)).await?,
    };
    Ok(whole.map_or(RequestBody::Stream { body, length: None }, RequestBody::Whole))
}

/// `None` if the body ends in trailers. It fails if it pauses for `timeout`.
async fn read_small(body: &mut Body, timeout: Duration) -> Result<Option<Bytes>, BodyError> {
    let mut timer = Timer::default();
    poll_fn(|cx| {
        let before = body.collected();
        if let Poll::Ready(whole) = body.poll_collect(cx) {
            return Poll::Ready(whole);
        }
        if body.collected() > before {
            timer.reset();
        }
        ready!(timer.poll_elapsed(cx, timeout));
        Poll::Ready(Err(BodyError::TimedOut))
    })
    .await
}

/// What the client is told when its body has failed.
pub(super) fn problem(error: BodyError) -> Problem {
    match error {
        BodyError::TimedOut => Problem::new(408, "The request's body paused for longer than body_timeout."),
        BodyError::Broken => Problem::new(400, "The request's body is malformed or cut short."),
        BodyError::TooLarge => BODY_TOO_LARGE,
    }
}
