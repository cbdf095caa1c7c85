//! Writes responses to an HTTP/1 connection.

use std::ops::Range;
use std::os::fd::BorrowedFd;
use std::time::Duration;

use bytes::Buf;
use pingora::prelude::timeout;
use pingora::protocols::Stream;
use rustix::net::{self, SendFlags};
use tokio::io::AsyncWriteExt;

use crate::app::http::PreparedResponse;
use crate::app::proxy::ClientConfig;

/// The usual size of a read or write buffer. One that has grown past twice this is shrunk between requests.
pub(super) const BUFFER_SIZE: usize = 2048;
/// A body of up to this size is copied behind its head, which costs less than a vectored write.
const MAX_COPIED_BODY: usize = 2048;
/// How long to keep reading before closing. Unread bytes would cause a TCP reset, which can destroy the response.
const LINGER: Duration = Duration::from_secs(1);

pub(super) struct Connection {
    pub stream: Stream,
    /// The response head that is being built.
    pub out: Vec<u8>,
}

/// A response that is partly sent: the connection's `out` followed by `body`, of which `from` bytes have gone.
pub(super) struct Unsent<'a> {
    body: &'a [u8],
    from: usize,
    closes: bool,
}

impl Connection {
    pub(super) fn new(stream: Stream) -> Self {
        Self { stream, out: Vec::new() }
    }

    /// Ends the head in `out`, and sends it with the body. `None` if the connection cannot be used again.
    pub(super) fn send(
        &mut self,
        body: &[u8],
        closes: bool,
        limits: &ClientConfig,
    ) -> impl Future<Output = Option<()>> {
        let unsent = self.end_head(body, closes);
        self.finish(unsent, limits)
    }

    /// Like [`send`](Self::send), but writes only what a socket without TLS accepts without blocking. Returns `None` if
    /// that was everything. Otherwise pass the result to [`finish`](Self::finish), which also reports any error.
    pub(super) fn try_send<'a>(
        &mut self,
        response: &'a PreparedResponse,
        range: Range<usize>,
        closes: bool,
    ) -> Option<Unsent<'a>> {
        let mut unsent = self.end_head(&response.body[range.clone()], closes);
        unsent.from = match (self.plain_socket(), &response.file) {
            (Some(socket), _) if unsent.body.is_empty() => {
                net::send(socket, &self.out, SendFlags::empty()).unwrap_or(0)
            }
            (Some(socket), Some(file)) => file.send(socket, &self.out, range),
            _ => 0,
        };
        if closes || unsent.from < self.out.len() + unsent.body.len() {
            return Some(unsent);
        }
        self.clear();
        None
    }

    /// The socket, unless the connection uses TLS. Pingora exposes only the raw descriptor.
    #[expect(unsafe_code, reason = "docs/performance.md has what it gains")]
    fn plain_socket(&self) -> Option<BorrowedFd<'_>> {
        // SAFETY: every stream is an accepted socket, whose id is its descriptor, and closes it only when dropped.
        self.stream.get_ssl_digest().is_none().then(|| unsafe { BorrowedFd::borrow_raw(self.stream.id()) })
    }

    fn end_head<'a>(&mut self, mut body: &'a [u8], closes: bool) -> Unsent<'a> {
        self.out.extend_from_slice(if closes { b"Connection: close\r\n\r\n" } else { b"\r\n" });
        if body.len() <= MAX_COPIED_BODY {
            self.out.reserve_exact(body.len());
            self.out.extend_from_slice(std::mem::take(&mut body));
        }
        Unsent { body, from: 0, closes }
    }

    fn clear(&mut self) {
        self.out.clear();
        self.out.shrink_to(2 * BUFFER_SIZE);
    }

    pub(super) async fn finish(
        &mut self,
        Unsent { body, from, closes }: Unsent<'_>,
        limits: &ClientConfig,
    ) -> Option<()> {
        let mut unsent = Buf::chain(self.out.as_slice(), body);
        unsent.advance(from);
        while unsent.has_remaining() {
            let written = if body.is_empty() {
                timeout(limits.send_timeout, self.stream.write(unsent.chunk()))
                    .await
                    .ok()?
                    .inspect(|&count| unsent.advance(count))
            } else {
                timeout(limits.send_timeout, self.stream.write_buf(&mut unsent)).await.ok()?
            };
            written.ok().filter(|&count| count > 0)?;
        }
        timeout(limits.send_timeout, self.stream.flush()).await.ok()?.ok()?;
        self.clear();
        if closes {
            let _ = Box::pin(tokio::time::timeout(LINGER, self.linger())).await;
            return None;
        }
        Some(())
    }

    async fn linger(&mut self) -> std::io::Result<u64> {
        AsyncWriteExt::shutdown(&mut self.stream).await?;
        tokio::io::copy(&mut self.stream, &mut tokio::io::sink()).await
    }
}
