//! Reads from an HTTP/1 connection, within `header_timeout` and `idle_timeout`.

use std::pin::Pin;
use std::time::Duration;

use bytes::BytesMut;
use tokio::io::AsyncReadExt;
use tokio::time::{Instant, Sleep};

use super::connection::BUFFER_SIZE;
use crate::app::downstream::socket::Socket;
use crate::app::http::pages::Problem;
use crate::app::proxy::ClientConfig;

/// When the gateway stops, a request that is already on its way gets this long to arrive.
const SHUTDOWN_GRACE: Duration = Duration::from_millis(200);

/// The deadline for the next bytes from the client.
///
/// Moving a timer for every request is costly. So the timer is left to fire early, and is only then moved to the deadline.
pub(super) struct ReadDeadline<'a, F> {
    timer: Pin<&'a mut Sleep>,
    /// Completes when the gateway begins to stop, and is `None` from then on.
    shutdown: Option<Pin<&'a mut F>>,
    deadline: Instant,
    /// Whether this is the deadline for a whole request head. More bytes do not extend that one.
    is_in_head: bool,
}

impl<'a, F: Future> ReadDeadline<'a, F> {
    pub(super) fn new(timer: Pin<&'a mut Sleep>, shutdown: Pin<&'a mut F>, limits: &ClientConfig) -> Self {
        let mut this = Self { timer, shutdown: Some(shutdown), deadline: Instant::now(), is_in_head: true };
        this.deadline += limits.header_timeout;
        this.timer.as_mut().reset(this.deadline);
        this
    }

    /// Starts the wait for the next request.
    pub(super) fn start_idle(&mut self, answered: Instant, limits: &ClientConfig) {
        self.is_in_head = false;
        self.set(answered + if self.shutdown.is_some() { limits.idle_timeout } else { SHUTDOWN_GRACE });
    }

    fn set(&mut self, deadline: Instant) {
        self.deadline = deadline;
        if self.deadline < self.timer.deadline() {
            self.timer.as_mut().reset(self.deadline);
        }
    }

    /// Reads until a partial head is worth parsing again. The error is `None` if the client disconnected.
    pub(super) async fn read_more(
        &mut self,
        stream: &mut Socket,
        input: &mut BytesMut,
        limits: &ClientConfig,
    ) -> Result<(), Option<Problem>> {
        // Some clients send an empty line after a body, which is not the start of a request (RFC 9112 §2.2).
        if input.iter().all(|byte| matches!(byte, b'\r' | b'\n')) {
            input.clear();
            return Ok(());
        }
        if !std::mem::replace(&mut self.is_in_head, true) {
            self.set(Instant::now() + limits.header_timeout);
        }
        let before = input.len();
        loop {
            let seen = input.len();
            self.read(stream, input).await?;
            if input[seen..].contains(&b'\n') || input.len() > before + 1024 {
                return Ok(());
            }
        }
    }

    pub(super) async fn read(&mut self, stream: &mut Socket, input: &mut BytesMut) -> Result<(), Option<Problem>> {
        if input.is_empty() && input.capacity() > 2 * BUFFER_SIZE {
            *input = BytesMut::new();
        }
        input.reserve(BUFFER_SIZE);
        loop {
            let shutdown = futures::future::OptionFuture::from(self.shutdown.as_mut());
            tokio::select! {
                biased;
                read = stream.read_buf(input) => return read.ok().filter(|&count| count > 0).map(drop).ok_or(None),
                () = &mut self.timer => {
                    if Instant::now() >= self.deadline {
                        return Err(Some(Problem::new(408, "The request's head took longer than header_timeout.")));
                    }
                    self.timer.as_mut().reset(self.deadline);
                }
                Some(_) = shutdown => {
                    self.shutdown = None;
                    if input.is_empty() {
                        self.is_in_head = false;
                        self.set(Instant::now() + SHUTDOWN_GRACE);
                    }
                }
            }
        }
    }
}
