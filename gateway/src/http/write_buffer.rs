//! Bytes that are waiting to be written to a socket.

use std::io;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use bytes::{Buf, Bytes};
use tokio::io::AsyncWrite;
use tokio_util::io::poll_write_buf;

use super::timer::Timer;

#[derive(Default)]
pub(crate) struct WriteBuffer {
    pub bytes: Vec<u8>,
    /// Written after `bytes`, without being copied.
    pub tail: Bytes,
    /// How much of `bytes` and `tail` has been written.
    written: usize,
    /// A TLS stream may still hold some of what was written.
    needs_flush: bool,
}

impl WriteBuffer {
    /// Copying up to this many bytes costs less than a vectored write of a tail.
    pub(crate) const MAX_COPIED: usize = 2048;

    /// Records that `count` bytes were written to the socket directly.
    pub(crate) fn mark_written(&mut self, count: usize) {
        self.written += count;
    }

    /// Writes everything and empties the buffer. Any progress resets `timer`.
    pub(crate) fn poll_flush<S: AsyncWrite + Unpin>(
        &mut self,
        cx: &mut Context<'_>,
        stream: &mut S,
        timer: &mut Timer,
    ) -> Poll<io::Result<()>> {
        while self.has_unwritten() {
            let count = ready!(if self.tail.is_empty() {
                Pin::new(&mut *stream).poll_write(cx, &self.bytes[self.written..])
            } else {
                let mut unwritten = Buf::chain(self.bytes.as_slice(), &self.tail[..]);
                unwritten.advance(self.written);
                poll_write_buf(Pin::new(&mut *stream), cx, &mut unwritten)
            })?;
            if count == 0 {
                return Poll::Ready(Err(io::ErrorKind::WriteZero.into()));
            }
            self.written += count;
            self.needs_flush = true;
            timer.reset();
        }
        self.written = 0;
        self.bytes.clear();
        if !self.tail.is_empty() {
            self.tail = Bytes::new();
        }
        if self.needs_flush {
            ready!(Pin::new(stream).poll_flush(cx))?;
            self.needs_flush = false;
        }
        Poll::Ready(Ok(()))
    }

    /// Whether anything is left to write.
    pub(crate) fn has_unwritten(&self) -> bool {
        self.written < self.bytes.len() + self.tail.len()
    }

    /// Whether part of the buffer has been written, but not all of it.
    pub(crate) fn is_partly_written(&self) -> bool {
        self.written > 0 || self.needs_flush
    }
}
