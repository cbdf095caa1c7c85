//! The loop that serves an HTTP/1 connection. The manual calls it the hit lane.
//!
//! A Pingora session builds a header map for every request and response, which costs more than all the rest of a
//! memory hit. So this loop parses each head in place, and answers plain requests itself. For any other request, and
//! for a streamed response, it falls back to a session and takes the connection back afterwards.

mod connection;
mod fallback;
pub(crate) mod head;
mod read_deadline;
mod reject;

use std::mem::MaybeUninit;
use std::pin::pin;
use std::time::{Duration, Instant};

use bytes::{Buf, BytesMut};
use pingora::protocols::Stream;
use pingora::server::ShutdownWatch;

use self::connection::Connection;
use self::head::Parsed;
use self::read_deadline::ReadDeadline;
use super::check::MAX_HEADERS;
use super::peer::Peer;
use crate::app::http::Response;
use crate::app::proxy::{Deferred, Node, PendingResponse, Pipeline, ResponseEvent};

/// Returns when the connection should be closed.
pub(crate) async fn serve(node: &Node, stream: Stream, peer: Peer, shutdown: &ShutdownWatch) -> Option<()> {
    let mut snapshots = arc_swap::Cache::new(&node.snapshot);
    let (mut connection, mut input) = (Connection::new(stream), BytesMut::new());
    let mut shutdown = shutdown.clone();
    let (timer, shutdown) = (pin!(tokio::time::sleep(Duration::ZERO)), pin!(shutdown.changed()));
    let mut deadline = ReadDeadline::new(timer, shutdown, &snapshots.load().config.client);
    loop {
        if input.is_empty() {
            deadline.read(&mut connection, &mut input).await.ok()?;
        }
        let (snapshot, began) = (snapshots.load(), Instant::now());
        let limits = &snapshot.config.client;
        let mut header_slots = [const { MaybeUninit::uninit() }; MAX_HEADERS];
        let mut has_waited = true;
        // The bytes of `input` that the request used, and any that a session read beyond it.
        let (consumed, read_ahead) = match head::parse(&input, &mut header_slots, peer, limits) {
            Parsed::Plain { request, length } if snapshot.config.hit_lane => {
                let pipeline = Pipeline::new(snapshot, request, began);
                let (mut response, request_id) = match pipeline.try_ready() {
                    Ok(response) => (response, None),
                    Err(deferred) => Box::pin(wait_for_response(&pipeline, deferred, &mut connection, peer)).await,
                };
                pipeline.finalize(&mut response);
                let closes = node.is_draining();
                let mut read_ahead = None;
                if response.stream.is_some() {
                    let streaming =
                        fallback::stream(&pipeline, connection, &input[..length], response, request_id, closes);
                    (connection, read_ahead) = Box::pin(streaming).await?;
                } else {
                    let range = response.body_range(request.method);
                    pipeline.write_head(&response, &mut connection.out);
                    pipeline.record(&response, range.len() as u64, request_id.as_deref());
                    match connection.try_send(&response.prepared, range, closes) {
                        Some(unsent) => connection.finish(unsent, limits).await?,
                        None => has_waited = request_id.is_some(),
                    }
                }
                (length, read_ahead)
            }
            Parsed::Plain { .. } | Parsed::Other => {
                let read_ahead;
                (connection, read_ahead) =
                    Box::pin(fallback::serve(node, snapshot, connection, &input, peer, began)).await?;
                (input.len(), read_ahead)
            }
            Parsed::Partial => match deadline.read_more(&mut connection, &mut input, limits).await {
                Ok(()) => continue,
                Err(problem) => return Box::pin(reject::send(snapshot, connection, peer, problem?)).await,
            },
            Parsed::Refused(problem) => return Box::pin(reject::send(snapshot, connection, peer, problem)).await,
        };
        if consumed == input.len() {
            input.clear();
        } else {
            input.advance(consumed);
            // Hits never yield to the runtime, so a client that pipelines them could otherwise hog this thread.
            tokio::task::coop::consume_budget().await;
        }
        input.extend_from_slice(&read_ahead.unwrap_or_default());
        // Reuse the request's start time on a hit, to save a clock read.
        deadline.start_idle(if has_waited { Instant::now() } else { began }.into(), limits);
    }
}

/// Waits for a response that needs I/O, and sends any interim ones meanwhile. Also returns the request's id.
async fn wait_for_response(
    pipeline: &Pipeline<'_>,
    deferred: Deferred<'_>,
    connection: &mut Connection,
    peer: Peer,
) -> (Response, Option<String>) {
    let mut pending = PendingResponse::new(pipeline, deferred, peer.connection);
    loop {
        match pending.next().await {
            ResponseEvent::Final(response) => return (response, Some(pending.request_id)),
            ResponseEvent::Interim(interim) => {
                connection.out.extend_from_slice(&interim.head);
                // Go on even if the client has disconnected: a write must still get as far as its purges.
                connection.send(b"", false, pipeline.client_config()).await;
            }
        }
    }
}
