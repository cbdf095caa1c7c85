//! A request with a body: sent on as it comes, in constant memory.

use std::time::Duration;

use bytes::Bytes;
use pingora::ErrorType;
use pingora::protocols::http::ServerSession;

use crate::app::http::pages::Problem;
use crate::app::http::response::{ForwardReason, Response};
use crate::app::proxy::origin::{self, Purpose, RequestContext, SMALL_BODY};
use crate::app::proxy::pipeline::{BODY_TOO_LARGE, Deferred};
use crate::app::proxy::snapshot::ConfigSnapshot;
use crate::app::route::RoutedRequest;
use crate::app::upstream::{Exchange, UpstreamError};

/// An upload that takes longer is waiting for its client, and no longer counts as work in flight at the upstream.
const SLOW_UPLOAD: Duration = Duration::from_secs(1);

const STALLED: Problem = Problem::new(408, "The request's body paused for longer than body_timeout.");

enum Stop {
    Client(Problem),
    Origin(UpstreamError),
}

impl From<UpstreamError> for Stop {
    fn from(failure: UpstreamError) -> Self {
        Self::Origin(failure)
    }
}

pub async fn upload(
    site: &ConfigSnapshot,
    routed: &RoutedRequest<'_>,
    session: &mut ServerSession,
    waiting: Deferred<'_>,
    caller: &RequestContext,
) -> Response {
    if let Some(answer) = site.ask_fleet(routed, waiting).await.ok().or_else(|| site.lasting.cache.refusal(routed)) {
        return answer;
    }
    // A read's body could shape the response in a way that no key holds, so that response is never stored.
    let miss = if routed.request.is_read() { ForwardReason::Bypass } else { ForwardReason::Method };
    match forward(site, routed, session, miss, caller).await {
        Ok(answer) => answer,
        Err(Stop::Origin(failure)) => Response::failure(&routed.request, failure).with_status(miss.into()),
        Err(Stop::Client(problem)) => {
            session.set_keepalive(None);
            Response::refusal(problem)
        }
    }
}

async fn forward(
    site: &ConfigSnapshot,
    routed: &RoutedRequest<'_>,
    session: &mut ServerSession,
    miss: ForwardReason,
    caller: &RequestContext,
) -> Result<Response, Stop> {
    let request = &routed.request;
    if request.header("expect").is_some_and(|value| value.eq_ignore_ascii_case(b"100-continue")) {
        // Pingora would take this for an answer that comes before the body's end, and close afterwards.
        session.set_close_on_response_before_downstream_finish(false);
        session.write_continue_response().await.map_err(client_fault)?;
        session.set_close_on_response_before_downstream_finish(true);
    }
    // A small body is read first, so that a slow client holds nothing of the upstream's.
    let (mut body, mut small) =
        (Incoming { session, timeout: site.config.client.body_timeout, has_ended: false }, Vec::new());
    while request.length().is_some_and(|length| length <= SMALL_BODY as u64) && !body.has_ended {
        small.extend_from_slice(&body.next().await?);
    }
    let attempt = site.lasting.cache.attempt();
    let head = origin::head(routed, Purpose::Pass, caller)?;
    let mut exchange = Box::new(origin::upstream(routed)?.open(head, caller.client(routed)).await?);
    let sent = send_body(body, &mut exchange, small.into(), site.max_body_size(routed), caller).await?;
    if sent != Sent::Answered {
        // From here on the client may hang up: the response is still read, for the purges that it asks for.
        exchange.session.read_response().await.map_err(UpstreamError::from)?;
        origin::reach_final(&mut exchange, caller).await?;
    }
    Ok(site.settle(routed, miss, attempt, exchange, sent != Sent::Whole).await?)
}

#[derive(PartialEq)]
enum Sent {
    Whole,
    /// The origin stopped reading. It may have said why.
    Refused,
    /// The origin's final head came first.
    Answered,
}

/// A request's body. Over HTTP/2 Pingora gives it no timeout, and never calls one done that ends in trailers.
struct Incoming<'a> {
    session: &'a mut ServerSession,
    timeout: Duration,
    has_ended: bool,
}

impl Incoming<'_> {
    /// Cancelling this loses nothing.
    async fn next(&mut self) -> Result<Bytes, Stop> {
        let reading = pingora::prelude::timeout(self.timeout, self.session.read_request_body());
        let piece = reading.await.map_err(|_| Stop::Client(STALLED))?.map_err(client_fault)?;
        self.has_ended = piece.is_none() || self.session.is_body_done();
        Ok(piece.unwrap_or_default())
    }
}

async fn send_body(
    mut body: Incoming<'_>,
    exchange: &mut Exchange,
    mut piece: Bytes,
    limit: u64,
    caller: &RequestContext,
) -> Result<Sent, Stop> {
    let mut slow = std::pin::pin!(futures::FutureExt::fuse(tokio::time::sleep(SLOW_UPLOAD)));
    loop {
        if body.session.body_bytes_read() as u64 > limit {
            return Err(Stop::Client(BODY_TOO_LARGE));
        }
        let bytes = std::mem::take(&mut piece);
        if !bytes.is_empty()
            && let Err(error) = exchange.session.write_body(&bytes).await
        {
            return if UpstreamError::from(error) == UpstreamError::TimedOut {
                Err(UpstreamError::TimedOut.into())
            } else {
                Ok(Sent::Refused)
            };
        }
        if body.has_ended {
            return Ok(exchange.session.finish_body().await.map_or(Sent::Refused, |_| Sent::Whole));
        }
        tokio::select! {
            biased;
            head = exchange.session.read_response() => {
                head.map_err(UpstreamError::from)?;
                if origin::is_final(exchange, caller)? {
                    return Ok(Sent::Answered);
                }
            }
            () = &mut slow => exchange.release_permit(),
            read = body.next() => piece = read?,
        }
    }
}

#[expect(clippy::boxed_local, reason = "Pingora's errors come boxed")]
fn client_fault(error: Box<pingora::Error>) -> Stop {
    Stop::Client(match error.etype() {
        ErrorType::ReadTimedout => STALLED,
        _ => Problem::new(400, "The request's body is malformed or cut short."),
    })
}
