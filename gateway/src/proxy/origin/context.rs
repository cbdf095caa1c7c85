//! What a request to the origin needs to know about the client's request, besides its head.

use std::collections::VecDeque;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::{Arc, OnceLock};
use std::task::Context;
use std::time::Duration;

use futures::task::AtomicWaker;
use parking_lot::Mutex;

use crate::app::http::{PreparedResponse, Request, ResponseHead};
use crate::app::observe::Trace;
use crate::app::upstream::{Client, ConnectionId};

/// A client gets no more interim responses once those of one request add up to this many bytes.
const MAX_INTERIM_BYTES: usize = 128 * 1024;

/// A fill holds a clone, and may outlive the client.
#[derive(Clone)]
pub struct RequestContext(Arc<Shared>);

struct Shared {
    trace: Trace,
    /// Whether the access log wants to know the upstream server.
    is_logged: AtomicBool,
    connection: Option<ConnectionId>,
    body_timeout: Duration,
    /// The client has sent `Expect: 100-continue`, and has not had its 100 yet.
    awaits_continue: AtomicBool,
    /// Carries interim responses, such as 103 Early Hints, to the waiting client.
    interim: Mutex<InterimQueue>,
    has_had_interim: AtomicBool,
    client: AtomicWaker,
    /// The origin's `Levee-Room`.
    room_header: OnceLock<Vec<u8>>,
}

#[derive(Default)]
struct InterimQueue {
    responses: VecDeque<PreparedResponse>,
    total_bytes: usize,
}

impl RequestContext {
    /// `connection` is the client's.
    pub(crate) fn new(request: &Request<'_>, connection: Option<ConnectionId>, body_timeout: Duration) -> Self {
        let expects = request.header("expect").is_some_and(|value| value.eq_ignore_ascii_case(b"100-continue"));
        Self::with(request_id(request), connection, body_timeout, expects)
    }

    /// For a request that Levee makes on this client's behalf. Its interim responses do not reach the client.
    pub(crate) fn for_subrequest(&self) -> Self {
        Self::with(self.request_id().into(), self.0.connection, self.0.body_timeout, false)
    }

    fn with(request_id: String, connection: Option<ConnectionId>, body_timeout: Duration, expects: bool) -> Self {
        let (awaits_continue, (interim, has_had_interim, client)) = (expects.into(), Default::default());
        Self(Arc::new(Shared {
            trace: Trace { request_id, ..Trace::default() },
            is_logged: false.into(),
            connection,
            body_timeout,
            awaits_continue,
            interim,
            has_had_interim,
            client,
            room_header: OnceLock::new(),
        }))
    }

    /// For a fetch that no client is waiting for.
    pub(crate) fn background(request: &Request<'_>) -> Self {
        Self::new(request, None, Duration::MAX)
    }

    /// Sent as `X-Request-Id`, and written to the access log.
    pub(crate) fn request_id(&self) -> &str {
        &self.0.trace.request_id
    }

    pub(crate) fn trace(&self) -> &Trace {
        &self.0.trace
    }

    pub(super) fn keep_room_header(&self, head: &ResponseHead<'_>) {
        if let Some(value) = head.joined("levee-room") {
            self.0.room_header.get_or_init(|| value.to_vec());
        }
    }

    pub(crate) fn room_header(&self) -> Option<&[u8]> {
        self.0.room_header.get().map(Vec::as_slice)
    }

    pub(crate) fn mark_logged(&self) {
        self.0.is_logged.store(true, Relaxed);
    }

    pub(super) fn is_logged(&self) -> bool {
        self.0.is_logged.load(Relaxed)
    }

    pub(crate) fn awaits_continue(&self) -> bool {
        self.0.awaits_continue.load(Relaxed)
    }

    /// A 100 is passed on only once, and only to a client that asked for it.
    pub(crate) fn send_interim(&self, head: &ResponseHead<'_>) {
        if head.status == 100 && !self.0.awaits_continue.swap(false, Relaxed) {
            return;
        }
        let (response, mut queue) = (PreparedResponse::without_body(head, None), self.0.interim.lock());
        queue.total_bytes += response.head.len();
        if queue.total_bytes <= MAX_INTERIM_BYTES {
            queue.responses.push_back(response);
            self.0.has_had_interim.store(true, Release);
            self.0.client.wake();
        }
    }

    /// The next interim response for the client. If there is none, the task is woken when one comes.
    pub(crate) fn next_interim(&self, cx: &Context<'_>) -> Option<PreparedResponse> {
        self.0.client.register(cx.waker());
        self.0.has_had_interim.load(Acquire).then(|| self.0.interim.lock().responses.pop_front())?
    }

    pub(crate) fn client(&self, request: &Request<'_>) -> Client {
        Client { address: request.client, connection: self.0.connection, body_timeout: self.0.body_timeout }
    }
}

/// The client's own `X-Request-Id` if it is short and safe to log, and otherwise a random one.
fn request_id(request: &Request<'_>) -> String {
    let is_safe = |byte: u8| byte.is_ascii_alphanumeric() || b"-_.:=".contains(&byte);
    let given = request.header("x-request-id").and_then(|id| str::from_utf8(id).ok());
    let given = given.filter(|id| (1..=128).contains(&id.len()) && id.bytes().all(is_safe));
    given.map_or_else(|| format!("{:032x}", rand::random::<u128>()), str::to_owned)
}
