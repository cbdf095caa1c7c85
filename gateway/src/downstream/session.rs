//! Serves a request through a Pingora session: every HTTP/2 request, and any HTTP/1 request that is not plain.

mod relay;
mod tunnel;
mod upload;

use std::time::Instant;

use bytes::Bytes;
use http::Version;
use httparse::Header;
use pingora::http::RequestHeader;
use pingora::protocols::http::ServerSession;

pub(crate) use self::relay::send_response;
use super::check::{self, BODY_TOO_LARGE, HEADERS_TOO_LARGE, MAX_HEADERS, TOO_MANY_HEADERS};
use super::peer::Peer;
use crate::app::http::pages::Problem;
use crate::app::http::{Request, Response, fields};
use crate::app::proxy::origin::RequestContext;
use crate::app::proxy::{ClientConfig, ConfigSnapshot, PendingResponse, Pipeline, ResponseEvent};
use crate::app::route::RoutedRequest;

pub enum Served {
    Sent,
    /// A complete HTTP/1 response for the caller to finish and write, because Pingora would overwrite its `Date`.
    /// `head` lacks the `Connection` header and the final blank line.
    Unsent {
        head: Vec<u8>,
        body: Bytes,
    },
    /// The connection must be closed.
    Broken,
}

/// Answers the request whose head the session has read.
pub(crate) async fn serve(
    snapshot: &ConfigSnapshot,
    session: &mut ServerSession,
    peer: Peer,
    began: Instant,
) -> Served {
    set_timeouts(snapshot, session);
    let head = session.req_header().clone();
    let has_body = !session.is_body_empty();
    let headers = headers(&head, has_body);
    let host = head.uri.authority().map(|authority| authority.as_str());
    let host = host.or_else(|| str::from_utf8(fields::lines(&headers, "host").next()?).ok());
    let host = host.unwrap_or(if head.version == Version::HTTP_10 { "localhost" } else { "" });
    let request = peer.request(head.method.as_str(), host, target(&head), &headers);

    let (pipeline, mut response, request_id);
    match check_head(&snapshot.config.client, &head, &request) {
        Err(problem) => {
            session.set_keepalive(None);
            pipeline = Pipeline::unrouted(snapshot, request, began);
            (response, request_id) = (Response::refusal(problem), None);
        }
        Ok(()) => {
            pipeline = Pipeline::new(snapshot, request, began);
            (response, request_id) = respond(&pipeline, session, peer, has_body).await;
        }
    }
    pipeline.finalize(&mut response);
    if response.stream.is_some() || session.is_http2() {
        return send_response(&pipeline, session, response, request_id.as_deref()).await;
    }
    let (mut head, body) = (Vec::new(), response.prepared.body.slice(response.body_range(request.method)));
    pipeline.write_head(&response, &mut head);
    pipeline.record(&response, body.len() as u64, request_id.as_deref());
    Served::Unsent { head, body }
}

pub fn set_timeouts(snapshot: &ConfigSnapshot, session: &mut ServerSession) {
    let limits = &snapshot.config.client;
    session.set_read_timeout(Some(limits.body_timeout));
    session.set_total_drain_timeout(Some(limits.body_timeout));
    session.set_write_timeout(Some(limits.send_timeout));
}

/// Also returns the request's id, if it needed one.
async fn respond(
    pipeline: &Pipeline<'_>,
    session: &mut ServerSession,
    peer: Peer,
    has_body: bool,
) -> (Response, Option<String>) {
    let RoutedRequest { request, route, .. } = &pipeline.routed;
    if request.length().is_some_and(|length| length > pipeline.max_body_size()) {
        return (Response::refusal(BODY_TOO_LARGE), None);
    }
    let deferred = match pipeline.try_ready() {
        Ok(response) => return (response, None),
        Err(deferred) => deferred,
    };
    if has_body && route.upstream.is_some() {
        let context = RequestContext::new(request, peer.connection);
        return (Box::pin(upload::upload(pipeline, session, deferred, &context)).await, Some(context.request_id));
    }
    let mut pending = PendingResponse::new(pipeline, deferred, peer.connection);
    loop {
        match pending.next().await {
            ResponseEvent::Final(response) => return (response, Some(pending.request_id)),
            ResponseEvent::Interim(_) if session.req_header().version != Version::HTTP_11 => {}
            // Go on even if the client has disconnected: a write must still get as far as its purges.
            ResponseEvent::Interim(interim) => {
                relay::send_head(pipeline.client_config(), session, relay::parse_head(interim.status, &interim.head))
                    .await;
            }
        }
    }
}

/// The request's end-to-end headers, and those that say how it is framed.
fn headers(head: &RequestHeader, has_body: bool) -> Vec<Header<'_>> {
    let mut headers = fields::of_map(&head.headers, head.case_header_iter().map(|(name, _)| name.as_slice()));
    fields::drop_connection_options(&mut headers);
    // Allow only WebSocket upgrades. A tunnel for another protocol, such as h2c, could carry requests past the routes.
    let is_websocket = head.version == Version::HTTP_11 && head.method == "GET" && !has_body;
    headers.retain(|header| {
        !header.name.eq_ignore_ascii_case("upgrade") || is_websocket && header.value.eq_ignore_ascii_case(b"websocket")
    });
    if has_body && head.version == Version::HTTP_2 && !head.headers.contains_key("content-length") {
        headers.push(Header { name: "transfer-encoding", value: b"chunked" });
    }
    headers
}

/// The path and query, even if the target was sent as an absolute URL.
fn target(head: &RequestHeader) -> &str {
    let as_sent = str::from_utf8(head.raw_path()).unwrap_or_default();
    // Pingora leaves an absolute URL's authority out of an HTTP/1 `uri`, having checked that it agrees with `Host`.
    let is_url =
        head.uri.authority().is_some() || ["http://", "https://"].iter().any(|s| fields::has_prefix(as_sent, s));
    head.uri.path_and_query().filter(|_| is_url).map_or(as_sent, |target| target.as_str())
}

fn check_head(limits: &ClientConfig, head: &RequestHeader, request: &Request<'_>) -> Result<(), Problem> {
    check::request(request, limits)?;
    let size: usize = head.headers.iter().map(|(name, value)| name.as_str().len() + value.len() + 2).sum();
    // HTTP/2 clients send each cookie as a line of its own.
    if head.headers.len() - request.lines("cookie").count() > MAX_HEADERS {
        Err(TOO_MANY_HEADERS)
    } else if size as u64 > limits.max_header_size.as_u64() {
        Err(HEADERS_TOO_LARGE)
    } else if request.lines("transfer-encoding").flat_map(fields::members).count() > 1 {
        Err(Problem::new(501, "The only transfer coding that is understood is chunked."))
    } else {
        Ok(())
    }
}
