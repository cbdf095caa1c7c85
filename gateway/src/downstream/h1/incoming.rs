//! Reads from an HTTP/1 connection while a request is being answered: the request's body, and whether the client hangs up.
//!
//! The body's reader may be on its way to the origin long after the response has begun, so it cannot borrow the socket.
//! The connection reads for it, and passes one frame at a time through a channel.

use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use bytes::{Bytes, BytesMut};
use futures::StreamExt;
use futures::channel::mpsc;
use tokio::io::{AsyncRead, ReadBuf};

use crate::app::downstream::socket::Socket;
use crate::app::http::h1::Decoder;
use crate::app::http::{Body, BodyError, BodySource, NextFrame, RequestBody, SMALL_BODY, Timer};

/// Some clients close their half of the connection and go on reading. So the end of the input counts as a hang-up only
/// once the response has made no progress for this long.
const HALF_CLOSE_GRACE: Duration = Duration::from_millis(500);

pub(super) struct Incoming {
    decoder: Decoder,
    /// Bytes that have been read, and come after everything in the connection's main buffer.
    buffer: BytesMut,
    /// `None` if there is no more body, or nobody wants it.
    reader: Option<mpsc::Sender<NextFrame>>,
    /// The channel for a WebSocket's bytes, until the 101.
    upgrade: Option<mpsc::Sender<NextFrame>>,
    /// Whether an unwanted body can be read and dropped, to keep the connection.
    pub may_drain: bool,
    /// The connection's main buffer already holds some of the next request.
    is_pipelined: bool,
    is_at_end: bool,
    grace: Timer,
}

struct BodyReader(mpsc::Receiver<NextFrame>);

impl Incoming {
    pub(super) fn new() -> Self {
        let (buffer, reader, upgrade, is_pipelined, is_at_end, grace) = Default::default();
        Self { decoder: Decoder::DONE, buffer, reader, upgrade, may_drain: true, is_pipelined, is_at_end, grace }
    }

    /// Starts on the body that follows a head. Also returns how many of the bytes `after_head` it has used.
    #[inline]
    pub(super) fn begin(&mut self, decoder: Decoder, after_head: &[u8]) -> (RequestBody, usize) {
        let length = if let Decoder::Length(length) = decoder { Some(length) } else { None };
        self.is_pipelined = length.is_some_and(|length| after_head.len() as u64 > length);
        match length.and_then(|length| after_head.get(..usize::try_from(length).ok()?)) {
            Some([]) => (RequestBody::None, 0),
            Some(whole) => (RequestBody::Whole(Bytes::copy_from_slice(whole)), whole.len()),
            None => {
                let (sender, body) = self.channel(after_head);
                (self.decoder, self.reader) = (decoder, Some(sender));
                (RequestBody::Stream { body, length }, after_head.len())
            }
        }
    }

    /// The bytes that the client sends once [`upgrade`](Self::upgrade) has been called. It uses all those `after_head`.
    pub(super) fn expect_upgrade(&mut self, after_head: &[u8]) -> Body {
        let (sender, body) = self.channel(after_head);
        self.upgrade = Some(sender);
        body
    }

    fn channel(&mut self, after_head: &[u8]) -> (mpsc::Sender<NextFrame>, Body) {
        self.buffer.extend_from_slice(after_head);
        let (sender, receiver) = mpsc::channel(0);
        (sender, Body::new(Box::new(BodyReader(receiver))))
    }

    pub(super) fn upgrade(&mut self) {
        (self.decoder, self.reader) = (Decoder::UntilClose, self.upgrade.take());
    }

    /// Whether the request's body has been read to its end.
    pub(super) fn is_done(&self) -> bool {
        self.decoder == Decoder::DONE
    }

    /// Whether the connection can go on to another request, even if nobody reads the rest of this one.
    pub(super) fn allows_reuse(&self) -> bool {
        self.is_done() || self.may_drain && matches!(self.decoder, Decoder::Length(left) if left <= SMALL_BODY as u64)
    }

    pub(super) fn note_progress(&mut self) {
        self.grace.reset();
    }

    /// Passes on what there is of the body. Ready once the client has hung up.
    pub(super) fn poll_closed(&mut self, cx: &mut Context<'_>, stream: &mut Socket) -> Poll<()> {
        while let Some(reader) = &mut self.reader {
            if ready!(reader.poll_ready(cx)).is_err() {
                self.reader = None;
                break;
            }
            let frame = ready!(self.decoder.poll_frame(cx, stream, &mut self.buffer));
            let (is_last, has_failed) = (!matches!(frame, Ok(Some(_))), frame.is_err());
            if reader.start_send(frame).is_err() || is_last {
                self.reader = None;
            }
            if has_failed {
                // Nobody can tell where the next request would begin.
                self.decoder = Decoder::UntilClose;
            }
        }
        // A client that has sent its next request is still there. Reading no further also bounds the buffer.
        if self.buffer.is_empty() && !self.is_pipelined && !self.is_at_end {
            let mut start = [0; 64];
            let mut start = ReadBuf::new(&mut start);
            // TLS reports a half-close without its closing alert as an error.
            let _ = ready!(Pin::new(stream).poll_read(cx, &mut start));
            self.buffer.extend_from_slice(start.filled());
            self.is_at_end = self.buffer.is_empty();
        }
        if self.is_at_end { self.grace.poll_elapsed(cx, HALF_CLOSE_GRACE) } else { Poll::Pending }
    }

    /// Reads and drops the rest of the body.
    pub(super) fn poll_drain(&mut self, cx: &mut Context<'_>, stream: &mut Socket) -> Poll<Result<(), BodyError>> {
        while ready!(self.decoder.poll_frame(cx, stream, &mut self.buffer))?.is_some() {}
        Poll::Ready(Ok(()))
    }

    /// Appends to `input` whatever was read of the next request.
    #[inline]
    pub(super) fn end(&mut self, input: &mut BytesMut) {
        if !self.buffer.is_empty() {
            input.extend_from_slice(&self.buffer);
        }
        (self.buffer, self.reader, self.upgrade, self.may_drain) = (BytesMut::new(), None, None, true);
        self.grace.reset();
    }
}

impl BodySource for BodyReader {
    fn poll_frame(&mut self, cx: &mut Context<'_>) -> Poll<NextFrame> {
        self.0.poll_next_unpin(cx).map(|frame| frame.unwrap_or(Err(BodyError::Broken)))
    }
}
