//! A mock origin that speaks only HTTP/2, and records its requests.

use std::net::SocketAddr;
use std::sync::Arc;

use bytes::Bytes;
use h2::server::SendResponse;
use h2::{Reason, RecvStream};
use http::{Request, Response};
use levee_tests::{Barrier, eventually, free_address};
use parking_lot::Mutex;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::Notify;

use super::message::{Content, Message};
use super::site::{AUTHORITY, Io, ORIGIN_NAME, Transport};

#[derive(Clone)]
pub struct ReceivedRequest {
    pub head: http::request::Parts,
    pub content: Content,
    /// 1 for a request on the origin's first connection, 2 on its second, and so on.
    pub connection: usize,
    /// 1 for the first request to this URI, 2 for the second, and so on.
    pub nth: usize,
}

pub enum Action {
    Respond(http::response::Builder, Content),
    Reset(Reason),
    /// Sends half of a cacheable response, and resets the stream once the barrier is open.
    BreakOff(Barrier),
    After(Barrier, Box<Action>),
}

impl Action {
    pub fn ok(content: Content) -> Self {
        Self::Respond(Response::builder(), content)
    }

    pub fn cacheable(content: Content) -> Self {
        Self::Respond(cacheable_head(), content)
    }

    pub fn after(self, barrier: &Barrier) -> Self {
        Self::After(barrier.clone(), Box::new(self))
    }

    async fn perform(self, mut stream: SendResponse<Bytes>) -> Result<(), h2::Error> {
        match self {
            Self::Respond(head, content) => {
                let stream = stream.send_response(head.body(()).unwrap(), content.is_empty())?;
                content.send(stream)?;
            }
            Self::Reset(reason) => stream.send_reset(reason),
            Self::BreakOff(barrier) => {
                let mut stream = stream.send_response(cacheable_head().body(()).unwrap(), false)?;
                stream.send_data("half".into(), false)?;
                barrier.wait().await;
                stream.send_reset(Reason::INTERNAL_ERROR);
            }
            Self::After(barrier, action) => {
                barrier.wait().await;
                Box::pin(action.perform(stream)).await?;
            }
        }
        Ok(())
    }
}

pub fn cacheable_head() -> http::response::Builder {
    Response::builder().header("cache-control", "public, max-age=3600")
}

/// Runs until the test ends.
pub struct Http2Origin {
    pub address: SocketAddr,
    transport: Transport,
    handler: Box<dyn Fn(&ReceivedRequest) -> Action + Send + Sync>,
    received: Mutex<Vec<ReceivedRequest>>,
    going_away: Notify,
}

impl Http2Origin {
    /// The handler runs once the whole request has arrived.
    pub async fn start(
        transport: Transport,
        handler: impl Fn(&ReceivedRequest) -> Action + Send + Sync + 'static,
    ) -> Arc<Self> {
        let (address, handler) = (free_address(), Box::new(handler));
        let listener = TcpListener::bind(address).await.unwrap();
        let origin =
            Arc::new(Self { address, transport, handler, received: Mutex::default(), going_away: Notify::new() });
        let accepting = origin.clone();
        tokio::spawn(async move {
            for number in 1.. {
                tokio::spawn(accepting.clone().serve(listener.accept().await.unwrap().0, number));
            }
        });
        origin
    }

    pub fn upstream(&self) -> String {
        self.transport.upstream(self.address)
    }

    pub fn received(&self) -> Vec<ReceivedRequest> {
        self.received.lock().clone()
    }

    pub fn last(&self) -> ReceivedRequest {
        self.received().pop().expect("the origin was asked")
    }

    pub async fn wait_for(&self, total: usize) {
        eventually(&format!("the origin has {total} requests"), async || self.received.lock().len() >= total).await;
    }

    /// Sends GOAWAY on one connection, which still finishes its open streams.
    pub fn go_away(&self) {
        self.going_away.notify_one();
    }

    async fn serve(self: Arc<Self>, stream: TcpStream, number: usize) -> anyhow::Result<()> {
        stream.set_nodelay(true)?;
        let stream: Box<dyn Io> = match self.transport {
            Transport::Cleartext => Box::new(stream),
            Transport::Tls => Box::new(AUTHORITY.http2_acceptor(ORIGIN_NAME).accept(stream).await?),
        };
        let mut connection = h2::server::handshake(stream).await?;
        loop {
            tokio::select! {
                () = self.going_away.notified() => connection.graceful_shutdown(),
                accepted = connection.accept() => {
                    let Some((request, response)) = accepted.transpose()? else { return Ok(()) };
                    tokio::spawn(self.clone().answer(request, response, number));
                }
            }
        }
    }

    async fn answer(
        self: Arc<Self>,
        request: Request<RecvStream>,
        response: SendResponse<Bytes>,
        connection: usize,
    ) -> Result<(), h2::Error> {
        let Message { head, content } = Message::read(request.into_parts()).await?;
        let action = {
            let mut received = self.received.lock();
            let nth = 1 + received.iter().filter(|earlier| earlier.head.uri == head.uri).count();
            let request = ReceivedRequest { head, content, connection, nth };
            received.push(request.clone());
            (self.handler)(&request)
        };
        action.perform(response).await
    }
}
