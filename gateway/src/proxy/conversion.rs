//! A fill asks the origin for the whole response, even if its client sent a HEAD, a range or a condition. This decides
//! when that is allowed, and cuts the result back to what the client asked for.

use crate::app::cache::Credentials;
use crate::app::http::conditions::{self, Part};
use crate::app::http::{RangeBody, Request, Response, fields};

/// The query parameters in which S3, CloudFront, Azure, Google Cloud, Alibaba Cloud and Tencent Cloud put a signature.
const SIGNATURES: [&str; 6] =
    ["x-amz-signature", "signature", "sig", "x-goog-signature", "x-oss-signature", "q-signature"];

/// False for a request that has to reach the origin as it came.
pub(super) fn may_fetch_whole(request: &Request<'_>, credentials: Credentials, max_object_size: usize) -> bool {
    let has_range = request.header("range").is_some();
    if request.method == "GET" && !has_range {
        return true;
    }
    // If the body turns out too large to store, everything before the range is downloaded for nothing.
    let starts_early = conditions::range_start(request).is_some_and(|start| start < max_object_size as u64);
    credentials == Credentials::default() && !is_signed(request) && (!has_range || starts_early)
}

/// Whether the request may have a signature, which can cover its method and its range, and can expire.
pub(super) fn is_signed(request: &Request<'_>) -> bool {
    let is_token = |value: &[u8]| {
        [b"basic ".as_slice(), b"bearer "]
            .iter()
            .any(|scheme| value.get(..scheme.len()).is_some_and(|start| start.eq_ignore_ascii_case(scheme)))
    };
    let mut names = request.query().unwrap_or_default().split('&').filter_map(|pair| pair.split('=').next());
    !request.lines("authorization").all(is_token) || names.any(|name| fields::is_one_of(name, &SIGNATURES))
}

/// Applies the request's conditions and range to a whole response that is not a stored entry. One that may have ESI
/// tags is left whole.
pub(super) fn apply_conditions(request: &Request<'_>, response: Response) -> Response {
    if response.esi.needs_assembly() {
        return response;
    }
    // For an entry, `If-Modified-Since` may be compared with `Date`. Here it needs a real `Last-Modified`.
    let has_validator =
        request.header("if-none-match").is_some() || response.prepared.header("last-modified").is_some();
    if has_validator && response.prepared.status == 200 && conditions::is_not_modified(request, &response.prepared) {
        return Response { part: Part::NotModified, stream: None, ..response };
    }
    apply_range(request, response)
}

/// A body of unknown length is sent whole, as RFC 9110 §14.2 allows.
pub(super) fn apply_range(request: &Request<'_>, response: Response) -> Response {
    let range = request.header("range").filter(|_| !response.esi.needs_assembly());
    let Some(length) = range.and_then(|_| response.prepared.length()) else { return response };
    match conditions::part(request, &response.prepared, length) {
        Part::Bytes(range) => {
            let stream = response.stream.map(|body| RangeBody::wrap(*body, range.clone()).into());
            Response { part: Part::Bytes(range), stream, ..response }
        }
        Part::Unsatisfiable => Response { part: Part::Unsatisfiable, stream: None, ..response },
        Part::Whole | Part::NotModified => response,
    }
}
