//! A WebSocket after its handshake: bytes are copied in both directions at once, without being parsed.
//!
//! This uses the raw streams, because a session cannot read while it waits to write. Through a session, two peers that
//! both send a lot would deadlock.

use std::io::Cursor;
use std::time::Duration;

use futures::FutureExt;
use pingora::protocols::http::ServerSession;
use pingora::protocols::http::v1::server::HttpSession;
use tokio::io::{AsyncReadExt, AsyncWriteExt, copy, split};
use tokio::sync::Notify;
use tokio::time::timeout;
use tokio_util::io::InspectReader;

use crate::app::http::Upgraded;

/// Takes over the session's connection, until either side closes or both are idle. Returns the bytes sent to the client.
pub(super) async fn run(session: &mut ServerSession, origin: Upgraded, body_timeout: Duration) -> u64 {
    let ServerSession::H1(session) = session else { return 0 };
    let idle_timeout = origin.read_timeout.map_or(body_timeout, |limit| limit.min(body_timeout));
    // Bytes that came with the head are in the session's buffer, and one read returns them without waiting.
    let buffered = session.read_body_bytes().now_or_never().and_then(Result::ok).flatten().unwrap_or_default();
    let placeholder = HttpSession::new(Box::new(Cursor::new(Vec::new())));
    let (from_client, mut to_client) = split(std::mem::replace(session, placeholder).into_inner());
    let (from_origin, mut to_origin) = split(origin.io);

    let (activity, mut sent) = (Notify::new(), 0);
    let mut from_client = InspectReader::new(Cursor::new(buffered).chain(from_client), |_| activity.notify_one());
    let mut from_origin = InspectReader::new(Cursor::new(origin.buffered).chain(from_origin), |bytes| {
        sent += bytes.len() as u64;
        activity.notify_one();
    });
    tokio::select! {
        _ = copy(&mut from_client, &mut to_origin) => {}
        _ = copy(&mut from_origin, &mut to_client) => {}
        () = async { while timeout(idle_timeout, activity.notified()).await.is_ok() {} } => return sent,
    }
    let _ = timeout(idle_timeout, to_client.shutdown()).await;
    sent
}
