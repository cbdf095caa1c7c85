//! A gateway with a plain listener and a TLS one, and HTTP/2 clients of either.

use std::net::SocketAddr;
use std::sync::LazyLock;

use bytes::Bytes;
use h2::client::SendRequest;
use http::Request;
use levee_tests::{CertificateAuthority, Gateway, GatewayBuilder, HOST, free_address, with_timeout};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;

use super::message::{Content, Message};
use crate::site::route;

/// Signs the certificates of both the gateway and its origins.
pub static AUTHORITY: LazyLock<CertificateAuthority> = LazyLock::new(CertificateAuthority::new);
pub const ORIGIN_NAME: &str = "origin.test";

pub trait Io: AsyncRead + AsyncWrite + Unpin + Send {}
impl<T: AsyncRead + AsyncWrite + Unpin + Send> Io for T {}

#[derive(Clone, Copy, PartialEq)]
pub enum Transport {
    Cleartext,
    Tls,
}

impl Transport {
    pub fn scheme(self) -> &'static str {
        if self == Self::Tls { "https" } else { "http" }
    }

    /// The table of an HTTP/2 upstream called `origin`. More keys may follow it.
    pub fn upstream(self, address: SocketAddr) -> String {
        let servers = match self {
            Self::Cleartext => format!("servers = ['{address}']"),
            Self::Tls => {
                format!("servers = ['https://{address}']\ntls = {{ ca = 'ca.pem', server_name = '{ORIGIN_NAME}' }}")
            }
        };
        format!("[upstreams.origin]\nprotocol = 'h2'\n{servers}\n")
    }
}

pub struct Site {
    pub gateway: Gateway,
    tls_address: SocketAddr,
}

impl Site {
    /// Has one route, to the upstream `origin`. `rest` is further keys of that route, then tables. It runs one thread,
    /// so all its requests use the same pool of connections to the origin.
    pub async fn start(rest: &str) -> Self {
        let tls_address = free_address();
        let tls = format!("[tls]\nlisten = '{tls_address}'\ncertificates = [{{ certificate = 'site.pem' }}]");
        let builder = GatewayBuilder::config(&format!("threads = 1\n{tls}\n{}", route("/{*rest}", rest)));
        let builder = builder.file("site.pem", AUTHORITY.issue(HOST).concat()).file("ca.pem", AUTHORITY.pem());
        Self { gateway: builder.start().await, tls_address }
    }

    pub fn address(&self, transport: Transport) -> SocketAddr {
        if transport == Transport::Tls { self.tls_address } else { self.gateway.address }
    }

    /// A connection on which no HTTP/2 has been sent yet.
    pub async fn connect(&self, transport: Transport) -> Box<dyn Io> {
        let stream = TcpStream::connect(self.address(transport)).await.unwrap();
        stream.set_nodelay(true).unwrap();
        match transport {
            Transport::Cleartext => Box::new(stream),
            Transport::Tls => Box::new(AUTHORITY.connect_for_http2(HOST, stream).await.unwrap()),
        }
    }

    pub async fn client(&self, transport: Transport) -> Http2Client {
        Http2Client::handshake(self.connect(transport).await, transport.scheme()).await
    }
}

/// One connection.
pub struct Http2Client {
    sender: SendRequest<Bytes>,
    scheme: &'static str,
}

impl Http2Client {
    pub async fn handshake(stream: impl Io + 'static, scheme: &'static str) -> Self {
        let (sender, connection) = h2::client::handshake(stream).await.unwrap();
        tokio::spawn(connection);
        Self { sender, scheme }
    }

    pub async fn get(&self, target: &str) -> Message<http::response::Parts> {
        self.send(Request::get(target), Content::default()).await
    }

    /// The request's URI is only a path and query.
    pub async fn send(&self, request: http::request::Builder, content: Content) -> Message<http::response::Parts> {
        let uri = format!("{}://{HOST}{}", self.scheme, request.uri_ref().unwrap());
        let request = request.uri(uri).body(()).unwrap();
        let exchange = async {
            let (response, stream) = self.sender.clone().ready().await?.send_request(request, content.is_empty())?;
            content.send(stream)?;
            Message::read(response.await?.into_parts()).await
        };
        with_timeout("the response ends", exchange).await.expect("the stream is not reset")
    }
}
