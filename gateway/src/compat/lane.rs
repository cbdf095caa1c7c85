use std::sync::Arc;

use async_trait::async_trait;
use pingora::apps::ServerApp;
use pingora::protocols::Stream;
use pingora::server::ShutdownWatch;

use super::gateway::Gateway;
use crate::app::downstream::HttpService;

pub struct Lane(Arc<HttpService>);

impl Lane {
    pub fn new(gateway: Arc<Gateway>) -> Self {
        Self(Arc::new(HttpService(gateway.node.clone())))
    }
}

#[async_trait]
impl ServerApp for Lane {
    async fn process_new(self: &Arc<Self>, stream: Stream, shutdown: &ShutdownWatch) -> Option<Stream> {
        self.0.process_new(stream, shutdown).await
    }
}

pub mod head {
    use std::mem::MaybeUninit;

    use httparse::Header;

    use crate::app::downstream::h1::head;
    pub use crate::app::downstream::h1::head::{MALFORMED, Parsed};
    use crate::app::proxy::ClientConfig;
    use crate::compat::session::Peer;

    pub fn parse<'a>(
        input: &'a [u8],
        slots: &'a mut [MaybeUninit<Header<'a>>],
        peer: Peer,
        limits: &ClientConfig,
    ) -> Parsed<'a> {
        head::parse(input, slots, peer.current(), limits)
    }
}
