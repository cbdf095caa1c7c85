//! HTTP/2 connections: Pingora runs the protocol, and each stream is one session.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Instant;

use async_trait::async_trait;
use pingora::apps::{HttpServerApp, HttpServerOptions, ReusedHttpStream, ServerApp};
use pingora::protocols::Stream;
use pingora::protocols::http::ServerSession;
use pingora::server::ShutdownWatch;
use tokio::sync::Semaphore;

use super::session::{Peer, Served};
use crate::app::proxy::node::Node;

/// A connection may have 100 streams open. One that its client cancels is no longer open, but is still worked on.
const MAX_REQUESTS: u32 = 256;

/// Made for each connection, so that it has the limits that were in force when that began.
pub struct Http2 {
    gateway: Arc<Node>,
    peer: Peer,
    options: HttpServerOptions,
    places: Semaphore,
    has_been_asked: AtomicBool,
}

impl Http2 {
    /// Returns when the connection and all its requests have ended, so that `max_connections` bounds both.
    pub async fn serve(gateway: Arc<Node>, peer: Peer, stream: Stream, shutdown: &ShutdownWatch) {
        let (limits, mut options) = (gateway.config().client, HttpServerOptions::default());
        options.h2_idle_timeout = Some(limits.idle_timeout);
        let places = Semaphore::new(MAX_REQUESTS as usize);
        let this = Arc::new(Self { gateway, peer, options, places, has_been_asked: AtomicBool::new(false) });
        {
            // Pingora would wait for the client's preface for ever.
            let mut serving = this.process_new(stream, shutdown);
            if tokio::time::timeout(limits.header_timeout, &mut serving).await.is_err()
                && this.has_been_asked.load(Relaxed)
            {
                serving.await;
            }
        }
        let _all = this.places.acquire_many(MAX_REQUESTS).await;
    }
}

#[async_trait]
impl HttpServerApp for Http2 {
    async fn process_new_http(
        self: &Arc<Self>,
        mut session: ServerSession,
        _: &ShutdownWatch,
    ) -> Option<ReusedHttpStream> {
        self.has_been_asked.store(true, Relaxed);
        let Ok(_place) = self.places.try_acquire() else {
            session.shutdown().await;
            return None;
        };
        // A stream's task can outlive its connection, with a purge still to make.
        let _busy = self.gateway.busy();
        let site = self.gateway.site.load_full();
        match super::session::serve(&site, &mut session, self.peer, Instant::now()).await {
            Served::Sent => drop(session.finish().await),
            _ => session.shutdown().await,
        }
        None
    }

    fn server_options(&self) -> Option<&HttpServerOptions> {
        Some(&self.options)
    }
}
