//! Requests that are read by a Pingora session: all of HTTP/2, and whatever the lane does not take.

mod relay;
mod tunnel;
mod upload;

use std::net::IpAddr;
use std::time::Instant;

use bytes::Bytes;
use http::Version;
use httparse::Header;
use pingora::http::RequestHeader;
use pingora::protocols::http::ServerSession;

pub use self::relay::relay;
pub use super::h2::Http2;
use crate::app::http::fields;
use crate::app::http::pages::Problem;
use crate::app::http::request::Request;
use crate::app::http::response::Response;
use crate::app::proxy::origin::{self, RequestContext};
use crate::app::proxy::pipeline as proxy;
use crate::app::proxy::pipeline::{Event, PendingResponse};
use crate::app::proxy::snapshot::ConfigSnapshot;
use crate::app::route::RoutedRequest;
use crate::app::upstream::ConnectionId;

/// The client's end of a connection.
#[derive(Clone, Copy)]
pub struct Peer {
    pub address: IpAddr,
    pub scheme: &'static str,
    pub connection: ConnectionId,
}

pub enum Served {
    Sent,
    /// A complete HTTP/1 response, less the head's last lines. The lane writes it, as Pingora would replace its `Date`.
    Unsent {
        head: Vec<u8>,
        body: Bytes,
    },
    /// The connection is of no more use.
    Broken,
}

impl Peer {
    pub fn request<'a>(
        self,
        method: &'a str,
        host: &'a str,
        target: &'a str,
        headers: &'a [Header<'a>],
    ) -> Request<'a> {
        Request { method, scheme: self.scheme, host, target, headers, peer: self.address, client: self.address }
    }
}

/// Answers the request whose head the session has read.
pub async fn serve(site: &ConfigSnapshot, session: &mut ServerSession, peer: Peer, began: Instant) -> Served {
    set_timeouts(site, session);
    let head = session.req_header().clone();
    let has_body = !session.is_body_empty();
    let headers = headers(&head, has_body);
    let host = head.uri.authority().map(|authority| authority.as_str());
    let host = host.or_else(|| str::from_utf8(fields::lines(&headers, "host").next()?).ok());
    let host = host.unwrap_or(if head.version == Version::HTTP_10 { "localhost" } else { "" });
    let request = peer.request(head.method.as_str(), host, target(&head), &headers);

    let mut request_id = None;
    let (routed, mut answer) = match check(site, &head, &request) {
        Err(problem) => {
            session.set_keepalive(None);
            (site.without_route(request, began), Response::refusal(problem))
        }
        Ok(()) => {
            let routed = site.route(request, began);
            let answer = answer(site, &routed, session, peer, has_body, &mut request_id).await;
            (routed, answer)
        }
    };
    site.finalize(&routed, &mut answer);
    if answer.rest.is_some() || session.is_http2() {
        return relay(site, &routed, session, answer, request_id.as_deref()).await;
    }
    let (mut head, body) = (Vec::new(), answer.reply.body.slice(answer.span(request.method)));
    answer.write_head(&mut head, &routed.route.response_headers);
    site.record(&routed, &answer, body.len() as u64, request_id.as_deref());
    Served::Unsent { head, body }
}

pub fn set_timeouts(site: &ConfigSnapshot, session: &mut ServerSession) {
    let limits = &site.config.client;
    session.set_read_timeout(Some(limits.body_timeout));
    session.set_total_drain_timeout(Some(limits.body_timeout));
    session.set_write_timeout(Some(limits.send_timeout));
}

async fn answer(
    site: &ConfigSnapshot,
    routed: &RoutedRequest<'_>,
    session: &mut ServerSession,
    peer: Peer,
    has_body: bool,
    request_id: &mut Option<String>,
) -> Response {
    if routed.request.length().is_some_and(|length| length > site.max_body_size(routed)) {
        return Response::refusal(proxy::BODY_TOO_LARGE);
    }
    let waiting = match site.try_ready(routed) {
        Ok(answer) => return answer,
        Err(waiting) => waiting,
    };
    if has_body && routed.route.upstream.is_some() {
        let caller = RequestContext {
            request_id: request_id.insert(origin::request_id(&routed.request)).clone(),
            connection: Some(peer.connection),
            interim: None,
        };
        return Box::pin(upload::upload(site, routed, session, waiting, &caller)).await;
    }
    let mut later = PendingResponse::new(site, routed, waiting, peer.connection);
    *request_id = Some(later.request_id.clone());
    loop {
        match later.next().await {
            Event::Final(answer) => return answer,
            Event::Interim(_) if session.req_header().version != Version::HTTP_11 => {}
            // A client that has gone is noticed at the final answer. Its write must still run to the end.
            Event::Interim(interim) => {
                relay::send_head(site, session, relay::parse(interim.status, &interim.head)).await;
            }
        }
    }
}

/// The request's end-to-end headers, and those that say how it is framed.
fn headers(head: &RequestHeader, has_body: bool) -> Vec<Header<'_>> {
    let mut headers = fields::of_map(&head.headers, head.case_header_iter().map(|(name, _)| name.as_slice()));
    fields::drop_connection_options(&mut headers);
    // A tunnel in any other protocol, such as h2c, would carry requests past every route.
    let is_websocket = head.version == Version::HTTP_11 && head.method == "GET" && !has_body;
    headers.retain(|header| {
        !header.name.eq_ignore_ascii_case("upgrade") || is_websocket && header.value.eq_ignore_ascii_case(b"websocket")
    });
    if has_body && head.version == Version::HTTP_2 && !head.headers.contains_key("content-length") {
        headers.push(Header { name: "transfer-encoding", value: b"chunked" });
    }
    headers
}

/// The path and query, also of a target that was sent as a whole URL.
fn target(head: &RequestHeader) -> &str {
    let as_sent = str::from_utf8(head.raw_path()).unwrap_or_default();
    // Pingora leaves a whole URL's authority out of an HTTP/1 `uri`, having checked that it agrees with `Host`.
    let is_url =
        head.uri.authority().is_some() || ["http://", "https://"].iter().any(|s| fields::has_prefix(as_sent, s));
    head.uri.path_and_query().filter(|_| is_url).map_or(as_sent, |target| target.as_str())
}

fn check(site: &ConfigSnapshot, head: &RequestHeader, request: &Request<'_>) -> Result<(), Problem> {
    let limits = &site.config.client;
    proxy::check(request, limits)?;
    let size: usize = head.headers.iter().map(|(name, value)| name.as_str().len() + value.len() + 2).sum();
    // HTTP/2 clients send each cookie as a line of its own.
    if head.headers.len() - request.lines("cookie").count() > proxy::MAX_HEADERS {
        Err(proxy::TOO_MANY_HEADERS)
    } else if size as u64 > limits.max_header_size.as_u64() {
        Err(proxy::TOO_LARGE)
    } else if request.lines("transfer-encoding").flat_map(fields::members).count() > 1 {
        Err(Problem::new(501, "The only transfer coding that is understood is chunked."))
    } else {
        Ok(())
    }
}
