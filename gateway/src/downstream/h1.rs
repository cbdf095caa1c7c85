//! The loop that serves an HTTP/1 connection. The manual calls it the hit lane.
//!
//! Building a header map for a request would cost more than all the rest of a memory hit. So this loop parses each `head`
//! in place, and only an `unusual` one is read again by Pingora. `incoming` reads bodies, and `connection` writes.

mod connection;
pub(crate) mod head;
mod incoming;
mod read_deadline;
pub(crate) mod unusual;

use std::future::poll_fn;
use std::mem::MaybeUninit;
use std::pin::pin;
use std::time::{Duration, Instant};

use bytes::{Buf, Bytes, BytesMut};
use pingora::server::ShutdownWatch;

use self::connection::Connection;
use self::head::{MALFORMED, Parsed};
use self::read_deadline::ReadDeadline;
use self::unusual::UnusualHead;
use super::check::{self, MAX_HEADERS};
use super::driver;
use super::peer::Peer;
use super::sink::Sink;
use super::socket::Socket;
use crate::app::http::h1::Decoder;
use crate::app::http::pages::Problem;
use crate::app::http::{RequestBody, Response};
use crate::app::proxy::{ConfigSnapshot, Node, Pipeline};

/// How HTTP/2 begins, as far as it takes to tell it from HTTP/1.
const H2_PREFACE: &[u8] = b"PRI * HTTP/2";

/// Returns when the connection should be closed. If the client speaks HTTP/2 without TLS instead, this returns the
/// connection and what has been read from it.
pub(crate) async fn serve(
    node: &Node,
    stream: Socket,
    peer: Peer,
    shutdown: &ShutdownWatch,
) -> Option<(Socket, Bytes)> {
    let mut snapshots = arc_swap::Cache::new(&node.snapshot);
    let (mut connection, mut input) = (Connection::new(node, stream), BytesMut::new());
    let mut shutdown = shutdown.clone();
    let (timer, shutdown) = (pin!(tokio::time::sleep(Duration::ZERO)), pin!(shutdown.changed()));
    let mut deadline = ReadDeadline::new(timer, shutdown, &snapshots.load().config.client);
    let mut may_be_h2 = peer.scheme == "http" || matches!(connection.stream, Socket::Left(_));
    loop {
        if input.is_empty() {
            deadline.read(&mut connection.stream, &mut input).await.ok()?;
        }
        let (snapshot, began) = (snapshots.load(), Instant::now());
        let limits = &snapshot.config.client;
        connection.send_timeout = limits.send_timeout;
        let mut header_slots = [const { MaybeUninit::uninit() }; MAX_HEADERS];
        let mut has_waited = true;
        let consumed = match head::parse(&input, &mut header_slots, peer, limits) {
            Parsed::Plain { request, length, body_length } if snapshot.config.hit_lane => {
                let (body, used) = connection.incoming.begin(Decoder::Length(body_length), &input[length..]);
                let pipeline = Pipeline::new(snapshot, request, began);
                match driver::start(&pipeline, body_length, &mut connection) {
                    Some(deferred) => {
                        Box::pin(driver::finish(&pipeline, deferred, body, peer.connection, &mut connection)).await;
                    }
                    None => has_waited = false,
                }
                length + used
            }
            Parsed::Plain { length, .. } | Parsed::Unusual(length) => {
                length + Box::pin(serve_unusual(snapshot, &mut connection, input.split_at(length), peer, began)).await
            }
            Parsed::Partial => match deadline.read_more(&mut connection.stream, &mut input, limits).await {
                Ok(()) => continue,
                Err(problem) => reject(snapshot, &mut connection, peer, problem?),
            },
            Parsed::Refused(_) if may_be_h2 && input.starts_with(H2_PREFACE) => {
                return Some((connection.stream, input.freeze()));
            }
            Parsed::Refused(problem) => match head::encode_raw_target(&input).filter(|_| problem == MALFORMED) {
                Some(encoded) => {
                    input = encoded;
                    continue;
                }
                None => reject(snapshot, &mut connection, peer, problem),
            },
        };
        has_waited |= connection.has_unwritten();
        poll_fn(|cx| connection.poll_flush(cx)).await.ok()?;
        if !connection.is_ready_for_request() {
            has_waited = true;
            Box::pin(connection.drain_or_close(limits.body_timeout)).await?;
        }
        if consumed == input.len() {
            input.clear();
        } else {
            input.advance(consumed);
            // Hits never yield to the runtime, so a client that pipelines them could otherwise hog this thread.
            tokio::task::coop::consume_budget().await;
        }
        connection.end_request(&mut input);
        may_be_h2 = false;
        // Reuse the request's start time on a hit, to save a clock read.
        deadline.start_idle(if has_waited { Instant::now() } else { began }.into(), limits);
    }
}

/// Returns how many of the bytes after the head it has used.
async fn serve_unusual(
    snapshot: &ConfigSnapshot,
    connection: &mut Connection<'_>,
    (head, after_head): (&[u8], &[u8]),
    peer: Peer,
    began: Instant,
) -> usize {
    let head = match UnusualHead::parse(head) {
        Ok(head) => head,
        Err(problem) => return reject(snapshot, connection, peer, problem),
    };
    let headers = head.headers();
    let request = head.request(peer, &headers);
    let (mut body, used) = connection.incoming.begin(head.decoder, after_head);
    (connection.is_http_10, connection.closes) = (head.is_http_10(), !head.keeps_alive);
    // A client that expects a 100 may never send its body without one.
    connection.incoming.may_drain = request.header("expect").is_none();
    if let Some(response) = check::early_response(&request, &snapshot.config.client) {
        connection.closes |= response.status() >= 400;
        driver::answer_unrouted(snapshot, request, response, connection);
        return used;
    }
    let pipeline = Pipeline::new(snapshot, request, began);
    let Some(deferred) = driver::start(&pipeline, request.length().unwrap_or(0), connection) else { return used };
    let is_upgrade = request.header("upgrade").is_some();
    if is_upgrade {
        body = RequestBody::Upgrade(connection.incoming.expect_upgrade(after_head));
    }
    driver::finish(&pipeline, deferred, body, peer.connection, connection).await;
    if is_upgrade { after_head.len() } else { used }
}

/// Answers bytes that cannot be read as a request, and uses none of them. The connection is then closed.
fn reject(snapshot: &ConfigSnapshot, connection: &mut Connection<'_>, peer: Peer, problem: Problem) -> usize {
    connection.closes = true;
    driver::answer_unrouted(snapshot, peer.request("-", "-", "-", &[]), Response::refusal(problem), connection);
    0
}
