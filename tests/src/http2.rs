//! The harness's HTTP/2 client. Unlike reqwest, it sends any host as the `:authority` and still connects to one
//! address.

use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::sync::{Arc, LazyLock};

use anyhow::Context;
use futures::future::BoxFuture;
use futures::{StreamExt, stream};
use http::{Request, Uri};
use http_body_util::BodyDataStream;
use hyper::client::conn::http2::{SendRequest, handshake};
use hyper_util::rt::{TokioExecutor, TokioIo};
use reqwest::{Body, Response};
use tokio::net::{TcpSocket, TcpStream};
use tokio::sync::Mutex;
use tokio_rustls::client::TlsStream;

use crate::{CertificateAuthority, HOST, with_timeout};

static AUTHORITY: LazyLock<CertificateAuthority> = LazyLock::new(CertificateAuthority::new);

/// A certificate that this client trusts, followed by its key, as PEM.
pub fn certificate() -> String {
    AUTHORITY.issue(HOST).concat()
}

pub type PendingResponse = BoxFuture<'static, anyhow::Result<Response>>;

/// One connection, which is opened on first use and again after it has closed. Clones share it.
#[derive(Clone)]
pub struct Http2 {
    address: SocketAddr,
    source: IpAddr,
    sender: Arc<Mutex<Option<SendRequest<Body>>>>,
}

impl Http2 {
    pub fn new(address: SocketAddr, source: Option<IpAddr>) -> Self {
        Self { address, source: source.unwrap_or(Ipv4Addr::UNSPECIFIED.into()), sender: Arc::default() }
    }

    /// Sends the request with its `Host` header as the `:authority`, and does not wait for the response.
    pub async fn send(&self, mut request: Request<Body>) -> anyhow::Result<PendingResponse> {
        move_host_to_authority(&mut request)?;
        let response = with_timeout("the HTTP/2 connection opens", self.sender()).await?.send_request(request);
        Ok(Box::pin(async {
            let response = with_timeout("a response arrives", response).await?;
            Ok(Response::from(response.map(|body| {
                Body::wrap_stream(stream::unfold(BodyDataStream::new(body), async |mut body| {
                    Some((with_timeout("the body goes on", body.next()).await?, body))
                }))
            })))
        }))
    }

    async fn sender(&self) -> anyhow::Result<SendRequest<Body>> {
        let mut sender = self.sender.lock().await;
        if let Some(open) = sender.as_ref().filter(|sender| !sender.is_closed()) {
            return Ok(open.clone());
        }
        let (opened, connection) = handshake(TokioExecutor::new(), TokioIo::new(self.connect().await?)).await?;
        tokio::spawn(connection);
        Ok(sender.insert(opened).clone())
    }

    /// A new TLS connection that has chosen HTTP/2, and has carried no frame yet.
    pub async fn connect(&self) -> anyhow::Result<TlsStream<TcpStream>> {
        let socket = TcpSocket::new_v4()?;
        socket.bind((self.source, 0).into())?;
        Ok(AUTHORITY.connect_for_http2(HOST, socket.connect(self.address).await?).await?)
    }
}

pub fn move_host_to_authority<B>(request: &mut Request<B>) -> anyhow::Result<()> {
    let host = request.headers_mut().remove("host").context("the request has no Host")?;
    let target = request.uri().path_and_query().context("the request has no path")?.clone();
    *request.uri_mut() = Uri::builder().scheme("https").authority(host.as_bytes()).path_and_query(target).build()?;
    Ok(())
}
