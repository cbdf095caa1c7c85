//! What an [`Exchange`](super::exchange::Exchange) needs from HTTP/1 or HTTP/2.

use std::task::{Context, Poll};

use super::error::AttemptError;
use super::response::OwnedHead;
use crate::app::http::{BodyError, Frame, NextFrame, Timer};

/// One request on a connection. It is created with the request's head queued, and its body too if that is whole.
/// Dropping it cancels the request.
pub(super) trait Transport: Send + Sync + 'static {
    /// Queues a frame of the request's body, or its end for `None`. The previous one must have been flushed.
    fn push(&mut self, frame: Option<Frame>);

    /// Sends what is queued. Any progress resets `timer`.
    fn poll_flush(&mut self, cx: &mut Context<'_>, timer: &mut Timer) -> Poll<Result<(), BodyError>>;

    /// The next head of the response, which may be an interim one.
    fn poll_head(&mut self, cx: &mut Context<'_>) -> Poll<Result<OwnedHead, AttemptError>>;

    /// The next frame of the response's body.
    fn poll_frame(&mut self, cx: &mut Context<'_>) -> Poll<NextFrame>;

    /// Whether the response has been read to its end.
    fn is_done(&self) -> bool;

    /// Ends an exchange whose request and response are both complete, so that the connection can serve another.
    /// It may keep `timer` for that one.
    fn finish(self, timer: Timer);

    /// The server has not answered in time, so its connection may be dead.
    fn distrust(&self) {}
}
