//! A response that is passed on unstored: whole if it is small, else as it comes.

use std::sync::Arc;

use crate::app::http::compress::{self, Coding, Encoder};
use crate::app::http::prepared::{PreparedResponse, ResponseHead};
use crate::app::http::response::{Body, BodyStream, Response};
use crate::app::observe::Source;
use crate::app::route::RoutedRequest;
use crate::app::upstream::{Exchange, UpstreamError};

/// A body of up to this many bytes is read whole before it is sent on, which frees the origin from a slow client.
pub const SMALL_BODY: usize = 64 * 1024;

/// A response's head as this client gets it, before the body is read.
pub struct ResponseBuilder {
    reply: PreparedResponse,
    length: Option<u64>,
    encoder: Option<Encoder>,
    has_body: bool,
}

impl ResponseBuilder {
    pub fn new(routed: &RoutedRequest<'_>, mut head: ResponseHead<'_>) -> Self {
        let length = head.length().filter(|_| !matches!(head.status, 101 | 204));
        let has_body = routed.request.method != "HEAD" && !matches!(head.status, 204 | 304);
        let offered = routed.route.config.compress && compress::offer(&mut head, length);
        match offered.then(|| Coding::accepted_by(&routed.request)).flatten() {
            Some(coding) => {
                let reply = coding.relabel(&head, |head| PreparedResponse::without_body(head, None));
                Self { reply, length: None, encoder: coding.encoder(), has_body }
            }
            None => Self { reply: PreparedResponse::without_body(&head, length), length, encoder: None, has_body },
        }
    }

    pub fn streaming(self, mut body: Body, source: Source) -> Response {
        if let Body::Origin(exchange) | Body::Duplex(exchange) = &mut body {
            exchange.release_permit();
        }
        Response {
            rest: Some(Box::new(BodyStream::new(body, self.encoder))),
            ..Response::new(Arc::new(self.reply), source)
        }
    }

    /// `is_sending` says that the client has not finished its request, which rules out using the connection again.
    pub async fn read(self, exchange: Box<Exchange>, is_sending: bool) -> Result<Response, UpstreamError> {
        let is_duplex = is_sending || exchange.session.was_upgraded();
        self.complete(if is_duplex { Body::Duplex(exchange) } else { Body::Origin(exchange) }, Source::Origin).await
    }

    pub async fn complete(mut self, body: Body, source: Source) -> Result<Response, UpstreamError> {
        if self.has_body {
            if self.length.is_none_or(|length| length > SMALL_BODY as u64) {
                return Ok(self.streaming(body, source));
            }
            self.reply.body = BodyStream::new(body, None).gather(SMALL_BODY).await?.ok_or(UpstreamError::Broken)?;
        } else if let Body::Origin(exchange) = body {
            super::leave(exchange).await;
        }
        Ok(Response::new(Arc::new(self.reply), source))
    }
}

/// The answer from an exchange that has reached its final head.
pub async fn answer(routed: &RoutedRequest<'_>, exchange: Box<Exchange>) -> Result<Response, UpstreamError> {
    ResponseBuilder::new(routed, super::response_head(&exchange)?).read(exchange, false).await
}
