//! Builds a response that does not come from an entry. A small body is read whole, and any other is streamed.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;

use crate::app::http::compress::{self, Coding, Encoder, StreamEncoder};
use crate::app::http::{
    Body, BodyError, Budget, Esi, PreparedResponse, Response, ResponseHead, SMALL_BODY, Source, esi,
};
use crate::app::observe::EsiEvent;
use crate::app::route::RoutedRequest;

/// How long a head waits for a small body of known length. One write then sends both, and a body that breaks in that
/// time gives a clean 502.
const SMALL_BODY_WAIT: Duration = Duration::from_millis(100);

/// The head that the client will get, waiting for its body.
pub(crate) struct ResponseBuilder<'a> {
    head: ResponseHead<'a>,
    length: Option<u64>,
    has_body: bool,
    coding: Option<Coding>,
    budget: &'a Arc<Budget>,
    source: Source,
    esi: Esi,
}

impl<'a> ResponseBuilder<'a> {
    /// A response that may have ESI tags is left uncompressed, and marked for assembly.
    pub(crate) fn new(
        routed: &RoutedRequest<'_>,
        head: ResponseHead<'a>,
        budget: &'a Arc<Budget>,
        source: Source,
    ) -> Self {
        let is_for_esi = routed.route.config.esi && source != Source::File;
        let builder = Self::assembled(routed, head, budget, source);
        if is_for_esi && esi::may_have_tags(&builder.head) {
            return Self { coding: None, esi: Esi::Unparsed, ..builder };
        }
        if is_for_esi && esi::is_page(&builder.head) && builder.head.header("content-encoding").is_some() {
            // The origin has compressed it unasked, so any tags in it go to the client.
            routed.route.metrics.count_esi(EsiEvent::Malformed, 1);
        }
        builder
    }

    /// For a response that is not searched for ESI tags.
    pub(crate) fn assembled(
        routed: &RoutedRequest<'_>,
        mut head: ResponseHead<'a>,
        budget: &'a Arc<Budget>,
        source: Source,
    ) -> Self {
        let request = &routed.request;
        let length = head.length().filter(|_| !matches!(head.status, 101 | 204));
        let has_body = request.method != "HEAD" && !matches!(head.status, 204 | 304);
        let is_compressible = routed.route.config.compress && compress::mark_if_compressible(&mut head, length);
        // A range always refers to the uncompressed body.
        let coding = (is_compressible && request.header("range").is_none()).then(|| Coding::accepted_by(request));
        Self { head, length, has_body, coding: coding.flatten(), budget, source, esi: Esi::None }
    }

    /// The coding in which this client should get the body.
    pub(crate) fn coding(&self) -> Option<Coding> {
        self.coding
    }

    /// For a whole body that is in `coding` already.
    pub(crate) fn compressed(self, coding: Coding, body: Bytes) -> Response {
        Response::new(coding.relabel(&self.head, |head| PreparedResponse::new(head, body)).into(), self.source)
    }

    pub(crate) async fn read(mut self, mut body: Body) -> Result<Response, BodyError> {
        let whole = match self.length {
            _ if !self.has_body || self.head.status == 101 => None,
            Some(length) if length > SMALL_BODY as u64 => None,
            Some(_) => body.collect(SMALL_BODY_WAIT).await?,
            None => body.collect(Duration::ZERO).await?,
        };
        // HTTP/1 can carry trailers only after chunks.
        self.length = self.length.filter(|_| !body.has_trailers());
        match whole {
            Some(whole) => self.whole(whole),
            None => Ok(self.streaming(body)),
        }
    }

    fn whole(self, body: Bytes) -> Result<Response, BodyError> {
        let prepared = match self.coding {
            Some(coding) => {
                let compressed = Encoder::for_stream(coding).and_then(|mut encoder| encoder.compress(&body, true));
                let compressed = compressed.map_err(|_| BodyError::Broken)?;
                coding.relabel(&self.head, |head| PreparedResponse::new(head, compressed))
            }
            None => PreparedResponse::new(&self.head, body),
        };
        Ok(Response { esi: self.esi, ..Response::new(prepared.into(), self.source) })
    }

    /// Streams the body, whatever its size. It goes uncompressed if the budget has no room for an encoder.
    pub(crate) fn streaming(self, body: Body) -> Response {
        let (coding, stream) = match self.coding {
            coding if !self.has_body => (coding, None),
            coding => match coding.and_then(|coding| StreamEncoder::new(coding, self.budget)) {
                Some(encoder) => (coding, Some(encoder.wrap(body))),
                None => (None, Some(body)),
            },
        };
        let prepared = match coding {
            Some(coding) => coding.relabel(&self.head, |head| PreparedResponse::without_body(head, None)),
            None => PreparedResponse::without_body(&self.head, self.length),
        };
        Response { stream: stream.map(Box::new), esi: self.esi, ..Response::new(prepared.into(), self.source) }
    }
}
