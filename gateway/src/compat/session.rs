use std::net::IpAddr;
use std::sync::Arc;
use std::time::Instant;

use async_trait::async_trait;
use bytes::Bytes;
use httparse::Header;
use pingora::apps::{HttpServerApp, ReusedHttpStream};
use pingora::protocols::Stream;
use pingora::protocols::http::ServerSession;
use pingora::server::ShutdownWatch;

use self::site::Site;
use super::answer::Answer;
use super::gateway::Gateway;
use super::route::Routed;
use crate::app::downstream::{self, Socket, h2};
use crate::app::http::Request;

mod site {
    /// No released item made or returned a `Site`, so no program can have called the functions that take one.
    pub enum Site {}
}

#[derive(Clone, Copy)]
pub struct Peer {
    pub address: IpAddr,
    pub scheme: &'static str,
}

pub enum Served {
    Sent,
    Unsent { head: Vec<u8>, body: Bytes },
    Broken,
}

pub struct Http2(Site);

impl Peer {
    pub(super) fn current(self) -> downstream::Peer {
        downstream::Peer::new(self.address, self.scheme)
    }

    pub fn request<'a>(
        self,
        method: &'a str,
        host: &'a str,
        target: &'a str,
        headers: &'a [Header<'a>],
    ) -> Request<'a> {
        self.current().request(method, host, target, headers)
    }
}

impl Http2 {
    pub async fn serve(gateway: Arc<Gateway>, peer: Peer, stream: Stream, shutdown: &ShutdownWatch) {
        h2::serve(&gateway.node, Socket::Right(stream), Bytes::new(), peer.current(), shutdown).await;
    }
}

#[async_trait]
impl HttpServerApp for Http2 {
    async fn process_new_http(self: &Arc<Self>, _: ServerSession, _: &ShutdownWatch) -> Option<ReusedHttpStream> {
        match self.0 {}
    }
}

pub async fn serve(site: &Site, _: &mut ServerSession, _: Peer, _: Instant) -> Served {
    match *site {}
}

pub fn set_timeouts(site: &Site, _: &mut ServerSession) {
    match *site {}
}

pub async fn relay(site: &Site, _: &Routed<'_>, _: &mut ServerSession, _: Answer, _: Option<&str>) -> Served {
    match *site {}
}
