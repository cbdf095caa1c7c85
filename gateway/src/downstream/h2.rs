//! The loop that serves an HTTP/2 connection.
//!
//! The `h2` crate runs the protocol, inside the connection's one task. A hit is answered as soon as it is accepted. Only a
//! request that has to wait gets a future, which the same task polls. All that one poll produces goes out in one write.

mod heads;
mod request;
mod reset_score;
mod stream;
mod upload;

use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::task::{Context, Poll, ready};
use std::time::{Duration, Instant};

use bytes::Bytes;
use futures::stream::FuturesUnordered;
use futures::{FutureExt, StreamExt};
use h2::Reason;
use h2::server::Builder;
use pingora::server::ShutdownWatch;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::time::timeout;

use self::request::Waiting;
use self::reset_score::ResetScore;
use self::stream::ResponseStream;
use super::peer::Peer;
use super::socket::Socket;
use crate::app::http::Timer;
use crate::app::http::h2::{BatchedIo, CONNECTION_WINDOW, MAX_STREAMS, PendingFields, SEND_BUFFER, STREAM_WINDOW};
use crate::app::proxy::{ClientConfig, Node};

/// The most unfinished requests on a connection. `MAX_STREAMS` does not bound them, because a request such as POST goes
/// on after its client has reset the stream.
const MAX_REQUESTS: usize = 256;
/// How long to wait for a client's last frames before closing. A frame that arrives later causes a TCP reset, which
/// destroys whatever the kernel has yet to deliver.
const LINGER: Duration = Duration::from_secs(1);
/// The same after more than [`SEND_BUFFER`] bytes of bodies, which a slow client may still be reading.
const DOWNLOAD_LINGER: Duration = Duration::from_secs(5);

/// Keeps the timeouts that were configured when the connection began.
struct Connection<'a> {
    node: &'a Node,
    peer: Peer,
    limits: ClientConfig,
    protocol: h2::server::Connection<BatchedIo<Socket>, Bytes>,
    io: BatchedIo<Socket>,
    fields: PendingFields,
    waiting: FuturesUnordered<Waiting>,
    reset_score: ResetScore,
    state: State,
    /// Runs while no request is waiting and no body is being sent.
    idle_timer: Timer,
    /// The bytes of all bodies so far.
    data_sent: u64,
}

#[derive(Clone, Copy, PartialEq)]
enum State {
    BeforeFirstRequest,
    Open,
    /// The client has been sent GOAWAY.
    Closing,
}

/// `preface` is what has already been read from the stream. Returns only when the connection and all its requests have
/// ended, so that `max_connections` bounds both, and a shutdown waits for both.
pub(crate) async fn serve(node: &Node, stream: Socket, preface: Bytes, peer: Peer, shutdown: &ShutdownWatch) {
    let (limits, fields) = (node.snapshot.load().config.client, PendingFields::default());
    let io = BatchedIo::new(stream, preface, Some(fields.clone()));
    let mut shutdown = shutdown.clone();
    let mut shutdown = pin!(shutdown.changed().fuse());
    let mut handshake = builder(&limits).handshake(io.handle());
    let handshake = poll_fn(|cx| {
        let protocol = Pin::new(&mut handshake).poll(cx).map(Result::ok);
        let has_failed = io.end_poll(cx, limits.send_timeout).is_err();
        if has_failed || protocol.is_pending() && shutdown.poll_unpin(cx).is_ready() {
            Poll::Ready(None)
        } else {
            protocol
        }
    });
    let Ok(Some(protocol)) = timeout(limits.header_timeout, handshake).await else { return };

    let (waiting, reset_score, idle_timer, data_sent) = Default::default();
    let state = State::BeforeFirstRequest;
    let mut connection =
        Connection { node, peer, limits, protocol, io, fields, waiting, reset_score, state, idle_timer, data_sent };
    let is_clean = poll_fn(|cx| {
        if shutdown.poll_unpin(cx).is_ready() {
            connection.close();
        }
        connection.poll(cx)
    })
    .await;

    // Dropping the protocol resets every stream. That cancels safe requests such as GET. The others run on until their
    // purges are done.
    let Connection { protocol, io, waiting, data_sent, .. } = connection;
    drop(protocol);
    let quiet = if data_sent > SEND_BUFFER as u64 { DOWNLOAD_LINGER } else { LINGER };
    let linger = async {
        let Some(stream) = io.into_stream().filter(|_| is_clean) else { return };
        let _ = timeout(limits.send_timeout, linger(stream, quiet)).await;
    };
    let _in_flight = node.track_request();
    tokio::join!(linger, waiting.count());
}

/// Ends our side of the stream, and discards input until the client closes or has sent nothing for `quiet`.
async fn linger(mut stream: Socket, quiet: Duration) {
    let _ = timeout(quiet, stream.shutdown()).await;
    let mut discarded = vec![0; 4096];
    while let Ok(Ok(1..)) = timeout(quiet, stream.read(&mut discarded)).await {}
}

/// The limits on resets and on CONTINUATION frames are `h2`'s defaults. The latter follows from the header list's size.
fn builder(limits: &ClientConfig) -> Builder {
    // Above Levee's own limits, so that a request which just exceeds them gets a response that says which.
    let header_list_size = 2 * (limits.max_header_size.as_u64() + limits.max_url_size.as_u64());
    let mut builder = Builder::new();
    builder.max_concurrent_streams(MAX_STREAMS).max_header_list_size(header_list_size as u32);
    builder.initial_window_size(STREAM_WINDOW).initial_connection_window_size(CONNECTION_WINDOW);
    builder.max_send_buffer_size(SEND_BUFFER);
    builder
}

impl Connection<'_> {
    /// Ready when the connection has ended, with whether the client may still be reading its last frames.
    fn poll(&mut self, cx: &mut Context<'_>) -> Poll<bool> {
        let has_ended = self.poll_requests(cx).is_ready();
        let Ok(output) = self.io.end_poll(cx, self.limits.send_timeout) else { return Poll::Ready(false) };
        self.data_sent += output.data_bytes;
        if has_ended {
            return Poll::Ready(true);
        }
        // While the socket is full, `end_poll` applies the timeout.
        if !self.waiting.is_empty() || output.is_blocked && self.state != State::BeforeFirstRequest {
            self.idle_timer.reset();
            return Poll::Pending;
        }
        if output.data_bytes > 0 {
            self.idle_timer.reset();
        } else if output.is_empty {
            self.io.shrink();
        }
        // With no request waiting, an open stream is sending the end of its body, or briefly discarding an upload.
        let has_streams = self.protocol.has_streams();
        if !has_streams && !output.is_blocked {
            self.fields.clear();
        }
        let limit = match self.state {
            State::BeforeFirstRequest => self.limits.header_timeout,
            _ if has_streams => self.limits.send_timeout,
            State::Open => self.limits.idle_timeout,
            State::Closing => LINGER,
        };
        ready!(self.idle_timer.poll_elapsed(cx, limit));
        if has_streams || self.state != State::Open {
            return Poll::Ready(!has_streams && self.data_sent > SEND_BUFFER as u64);
        }
        self.close();
        cx.waker().wake_by_ref();
        Poll::Pending
    }

    /// Ready when the protocol has ended.
    fn poll_requests(&mut self, cx: &mut Context<'_>) -> Poll<()> {
        loop {
            while let Poll::Ready(Some(was_answered)) = self.waiting.poll_next_unpin(cx) {
                self.score(was_answered);
            }
            // Accepting also reads frames for the open streams, and buffers the frames that they have queued.
            let before = self.waiting.len();
            let mut snapshot = None;
            while let Poll::Ready(accepted) = self.protocol.poll_accept(cx) {
                let Some(Ok((request, mut respond))) = accepted else { return Poll::Ready(()) };
                self.idle_timer.reset();
                if self.state == State::BeforeFirstRequest {
                    self.state = State::Open;
                }
                if self.waiting.len() >= MAX_REQUESTS {
                    respond.send_reset(Reason::REFUSED_STREAM);
                    self.score(false);
                    continue;
                }
                let snapshot = snapshot.get_or_insert_with(|| self.node.snapshot.load_full());
                let stream = ResponseStream::new(respond, self.fields.clone(), snapshot.config.client.send_timeout);
                match request::start(snapshot, request, stream, self.peer, Instant::now()) {
                    Some(waiting) => self.waiting.push(waiting),
                    None => self.score(true),
                }
            }
            if self.waiting.len() == before {
                return Poll::Pending;
            }
        }
    }

    fn score(&mut self, was_answered: bool) {
        if self.reset_score.record(was_answered, Instant::now) {
            tracing::info!(client = %self.peer.address, "closing an HTTP/2 connection that cancels too many requests");
            self.protocol.abrupt_shutdown(Reason::ENHANCE_YOUR_CALM);
        }
    }

    /// Lets the open streams finish.
    fn close(&mut self) {
        self.protocol.graceful_shutdown();
        self.state = State::Closing;
        self.idle_timer.reset();
    }
}
