//! A response of the mock origin, and when it is sent.

use std::io;
use std::time::Duration;

use bytes::Bytes;
use futures::future::BoxFuture;
use futures::stream::BoxStream;
use futures::{Stream, StreamExt, stream};
use http::StatusCode;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpStream;

use crate::Barrier;
use crate::raw::{chunk, last_chunk};

enum Body {
    Whole(Bytes),
    Parts(BoxStream<'static, Bytes>),
    /// Sent in place of the whole response.
    Raw {
        bytes: Bytes,
        stays_open: bool,
    },
    Echo,
}

/// It has only the headers that the test gives it, plus `Content-Length` or `Transfer-Encoding`.
#[must_use]
pub struct MockResponse {
    status: u16,
    headers: Vec<(String, String)>,
    body: Body,
    trailers: Vec<(String, String)>,
    waits: Vec<BoxFuture<'static, ()>>,
    is_truncated: bool,
}

impl MockResponse {
    pub fn status(status: u16) -> Self {
        Self {
            status,
            headers: Vec::new(),
            body: Body::Whole(Bytes::new()),
            trailers: Vec::new(),
            waits: Vec::new(),
            is_truncated: false,
        }
    }

    pub fn ok(body: impl Into<Bytes>) -> Self {
        Self::status(200).body(body)
    }

    /// A 200 that any cache may keep for an hour.
    pub fn cacheable(body: impl Into<Bytes>) -> Self {
        Self::ok(body).cache_control("public, max-age=3600")
    }

    /// Sends exactly these bytes, then closes. With none, it hangs up without an answer.
    pub fn raw(bytes: impl Into<Bytes>) -> Self {
        Self { body: Body::Raw { bytes: bytes.into(), stays_open: false }, ..Self::status(200) }
    }

    /// Sends exactly these bytes, then waits for the next request.
    pub fn raw_keep_alive(bytes: impl Into<Bytes>) -> Self {
        Self { body: Body::Raw { bytes: bytes.into(), stays_open: true }, ..Self::status(200) }
    }

    /// Switches to this protocol, then sends back every byte that it gets.
    pub fn echo(protocol: &str) -> Self {
        Self { body: Body::Echo, ..Self::status(101) }.header("Connection", "Upgrade").header("Upgrade", protocol)
    }

    /// Adds a header line.
    pub fn header(mut self, name: &str, value: impl Into<String>) -> Self {
        self.headers.push((name.to_owned(), value.into()));
        self
    }

    pub fn cache_control(self, value: impl Into<String>) -> Self {
        self.header("Cache-Control", value)
    }

    pub fn body(self, body: impl Into<Bytes>) -> Self {
        Self { body: Body::Whole(body.into()), ..self }
    }

    /// Sends each part as it comes: chunked, unless a `Content-Length` was given.
    pub fn body_stream(self, parts: impl Stream<Item = Bytes> + Send + 'static) -> Self {
        Self { body: Body::Parts(parts.boxed()), ..self }
    }

    /// A [`Self::body_stream`] that sends `first` at once, and `rest` when the barrier is open. Neither may be empty.
    pub fn body_held(self, first: impl Into<Bytes>, barrier: &Barrier, rest: impl Into<Bytes>) -> Self {
        let (barrier, rest) = (barrier.clone(), rest.into());
        let rest = stream::once(async move {
            barrier.wait().await;
            rest
        });
        self.body_stream(stream::iter([first.into()]).chain(rest))
    }

    /// Adds a trailer line to a chunked [`Self::body_stream`].
    pub fn trailer(mut self, name: &str, value: impl Into<String>) -> Self {
        self.trailers.push((name.to_owned(), value.into()));
        self
    }

    /// Closes the connection after the last of the [`Self::body_stream`], without ending the body.
    pub fn truncated(self) -> Self {
        Self { is_truncated: true, ..self }
    }

    /// Sends nothing until the future is done.
    pub fn when(mut self, future: impl Future<Output = ()> + Send + 'static) -> Self {
        self.waits.push(Box::pin(future));
        self
    }

    /// Sends nothing until the barrier is open.
    pub fn after(self, barrier: &Barrier) -> Self {
        let barrier = barrier.clone();
        self.when(async move { barrier.wait().await })
    }

    pub fn delayed(self, delay: Duration) -> Self {
        self.when(tokio::time::sleep(delay))
    }

    /// Returns whether the connection can take another request.
    pub(super) async fn send(
        self,
        stream: &mut BufReader<TcpStream>,
        is_head: bool,
        on_hang_up: &impl Fn(),
    ) -> io::Result<bool> {
        for wait in self.waits {
            watching(stream, on_hang_up, wait).await;
        }
        let reason = StatusCode::from_u16(self.status).ok().and_then(|status| status.canonical_reason());
        let lines: String = self.headers.iter().map(|(name, value)| format!("{name}: {value}\r\n")).collect();
        let head =
            |framing: &str| format!("HTTP/1.1 {} {}\r\n{lines}{framing}\r\n", self.status, reason.unwrap_or("Other"));
        let has_length = self.headers.iter().any(|(name, _)| name.eq_ignore_ascii_case("content-length"));
        match self.body {
            Body::Whole(body) => {
                let is_framed = has_length || matches!(self.status, 204 | 304);
                let head = if is_framed { head("") } else { head(&format!("Content-Length: {}\r\n", body.len())) };
                stream.write_all(&[head.as_bytes(), if is_head { &[] } else { &body }].concat()).await?;
            }
            Body::Parts(mut parts) => {
                stream
                    .write_all(head(if has_length { "" } else { "Transfer-Encoding: chunked\r\n" }).as_bytes())
                    .await?;
                if is_head {
                    return Ok(true);
                }
                while let Some(part) = watching(stream, on_hang_up, parts.next()).await {
                    let part = if has_length { part } else { chunk(&part) };
                    stream.write_all(&part).await?;
                }
                if !has_length && !self.is_truncated {
                    stream.write_all(&last_chunk(&self.trailers)).await?;
                }
            }
            Body::Raw { bytes, stays_open } => return stream.write_all(&bytes).await.map(|()| stays_open),
            Body::Echo => {
                stream.write_all(head("").as_bytes()).await?;
                let (mut reader, mut writer) = tokio::io::split(stream);
                return tokio::io::copy(&mut reader, &mut writer).await.map(|_| false);
            }
        }
        Ok(!self.is_truncated)
    }
}

/// Awaits the future, and calls `on_hang_up` if the peer closes the connection in the meantime.
async fn watching<F: Future + Unpin>(
    stream: &mut BufReader<TcpStream>,
    on_hang_up: &impl Fn(),
    mut future: F,
) -> F::Output {
    tokio::select! {
        biased;
        output = &mut future => return output,
        unread = stream.fill_buf() => if !unread.is_ok_and(|unread| !unread.is_empty()) {
            on_hang_up();
        }
    }
    future.await
}
