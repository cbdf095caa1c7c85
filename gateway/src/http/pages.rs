//! The responses that Levee itself sends when it refuses a request or cannot answer it.

use std::sync::{Arc, LazyLock};

use bytes::Bytes;

use super::head::ResponseHead;
use super::prepared::PreparedResponse;
use super::request::Request;

/// A refusal or a failure, with the sentence that explains it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Problem {
    pub status: u16,
    pub cause: &'static str,
}

impl Problem {
    pub const fn new(status: u16, cause: &'static str) -> Self {
        Self { status, cause }
    }

    pub(crate) fn prepare(self) -> Arc<PreparedResponse> {
        text(self.status, self.cause)
    }
}

/// One line of plain text.
pub(crate) fn text(status: u16, line: &str) -> Arc<PreparedResponse> {
    Arc::new(page(status, "text/plain; charset=utf-8", format!("{line}\n").into()))
}

pub const NOT_FOUND: Problem = Problem::new(404, "Not found.");

/// An error page, marked `no-store`.
pub fn page(status: u16, content_type: &str, body: Bytes) -> PreparedResponse {
    PreparedResponse::new(
        &ResponseHead::new(status, &[("Content-Type", content_type), ("Cache-Control", "no-store")]),
        body,
    )
}

/// The 429 for a client that is over a rate limit.
pub fn too_many_requests() -> Arc<PreparedResponse> {
    const JSON: &str =
        r#"{"success":false,"errorMsg":"Too many requests. Try again shortly.","errorCode":"rate_limited"}"#;
    static RESPONSE: LazyLock<Arc<PreparedResponse>> =
        LazyLock::new(|| Arc::new(page(429, "application/json", JSON.into())));
    RESPONSE.clone()
}

/// The 503 for when an upstream's queue is full: a page that reloads itself for a browser, otherwise JSON.
pub fn busy(request: &Request<'_>) -> Arc<PreparedResponse> {
    const JSON: &str = r#"{"success":false,"errorMsg":"The site is busy. Try again shortly.","errorCode":"busy"}"#;
    let is_browser = request.lines("accept").any(|line| memchr::memmem::find(line, b"text/html").is_some());
    Arc::new(if is_browser {
        page(503, "text/html; charset=utf-8", include_str!("busy.html").into())
    } else {
        page(503, "application/json", JSON.into())
    })
}
