//! The checks on a parsed request that both protocols share.

use bytes::Bytes;

use crate::app::http::pages::Problem;
use crate::app::http::{PreparedResponse, Request, Response, ResponseHead, Source};
use crate::app::proxy::ClientConfig;

pub(super) const MAX_HEADERS: usize = 100;
const MAX_HOST: usize = 261;

pub(super) const URL_TOO_LONG: Problem = Problem::new(414, "The URL is longer than max_url_size.");
pub(super) const HEADERS_TOO_LARGE: Problem =
    Problem::new(431, "The request's headers are larger than max_header_size.");
pub(super) const TOO_MANY_HEADERS: Problem = Problem::new(431, "The request has more than 100 header lines.");

pub(super) fn request(request: &Request<'_>, limits: &ClientConfig) -> Result<(), Problem> {
    let is_of_host = |byte: u8| byte.is_ascii_alphanumeric() || matches!(byte, b'-' | b'.' | b'_' | b':' | b'[' | b']');
    let has_nul = |path: &str| path.contains('%') && path.contains("%00");
    if request.target.len() as u64 > limits.max_url_size.as_u64() {
        Err(URL_TOO_LONG)
    } else if !(1..=MAX_HOST).contains(&request.host.len()) || !request.host.bytes().all(is_of_host) {
        Err(Problem::new(400, "The request needs one Host header, with a valid host."))
    } else if !request.target.starts_with('/') || has_nul(request.path()) {
        Err(Problem::new(400, "The request's path must start with a slash, and hold no NUL."))
    } else {
        Ok(())
    }
}

/// The response to a request that is not routed: one that fails a check, or `OPTIONS *`, which asks about the server
/// itself (RFC 9110 §9.3.7).
pub(super) fn early_response(request: &Request<'_>, limits: &ClientConfig) -> Option<Response> {
    let size: usize = request.headers.iter().map(|header| header.name.len() + header.value.len() + 2).sum();
    // HTTP/2 clients send each cookie as a line of its own.
    let count = request.headers.len();
    if count > MAX_HEADERS && count - request.lines("cookie").count() > MAX_HEADERS {
        Some(Response::refusal(TOO_MANY_HEADERS))
    } else if size as u64 > limits.max_header_size.as_u64() {
        Some(Response::refusal(HEADERS_TOO_LARGE))
    } else if (request.method, request.target) == ("OPTIONS", "*") {
        Some(Response::new(PreparedResponse::new(&ResponseHead::new(204, &[]), Bytes::new()).into(), Source::Fixed))
    } else {
        self::request(request, limits).err().map(Response::refusal)
    }
}
