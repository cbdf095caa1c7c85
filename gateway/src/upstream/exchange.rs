//! One request and its response, on either protocol.
//!
//! Whatever polls for the response also sends the request's body, so the two directions never wait for each other. After
//! the final head, the exchange is the source of the response's body.

use std::mem::take;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use super::error::AttemptError;
use super::permit::Permit;
use super::request::OutboundRequest;
use super::response::OwnedHead;
use super::transport::Transport;
use crate::app::http::{Body, BodyError, BodySource, Frame, NextFrame, RequestBody, ResponseHead, Timer};

/// How long a server may take to answer `Expect: 100-continue`. Many never do.
const CONTINUE_TIMEOUT: Duration = Duration::from_millis(500);

#[derive(Clone, Copy)]
pub(super) struct Timeouts {
    pub read: Duration,
    pub write: Duration,
    /// The client's `body_timeout`.
    pub body: Duration,
}

pub(super) struct Exchange<T> {
    /// `None` once the response has ended.
    transport: Option<T>,
    upload: Upload,
    request_body: Body,
    /// Part of a streamed request body has been taken, so the request cannot be sent again.
    pub has_consumed_body: bool,
    /// How much of a streamed request body is still to come, if its length is known.
    unsent: Option<u64>,
    is_upgraded: bool,
    pub permit: Permit,
    timeouts: Timeouts,
    /// Runs while nothing moves in either direction.
    timer: Timer,
}

/// How far the request has been sent.
#[derive(Clone, Copy, PartialEq)]
enum Upload {
    AwaitingContinue,
    AwaitingUpgrade,
    Streaming,
    /// All of it is queued.
    Flushing,
    Sent,
    /// The server stopped reading or declined the body. It may still send a response that says why.
    Abandoned,
}

/// What the exchange is waiting for.
#[derive(Clone, Copy, PartialEq)]
enum Wait {
    Write,
    Continue,
    RequestBody,
    Response,
}

impl<T: Transport> Exchange<T> {
    /// Takes a streamed body out of `request`.
    pub(super) fn new(transport: T, timer: Timer, request: &mut OutboundRequest, timeouts: Timeouts) -> Box<Self> {
        let unsent = if let RequestBody::Stream { length, .. } = request.body { length } else { None };
        let (upload, request_body) = match &mut request.body {
            RequestBody::None | RequestBody::Whole(_) => (Upload::Flushing, Body::default()),
            RequestBody::Stream { body, .. } if request.expects_continue => (Upload::AwaitingContinue, take(body)),
            RequestBody::Stream { body, .. } => (Upload::Streaming, take(body)),
            RequestBody::Upgrade(body) => (Upload::AwaitingUpgrade, take(body)),
        };
        let (transport, (has_consumed_body, is_upgraded, permit)) = (Some(transport), Default::default());
        Box::new(Self {
            transport,
            upload,
            request_body,
            has_consumed_body,
            unsent,
            is_upgraded,
            permit,
            timeouts,
            timer,
        })
    }

    /// Puts the streamed body back, for another attempt.
    pub(super) fn return_body(&mut self, request: &mut OutboundRequest) {
        if let RequestBody::Stream { body, .. } | RequestBody::Upgrade(body) = &mut request.body {
            *body = take(&mut self.request_body);
        }
    }

    /// The next head, which may be an interim one. A 100 is made up if the server does not send it in time.
    pub(super) fn poll_head(&mut self, cx: &mut Context<'_>) -> Poll<Result<OwnedHead, AttemptError>> {
        let wait = self.poll_upload(cx).map_err(AttemptError::Client)?;
        let transport = self.transport.as_mut().ok_or(AttemptError::Disconnected)?;
        let head = match transport.poll_head(cx)? {
            Poll::Ready(head) => head,
            Poll::Pending => {
                self.permit.poll_client(cx, wait == Wait::RequestBody)?;
                ready!(self.timer.poll_elapsed(cx, self.limit(wait)));
                if wait != Wait::Continue {
                    return Poll::Ready(Err(self.timed_out(wait)));
                }
                OwnedHead::new(ResponseHead::new(100, &[]))
            }
        };
        self.timer.reset();
        self.is_upgraded = head.status == 101;
        self.upload = match (self.upload, head.status) {
            (Upload::AwaitingContinue, 100 | 200..300) | (Upload::AwaitingUpgrade, 101) => Upload::Streaming,
            (Upload::AwaitingContinue, 300..) => Upload::Abandoned,
            (Upload::AwaitingUpgrade, 200..) => Upload::Flushing,
            (upload, _) => upload,
        };
        if head.is_final() {
            self.permit.begin_response(&head);
            self.finish_if_done();
        }
        Poll::Ready(Ok(head))
    }

    /// Sends as much of the request as it can. The error is that of the client's body.
    fn poll_upload(&mut self, cx: &mut Context<'_>) -> Result<Wait, BodyError> {
        let Some(transport) = &mut self.transport else { return Ok(Wait::Response) };
        while !matches!(self.upload, Upload::Sent | Upload::Abandoned) {
            self.upload = match (transport.poll_flush(cx, &mut self.timer), self.upload) {
                (Poll::Pending, _) => return Ok(Wait::Write),
                (Poll::Ready(Err(_)), _) => Upload::Abandoned,
                (_, Upload::AwaitingContinue) => return Ok(Wait::Continue),
                (_, Upload::AwaitingUpgrade) => break,
                (_, Upload::Streaming) => {
                    let frame = match self.request_body.poll_frame(cx) {
                        Poll::Pending => return Ok(Wait::RequestBody),
                        // The server has the whole request and will act on it, so its response has to be read.
                        Poll::Ready(Err(_)) if self.unsent == Some(0) => None,
                        Poll::Ready(frame) => frame?,
                    };
                    if let Some(Frame::Data(data)) = &frame {
                        self.unsent = self.unsent.map(|unsent| unsent.saturating_sub(data.len() as u64));
                    }
                    let next = if frame.is_some() { Upload::Streaming } else { Upload::Flushing };
                    self.has_consumed_body = true;
                    self.timer.reset();
                    transport.push(frame);
                    next
                }
                _ => Upload::Sent,
            };
        }
        Ok(Wait::Response)
    }

    fn limit(&self, wait: Wait) -> Duration {
        match wait {
            Wait::Write => self.timeouts.write,
            Wait::Continue => CONTINUE_TIMEOUT,
            Wait::RequestBody => self.timeouts.body,
            Wait::Response => self.timeouts.read,
        }
    }

    fn timed_out(&self, wait: Wait) -> AttemptError {
        if wait == Wait::RequestBody {
            return AttemptError::Client(BodyError::TimedOut);
        }
        self.transport.iter().for_each(T::distrust);
        AttemptError::TimedOut(match wait {
            Wait::Write => "the request was not taken within write_timeout",
            _ => "no response within read_timeout",
        })
    }

    /// Frees the permit and the connection as soon as the response has been read, even if its client is still reading.
    fn finish_if_done(&mut self) {
        if let Some(transport) = self.transport.take_if(|transport| transport.is_done()) {
            self.permit.release();
            if self.upload == Upload::Sent {
                transport.finish(take(&mut self.timer));
            }
        }
    }
}

impl<T: Transport> BodySource for Exchange<T> {
    fn poll_frame(&mut self, cx: &mut Context<'_>) -> Poll<NextFrame> {
        let wait = self.poll_upload(cx)?;
        // A WebSocket ends when either side closes.
        let is_closed = self.is_upgraded && self.upload == Upload::Sent;
        let Some(transport) = self.transport.as_mut().filter(|_| !is_closed) else { return Poll::Ready(Ok(None)) };
        let frame = transport.poll_frame(cx)?;
        if frame.is_ready() {
            self.timer.reset();
            self.finish_if_done();
        }
        self.permit.poll_client(cx, wait == Wait::RequestBody).map_err(|_| BodyError::Broken)?;
        if frame.is_pending() {
            self.permit.poll_duration(cx).map_err(|_| BodyError::Broken)?;
            ready!(self.timer.poll_elapsed(cx, self.limit(wait).min(self.timeouts.read)));
            return Poll::Ready(Err(BodyError::TimedOut));
        }
        frame.map(Ok)
    }

    fn poll_blocked(&mut self, cx: &mut Context<'_>) -> Poll<BodyError> {
        // The server is not being read, so its silence does not count.
        self.timer.reset();
        match (self.poll_upload(cx), self.permit.poll_client(cx, true)) {
            (Err(error), _) => Poll::Ready(error),
            (_, Err(_)) => Poll::Ready(BodyError::Broken),
            _ => Poll::Pending,
        }
    }
}
