//! The hit lane: every HTTP/1 connection's own loop, which answers plain requests without a Pingora session.
//!
//! The lane reads each request's head, so the limits on heads are the same for all. Whatever is not plain, it lends to a
//! session with its bytes untouched, and takes the connection back afterwards.

pub mod connection;
pub mod fallback;
pub mod head;

use std::mem::MaybeUninit;
use std::pin::pin;
use std::sync::Arc;
use std::time::Instant;

use async_trait::async_trait;
use bytes::{Buf, BytesMut};
use pingora::apps::ServerApp;
use pingora::protocols::{ALPN, Stream};
use pingora::server::ShutdownWatch;

use self::connection::{Connection, ReadDeadline};
use self::head::Parsed;
use super::session::{Http2, Peer};
use crate::app::http::pages::Problem;
use crate::app::http::response::Response;
use crate::app::proxy::node::Node;
use crate::app::proxy::pipeline::{Deferred, Event, MAX_HEADERS, PendingResponse};
use crate::app::proxy::snapshot::ConfigSnapshot;
use crate::app::route::RoutedRequest;
use crate::app::upstream::ConnectionId;

pub struct Lane {
    gateway: Arc<Node>,
}

impl Lane {
    pub fn new(gateway: Arc<Node>) -> Self {
        Self { gateway }
    }

    /// Returns when the connection is to be closed.
    async fn serve(&self, stream: Stream, peer: Peer, shutdown: &ShutdownWatch) -> Option<()> {
        let mut sites = arc_swap::Cache::new(&self.gateway.site);
        let (mut wire, mut input) = (Connection::new(stream), BytesMut::new());
        let mut shutdown = shutdown.clone();
        let (alarm, closing) = (pin!(tokio::time::sleep(std::time::Duration::ZERO)), pin!(shutdown.changed()));
        let mut patience = ReadDeadline::new(alarm, closing, &sites.load().config.client);
        loop {
            if input.is_empty() {
                patience.read(&mut wire, &mut input).await.ok()?;
            }
            let (site, began) = (sites.load(), Instant::now());
            let limits = &site.config.client;
            let mut slots = [const { MaybeUninit::uninit() }; MAX_HEADERS];
            // An answer that waited for nothing spares a reading of the clock.
            let mut has_waited = true;
            let (used, ahead) = match head::parse(&input, &mut slots, peer, limits) {
                Parsed::Plain { request, length } if site.config.hit_lane => {
                    let routed = site.route(request, began);
                    let (mut answer, request_id) = match site.try_ready(&routed) {
                        Ok(answer) => (answer, None),
                        Err(waiting) => Box::pin(wait(site, &routed, waiting, &mut wire, peer)).await,
                    };
                    site.finalize(&routed, &mut answer);
                    let is_last = self.gateway.is_draining();
                    let mut ahead = None;
                    if answer.rest.is_some() {
                        let streaming =
                            fallback::stream(site, &routed, wire, &input[..length], answer, request_id, is_last);
                        (wire, ahead) = Box::pin(streaming).await?;
                    } else {
                        let span = answer.span(request.method);
                        answer.write_head(&mut wire.out, &routed.route.response_headers);
                        site.record(&routed, &answer, span.len() as u64, request_id.as_deref());
                        match wire.start(&answer.reply, span, is_last) {
                            Some(unsent) => wire.finish(unsent, limits).await?,
                            None => has_waited = request_id.is_some(),
                        }
                    }
                    (length, ahead)
                }
                Parsed::Plain { .. } | Parsed::Other => {
                    let ahead;
                    (wire, ahead) = Box::pin(fallback::request(&self.gateway, site, wire, &input, peer, began)).await?;
                    (input.len(), ahead)
                }
                Parsed::Partial => match patience.read_more(&mut wire, &mut input, limits).await {
                    Ok(()) => continue,
                    Err(problem) => return Box::pin(refuse(site, wire, peer, problem?)).await,
                },
                Parsed::Refused(problem) => return Box::pin(refuse(site, wire, peer, problem)).await,
            };
            if used == input.len() {
                input.clear();
            } else {
                input.advance(used);
                // A ready answer never reaches the runtime, so a client that pipelines would keep the thread to itself.
                tokio::task::coop::consume_budget().await;
            }
            input.extend_from_slice(&ahead.unwrap_or_default());
            patience.rest(if has_waited { Instant::now() } else { began }.into(), limits);
        }
    }
}

/// The answer that takes I/O, and the request's id.
async fn wait(
    site: &ConfigSnapshot,
    routed: &RoutedRequest<'_>,
    waiting: Deferred<'_>,
    wire: &mut Connection,
    peer: Peer,
) -> (Response, Option<String>) {
    let mut later = PendingResponse::new(site, routed, waiting, peer.connection);
    loop {
        match later.next().await {
            Event::Final(answer) => return (answer, Some(later.request_id)),
            Event::Interim(interim) => {
                wire.out.extend_from_slice(&interim.head);
                // A client that has gone is noticed at the final answer. Its write must still run to the end.
                wire.send(b"", false, &site.config.client).await;
            }
        }
    }
}

/// Answers what cannot be read as a request, and closes.
async fn refuse(site: &ConfigSnapshot, mut wire: Connection, peer: Peer, problem: Problem) -> Option<()> {
    let (routed, answer) =
        (site.without_route(peer.request("-", "-", "-", &[]), Instant::now()), Response::refusal(problem));
    answer.write_head(&mut wire.out, &routed.route.response_headers);
    site.record(&routed, &answer, answer.reply.body.len() as u64, None);
    wire.send(&answer.reply.body, true, &site.config.client).await
}

#[async_trait]
impl ServerApp for Lane {
    async fn process_new(self: &Arc<Self>, stream: Stream, shutdown: &ShutdownWatch) -> Option<Stream> {
        let address = stream.get_socket_digest()?.peer_addr()?.as_inet()?.ip().to_canonical();
        let scheme = if stream.get_ssl_digest().is_some() { "https" } else { "http" };
        let peer = Peer { address, scheme, connection: ConnectionId::next() };
        if stream.selected_alpn_proto() == Some(ALPN::H2) {
            Box::pin(Http2::serve(self.gateway.clone(), peer, stream, shutdown)).await;
        } else {
            self.serve(stream, peer, shutdown).await;
        }
        None
    }
}
