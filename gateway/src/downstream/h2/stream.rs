//! An HTTP/2 stream as a [`Sink`] for one response.

use std::task::{Context, Poll, ready};
use std::time::Duration;

use bytes::Bytes;
use h2::server::SendResponse;
use h2::{Reason, SendStream};

use super::heads;
use crate::app::downstream::sink::Sink;
use crate::app::http::h2::{PendingFields, SEND_BUFFER, Sender};
use crate::app::http::{BodyError, Frame, PreparedResponse, Response, Timer};
use crate::app::proxy::Pipeline;

/// Room for the lines that each response adds to a prepared head.
const ADDED_SIZE: usize = 128;

pub(super) struct ResponseStream {
    respond: SendResponse<Bytes>,
    /// `None` after an interim response, whose frame could otherwise get the final response's fields.
    fields: Option<PendingFields>,
    /// `Some` for a body that was not handed to `h2` at once.
    sender: Option<Sender>,
    send_timeout: Duration,
    timer: Timer,
    has_failed: bool,
}

impl ResponseStream {
    pub(super) fn new(respond: SendResponse<Bytes>, fields: PendingFields, send_timeout: Duration) -> Self {
        Self { respond, fields: Some(fields), sender: None, send_timeout, timer: Timer::default(), has_failed: false }
    }

    pub(super) fn needs_flush(&self) -> bool {
        self.sender.is_some()
    }

    fn open(&mut self, pipeline: &Pipeline<'_>, response: &Response, ends: bool) -> Option<SendStream<Bytes>> {
        let mut text = Vec::with_capacity(response.prepared.head.len() + ADDED_SIZE);
        pipeline.write_head(response, &mut text);
        let lines = heads::lines(&text);
        let id = self.respond.stream_id().into();
        let spliced = self.fields.take().filter(|fields| fields.push(id, lines));
        let head = heads::build(response.status(), if spliced.is_some() { &[] } else { lines });
        let stream = head.and_then(|head| self.respond.send_response(head, ends).ok());
        if let (None, Some(fields)) = (&stream, spliced) {
            fields.take(id);
        }
        self.has_failed = stream.is_none();
        stream
    }
}

impl Sink for ResponseStream {
    fn protocol(&self) -> &'static str {
        "HTTP/2.0"
    }

    fn send_interim(&mut self, interim: &PreparedResponse) {
        self.fields = None;
        // It fails only if the connection has ended, which `poll_closed` reports.
        let _ =
            heads::build(interim.status, heads::lines(&interim.head)).map(|head| self.respond.send_informational(head));
    }

    fn send_whole(&mut self, pipeline: &Pipeline<'_>, response: &Response) {
        let body = response.prepared.body.slice(response.body_range(pipeline.routed.request.method));
        let Some(mut stream) = self.open(pipeline, response, body.is_empty()).filter(|_| !body.is_empty()) else {
            return;
        };
        if body.len() <= SEND_BUFFER {
            self.has_failed = stream.send_data(body, true).is_err();
        } else {
            self.sender = Some(Sender::new(stream));
            self.push(Some(Frame::Data(body)));
            self.push(None);
        }
    }

    fn send_head(&mut self, pipeline: &Pipeline<'_>, response: &Response) {
        self.sender = self.open(pipeline, response, false).map(Sender::new);
    }

    fn has_room(&self) -> bool {
        self.sender.as_ref().is_some_and(Sender::has_room)
    }

    fn push(&mut self, frame: Option<Frame>) {
        if let Some(sender) = &mut self.sender {
            sender.push(frame);
        }
    }

    fn abort(&mut self) {
        self.respond.send_reset(Reason::INTERNAL_ERROR);
        self.has_failed = true;
    }

    fn poll_flush(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), BodyError>> {
        if self.has_failed {
            return Poll::Ready(Err(BodyError::Broken));
        }
        let Some(sender) = &mut self.sender else { return Poll::Ready(Ok(())) };
        if sender.poll_flush(cx, &mut self.timer)?.is_ready() {
            return Poll::Ready(Ok(()));
        }
        ready!(self.timer.poll_elapsed(cx, self.send_timeout));
        Poll::Ready(Err(BodyError::TimedOut))
    }

    fn poll_closed(&mut self, cx: &mut Context<'_>) -> Poll<()> {
        match &mut self.sender {
            Some(sender) => sender.poll_reset(cx),
            None => self.respond.poll_reset(cx).map(drop),
        }
    }
}
