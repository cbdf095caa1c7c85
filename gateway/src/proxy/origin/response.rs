//! Builds a response that does not come from an entry. A small body is read whole, and any other is streamed.

use std::sync::Arc;

use crate::app::http::compress::{self, Coding, Encoder};
use crate::app::http::{Body, BodyError, BodyStream, PreparedResponse, Response, ResponseHead, SMALL_BODY, Source};
use crate::app::route::RoutedRequest;
use crate::app::upstream::{self, Exchange, UpstreamError};

/// The head that the client will get, waiting for its body.
pub(crate) struct ResponseBuilder {
    prepared: PreparedResponse,
    /// `None` if the length is unknown, which it also is for a body that is compressed on the fly.
    length: Option<u64>,
    encoder: Option<Encoder>,
    has_body: bool,
}

impl ResponseBuilder {
    pub(crate) fn new(routed: &RoutedRequest<'_>, mut head: ResponseHead<'_>) -> Self {
        let length = head.length().filter(|_| !matches!(head.status, 101 | 204));
        let has_body = routed.request.method != "HEAD" && !matches!(head.status, 204 | 304);
        let is_compressible = routed.route.config.compress && compress::mark_if_compressible(&mut head, length);
        match is_compressible.then(|| Coding::accepted_by(&routed.request)).flatten() {
            Some(coding) => {
                let prepared = coding.relabel(&head, |head| PreparedResponse::without_body(head, None));
                Self { prepared, length: None, encoder: coding.encoder(), has_body }
            }
            None => Self { prepared: PreparedResponse::without_body(&head, length), length, encoder: None, has_body },
        }
    }

    /// Takes the body from the origin. If the client `is_still_sending` its request, the connection is not reused.
    pub(crate) async fn read(
        self,
        mut exchange: Box<Exchange>,
        is_still_sending: bool,
    ) -> Result<Response, UpstreamError> {
        if self.is_streamed() {
            exchange.release_permit();
        }
        let body = if is_still_sending || exchange.is_upgraded() {
            Some(upstream::duplex_body(exchange))
        } else if self.has_body {
            Some(upstream::response_body(exchange))
        } else {
            exchange.discard_body().await;
            None
        };
        Ok(self.with_body(body, Source::Origin).await?)
    }

    pub(crate) async fn with_body(mut self, body: Option<Body>, source: Source) -> Result<Response, BodyError> {
        match body.filter(|_| self.has_body) {
            Some(body) if self.is_streamed() => return Ok(self.streaming(body, source)),
            Some(body) => {
                self.prepared.body = BodyStream::new(body, None).collect(SMALL_BODY).await?.ok_or(BodyError::Broken)?;
            }
            None => {}
        }
        Ok(Response::new(Arc::new(self.prepared), source))
    }

    /// Streams the body, whatever its size.
    pub(crate) fn streaming(self, body: Body, source: Source) -> Response {
        let stream = Some(Box::new(BodyStream::new(body, self.encoder)));
        Response { stream, ..Response::new(Arc::new(self.prepared), source) }
    }

    fn is_streamed(&self) -> bool {
        self.has_body && self.length.is_none_or(|length| length > SMALL_BODY as u64)
    }
}

/// Passes on the response of an exchange that has read its final head.
pub(crate) async fn relay(routed: &RoutedRequest<'_>, exchange: Box<Exchange>) -> Result<Response, UpstreamError> {
    ResponseBuilder::new(routed, exchange.head()?).read(exchange, false).await
}
