use std::sync::Arc;

use async_trait::async_trait;
use pingora::apps::ServerApp;
use pingora::protocols::Stream;
use pingora::server::ShutdownWatch;

use super::gateway::Gateway;
use crate::app::downstream::{Socket, service};

pub struct Lane(Arc<Gateway>);

impl Lane {
    pub fn new(gateway: Arc<Gateway>) -> Self {
        Self(gateway)
    }
}

#[async_trait]
impl ServerApp for Lane {
    async fn process_new(self: &Arc<Self>, stream: Stream, shutdown: &ShutdownWatch) -> Option<Stream> {
        let address = stream.get_socket_digest()?.peer_addr()?.as_inet()?.ip();
        service::serve(&self.0.node, Socket::Right(stream), address, false, shutdown).await;
        None
    }
}

pub mod head {
    use std::mem::MaybeUninit;

    use httparse::Header;

    use crate::app::downstream::h1::head;
    pub use crate::app::downstream::h1::head::MALFORMED;
    use crate::app::http::Request;
    use crate::app::http::pages::Problem;
    use crate::compat::config::ClientConfig;
    use crate::compat::session::Peer;

    #[derive(Debug)]
    pub enum Parsed<'a> {
        Partial,
        Refused(Problem),
        /// A request without a body.
        Plain {
            request: Request<'a>,
            length: usize,
        },
        Other,
    }

    pub fn parse<'a>(
        input: &'a [u8],
        slots: &'a mut [MaybeUninit<Header<'a>>],
        peer: Peer,
        limits: &ClientConfig,
    ) -> Parsed<'a> {
        match head::parse(input, slots, peer.current(), &limits.current()) {
            head::Parsed::Partial => Parsed::Partial,
            head::Parsed::Refused(problem) => Parsed::Refused(problem),
            head::Parsed::Plain { request, length, body_length: 0 }
                if request.is_read() || request.method == "POST" =>
            {
                Parsed::Plain { request, length }
            }
            _ => Parsed::Other,
        }
    }
}
