//! Streams a request's body to the origin, in constant memory.

use std::time::Duration;

use bytes::Bytes;
use pingora::ErrorType;
use pingora::protocols::http::ServerSession;

use crate::app::downstream::check::BODY_TOO_LARGE;
use crate::app::http::pages::Problem;
use crate::app::http::{ForwardReason, Response, SMALL_BODY};
use crate::app::proxy::origin::{self, RequestContext};
use crate::app::proxy::{Deferred, PassThrough, Pipeline};
use crate::app::upstream::{Exchange, UpstreamError};

/// An upload that takes longer is waiting for its client, so it stops counting against the upstream's `max_in_flight`.
const SLOW_UPLOAD: Duration = Duration::from_secs(1);

const STALLED: Problem = Problem::new(408, "The request's body paused for longer than body_timeout.");

enum UploadError {
    Client(Problem),
    Origin(UpstreamError),
}

impl From<UpstreamError> for UploadError {
    fn from(error: UpstreamError) -> Self {
        Self::Origin(error)
    }
}

pub(super) async fn upload(
    pipeline: &Pipeline<'_>,
    session: &mut ServerSession,
    deferred: Deferred<'_>,
    context: &RequestContext,
) -> Response {
    if let Some(response) = pipeline.check_fleet_limits(deferred).await.ok().or_else(|| pipeline.guard_refusal()) {
        return response;
    }
    let request = &pipeline.routed.request;
    // The response to a GET with a body is never stored, because the body is not part of the cache key.
    let reason = if request.is_read() { ForwardReason::Bypass } else { ForwardReason::Method };
    match forward(pipeline, session, reason, context).await {
        Ok(response) => response,
        Err(UploadError::Origin(error)) => origin::error_response(request, error, reason),
        Err(UploadError::Client(problem)) => {
            session.set_keepalive(None);
            Response::refusal(problem)
        }
    }
}

async fn forward(
    pipeline: &Pipeline<'_>,
    session: &mut ServerSession,
    reason: ForwardReason,
    context: &RequestContext,
) -> Result<Response, UploadError> {
    let request = &pipeline.routed.request;
    if request.header("expect").is_some_and(|value| value.eq_ignore_ascii_case(b"100-continue")) {
        // Otherwise Pingora would treat the 100 as an early final response, and close the connection afterwards.
        session.set_close_on_response_before_downstream_finish(false);
        session.write_continue_response().await.map_err(client_error)?;
        session.set_close_on_response_before_downstream_finish(true);
    }
    // Read a small body whole before connecting, so that a slow client does not occupy the upstream.
    let mut body = RequestBody { session, timeout: pipeline.client_config().body_timeout, has_ended: false };
    let mut buffered = Vec::new();
    while request.length().is_some_and(|length| length <= SMALL_BODY as u64) && !body.has_ended {
        buffered.extend_from_slice(&body.next_chunk().await?);
    }
    let pass_through = PassThrough::new(pipeline, reason);
    let mut exchange = origin::send_head(&pipeline.routed, context).await?;
    let end = send_body(body, &mut exchange, buffered.into(), pipeline.max_body_size(), context).await?;
    if end != UploadEnd::EarlyResponse {
        // The response is read even if the client disconnects now, because it may ask for purges.
        exchange.read_head().await?;
        origin::read_final_head(&mut exchange, context).await?;
    }
    Ok(pass_through.finish(exchange, end != UploadEnd::Complete).await?)
}

#[derive(PartialEq)]
enum UploadEnd {
    Complete,
    /// The origin stopped reading. It may still have sent a response that says why.
    WriteFailed,
    /// The origin's final response head arrived before the body had been sent.
    EarlyResponse,
}

/// Fills two gaps in Pingora's HTTP/2 sessions: they have no read timeout, and `is_body_done` stays false for a body
/// that ends in trailers.
struct RequestBody<'a> {
    session: &'a mut ServerSession,
    timeout: Duration,
    has_ended: bool,
}

impl RequestBody<'_> {
    /// Cancel-safe.
    async fn next_chunk(&mut self) -> Result<Bytes, UploadError> {
        let reading = pingora::prelude::timeout(self.timeout, self.session.read_request_body());
        let chunk = reading.await.map_err(|_| UploadError::Client(STALLED))?.map_err(client_error)?;
        self.has_ended = chunk.is_none() || self.session.is_body_done();
        Ok(chunk.unwrap_or_default())
    }
}

/// Sends `chunk` and then the remainder of `body`, while watching for an early response.
async fn send_body(
    mut body: RequestBody<'_>,
    exchange: &mut Exchange,
    mut chunk: Bytes,
    limit: u64,
    context: &RequestContext,
) -> Result<UploadEnd, UploadError> {
    let mut slow = std::pin::pin!(futures::FutureExt::fuse(tokio::time::sleep(SLOW_UPLOAD)));
    loop {
        if body.session.body_bytes_read() as u64 > limit {
            return Err(UploadError::Client(BODY_TOO_LARGE));
        }
        let bytes = std::mem::take(&mut chunk);
        if !bytes.is_empty()
            && let Err(error) = exchange.write_body(&bytes).await
        {
            return if error == UpstreamError::TimedOut { Err(error.into()) } else { Ok(UploadEnd::WriteFailed) };
        }
        if body.has_ended {
            return Ok(exchange.finish_body().await.map_or(UploadEnd::WriteFailed, |()| UploadEnd::Complete));
        }
        tokio::select! {
            biased;
            head = exchange.read_head() => {
                head?;
                if origin::is_final(exchange, context)? {
                    return Ok(UploadEnd::EarlyResponse);
                }
            }
            () = &mut slow => exchange.release_permit(),
            read = body.next_chunk() => chunk = read?,
        }
    }
}

#[expect(clippy::boxed_local, reason = "Pingora's errors come boxed")]
fn client_error(error: Box<pingora::Error>) -> UploadError {
    UploadError::Client(match error.etype() {
        ErrorType::ReadTimedout => STALLED,
        _ => Problem::new(400, "The request's body is malformed or cut short."),
    })
}
