use std::net::IpAddr;

use pingora::http::RequestHeader;

pub use crate::app::upstream::{
    Address, Exchange, HealthCheck, ServerStatus, Sticky, Upstream, UpstreamConfig, UpstreamError as Failure,
    UpstreamStatus, UpstreamTls,
};
use crate::app::upstream::{Client, OutboundRequest};

impl Upstream {
    pub async fn ask(&self, head: RequestHeader, client: IpAddr) -> Result<Exchange, Failure> {
        self.send(OutboundRequest(head), Client { address: client, connection: None }).await
    }

    pub async fn open(&self, head: RequestHeader, client: IpAddr) -> Result<Exchange, Failure> {
        self.send_head(OutboundRequest(head), Client { address: client, connection: None }).await
    }
}
