//! The body of a request over HTTP/2.

use std::task::{Context, Poll};
use std::time::Duration;

use h2::RecvStream;
use tokio::time::timeout;

use crate::app::http::h2::Receiver;
use crate::app::http::{BodySource, NextFrame};

/// How long the rest of an unwanted body is discarded.
const LINGER: Duration = Duration::from_secs(1);

/// `None` only while it is being dropped.
pub(super) struct Upload(Option<Receiver>);

impl Upload {
    /// `None` for a request without a body.
    pub(super) fn new(stream: RecvStream) -> Option<Self> {
        (!stream.is_end_stream()).then(|| Self(Some(Receiver(stream))))
    }
}

impl BodySource for Upload {
    fn poll_frame(&mut self, cx: &mut Context<'_>) -> Poll<NextFrame> {
        self.0.as_mut().map_or(Poll::Ready(Ok(None)), |receiver| receiver.poll_frame(cx))
    }
}

impl Drop for Upload {
    /// `h2` would reset the stream right after an early response, such as a 413. That is allowed (RFC 9113 §8.1), but
    /// curl 7.88 then reports an error instead of the response.
    fn drop(&mut self) {
        if let Some(mut receiver) = self.0.take().filter(|receiver| !receiver.0.is_end_stream()) {
            tokio::spawn(timeout(LINGER, async move {
                while let Ok(Some(_)) = std::future::poll_fn(|cx| receiver.poll_frame(cx)).await {}
            }));
        }
    }
}
