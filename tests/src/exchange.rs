//! One request in either protocol, step by step: for a test of uploads, interim responses or trailers.
//!
//! Sending never waits for the server, so a test can read a response while its upload is stalled.

use std::future::poll_fn;
use std::net::SocketAddr;
use std::sync::Arc;

use bytes::Bytes;
use h2::SendStream;
use h2::client::{ResponseFuture, SendRequest};
use http::{HeaderMap, Request};
use tokio::io::{AsyncWriteExt, BufReader};
use tokio::net::TcpStream;
use tokio::net::tcp::OwnedReadHalf;
use tokio::sync::mpsc;
use tokio::task::JoinSet;

use crate::connection::parse;
use crate::http2::{Http2, move_host_to_authority};
use crate::raw::{chunk, last_chunk, read_response};
use crate::{Response, with_timeout};

/// Made by [`crate::Client::begin`]. Dropping it hangs up.
///
/// Over HTTP/2, `Transfer-Encoding: chunked` in the head stands for a body of no stated length.
pub struct Exchange {
    /// Those of the response that was read last.
    pub trailers: HeaderMap,
    protocol: Protocol,
    /// The bytes of the body that are still to be sent. `None` if it is chunked.
    unsent: Option<usize>,
    is_head: bool,
    /// Writes to the connection.
    task: Arc<JoinSet<()>>,
}

enum Protocol {
    Http1 { reader: BufReader<OwnedReadHalf>, writer: mpsc::UnboundedSender<Bytes> },
    Http2 { connection: SendRequest<Bytes>, response: ResponseFuture, body: SendStream<Bytes> },
}

impl Exchange {
    pub(crate) async fn over_http1(address: SocketAddr, head: &str) -> Self {
        let stream = TcpStream::connect(address).await.expect("the server listens");
        stream.set_nodelay(true).expect("a TCP socket");
        let ((reader, mut stream), (writer, mut queued)) = (stream.into_split(), mpsc::unbounded_channel::<Bytes>());
        writer.send(head.to_owned().into()).expect("the receiver is here");
        let mut task = JoinSet::new();
        task.spawn(async move {
            while let Some(bytes) = queued.recv().await {
                // A server may answer and close before it has read everything. The read shows that.
                let _ = stream.write_all(&bytes).await;
            }
        });
        Self::new(head, Protocol::Http1 { reader: BufReader::new(reader), writer }, task.into())
    }

    pub(crate) async fn over_http2(http2: &Http2, head: &str) -> Self {
        let stream = with_timeout("the HTTP/2 connection opens", http2.connect()).await.expect("the server listens");
        let (connection, driver) = h2::client::handshake(stream).await.expect("the server speaks HTTP/2");
        let mut task = JoinSet::new();
        task.spawn(async { drop(driver.await) });
        Self::open_stream(connection, head, task.into())
    }

    /// Begins another request on the same HTTP/2 connection.
    pub fn beside(&self, head: &str) -> Self {
        let Protocol::Http2 { connection, .. } = &self.protocol else { panic!("only HTTP/2 has streams") };
        Self::open_stream(connection.clone(), head, self.task.clone())
    }

    fn open_stream(mut connection: SendRequest<Bytes>, head: &str, task: Arc<JoinSet<()>>) -> Self {
        let mut request = request(head);
        let is_empty = body_length(&request) == Some(0);
        request.headers_mut().remove("transfer-encoding");
        move_host_to_authority(&mut request).expect("the request can be sent over HTTP/2");
        let (response, body) = connection.send_request(request, is_empty).expect("the connection is open");
        Self::new(head, Protocol::Http2 { connection, response, body }, task)
    }

    fn new(head: &str, protocol: Protocol, task: Arc<JoinSet<()>>) -> Self {
        let unsent = body_length(&request(head));
        Self { trailers: HeaderMap::new(), protocol, unsent, is_head: head.starts_with("HEAD "), task }
    }

    /// Sends part of the body. The part that reaches the `Content-Length` ends the request.
    pub fn send(&mut self, part: impl Into<Bytes>) {
        let part = part.into();
        self.unsent = self.unsent.map(|unsent| unsent - part.len());
        match &mut self.protocol {
            Protocol::Http1 { writer, .. } => {
                drop(writer.send(if self.unsent.is_some() { part } else { chunk(&part) }))
            }
            Protocol::Http2 { body, .. } => drop(body.send_data(part, self.unsent == Some(0))),
        }
    }

    /// Ends a chunked body, with these trailers.
    pub fn finish(&mut self, trailers: &[(&str, &str)]) {
        let field = |&(name, value): &(&str, &str)| (name.parse().expect("a name"), value.parse().expect("a value"));
        match &mut self.protocol {
            Protocol::Http1 { writer, .. } => drop(writer.send(last_chunk(trailers))),
            Protocol::Http2 { body, .. } if trailers.is_empty() => drop(body.send_data(Bytes::new(), true)),
            Protocol::Http2 { body, .. } => drop(body.send_trailers(trailers.iter().map(field).collect())),
        }
    }

    /// How many of `wanted` bytes HTTP/2's flow control would let it send now.
    pub fn send_window(&mut self, wanted: usize) -> usize {
        let Protocol::Http2 { body, .. } = &mut self.protocol else { panic!("only HTTP/2 has windows") };
        body.reserve_capacity(wanted);
        body.capacity()
    }

    /// The next response, which may be an interim one. It panics if the response is cut short.
    pub async fn read(&mut self) -> Response {
        match &mut self.protocol {
            Protocol::Http1 { reader, .. } => {
                read_response(reader, self.is_head, &mut self.trailers).await.expect("a whole response")
            }
            Protocol::Http2 { response, .. } => {
                with_timeout("a response arrives", read_stream(response, &mut self.trailers))
                    .await
                    .expect("a whole response")
            }
        }
    }
}

fn request(head: &str) -> Request<()> {
    parse(head.as_bytes()).expect("a valid head").map(drop)
}

fn body_length(request: &Request<()>) -> Option<usize> {
    let stated = request.headers().get("content-length").and_then(|length| length.to_str().ok()?.parse().ok());
    (!request.headers().contains_key("transfer-encoding")).then_some(stated.unwrap_or(0))
}

async fn read_stream(response: &mut ResponseFuture, trailers: &mut HeaderMap) -> Result<Response, h2::Error> {
    if let Some(Ok(interim)) = poll_fn(|context| response.poll_informational(context)).await {
        let (head, ()) = interim.into_parts();
        return Ok(Response { status: head.status.as_u16(), headers: head.headers, body: Bytes::new() });
    }
    let (head, mut stream) = response.await?.into_parts();
    let mut body = Vec::new();
    while let Some(part) = stream.data().await.transpose()? {
        stream.flow_control().release_capacity(part.len())?;
        body.extend_from_slice(&part);
    }
    *trailers = stream.trailers().await?.unwrap_or_default();
    Ok(Response { status: head.status.as_u16(), headers: head.headers, body: body.into() })
}
