//! The lane's reads and writes, and how long it waits for them.

use std::ops::Range;
use std::os::fd::BorrowedFd;
use std::pin::Pin;
use std::time::Duration;

use bytes::{Buf, BytesMut};
use pingora::prelude::timeout;
use pingora::protocols::Stream;
use rustix::net::{self, SendFlags};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::time::{Instant, Sleep};

use crate::app::http::pages::Problem;
use crate::app::http::prepared::PreparedResponse;
use crate::app::server::config::ClientConfig;

/// What a connection keeps of each buffer between requests.
const BUFFER: usize = 2048;
/// A body of up to this size is copied behind its head, which costs less than a vectored write.
const COPIED_BODY: usize = 2048;
/// When the gateway stops, a request that is already on its way gets this long to arrive.
const LAST_CALL: Duration = Duration::from_millis(200);
/// How long a client's further bytes are taken before a close, which they would turn into a reset.
const LINGER: Duration = Duration::from_secs(1);

pub struct Connection {
    pub stream: Stream,
    /// The head that is being put together.
    pub out: Vec<u8>,
}

/// The head in a wire's `out` and then `body`, of which the bytes before `from` have been sent.
pub struct Unsent<'a> {
    body: &'a [u8],
    from: usize,
    is_last: bool,
}

impl Connection {
    pub fn new(stream: Stream) -> Self {
        Self { stream, out: Vec::new() }
    }

    /// Ends the head in `out`, and sends it with the body. `None` if the connection cannot be used again.
    pub fn send(&mut self, body: &[u8], is_last: bool, limits: &ClientConfig) -> impl Future<Output = Option<()>> {
        let unsent = self.end_head(body, is_last);
        self.finish(unsent, limits)
    }

    /// Starts like [`send`](Self::send), with as much as a plain socket takes now, and gives what is left to
    /// [`finish`](Self::finish). An error is left for that to meet.
    pub fn start<'a>(&mut self, reply: &'a PreparedResponse, span: Range<usize>, is_last: bool) -> Option<Unsent<'a>> {
        let mut unsent = self.end_head(&reply.body[span.clone()], is_last);
        unsent.from = match (self.plain_socket(), &reply.file) {
            (Some(socket), _) if unsent.body.is_empty() => {
                net::send(socket, &self.out, SendFlags::empty()).unwrap_or(0)
            }
            (Some(socket), Some(file)) => file.send(socket, &self.out, span),
            _ => 0,
        };
        if is_last || unsent.from < self.out.len() + unsent.body.len() {
            return Some(unsent);
        }
        self.clear();
        None
    }

    /// Pingora lends only the descriptor's number.
    #[expect(unsafe_code, reason = "docs/performance.md has what it gains")]
    fn plain_socket(&self) -> Option<BorrowedFd<'_>> {
        // SAFETY: every stream is an accepted socket, whose id is its descriptor, and closes it only when dropped.
        self.stream.get_ssl_digest().is_none().then(|| unsafe { BorrowedFd::borrow_raw(self.stream.id()) })
    }

    fn end_head<'a>(&mut self, mut body: &'a [u8], is_last: bool) -> Unsent<'a> {
        self.out.extend_from_slice(if is_last { b"Connection: close\r\n\r\n" } else { b"\r\n" });
        if body.len() <= COPIED_BODY {
            self.out.reserve_exact(body.len());
            self.out.extend_from_slice(std::mem::take(&mut body));
        }
        Unsent { body, from: 0, is_last }
    }

    fn clear(&mut self) {
        self.out.clear();
        self.out.shrink_to(2 * BUFFER);
    }

    pub async fn finish(&mut self, Unsent { body, from, is_last }: Unsent<'_>, limits: &ClientConfig) -> Option<()> {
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
        if is_last {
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

/// The deadline for the next bytes. The timer is moved only when it rings early, so a busy connection never touches it.
pub struct ReadDeadline<'a, F> {
    alarm: Pin<&'a mut Sleep>,
    /// Completes when the gateway stops.
    closing: Option<Pin<&'a mut F>>,
    deadline: Instant,
    /// Whether the deadline is that of a head, which further bytes do not extend.
    is_in_head: bool,
}

impl<'a, F: Future> ReadDeadline<'a, F> {
    pub fn new(alarm: Pin<&'a mut Sleep>, closing: Pin<&'a mut F>, limits: &ClientConfig) -> Self {
        let mut patience = Self { alarm, closing: Some(closing), deadline: Instant::now(), is_in_head: true };
        patience.deadline += limits.header_timeout;
        patience.alarm.as_mut().reset(patience.deadline);
        patience
    }

    pub fn rest(&mut self, answered: Instant, limits: &ClientConfig) {
        self.is_in_head = false;
        self.wait_until(answered + if self.closing.is_some() { limits.idle_timeout } else { LAST_CALL });
    }

    fn wait_until(&mut self, deadline: Instant) {
        self.deadline = deadline;
        if self.deadline < self.alarm.deadline() {
            self.alarm.as_mut().reset(self.deadline);
        }
    }

    /// Reads until a partial head is worth parsing again. The error holds what to tell a client that is still there.
    pub async fn read_more(
        &mut self,
        wire: &mut Connection,
        input: &mut BytesMut,
        limits: &ClientConfig,
    ) -> Result<(), Option<Problem>> {
        // Some clients send an empty line after a body, which starts no request (RFC 9112 §2.2).
        if input.iter().all(|byte| matches!(byte, b'\r' | b'\n')) {
            input.clear();
            return Ok(());
        }
        if !std::mem::replace(&mut self.is_in_head, true) {
            self.wait_until(Instant::now() + limits.header_timeout);
        }
        let before = input.len();
        loop {
            let seen = input.len();
            self.read(wire, input).await?;
            if input[seen..].contains(&b'\n') || input.len() > before + 1024 {
                return Ok(());
            }
        }
    }

    pub async fn read(&mut self, wire: &mut Connection, input: &mut BytesMut) -> Result<(), Option<Problem>> {
        if input.is_empty() && input.capacity() > 2 * BUFFER {
            *input = BytesMut::new();
        }
        input.reserve(BUFFER);
        loop {
            let closing = futures::future::OptionFuture::from(self.closing.as_mut());
            tokio::select! {
                biased;
                read = wire.stream.read_buf(input) => return read.ok().filter(|&count| count > 0).map(drop).ok_or(None),
                () = &mut self.alarm => {
                    if Instant::now() >= self.deadline {
                        return Err(Some(Problem::new(408, "The request's head took longer than header_timeout.")));
                    }
                    self.alarm.as_mut().reset(self.deadline);
                }
                Some(_) = closing => {
                    self.closing = None;
                    if input.is_empty() {
                        self.is_in_head = false;
                        self.wait_until(Instant::now() + LAST_CALL);
                    }
                }
            }
        }
    }
}
