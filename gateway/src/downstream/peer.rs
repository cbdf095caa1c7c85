//! The client's end of a connection.

use std::net::IpAddr;

use httparse::Header;

use crate::app::http::Request;
use crate::app::upstream::ConnectionId;

#[derive(Clone, Copy)]
pub(crate) struct Peer {
    pub address: IpAddr,
    /// `http` or `https`.
    pub scheme: &'static str,
    pub connection: ConnectionId,
}

impl Peer {
    /// For a connection that has just been accepted.
    pub(crate) fn new(address: IpAddr, scheme: &'static str) -> Self {
        Self { address, scheme, connection: ConnectionId::next() }
    }

    /// A request from this peer.
    pub(crate) fn request<'a>(
        self,
        method: &'a str,
        host: &'a str,
        target: &'a str,
        headers: &'a [Header<'a>],
    ) -> Request<'a> {
        Request { method, scheme: self.scheme, host, target, headers, peer: self.address, client: self.address }
    }
}
