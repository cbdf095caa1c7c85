//! Hands an HTTP/1 connection to a Pingora session for one request, and takes it back afterwards.

use std::time::Instant;

use bytes::BytesMut;
use http::Version;
use pingora::protocols::Stream;
use pingora::protocols::http::ServerSession;

use super::connection::Connection;
use super::head::MALFORMED;
use super::reject;
use crate::app::downstream::peer::Peer;
use crate::app::downstream::session::{self, Served};
use crate::app::http::{Response, SMALL_BODY, fields};
use crate::app::proxy::{ConfigSnapshot, Node, Pipeline};

/// The connection, and any bytes that the session read beyond its request. `None` if the connection is closed.
type Returned = Option<(Connection, Option<BytesMut>)>;

/// Lets a session parse and answer the request at the start of `input`.
pub(super) async fn serve(
    node: &Node,
    snapshot: &ConfigSnapshot,
    connection: Connection,
    input: &[u8],
    peer: Peer,
    began: Instant,
) -> Returned {
    let mut session = open(connection.stream, input);
    if !session.read_request().await.unwrap_or(false) {
        reject::send(snapshot, Connection::new(into_stream(session)?), peer, MALFORMED).await;
        return None;
    }
    let lines = session.req_header().headers.get_all("connection").iter();
    let wants_close =
        lines.flat_map(|line| fields::members(line.as_bytes())).any(|option| option.eq_ignore_ascii_case(b"close"));
    if wants_close || node.is_draining() {
        session.set_keepalive(None);
    }
    let (mut head, body) = match session::serve(snapshot, &mut session, peer, began).await {
        Served::Unsent { head, body } => (head, body),
        Served::Sent => return take_back(session).await,
        Served::Broken => return None,
    };
    // An unread request body can be drained if it is small and the client is not waiting for a 100. Otherwise, close.
    let can_drain = session.get_header("expect").is_none()
        && fields::number(session.get_header_bytes("content-length")).is_some_and(|length| length <= SMALL_BODY as u64);
    let closes = session.get_keepalive().is_none() || node.is_draining() || !(session.is_body_done() || can_drain);
    if !closes && session.req_header().version == Version::HTTP_10 {
        fields::write(&mut head, "Connection", b"keep-alive");
    }
    let (mut connection, read_ahead) =
        if closes { (Connection::new(into_stream(session)?), None) } else { take_back(session).await? };
    connection.out = head;
    connection.send(&body, closes, &snapshot.config.client).await?;
    Some((connection, read_ahead))
}

/// Lets a session send a streamed response. The session parses `request_head` again, to know how to frame the body.
pub(super) async fn stream(
    pipeline: &Pipeline<'_>,
    connection: Connection,
    request_head: &[u8],
    response: Response,
    request_id: Option<String>,
    closes: bool,
) -> Returned {
    let mut session = open(connection.stream, request_head);
    session.read_request().await.ok()?;
    session::set_timeouts(pipeline.snapshot, &mut session);
    if closes {
        session.set_keepalive(None);
    }
    match session::send_response(pipeline, &mut session, response, request_id.as_deref()).await {
        Served::Sent => take_back(session).await,
        _ => None,
    }
}

/// A session that reads `input` first, and then the stream.
fn open(stream: Stream, input: &[u8]) -> Box<ServerSession> {
    let mut session = Box::new(ServerSession::new_http1(stream));
    session.set_pipelining_enabled(true);
    session.set_pipelined_prefix(input.into());
    session
}

async fn take_back(session: Box<ServerSession>) -> Returned {
    let (stream, read_ahead) = session.finish().await.ok()??.into_parts();
    Some((Connection::new(stream), read_ahead))
}

/// Takes the stream without draining the request. It can only be used to send a last response.
fn into_stream(session: Box<ServerSession>) -> Option<Stream> {
    match *session {
        ServerSession::H1(session) => Some(session.into_inner()),
        _ => None,
    }
}
