//! The socket under an HTTP/2 connection.
//!
//! `h2` flushes after almost every DATA frame, which would cost a TLS record and a system call for each response. Here
//! its flush does nothing. The connection's task writes the buffer out once, at the end of each poll.

use std::io;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use bytes::Bytes;
use parking_lot::Mutex;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

use super::splice::{PendingFields, Splicer};
use crate::app::http::timer::Timer;
use crate::app::http::write_buffer::WriteBuffer;

/// A buffer of this size is written out before it takes more.
const MAX_BUFFERED: usize = 64 * 1024;
/// The capacity that an idle connection's buffer keeps.
const IDLE_CAPACITY: usize = 16 * 1024;

/// `h2` owns one handle and the connection's task another. Both are used by that task alone.
pub(crate) struct BatchedIo<S>(Arc<Mutex<Shared<S>>>);

struct Shared<S> {
    stream: S,
    /// Bytes that were read before the protocol was known.
    prefix: Bytes,
    /// The socket had nothing to read earlier in this poll. `h2` asks again for every request that it yields.
    is_read_pending: bool,
    /// The last write was not taken, so `h2` still holds frames in its own buffer.
    is_write_pending: bool,
    splicer: Option<Splicer>,
    output: WriteBuffer,
    write_timer: Timer,
}

/// What one poll of a connection has produced.
pub(crate) struct Output {
    pub is_empty: bool,
    /// Some frames wait for room in the socket.
    pub is_blocked: bool,
    /// The size of its DATA frames. Counted only on a connection from a client.
    pub data_bytes: u64,
}

impl<S: AsyncWrite + Unpin> BatchedIo<S> {
    /// With `fields`, response headers are spliced into the outgoing frames. Pass `None` for a connection to an origin.
    pub(crate) fn new(stream: S, prefix: Bytes, fields: Option<PendingFields>) -> Self {
        let (is_read_pending, is_write_pending, output, write_timer) = Default::default();
        let splicer = fields.map(Splicer::new);
        let shared = Shared { stream, prefix, is_read_pending, is_write_pending, splicer, output, write_timer };
        Self(Arc::new(Mutex::new(shared)))
    }

    pub(crate) fn handle(&self) -> Self {
        Self(self.0.clone())
    }

    /// Must end every poll of the connection's task. Starts writing what `h2` has buffered. Fails if the peer has taken
    /// nothing for `timeout`.
    pub(crate) fn end_poll(&self, cx: &mut Context<'_>, timeout: Duration) -> io::Result<Output> {
        let shared = &mut *self.0.lock();
        shared.is_read_pending = false;
        let is_empty = shared.output.bytes.is_empty();
        let is_unwritten = shared.poll_write_out(cx)?.is_pending();
        if is_unwritten && shared.write_timer.poll_elapsed(cx, timeout).is_ready() {
            return Err(io::ErrorKind::TimedOut.into());
        }
        let data_bytes = shared.splicer.as_mut().map_or(0, Splicer::take_data_bytes);
        Ok(Output { is_empty, is_blocked: is_unwritten || shared.is_write_pending, data_bytes })
    }

    /// Gives back the memory that a large response needed.
    pub(crate) fn shrink(&self) {
        let buffer = &mut self.0.lock().output.bytes;
        if buffer.capacity() > 2 * IDLE_CAPACITY {
            buffer.shrink_to(IDLE_CAPACITY);
        }
    }

    /// `None` while another handle exists.
    pub(crate) fn into_stream(self) -> Option<S> {
        Arc::into_inner(self.0).map(|shared| shared.into_inner().stream)
    }
}

impl<S: AsyncWrite + Unpin> Shared<S> {
    fn poll_write_out(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        let result = ready!(self.output.poll_flush(cx, &mut self.stream, &mut self.write_timer));
        self.write_timer.reset();
        Poll::Ready(result)
    }
}

impl<S: AsyncRead + Unpin> AsyncRead for BatchedIo<S> {
    fn poll_read(self: Pin<&mut Self>, cx: &mut Context<'_>, buffer: &mut ReadBuf<'_>) -> Poll<io::Result<()>> {
        let shared = &mut *self.0.lock();
        if shared.is_read_pending {
            return Poll::Pending;
        }
        if !shared.prefix.is_empty() {
            buffer.put_slice(&shared.prefix.split_to(buffer.remaining().min(shared.prefix.len())));
            return Poll::Ready(Ok(()));
        }
        let read = Pin::new(&mut shared.stream).poll_read(cx, buffer);
        shared.is_read_pending = read.is_pending();
        read
    }
}

impl<S: AsyncWrite + Unpin> AsyncWrite for BatchedIo<S> {
    fn poll_write(self: Pin<&mut Self>, cx: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        let shared = &mut *self.0.lock();
        if shared.output.bytes.len() + bytes.len() > MAX_BUFFERED {
            shared.is_write_pending = true;
            ready!(shared.poll_write_out(cx))?;
        }
        shared.is_write_pending = false;
        match &mut shared.splicer {
            Some(splicer) => splicer.copy(bytes, &mut shared.output.bytes),
            None => shared.output.bytes.extend_from_slice(bytes),
        }
        Poll::Ready(Ok(bytes.len()))
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        let shared = &mut *self.0.lock();
        ready!(shared.poll_write_out(cx))?;
        Pin::new(&mut shared.stream).poll_shutdown(cx)
    }
}
