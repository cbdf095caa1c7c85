//! An HTTP/2 connection to a server, and the task that drives it.

use std::future::poll_fn;
use std::io;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::task::{Context, Poll};
use std::time::{Duration, Instant};

use bytes::Bytes;
use h2::SendStream;
use h2::client::{Builder, ResponseFuture, SendRequest};
use parking_lot::Mutex;
use tokio::task::AbortHandle;

use crate::app::http::h2::{BatchedIo, CONNECTION_WINDOW, MAX_STREAMS, SEND_BUFFER, STREAM_WINDOW};
use crate::app::upstream::response::MAX_HEAD_SIZE;
use crate::app::upstream::socket::Socket;

/// It closes once this and all its streams have been dropped.
pub(crate) struct Connection {
    sender: SendRequest<Bytes>,
    task: AbortHandle,
    /// A retired connection finishes its streams, and takes no new ones.
    is_retired: AtomicBool,
    last_used: Mutex<Instant>,
}

/// The right to open one stream. The number of references to a connection is the number of its streams, plus one while
/// it is in a pool.
pub(crate) struct StreamSlot(pub(crate) Arc<Connection>);

impl Connection {
    /// Returns once the server's settings have arrived, which say how many streams it allows.
    pub(crate) async fn handshake(stream: Socket, write_timeout: Duration) -> io::Result<Arc<Self>> {
        let not_http2 =
            |error: h2::Error| io::Error::other(format!("no HTTP/2 handshake, which protocol = \"h2\" needs: {error}"));
        let io = BatchedIo::new(stream, Bytes::new(), None);
        let mut builder = Builder::new();
        builder.enable_push(false).max_header_list_size(MAX_HEAD_SIZE as u32).max_send_buffer_size(SEND_BUFFER);
        builder.initial_window_size(STREAM_WINDOW).initial_connection_window_size(CONNECTION_WINDOW);
        let (sender, mut connection) =
            builder.initial_max_send_streams(0).handshake(io.handle()).await.map_err(not_http2)?;
        let mut drive = move |cx: &mut Context<'_>| {
            let ended = Pin::new(&mut connection).poll(cx).map_err(not_http2);
            io.end_poll(cx, write_timeout)?;
            ended
        };
        poll_fn(|cx| match drive(cx)? {
            Poll::Ready(()) => Poll::Ready(Err(not_http2(h2::Reason::PROTOCOL_ERROR.into()))),
            Poll::Pending if sender.current_max_send_streams() > 0 => Poll::Ready(Ok(())),
            Poll::Pending => Poll::Pending,
        })
        .await?;
        let task = tokio::spawn(poll_fn(drive));
        let (is_retired, last_used) = (AtomicBool::new(false), Mutex::new(Instant::now()));
        Ok(Arc::new(Self { sender, task: task.abort_handle(), is_retired, last_used }))
    }

    pub(super) fn is_usable(&self) -> bool {
        !self.is_retired.load(Relaxed) && !self.task.is_finished()
    }

    /// For a connection in a pool.
    pub(super) fn has_room(self: &Arc<Self>) -> bool {
        Arc::strong_count(self) <= self.sender.current_max_send_streams().min(MAX_STREAMS as usize)
    }

    /// For a connection in a pool.
    pub(super) fn has_been_idle_for(self: &Arc<Self>, duration: Duration) -> bool {
        Arc::strong_count(self) == 1 && self.last_used.lock().elapsed() >= duration
    }
}

impl StreamSlot {
    /// `None` if the connection has failed or is shutting down.
    pub(super) fn send_request(
        &self,
        head: http::Request<()>,
        ends: bool,
    ) -> Option<(ResponseFuture, SendStream<Bytes>)> {
        self.0.sender.clone().send_request(head, ends).inspect_err(|_| self.retire_connection()).ok()
    }

    pub(super) fn retire_connection(&self) {
        self.0.is_retired.store(true, Relaxed);
    }
}

impl Drop for StreamSlot {
    fn drop(&mut self) {
        *self.0.last_used.lock() = Instant::now();
    }
}
