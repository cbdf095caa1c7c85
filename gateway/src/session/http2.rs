//! HTTP/2 connections: Pingora runs the protocol, and each stream is one session.

use std::sync::Arc;
use std::time::Instant;

use async_trait::async_trait;
use pingora::apps::{HttpServerApp, HttpServerOptions, ReusedHttpStream};
use pingora::protocols::http::ServerSession;
use pingora::server::ShutdownWatch;

use super::{Peer, Served};
use crate::gateway::Gateway;

/// Made for each connection, so that it has the limits that were in force when that began.
pub struct Http2 {
    gateway: Arc<Gateway>,
    peer: Peer,
    options: HttpServerOptions,
}

impl Http2 {
    pub fn new(gateway: Arc<Gateway>, peer: Peer) -> Arc<Self> {
        let mut options = HttpServerOptions::default();
        options.h2_idle_timeout = Some(gateway.config().client.idle_timeout);
        Arc::new(Self { gateway, peer, options })
    }
}

#[async_trait]
impl HttpServerApp for Http2 {
    async fn process_new_http(
        self: &Arc<Self>,
        mut session: ServerSession,
        _: &ShutdownWatch,
    ) -> Option<ReusedHttpStream> {
        // A stream's task can outlive its connection, with a purge still to make.
        let _busy = self.gateway.busy();
        let site = self.gateway.site.load_full();
        match super::serve(&site, &mut session, self.peer, Instant::now()).await {
            Served::Sent => drop(session.finish().await),
            _ => session.shutdown().await,
        }
        None
    }

    fn server_options(&self) -> Option<&HttpServerOptions> {
        Some(&self.options)
    }
}
