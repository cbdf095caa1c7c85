//! The responses that Levee itself sends when it refuses a request or cannot answer it.

use std::sync::{Arc, LazyLock};

use bytes::Bytes;
use percent_encoding::{AsciiSet, CONTROLS, utf8_percent_encode};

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

pub(crate) fn is_for_browser(request: &Request<'_>) -> bool {
    request.lines("accept").any(|line| memchr::memmem::find(line, b"text/html").is_some())
}

/// The 503 for when an upstream's queue is full: a page for a browser, otherwise JSON.
///
/// The page reloads itself, unless it answers a form. That reload would be a GET, and lose what was typed.
pub fn busy(request: &Request<'_>) -> Arc<PreparedResponse> {
    const JSON: &str = r#"{"success":false,"errorMsg":"The site is busy. Try again shortly.","errorCode":"busy"}"#;
    const FOR_READ: &str = concat!(include_str!("busy/head.html"), include_str!("busy/read.html"));
    const FOR_FORM: &str = concat!(include_str!("busy/head.html"), include_str!("busy/form.html"));
    Arc::new(if is_for_browser(request) {
        let html = if request.is_read() { FOR_READ.to_owned() + &refresh(request, 3) } else { FOR_FORM.into() };
        page(503, "text/html; charset=utf-8", html.into())
    } else {
        page(503, "application/json", JSON.into())
    })
}

/// The element that makes a browser ask again. It names the URL, or else one with a `#fragment` would only be scrolled to.
pub(crate) fn refresh(request: &Request<'_>, seconds: u64) -> String {
    const UNSAFE: &AsciiSet = &CONTROLS.add(b'"').add(b'\'').add(b'<').add(b'>').add(b'\\');
    let last_part = &request.target[request.path().rfind('/').map_or(0, |slash| slash + 1)..];
    let url = utf8_percent_encode(last_part, UNSAFE).to_string().replace('&', "&amp;");
    format!(r#"<meta http-equiv="refresh" content="{seconds}; url=./{url}">"#)
}
