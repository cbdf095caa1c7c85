//! One connection in either protocol, for a test that sends a request now and reads its response later.
//!
//! A request is written as HTTP/1 text. Over HTTP/2 it is translated, keeping its target and each of its header lines.

use std::collections::VecDeque;
use std::net::SocketAddr;

use http::Request;

use crate::http2::{Http2, PendingResponse};
use crate::raw::{MAX_HEADERS, header_map};
use crate::{RawConnection, Response};

/// Dropping it hangs up.
pub struct Connection(Protocol);

enum Protocol {
    Http1(RawConnection),
    Http2(Http2, VecDeque<PendingResponse>),
}

impl Connection {
    pub(crate) fn http1(raw: RawConnection) -> Self {
        Self(Protocol::Http1(raw))
    }

    pub(crate) fn http2(address: SocketAddr) -> Self {
        Self(Protocol::Http2(Http2::new(address, None), VecDeque::new()))
    }

    /// Sends one whole request.
    pub async fn send(&mut self, request: impl AsRef<[u8]>) {
        match &mut self.0 {
            Protocol::Http1(raw) => raw.send(request).await,
            Protocol::Http2(http2, pending) => {
                let request = parse(request.as_ref()).expect("the request can be sent over HTTP/2");
                pending.push_back(http2.send(request).await.expect("the server speaks HTTP/2"));
            }
        }
    }

    /// The response to the oldest unanswered request. An error if the response is cut short.
    pub async fn read(&mut self, is_head: bool) -> anyhow::Result<Response> {
        match &mut self.0 {
            Protocol::Http1(raw) => Ok(raw.read(is_head).await?),
            Protocol::Http2(_, pending) => {
                let response = pending.pop_front().expect("a request was sent").await?;
                Ok(Response::read(response).await?)
            }
        }
    }

    /// Sends a request and reads its response.
    pub async fn round_trip(&mut self, request: impl AsRef<[u8]>) -> Response {
        let request = request.as_ref();
        self.send(request).await;
        self.read(request.starts_with(b"HEAD ")).await.expect("a whole response")
    }
}

/// Whatever follows the head is the body.
pub(crate) fn parse(text: &[u8]) -> anyhow::Result<Request<reqwest::Body>> {
    let mut lines = [httparse::EMPTY_HEADER; MAX_HEADERS];
    let mut head = httparse::Request::new(&mut lines);
    let httparse::Status::Complete(length) = head.parse(text)? else { anyhow::bail!("the head is incomplete") };
    let request = Request::builder().method(head.method.unwrap_or_default()).uri(head.path.unwrap_or_default());
    let mut request = request.body(text[length..].to_vec().into())?;
    *request.headers_mut() = header_map(head.headers);
    Ok(request)
}
