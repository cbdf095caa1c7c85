//! HTTP/1.1 to a server. The request is written as bytes, and the response is parsed in the read buffer.

pub(crate) mod head;

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use bytes::{Buf, BytesMut};
use tokio_util::io::poll_read_buf;

use super::connection_auth::Sharing;
use super::error::AttemptError;
use super::pool::Connection;
use super::request::OutboundRequest;
use super::response::OwnedHead;
use super::server::Server;
use super::transport::Transport;
use crate::app::http::h1::{Decoder, encode};
use crate::app::http::{BodyError, Frame, NextFrame, RequestBody, Timer, fields};

/// The size of the buffers that an idle connection keeps.
const BUFFER_SIZE: usize = 8 * 1024;

pub(super) struct H1Transport {
    connection: Connection,
    server: Arc<Server>,
    sharing: Sharing,
    is_head: bool,
    is_upgrade: bool,
    is_chunked: bool,
    /// False until the first byte of the request has been written.
    has_written: bool,
    /// The final response's status, once its head has arrived.
    status: u16,
    decoder: Decoder,
    is_reusable: bool,
    received: usize,
}

impl H1Transport {
    /// Writes new framing headers instead of copying the client's, so that an ambiguous request cannot be smuggled.
    pub(super) fn new(
        mut connection: Connection,
        server: Arc<Server>,
        request: &OutboundRequest,
        sharing: Sharing,
    ) -> Self {
        let out = &mut connection.output.bytes;
        out.extend_from_slice(request.head());
        let mut write_length =
            |length| fields::write(out, "Content-Length", itoa::Buffer::new().format(length).as_bytes());
        match &request.body {
            RequestBody::None => {}
            RequestBody::Whole(body) => write_length(body.len() as u64),
            RequestBody::Stream { length: Some(length), .. } => write_length(*length),
            RequestBody::Stream { length: None, .. } => out.extend_from_slice(b"Transfer-Encoding: chunked\r\n"),
            RequestBody::Upgrade(_) => out.extend_from_slice(b"Connection: Upgrade\r\nUpgrade: websocket\r\n"),
        }
        out.extend_from_slice(b"\r\n");
        if let RequestBody::Whole(body) = &request.body {
            out.extend_from_slice(body);
        }
        Self {
            connection,
            server,
            sharing,
            is_head: request.method() == b"HEAD",
            is_upgrade: matches!(request.body, RequestBody::Upgrade(_)),
            is_chunked: matches!(request.body, RequestBody::Stream { length: None, .. }),
            has_written: false,
            status: 0,
            decoder: Decoder::UntilClose,
            is_reusable: true,
            received: 0,
        }
    }
}

impl Transport for H1Transport {
    fn push(&mut self, frame: Option<Frame>) {
        encode(&mut self.connection.output, frame, &mut self.is_chunked);
    }

    fn poll_flush(&mut self, cx: &mut Context<'_>, timer: &mut Timer) -> Poll<Result<(), BodyError>> {
        let Connection { stream, output, .. } = &mut self.connection;
        let flushed = output.poll_flush(cx, stream, timer);
        self.has_written |= matches!(flushed, Poll::Ready(Ok(()))) || output.is_partly_written();
        flushed.map_err(|_| BodyError::Broken)
    }

    fn poll_head(&mut self, cx: &mut Context<'_>) -> Poll<Result<OwnedHead, AttemptError>> {
        let Connection { stream, input, .. } = &mut self.connection;
        loop {
            if let Some(parsed) = head::parse(input, self.is_head).map_err(AttemptError::Malformed)? {
                if parsed.head.status == 101 && !self.is_upgrade {
                    return Poll::Ready(Err(AttemptError::Malformed("a 101 that the request did not ask for")));
                }
                input.advance(parsed.length);
                self.received += parsed.length;
                self.is_reusable &= parsed.is_reusable;
                (self.status, self.decoder) = (parsed.head.status, parsed.decoder);
                return Poll::Ready(Ok(parsed.head));
            }
            // An empty buffer starts over at its front, which is more likely to be in the CPU's cache.
            if input.is_empty() || input.capacity() - input.len() < BUFFER_SIZE / 2 {
                input.reserve(BUFFER_SIZE);
            }
            if !matches!(ready!(poll_read_buf(Pin::new(&mut *stream), cx, input)), Ok(1..)) {
                return Poll::Ready(Err(if self.has_written {
                    AttemptError::Disconnected
                } else {
                    AttemptError::Unprocessed
                }));
            }
        }
    }

    fn poll_frame(&mut self, cx: &mut Context<'_>) -> Poll<NextFrame> {
        let frame = ready!(self.decoder.poll_frame(cx, &mut self.connection.stream, &mut self.connection.input))?;
        if let Some(Frame::Data(data)) = &frame {
            self.received = self.received.saturating_add(data.len());
        }
        Poll::Ready(Ok(frame))
    }

    fn is_done(&self) -> bool {
        self.decoder == Decoder::DONE
    }

    fn finish(self, timer: Timer) {
        let Self { mut connection, server, .. } = self;
        let owner = match self.sharing {
            Sharing::Anybody => None,
            Sharing::Handshake(owner) if self.status == 401 => Some(owner),
            Sharing::Handshake(_) | Sharing::Nobody => return,
        };
        // Bytes after the response would be taken for the response to the next request.
        if self.is_reusable && connection.input.is_empty() {
            if self.received > BUFFER_SIZE / 4 {
                connection.input = BytesMut::new();
            }
            connection.output.bytes.shrink_to(BUFFER_SIZE);
            connection.timer = timer;
            server.pool.put(connection, owner);
        }
    }
}
