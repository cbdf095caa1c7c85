//! Serves an accepted connection with the protocol that its TLS handshake chose, or that its first bytes show.

use std::net::IpAddr;

use bytes::Bytes;
use pingora::protocols::ALPN;
use pingora::server::ShutdownWatch;

use super::peer::Peer;
use super::socket::Socket;
use super::{h1, h2};
use crate::app::proxy::Node;

/// `was_tls` says that a load balancer has ended the client's TLS.
pub(crate) async fn serve(node: &Node, socket: Socket, address: IpAddr, was_tls: bool, shutdown: &ShutdownWatch) {
    let (is_tls, protocol) = match &socket {
        Socket::Left(_) => (false, None),
        Socket::Right(stream) => (stream.get_ssl_digest().is_some(), stream.selected_alpn_proto()),
    };
    let peer = Peer::new(address.to_canonical(), if is_tls || was_tls { "https" } else { "http" });
    let for_h2 = match protocol {
        Some(ALPN::H2) => Some((socket, Bytes::new())),
        _ => h1::serve(node, socket, peer, shutdown).await,
    };
    if let Some((socket, preface)) = for_h2 {
        Box::pin(h2::serve(node, socket, preface, peer, shutdown)).await;
    }
}
