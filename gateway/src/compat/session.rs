use std::net::IpAddr;
use std::sync::Arc;
use std::time::Instant;

use httparse::Header;
use pingora::protocols::Stream;
use pingora::protocols::http::ServerSession;
use pingora::server::ShutdownWatch;

use super::answer::Answer;
use super::gateway::Gateway;
use super::route::Routed;
pub use crate::app::downstream::Http2Connection as Http2;
pub use crate::app::downstream::session::{Served, set_timeouts};
use crate::app::downstream::{self, session};
use crate::app::http::Request;
use crate::app::proxy::{ConfigSnapshot, Pipeline};

#[derive(Clone, Copy)]
pub struct Peer {
    pub address: IpAddr,
    pub scheme: &'static str,
}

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
        Self::run(gateway.node.clone(), peer.current(), stream, shutdown).await;
    }
}

pub async fn serve(site: &ConfigSnapshot, session: &mut ServerSession, peer: Peer, began: Instant) -> Served {
    session::serve(site, session, peer.current(), began).await
}

pub async fn relay(
    site: &ConfigSnapshot,
    routed: &Routed<'_>,
    session: &mut ServerSession,
    answer: Answer,
    request_id: Option<&str>,
) -> Served {
    let route = routed.route.current();
    let pipeline = Pipeline { snapshot: site, routed: routed.on(&route) };
    session::send_response(&pipeline, session, answer.into_response(), request_id).await
}
