//! An HTTP/1 connection as a [`Sink`] for responses.

use std::future::poll_fn;
use std::io::ErrorKind;
use std::os::fd::AsFd;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use bytes::BytesMut;
use rustix::net::{self, SendFlags};
use tokio::io::{AsyncWriteExt, Interest};
use tokio::time::timeout;

use super::incoming::Incoming;
use crate::app::downstream::sink::Sink;
use crate::app::downstream::socket::Socket;
use crate::app::http::h1::encode;
use crate::app::http::{BodyError, FileSpan, Frame, PreparedResponse, Response, Timer, WriteBuffer, page_cache};
use crate::app::proxy::{Node, Pipeline};

/// The usual size of a read or write buffer. One that has grown past twice this is shrunk between requests.
pub(super) const BUFFER_SIZE: usize = 2048;
/// Frames that are ready at the same time are sent in one write, up to about this size.
const MAX_BATCH: usize = 16 * 1024;
/// How long to keep reading before closing. Unread bytes would cause a TCP reset, which can destroy the response. A
/// client that is still uploading gets longer, because it may not read the response until it has finished.
const LINGER: Duration = Duration::from_secs(1);
const UPLOAD_LINGER: Duration = Duration::from_secs(5);

pub(super) struct Connection<'a> {
    node: &'a Node,
    pub stream: Socket,
    pub incoming: Incoming,
    output: WriteBuffer,
    pub send_timeout: Duration,
    write_timer: Timer,
    has_failed: bool,
    /// These three describe the current request and its response.
    pub is_http_10: bool,
    pub closes: bool,
    is_chunked: bool,
}

impl<'a> Connection<'a> {
    pub(super) fn new(node: &'a Node, stream: Socket) -> Self {
        let (output, send_timeout, write_timer, has_failed, is_http_10, closes, is_chunked) = Default::default();
        let incoming = Incoming::new();
        Self { node, stream, incoming, output, send_timeout, write_timer, has_failed, is_http_10, closes, is_chunked }
    }

    pub(super) fn has_unwritten(&self) -> bool {
        self.output.has_unwritten()
    }

    pub(super) fn is_ready_for_request(&self) -> bool {
        !self.closes && self.incoming.is_done()
    }

    /// For a connection that is not ready for another request. `None` if it has been closed.
    pub(super) async fn drain_or_close(&mut self, body_timeout: Duration) -> Option<()> {
        if !self.closes && self.incoming.allows_reuse() {
            return timeout(body_timeout, poll_fn(|cx| self.incoming.poll_drain(cx, &mut self.stream)))
                .await
                .ok()?
                .ok();
        }
        let _ = timeout(if self.incoming.is_done() { LINGER } else { UPLOAD_LINGER }, async {
            AsyncWriteExt::shutdown(&mut self.stream).await?;
            tokio::io::copy(&mut self.stream, &mut tokio::io::sink()).await
        })
        .await;
        None
    }

    /// Appends to `input` whatever was read of the next request.
    pub(super) fn end_request(&mut self, input: &mut BytesMut) {
        self.incoming.end(input);
        self.output.bytes.shrink_to(2 * BUFFER_SIZE);
        self.is_http_10 = false;
    }

    fn end_head(&mut self) {
        self.closes |= !self.incoming.allows_reuse() || self.node.is_draining();
        self.output.bytes.extend_from_slice(match (self.closes, self.is_http_10) {
            (true, _) => b"Connection: close\r\n\r\n",
            (false, true) => b"Connection: keep-alive\r\n\r\n",
            (false, false) => b"\r\n",
        });
    }
}

impl Sink for Connection<'_> {
    fn protocol(&self) -> &'static str {
        if self.is_http_10 { "HTTP/1.0" } else { "HTTP/1.1" }
    }

    fn send_interim(&mut self, interim: &PreparedResponse) {
        if !self.is_http_10 {
            self.output.bytes.extend_from_slice(&interim.head);
            self.output.bytes.extend_from_slice(b"\r\n");
        }
    }

    /// Without TLS, this also writes what the socket takes at once. `poll_flush` sends the rest, and reports any error.
    fn send_whole(&mut self, pipeline: &Pipeline<'_>, response: &Response) {
        let (prepared, range) = (&response.prepared, response.body_range(pipeline.routed.request.method));
        let is_next = self.output.bytes.is_empty();
        pipeline.write_head(response, &mut self.output.bytes);
        self.end_head();
        let is_copied = range.len() <= WriteBuffer::MAX_COPIED;
        if is_copied {
            self.output.bytes.reserve_exact(range.len());
            self.output.bytes.extend_from_slice(&prepared.body[range.clone()]);
        } else {
            self.output.tail = prepared.body.slice(range.clone());
        }
        let sent = match (&self.stream, &prepared.file) {
            _ if !is_next => 0,
            (Socket::Left(socket), _) if is_copied => {
                net::send(socket, &self.output.bytes, SendFlags::empty()).unwrap_or(0)
            }
            (Socket::Left(socket), Some(file)) => file.send(socket.as_fd(), &self.output.bytes, range),
            _ => 0,
        };
        self.output.mark_written(sent);
    }

    fn send_head(&mut self, pipeline: &Pipeline<'_>, response: &Response) {
        pipeline.write_head(response, &mut self.output.bytes);
        if response.status() == 101 {
            self.output.bytes.extend_from_slice(b"Connection: Upgrade\r\n\r\n");
            self.closes = true;
            return self.incoming.upgrade();
        }
        let has_length = response.prepared.length().is_some();
        self.is_chunked = !has_length && !self.is_http_10;
        self.closes |= !has_length && self.is_http_10;
        if self.is_chunked {
            self.output.bytes.extend_from_slice(b"Transfer-Encoding: chunked\r\n");
        }
        self.end_head();
    }

    fn has_room(&self) -> bool {
        self.output.tail.is_empty() && self.output.bytes.len() < MAX_BATCH
    }

    fn push(&mut self, frame: Option<Frame>) {
        self.incoming.note_progress();
        encode(&mut self.output, frame, &mut self.is_chunked);
    }

    fn takes_files(&self) -> bool {
        !self.is_chunked && matches!(self.stream, Socket::Left(_))
    }

    fn poll_send_file(&mut self, cx: &mut Context<'_>, span: &FileSpan) -> Poll<Result<u64, BodyError>> {
        if let Socket::Left(socket) = &self.stream
            && self.output.has_unwritten()
            && !self.output.is_partly_written()
        {
            self.output.mark_written(page_cache::send_head(socket.as_fd(), &self.output.bytes).unwrap_or(0));
        }
        if self.output.has_unwritten() {
            ready!(self.poll_flush(cx))?;
        }
        self.incoming.note_progress();
        let Socket::Left(socket) = &self.stream else { return Poll::Ready(Err(BodyError::Broken)) };
        let sent = loop {
            if socket.poll_write_ready(cx).is_pending() {
                ready!(self.write_timer.poll_elapsed(cx, self.send_timeout));
                break 0;
            }
            match socket.try_io(Interest::WRITABLE, || page_cache::send(socket.as_fd(), &span.file, &span.range)) {
                Err(error) if error.kind() == ErrorKind::WouldBlock => {}
                sent => break sent.unwrap_or(0),
            }
        };
        self.write_timer.reset();
        self.has_failed |= sent == 0;
        // Nothing is left to write, so this only empties the buffer, or reports the failure.
        self.poll_flush(cx).map_ok(|()| sent as u64)
    }

    /// What is queued still goes out, and then the connection closes in the middle of the body.
    fn abort(&mut self) {
        self.closes = true;
    }

    fn poll_flush(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), BodyError>> {
        if !self.has_failed {
            self.has_failed = match self.output.poll_flush(cx, &mut self.stream, &mut self.write_timer) {
                Poll::Ready(flushed) => flushed.is_err(),
                Poll::Pending => {
                    self.incoming.note_progress();
                    ready!(self.write_timer.poll_elapsed(cx, self.send_timeout));
                    true
                }
            };
            self.write_timer.reset();
        }
        Poll::Ready(if self.has_failed { Err(BodyError::Broken) } else { Ok(()) })
    }

    fn poll_closed(&mut self, cx: &mut Context<'_>) -> Poll<()> {
        self.incoming.poll_closed(cx, &mut self.stream)
    }
}
