//! Lending a connection to a Pingora session for one request, and taking it back.

use std::time::Instant;

use bytes::BytesMut;
use http::Version;
use pingora::protocols::Stream;
use pingora::protocols::http::ServerSession;

use super::connection::Connection;
use super::head::MALFORMED;
use crate::app::downstream::session::{self, Peer, Served};
use crate::app::http::fields;
use crate::app::http::response::Response;
use crate::app::proxy::node::Node;
use crate::app::proxy::origin::SMALL_BODY;
use crate::app::proxy::snapshot::ConfigSnapshot;
use crate::app::route::RoutedRequest;

/// The connection, and the bytes that the session read beyond its request. `None` if it is closed.
type Returned = Option<(Connection, Option<BytesMut>)>;

/// Has a session read and answer the request at the start of `input`.
pub async fn request(
    gateway: &Node,
    site: &ConfigSnapshot,
    wire: Connection,
    input: &[u8],
    peer: Peer,
    began: Instant,
) -> Returned {
    let mut session = open(wire.stream, input);
    if !session.read_request().await.unwrap_or(false) {
        super::refuse(site, Connection::new(seize(session)?), peer, MALFORMED).await;
        return None;
    }
    let lines = session.req_header().headers.get_all("connection").iter();
    let wants_close =
        lines.flat_map(|line| fields::members(line.as_bytes())).any(|option| option.eq_ignore_ascii_case(b"close"));
    if wants_close || gateway.is_draining() {
        session.set_keepalive(None);
    }
    let (mut head, body) = match session::serve(site, &mut session, peer, began).await {
        Served::Unsent { head, body } => (head, body),
        Served::Sent => return take_back(session).await,
        Served::Broken => return None,
    };
    // A body that was not read is skipped if it is small and sure to come. Otherwise closing is the only safe way on.
    let is_skippable = session.get_header("expect").is_none()
        && fields::number(session.get_header_bytes("content-length")).is_some_and(|length| length <= SMALL_BODY as u64);
    let is_last =
        session.get_keepalive().is_none() || gateway.is_draining() || !(session.is_body_done() || is_skippable);
    if !is_last && session.req_header().version == Version::HTTP_10 {
        fields::write(&mut head, "Connection", b"keep-alive");
    }
    let (mut wire, ahead) = if is_last { (Connection::new(seize(session)?), None) } else { take_back(session).await? };
    wire.out = head;
    wire.send(&body, is_last, &site.config.client).await?;
    Some((wire, ahead))
}

/// Has a session send a streamed answer to the request whose `head` the lane has read.
pub async fn stream(
    site: &ConfigSnapshot,
    routed: &RoutedRequest<'_>,
    wire: Connection,
    head: &[u8],
    answer: Response,
    request_id: Option<String>,
    is_last: bool,
) -> Returned {
    let mut session = open(wire.stream, head);
    session.read_request().await.ok()?;
    session::set_timeouts(site, &mut session);
    if is_last {
        session.set_keepalive(None);
    }
    match session::relay(site, routed, &mut session, answer, request_id.as_deref()).await {
        Served::Sent => take_back(session).await,
        _ => None,
    }
}

fn open(stream: Stream, input: &[u8]) -> Box<ServerSession> {
    let mut session = Box::new(ServerSession::new_http1(stream));
    session.set_pipelining_enabled(true);
    session.set_pipelined_prefix(input.into());
    session
}

async fn take_back(session: Box<ServerSession>) -> Returned {
    let (stream, ahead) = session.finish().await.ok()??.into_parts();
    Some((Connection::new(stream), ahead))
}

/// The stream, whatever is left unread on it.
fn seize(session: Box<ServerSession>) -> Option<Stream> {
    match *session {
        ServerSession::H1(session) => Some(session.into_inner()),
        _ => None,
    }
}
