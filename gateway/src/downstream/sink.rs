//! What the driver needs from HTTP/1 or HTTP/2 in order to send one response.

use std::task::{Context, Poll};

use crate::app::http::{BodyError, FileSpan, Frame, PreparedResponse, Response};
use crate::app::proxy::Pipeline;

/// Its methods only queue output. [`poll_flush`](Self::poll_flush) sends it.
pub(super) trait Sink {
    /// As the access log writes it.
    fn protocol(&self) -> &'static str;

    /// Does nothing for a client that cannot take interim responses.
    fn send_interim(&mut self, interim: &PreparedResponse);

    /// For a response whose body is in memory.
    fn send_whole(&mut self, pipeline: &Pipeline<'_>, response: &Response);

    /// For a response whose body follows through [`push`](Self::push).
    fn send_head(&mut self, pipeline: &Pipeline<'_>, response: &Response);

    fn has_room(&self) -> bool;

    /// Takes a frame, or the end of the body for `None`, while there is room.
    fn push(&mut self, frame: Option<Frame>);

    /// Whether [`poll_send_file`](Self::poll_send_file) works for this response.
    fn takes_files(&self) -> bool {
        false
    }

    /// Sends what is queued, and then some of `span`. Returns how many of its bytes went out.
    fn poll_send_file(&mut self, _: &mut Context<'_>, _: &FileSpan) -> Poll<Result<u64, BodyError>> {
        Poll::Ready(Err(BodyError::Broken))
    }

    /// Ends the response so that the client can tell that it is incomplete.
    fn abort(&mut self);

    /// Fails if the client has gone, or has taken nothing for `send_timeout`.
    fn poll_flush(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), BodyError>>;

    /// Ready once the client has hung up. It must be polled whenever the request waits, because for HTTP/1 this is also
    /// what reads the request's body.
    fn poll_closed(&mut self, cx: &mut Context<'_>) -> Poll<()>;
}
