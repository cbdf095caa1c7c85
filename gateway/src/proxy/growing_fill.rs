//! A fill whose head has arrived, and whose body clients can read as it grows.

use std::sync::Arc;

use super::conversion;
use super::origin::ResponseBuilder;
use super::shared_body::SharedBody;
use crate::app::cache::{Entry, Key};
use crate::app::http::{Budget, Request, Response, Source};
use crate::app::route::RoutedRequest;

pub(crate) struct GrowingFill {
    /// The entry as it will be stored, but without its body. A reader has to pass the same checks as for a stored one.
    pub entry: Entry,
    /// The key under which it will be stored.
    pub key: Key,
    pub(super) body: Arc<SharedBody>,
}

impl GrowingFill {
    /// False if the request does better to wait for the complete entry, because its range needs the body's length.
    pub(crate) fn suits(&self, request: &Request<'_>) -> bool {
        self.entry.content.response.length().is_some()
            || request.header("range").is_none_or(|range| range == b"bytes=0-")
    }

    /// `None` if the fill has failed, or no longer has the start of the body.
    pub(super) fn response(
        &self,
        routed: &RoutedRequest<'_>,
        budget: &Arc<Budget>,
        source: Source,
    ) -> Option<Response> {
        let builder = ResponseBuilder::new(routed, self.entry.head(), budget, source);
        Some(conversion::apply_conditions(&routed.request, builder.streaming(self.body.reader()?)))
    }
}
