//! A body that is compressed as it passes.

use std::sync::Arc;
use std::task::{Context, Poll};

use super::Coding;
use super::encoder::Encoder;
use crate::app::http::body::{Body, BodyError, BodySource, Frame, NextFrame};
use crate::app::http::budget::{Budget, Reservation};

/// An encoder, and the room in the budget for its window and tables.
pub(crate) struct StreamEncoder {
    encoder: Encoder,
    _reservation: Reservation,
}

struct CompressedBody {
    body: Body,
    /// `None` once the data has ended.
    encoder: Option<StreamEncoder>,
    /// The encoder holds input that the client cannot decode yet.
    needs_flush: bool,
    /// The frame that ended the data, to be passed on after the encoder's last bytes.
    trailers: Option<Frame>,
}

impl StreamEncoder {
    /// `None` if the budget has no room.
    pub(crate) fn new(coding: Coding, budget: &Arc<Budget>) -> Option<Self> {
        let _reservation = budget.reserve_spare(Encoder::stream_memory(coding))?;
        Some(Self { encoder: Encoder::for_stream(coding).ok()?, _reservation })
    }

    pub(crate) fn wrap(self, body: Body) -> Body {
        Body::new(Box::new(CompressedBody { body, encoder: Some(self), needs_flush: false, trailers: None }))
    }
}

impl BodySource for CompressedBody {
    fn poll_frame(&mut self, cx: &mut Context<'_>) -> Poll<NextFrame> {
        while let Some(StreamEncoder { encoder, .. }) = &mut self.encoder {
            let output = match self.body.poll_frame(cx)? {
                Poll::Ready(Some(Frame::Data(data))) => {
                    self.needs_flush = true;
                    encoder.compress(&data, false)
                }
                Poll::Ready(end) => {
                    let output = encoder.compress(b"", true);
                    (self.encoder, self.trailers) = (None, end);
                    output
                }
                // The sender has paused, so let the client have all that it has sent.
                Poll::Pending if std::mem::take(&mut self.needs_flush) => encoder.flush(),
                Poll::Pending => return Poll::Pending,
            };
            let output = output.map_err(|_| BodyError::Broken)?;
            if !output.is_empty() {
                return Poll::Ready(Ok(Some(Frame::Data(output))));
            }
        }
        Poll::Ready(Ok(self.trailers.take()))
    }

    fn poll_blocked(&mut self, cx: &mut Context<'_>) -> Poll<BodyError> {
        self.body.poll_blocked(cx)
    }
}
