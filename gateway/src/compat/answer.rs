//! `Answer` had no public path, but released functions return it.

use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use super::source::Source;
use crate::app::http::conditions::Part;
use crate::app::http::{Body, CacheStatus, HeaderOverrides, PreparedResponse, Request, Response};

pub struct Answer {
    pub reply: Arc<PreparedResponse>,
    pub part: Part,
    pub source: Source,
    pub cache_status: CacheStatus,
    pub age: Option<u64>,
    pub own_lines: Vec<u8>,
    pub rest: Option<Box<Body>>,
}

impl Answer {
    pub(super) fn of(response: Response) -> Self {
        let Response { prepared, part, source, cache_status, age, extra_headers, stream, .. } = response;
        let source = Source::of(source);
        Self { reply: prepared, part, source, cache_status, age, own_lines: extra_headers, rest: stream }
    }

    pub(super) fn into_response(mut self) -> Response {
        Response { stream: self.rest.take(), ..self.without_stream() }
    }

    pub(super) fn without_stream(&self) -> Response {
        let (prepared, part, extra_headers) = (self.reply.clone(), self.part.clone(), self.own_lines.clone());
        let Self { source, cache_status, age, .. } = *self;
        Response { part, cache_status, age, extra_headers, ..Response::new(prepared, source.current()) }
    }

    pub fn retry_after(self, wait: Duration) -> Self {
        Self::of(self.into_response().with_retry_after(wait))
    }

    pub fn with_status(self, cache_status: CacheStatus) -> Self {
        Self { cache_status, ..self }
    }

    pub fn narrowed(self, request: &Request<'_>) -> Self {
        Self::of(self.into_response().with_conditions(request))
    }

    pub fn status(&self) -> u16 {
        self.without_stream().status()
    }

    pub fn span(&self, method: &str) -> Range<usize> {
        self.without_stream().body_range(method)
    }

    pub fn write_head(&self, out: &mut Vec<u8>, overrides: &HeaderOverrides) {
        self.without_stream().write_head(out, overrides);
    }
}
