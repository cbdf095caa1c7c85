//! The lane's reads and writes, and how long it waits for them.

use std::ops::Range;
use std::pin::Pin;
use std::time::Duration;

use bytes::{Buf, BytesMut};
use pingora::prelude::timeout;
use pingora::protocols::Stream;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::time::{Instant, Sleep};

use crate::config::ClientConfig;
use crate::reply::Reply;
use crate::reply::pages::Problem;

/// What a connection keeps of each buffer between requests.
const BUFFER: usize = 2048;
/// A body of up to this size is copied behind its head, which costs less than a vectored write.
const COPIED_BODY: usize = 2048;
/// When the gateway stops, a request that is already on its way gets this long to arrive.
const LAST_CALL: Duration = Duration::from_millis(200);
/// How long a client's further bytes are taken before a close, which they would turn into a reset.
const LINGER: Duration = Duration::from_secs(1);

pub struct Wire {
    pub stream: Stream,
    /// The head that is being put together.
    pub out: Vec<u8>,
}

impl Wire {
    pub fn new(stream: Stream) -> Self {
        Self { stream, out: Vec::new() }
    }

    /// Ends the head in `out`, and sends it with the body. `None` if the connection cannot be used again.
    pub fn send(&mut self, body: &[u8], is_last: bool, limits: &ClientConfig) -> impl Future<Output = Option<()>> {
        self.end_head(is_last);
        self.write(body, 0, is_last, limits)
    }

    /// Like [`send`](Self::send), from the reply's file if it has one.
    pub fn send_span(
        &mut self,
        reply: &Reply,
        span: Range<usize>,
        is_last: bool,
        limits: &ClientConfig,
    ) -> impl Future<Output = Option<()>> {
        self.end_head(is_last);
        let file = reply.file.as_ref().filter(|_| span.len() > COPIED_BODY && self.stream.get_ssl_digest().is_none());
        let sent = file.map_or(0, |file| file.send(self.stream.id(), &self.out, span.clone()));
        self.write(&reply.body[span], sent, is_last, limits)
    }

    fn end_head(&mut self, is_last: bool) {
        self.out.extend_from_slice(if is_last { b"Connection: close\r\n\r\n" } else { b"\r\n" });
    }

    /// Writes the head and the body, less the first `sent` bytes.
    async fn write(&mut self, mut body: &[u8], sent: usize, is_last: bool, limits: &ClientConfig) -> Option<()> {
        if body.len() <= COPIED_BODY {
            self.out.reserve_exact(body.len());
            self.out.extend_from_slice(std::mem::take(&mut body));
        }
        let mut unsent = Buf::chain(self.out.as_slice(), body);
        unsent.advance(sent);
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
        self.out.clear();
        self.out.shrink_to(2 * BUFFER);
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
pub struct Patience<'a, F> {
    alarm: Pin<&'a mut Sleep>,
    /// Completes when the gateway stops.
    closing: Option<Pin<&'a mut F>>,
    deadline: Instant,
    /// Whether the deadline is that of a head, which further bytes do not extend.
    is_in_head: bool,
}

impl<'a, F: Future> Patience<'a, F> {
    pub fn new(alarm: Pin<&'a mut Sleep>, closing: Pin<&'a mut F>, limits: &ClientConfig) -> Self {
        let mut patience = Self { alarm, closing: Some(closing), deadline: Instant::now(), is_in_head: true };
        patience.deadline += limits.header_timeout;
        patience.alarm.as_mut().reset(patience.deadline);
        patience
    }

    /// A request has been answered.
    pub fn rest(&mut self, limits: &ClientConfig) {
        self.is_in_head = false;
        self.wait_for(if self.closing.is_some() { limits.idle_timeout } else { LAST_CALL });
    }

    fn wait_for(&mut self, span: Duration) {
        self.deadline = Instant::now() + span;
        if self.deadline < self.alarm.deadline() {
            self.alarm.as_mut().reset(self.deadline);
        }
    }

    /// Reads until a partial head is worth parsing again. The error holds what to tell a client that is still there.
    pub async fn read_more(
        &mut self,
        wire: &mut Wire,
        input: &mut BytesMut,
        limits: &ClientConfig,
    ) -> Result<(), Option<Problem>> {
        // Some clients send an empty line after a body, which starts no request (RFC 9112 §2.2).
        if input.iter().all(|byte| matches!(byte, b'\r' | b'\n')) {
            input.clear();
            return Ok(());
        }
        if !std::mem::replace(&mut self.is_in_head, true) {
            self.wait_for(limits.header_timeout);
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

    pub async fn read(&mut self, wire: &mut Wire, input: &mut BytesMut) -> Result<(), Option<Problem>> {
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
                        self.wait_for(LAST_CALL);
                    }
                }
            }
        }
    }
}
