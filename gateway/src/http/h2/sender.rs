//! The sending half of an HTTP/2 stream, with flow control.

use std::task::{Context, Poll, ready};

use bytes::Bytes;
use h2::SendStream;

use super::{SEND_BUFFER, header_map};
use crate::app::http::body::{BodyError, Frame};
use crate::app::http::timer::Timer;

pub(crate) struct Sender {
    stream: SendStream<Bytes>,
    /// Data that waits for the peer's window. `h2` itself would buffer any amount.
    unsent: Bytes,
    end: End,
}

enum End {
    NotYet,
    /// The stream ends after `unsent`, with these trailers if there are any.
    Queued(Option<Vec<u8>>),
    Sent,
}

impl Sender {
    pub(crate) fn new(stream: SendStream<Bytes>) -> Self {
        Self { stream, unsent: Bytes::new(), end: End::NotYet }
    }

    pub(crate) fn has_room(&self) -> bool {
        self.unsent.is_empty()
    }

    /// Queues a frame, or the end of the body for `None`. Data may be queued only while there is room.
    pub(crate) fn push(&mut self, frame: Option<Frame>) {
        match (frame, &self.end) {
            (Some(Frame::Data(data)), _) => self.unsent = data,
            (Some(Frame::Trailers(lines)), _) => self.end = End::Queued(Some(lines)),
            (None, End::NotYet) => self.end = End::Queued(None),
            (None, _) => {}
        }
    }

    /// Hands everything that is queued to `h2`. Any progress resets `timer`.
    pub(crate) fn poll_flush(&mut self, cx: &mut Context<'_>, timer: &mut Timer) -> Poll<Result<(), BodyError>> {
        while !self.unsent.is_empty() {
            self.stream.reserve_capacity(self.unsent.len().min(SEND_BUFFER));
            let capacity = match self.stream.capacity() {
                0 => ready!(self.stream.poll_capacity(cx)).and_then(Result::ok).ok_or(BodyError::Broken)?,
                capacity => capacity,
            };
            let piece = self.unsent.split_to(capacity.min(self.unsent.len()));
            let is_last = self.unsent.is_empty() && matches!(self.end, End::Queued(None));
            self.stream.send_data(piece, is_last).map_err(|_| BodyError::Broken)?;
            if is_last {
                self.end = End::Sent;
            }
            timer.reset();
        }
        if let End::Queued(trailers) = &mut self.end {
            let sent = match trailers.take().and_then(|lines| header_map(&lines.into())) {
                Some(trailers) => self.stream.send_trailers(trailers),
                None => self.stream.send_data(Bytes::new(), true),
            };
            self.end = End::Sent;
            sent.map_err(|_| BodyError::Broken)?;
        }
        Poll::Ready(Ok(()))
    }

    /// Ready once the peer has reset the stream, or the connection has ended.
    pub(crate) fn poll_reset(&mut self, cx: &mut Context<'_>) -> Poll<()> {
        self.stream.poll_reset(cx).map(drop)
    }
}
