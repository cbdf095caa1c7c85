//! The receiving half of an HTTP/2 stream as a [`BodySource`].

use std::task::{Context, Poll, ready};

use h2::RecvStream;

use crate::app::http::body::{BodyError, BodySource, Frame, NextFrame};
use crate::app::http::fields;

pub(crate) struct Receiver(pub RecvStream);

impl BodySource for Receiver {
    fn poll_frame(&mut self, cx: &mut Context<'_>) -> Poll<NextFrame> {
        // Check this first, because a peer may reset a stream after it has sent all of it (RFC 9113 §8.1).
        if self.0.is_end_stream() {
            return Poll::Ready(Ok(None));
        }
        while let Some(data) = ready!(self.0.poll_data(cx)) {
            let data = data.map_err(|_| BodyError::Broken)?;
            // The window opens only as frames are taken, so a slow receiver slows the sender down.
            let _ = self.0.flow_control().release_capacity(data.len());
            if !data.is_empty() {
                return Poll::Ready(Ok(Some(Frame::Data(data))));
            }
        }
        let trailers = ready!(self.0.poll_trailers(cx)).map_err(|_| BodyError::Broken)?;
        Poll::Ready(Ok(trailers.and_then(|map| Frame::trailers(fields::of_map(&map, std::iter::empty()).into_iter()))))
    }
}
