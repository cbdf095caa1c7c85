//! Serves an accepted connection with the protocol that its TLS handshake chose.

use std::sync::Arc;

use async_trait::async_trait;
use pingora::apps::ServerApp;
use pingora::protocols::{ALPN, Stream};
use pingora::server::ShutdownWatch;

use super::h1;
use super::h2::Http2Connection;
use super::peer::Peer;
use crate::app::proxy::Node;

pub(crate) struct HttpService(pub Arc<Node>);

#[async_trait]
impl ServerApp for HttpService {
    async fn process_new(self: &Arc<Self>, stream: Stream, shutdown: &ShutdownWatch) -> Option<Stream> {
        let address = stream.get_socket_digest()?.peer_addr()?.as_inet()?.ip().to_canonical();
        let peer = Peer::new(address, if stream.get_ssl_digest().is_some() { "https" } else { "http" });
        if stream.selected_alpn_proto() == Some(ALPN::H2) {
            Box::pin(Http2Connection::run(self.0.clone(), peer, stream, shutdown)).await;
        } else {
            h1::serve(&self.0, stream, peer, shutdown).await;
        }
        None
    }
}
