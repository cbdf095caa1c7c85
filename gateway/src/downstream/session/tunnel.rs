//! A WebSocket after its handshake: bytes are carried both ways at once, unread.
//!
//! A session cannot read while it waits to write, so two peers that both send would stall each other through it.

use std::io::Cursor;
use std::time::Duration;

use futures::FutureExt;
use pingora::protocols::http::ServerSession;
use tokio::io::{AsyncReadExt, AsyncWriteExt, copy, split};
use tokio::sync::Notify;
use tokio::time::timeout;
use tokio_util::io::InspectReader;

use crate::app::upstream::Exchange;

/// Takes the session's connection. Ends when either side closes or both are silent, with the bytes sent to the client.
pub async fn carry(session: &mut ServerSession, mut exchange: Exchange, body_timeout: Duration) -> u64 {
    let ServerSession::H1(session) = session else { return 0 };
    let silence = exchange.session.read_timeout.map_or(body_timeout, |limit| limit.min(body_timeout));
    // What came behind a head is in its session's buffer, which one read empties without waiting.
    let [client_began, origin_began] =
        [session.read_body_bytes().now_or_never(), exchange.session.read_body_bytes().now_or_never()]
            .map(|read| Cursor::new(read.and_then(Result::ok).flatten().unwrap_or_default()));
    let spent = pingora::protocols::http::v1::server::HttpSession::new(Box::new(Cursor::new(Vec::new())));
    let (from_client, mut to_client) = split(std::mem::replace(session, spent).into_inner());
    let (from_origin, mut to_origin) = split(exchange.session.into_inner());

    let (heard, mut sent) = (Notify::new(), 0);
    let mut from_client = InspectReader::new(client_began.chain(from_client), |_| heard.notify_one());
    let mut from_origin = InspectReader::new(origin_began.chain(from_origin), |bytes| {
        sent += bytes.len() as u64;
        heard.notify_one();
    });
    tokio::select! {
        _ = copy(&mut from_client, &mut to_origin) => {}
        _ = copy(&mut from_origin, &mut to_client) => {}
        () = async { while timeout(silence, heard.notified()).await.is_ok() {} } => return sent,
    }
    let _ = timeout(silence, to_client.shutdown()).await;
    sent
}
