//! Takes a request from its parsed head to its response, whichever way it came in.
//!
//! [`start`] answers everything that needs no I/O, without a future. Any other request goes on to [`finish`]. The end of a
//! response may still be queued in the sink after either, and the caller flushes it.

use std::future::poll_fn;
use std::pin::pin;
use std::task::{Context, Poll};
use std::time::Instant;

use super::sink::Sink;
use crate::app::http::{Body, BodyError, Frame, Request, RequestBody, Response, Source, Summary};
use crate::app::proxy::{self, BODY_TOO_LARGE, ConfigSnapshot, Deferred, Pipeline, RequestContext};
use crate::app::upstream::ConnectionId;

/// The status in the log and the metrics for a client that hung up before its response, as in nginx.
const CLIENT_CLOSED_REQUEST: u16 = 499;

/// For a request that is answered before routing.
pub(super) fn answer_unrouted(
    snapshot: &ConfigSnapshot,
    request: Request<'_>,
    response: Response,
    sink: &mut impl Sink,
) {
    send_whole(&Pipeline::unrouted(snapshot, request, Instant::now()), &response, None, sink);
}

/// Returns `None` if the request has been answered. `body_length` is zero if it is unknown.
pub(super) fn start<'a>(pipeline: &'a Pipeline<'a>, body_length: u64, sink: &mut impl Sink) -> Option<Deferred<'a>> {
    let is_too_large = body_length > 0 && body_length > pipeline.max_body_size();
    match if is_too_large { Ok(Response::refusal(BODY_TOO_LARGE)) } else { pipeline.try_ready() } {
        Ok(mut response) => {
            let context = pipeline.needs_context().then(|| RequestContext::background(&pipeline.routed.request));
            pipeline.finalize(&mut response, context.as_ref());
            send_whole(pipeline, &response, context.as_ref(), sink);
            None
        }
        Err(deferred) => Some(deferred),
    }
}

/// Returns false if the client hung up before the response's head.
pub(super) async fn finish<'a>(
    pipeline: &'a Pipeline<'a>,
    deferred: Deferred<'a>,
    body: RequestBody,
    connection: ConnectionId,
    sink: &mut impl Sink,
) -> bool {
    let context =
        RequestContext::new(&pipeline.routed.request, Some(connection), pipeline.client_config().body_timeout);
    if pipeline.snapshot.shared.observer.has_access_log() {
        context.mark_logged();
    }
    let mut has_hung_up = false;
    let response = {
        let mut responding = pin!(proxy::respond(pipeline, deferred, body, &context));
        poll_fn(|cx| {
            let response = responding.as_mut().poll(cx);
            while let Some(interim) = context.next_interim(cx) {
                // `h2` would send it even on a stream that the client has reset, which RFC 9113 §5.1 forbids.
                if sink.poll_closed(cx).is_pending() {
                    sink.send_interim(&interim);
                }
            }
            if response.is_pending()
                && (matches!(sink.poll_flush(cx), Poll::Ready(Err(_))) | sink.poll_closed(cx).is_ready())
            {
                has_hung_up = true;
                if pipeline.is_cancellable() {
                    return Poll::Ready(None);
                }
            }
            response.map(Some)
        })
        .await
    };
    let Some(mut response) = response else {
        pipeline.record(
            Summary { source: Source::Origin, status: CLIENT_CLOSED_REQUEST, reason: None },
            0,
            sink.protocol(),
            Some(&context),
        );
        sink.abort();
        return false;
    };
    pipeline.finalize(&mut response, Some(&context));
    if let Some(body) = response.stream.take() {
        sink.send_head(pipeline, &response);
        // Drop the response first. It is not needed while a slow client reads the body.
        let summary = response.summary();
        drop(response);
        let mut transfer = Transfer { body: *body, sent: 0 };
        if poll_fn(|cx| transfer.poll(cx, sink)).await.is_err() {
            sink.abort();
        }
        pipeline.record(summary, transfer.sent, sink.protocol(), Some(&context));
    } else {
        send_whole(pipeline, &response, Some(&context), sink);
    }
    !has_hung_up
}

fn send_whole(pipeline: &Pipeline<'_>, response: &Response, context: Option<&RequestContext>, sink: &mut impl Sink) {
    let bytes = response.body_range(pipeline.routed.request.method).len() as u64;
    pipeline.record(response.summary(), bytes, sink.protocol(), context);
    sink.send_whole(pipeline, response);
}

/// A streamed body on its way to the client.
struct Transfer {
    body: Body,
    sent: u64,
}

impl Transfer {
    /// Ready once the whole body is queued in the sink.
    fn poll(&mut self, cx: &mut Context<'_>, sink: &mut impl Sink) -> Poll<Result<(), BodyError>> {
        loop {
            if sink.takes_files()
                && let Some(span) = self.body.file_span(cx)
            {
                let Poll::Ready(count) = sink.poll_send_file(cx, &span)? else {
                    return sink.poll_closed(cx).map(|()| Err(BodyError::Broken));
                };
                self.body.skip(count);
                self.sent += count;
                continue;
            }
            let mut is_waiting_for_body = false;
            while sink.has_room() && !is_waiting_for_body {
                let Poll::Ready(frame) = self.body.poll_frame(cx)? else {
                    is_waiting_for_body = true;
                    continue;
                };
                if let Some(Frame::Data(data)) = &frame {
                    self.sent += data.len() as u64;
                }
                let has_ended = frame.is_none();
                sink.push(frame);
                if has_ended {
                    return Poll::Ready(Ok(()));
                }
            }
            if sink.poll_flush(cx)?.is_ready() && !is_waiting_for_body {
                continue;
            }
            if sink.poll_closed(cx).is_ready() {
                return Poll::Ready(Err(BodyError::Broken));
            }
            return if is_waiting_for_body { Poll::Pending } else { self.body.poll_blocked(cx).map(Err) };
        }
    }
}
