//! HTTP/2 connections. Pingora runs the protocol, and each stream is served as one session in its own task.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Instant;

use async_trait::async_trait;
use pingora::apps::{HttpServerApp, HttpServerOptions, ReusedHttpStream, ServerApp};
use pingora::protocols::Stream;
use pingora::protocols::http::ServerSession;
use pingora::server::ShutdownWatch;
use tokio::sync::Semaphore;

use super::peer::Peer;
use super::session::{self, Served};
use crate::app::proxy::Node;

/// The protocol allows 100 open streams, but a stream that the client has cancelled no longer counts while its request
/// may still be running. This bounds the running requests.
const MAX_REQUESTS: u32 = 256;

/// Keeps the timeouts that were configured when the connection began.
pub struct Http2Connection {
    node: Arc<Node>,
    peer: Peer,
    options: HttpServerOptions,
    requests: Semaphore,
    has_had_request: AtomicBool,
}

impl Http2Connection {
    /// Returns only when the connection and all its requests have ended, so that `max_connections` bounds both.
    pub(crate) async fn run(node: Arc<Node>, peer: Peer, stream: Stream, shutdown: &ShutdownWatch) {
        let (limits, mut options) = (node.snapshot.load().config.client, HttpServerOptions::default());
        options.h2_idle_timeout = Some(limits.idle_timeout);
        let requests = Semaphore::new(MAX_REQUESTS as usize);
        let this = Arc::new(Self { node, peer, options, requests, has_had_request: AtomicBool::new(false) });
        {
            // Pingora has no timeout for the client's preface, so close a connection that sends no request in time.
            let mut serving = this.process_new(stream, shutdown);
            if tokio::time::timeout(limits.header_timeout, &mut serving).await.is_err()
                && this.has_had_request.load(Relaxed)
            {
                serving.await;
            }
        }
        let _all_ended = this.requests.acquire_many(MAX_REQUESTS).await;
    }
}

#[async_trait]
impl HttpServerApp for Http2Connection {
    async fn process_new_http(
        self: &Arc<Self>,
        mut session: ServerSession,
        _: &ShutdownWatch,
    ) -> Option<ReusedHttpStream> {
        self.has_had_request.store(true, Relaxed);
        let Ok(_permit) = self.requests.try_acquire() else {
            session.shutdown().await;
            return None;
        };
        // This task can outlive its connection with a purge still to make, so a shutdown has to wait for it.
        let _in_flight = self.node.track_request();
        let snapshot = self.node.snapshot.load_full();
        match session::serve(&snapshot, &mut session, self.peer, Instant::now()).await {
            Served::Sent => drop(session.finish().await),
            _ => session.shutdown().await,
        }
        None
    }

    fn server_options(&self) -> Option<&HttpServerOptions> {
        Some(&self.options)
    }
}
