//! HTTP/2 to a server: one stream on a connection that many requests share.

mod connection;
mod pool;

use std::pin::Pin;
use std::task::{Context, Poll, ready};

use h2::Reason;
use h2::client::ResponseFuture;
use http::header::{CONTENT_LENGTH, TE};
use http::{HeaderValue, Uri};
use percent_encoding::{AsciiSet, CONTROLS, percent_encode};

pub(super) use self::connection::{Connection, StreamSlot};
pub(super) use self::pool::Pool;
use super::error::AttemptError;
use super::request::OutboundRequest;
use super::response::OwnedHead;
use super::transport::Transport;
use crate::app::http::h2::{Receiver, Sender};
use crate::app::http::{BodyError, BodySource, Frame, NextFrame, RequestBody, ResponseHead, Timer, fields};

/// What HTTP/1 clients send in a URL, but `h2` cannot. Bytes outside ASCII are encoded too.
const NOT_IN_URI: &AsciiSet = &CONTROLS.add(b'"').add(b'<').add(b'>').add(b'`');

pub(super) struct H2Transport {
    sender: Sender,
    response: ResponseFuture,
    /// `Some` once the final head has arrived.
    receiver: Option<Receiver>,
    slot: StreamSlot,
}

impl H2Transport {
    /// A WebSocket's handshake is sent as a plain GET.
    pub(super) fn new(slot: StreamSlot, request: &OutboundRequest, is_tls: bool) -> Result<Self, AttemptError> {
        let head = convert(request, is_tls).ok_or(AttemptError::Client(BodyError::Broken))?;
        let whole = if let RequestBody::Whole(body) = &request.body {
            Some(body).filter(|body| !body.is_empty())
        } else {
            None
        };
        let has_body = whole.is_some() || matches!(request.body, RequestBody::Stream { .. });
        let (response, stream) = slot.send_request(head, !has_body).ok_or(AttemptError::Unprocessed)?;
        let mut sender = Sender::new(stream);
        if let Some(body) = whole {
            sender.push(Some(Frame::Data(body.clone())));
            sender.push(None);
        }
        Ok(Self { sender, response, receiver: None, slot })
    }

    /// A server that refuses a stream, or leaves it out when it shuts down, has not acted on it (RFC 9113 §8.7).
    fn classify(&self, error: &h2::Error) -> AttemptError {
        let is_left_out = error.is_go_away() && error.reason() == Some(Reason::NO_ERROR);
        if error.is_remote() && (is_left_out || error.reason() == Some(Reason::REFUSED_STREAM)) {
            self.slot.retire_connection();
            AttemptError::Unprocessed
        } else if error.is_library() {
            AttemptError::Malformed("it is not valid HTTP/2")
        } else {
            AttemptError::Disconnected
        }
    }
}

/// `None` if the client's `Host` or URL cannot be sent over HTTP/2.
fn convert(request: &OutboundRequest, is_tls: bool) -> Option<http::Request<()>> {
    let mut head = http::Request::builder().method(request.method()).header(TE, HeaderValue::from_static("trailers"));
    let mut uri = Uri::builder().scheme(if is_tls { "https" } else { "http" });
    for header in request.headers() {
        if header.name.eq_ignore_ascii_case("host") {
            uri = uri.authority(header.value);
        } else {
            head = head.header(header.name, header.value);
        }
    }
    match &request.body {
        RequestBody::Whole(body) => head = head.header(CONTENT_LENGTH, body.len()),
        RequestBody::Stream { length: Some(length), .. } => head = head.header(CONTENT_LENGTH, *length),
        _ => {}
    }
    head.uri(uri.path_and_query(percent_encode(request.target(), NOT_IN_URI).to_string()).build().ok()?).body(()).ok()
}

fn owned_head(parts: &http::response::Parts) -> Result<OwnedHead, AttemptError> {
    if parts.status == 101 {
        return Err(AttemptError::Malformed("HTTP/2 has no status 101"));
    }
    let headers = fields::of_map(&parts.headers, std::iter::empty());
    Ok(OwnedHead::new(ResponseHead { headers, ..ResponseHead::new(parts.status.as_u16(), &[]) }))
}

impl Transport for H2Transport {
    fn push(&mut self, frame: Option<Frame>) {
        self.sender.push(frame);
    }

    fn poll_flush(&mut self, cx: &mut Context<'_>, timer: &mut Timer) -> Poll<Result<(), BodyError>> {
        self.sender.poll_flush(cx, timer)
    }

    fn poll_head(&mut self, cx: &mut Context<'_>) -> Poll<Result<OwnedHead, AttemptError>> {
        if let Some(interim) = ready!(self.response.poll_informational(cx)) {
            return Poll::Ready(owned_head(&interim.map_err(|error| self.classify(&error))?.into_parts().0));
        }
        let response = ready!(Pin::new(&mut self.response).poll(cx));
        let (parts, body) = response.map_err(|error| self.classify(&error))?.into_parts();
        self.receiver = Some(Receiver(body));
        Poll::Ready(owned_head(&parts))
    }

    fn poll_frame(&mut self, cx: &mut Context<'_>) -> Poll<NextFrame> {
        self.receiver.as_mut().ok_or(BodyError::Broken)?.poll_frame(cx)
    }

    fn is_done(&self) -> bool {
        self.receiver.as_ref().is_some_and(|receiver| receiver.0.is_end_stream())
    }

    fn finish(self, _: Timer) {}

    fn distrust(&self) {
        self.slot.retire_connection();
    }
}
