//! Parses a request's head in place, and decides whether it is plain enough to be served without a session.

use std::mem::MaybeUninit;

use httparse::{Header, Status};

use crate::app::downstream::check::{self, HEADERS_TOO_LARGE, TOO_MANY_HEADERS, URL_TOO_LONG};
use crate::app::downstream::peer::Peer;
use crate::app::http::pages::Problem;
use crate::app::http::{Request, fields};
use crate::app::proxy::ClientConfig;

pub const MALFORMED: Problem = Problem::new(400, "The request is malformed.");

/// An allowance for the method and the version in a request line.
const REQUEST_LINE_OVERHEAD: u64 = 64;

#[derive(Debug)]
pub enum Parsed<'a> {
    Partial,
    Refused(Problem),
    /// HTTP/1.1 with one host, no body and nothing to negotiate. `length` is that of its head.
    Plain {
        request: Request<'a>,
        length: usize,
    },
    /// A complete head that needs a session.
    Other,
}

pub(crate) fn parse<'a>(
    input: &'a [u8],
    slots: &'a mut [MaybeUninit<Header<'a>>],
    peer: Peer,
    limits: &ClientConfig,
) -> Parsed<'a> {
    let mut head = httparse::Request::new(&mut []);
    let parsed = head.parse_with_uninit_headers(input, slots);
    let (method, target) = (head.method.unwrap_or_default(), head.path.unwrap_or_default());
    let (max_url, max_head) = (limits.max_url_size.as_u64(), limits.max_header_size.as_u64());
    let length = match parsed {
        _ if target.len() as u64 > max_url => return Parsed::Refused(URL_TOO_LONG),
        Ok(Status::Complete(length)) if length as u64 <= max_head => length,
        Ok(Status::Partial)
            if head.method.is_some() && head.path.is_none() && input.len() as u64 > max_url + REQUEST_LINE_OVERHEAD =>
        {
            return Parsed::Refused(URL_TOO_LONG);
        }
        Ok(Status::Partial) if input.len() as u64 <= max_head => return Parsed::Partial,
        Ok(_) => return Parsed::Refused(HEADERS_TOO_LARGE),
        Err(httparse::Error::TooManyHeaders) => return Parsed::Refused(TOO_MANY_HEADERS),
        Err(_) => return Parsed::Refused(MALFORMED),
    };
    if !target.bytes().all(is_usual_in_a_url) {
        // Refuse a `#`: a session would silently cut the URL there, while the origin might not.
        return if target.contains('#') { Parsed::Refused(MALFORMED) } else { Parsed::Other };
    }
    let headers: &'a [Header<'a>] = head.headers;
    let is_plain = head.version == Some(1) && matches!(method, "GET" | "HEAD" | "POST");
    match plain_host(headers).filter(|_| is_plain).map(|host| peer.request(method, host, target, headers)) {
        Some(request) if check::request(&request, limits).is_ok() => Parsed::Plain { request, length },
        _ => Parsed::Other,
    }
}

fn is_usual_in_a_url(byte: u8) -> bool {
    matches!(byte, b'!' | b'$'..=b';' | b'=' | b'?'..=b'[' | b']' | b'_' | b'a'..=b'z' | b'~')
}

/// The `Host`, if there is exactly one and no header announces a body, an upgrade or a close.
fn plain_host<'a>(headers: &[Header<'a>]) -> Option<&'a str> {
    let mut host = None;
    for Header { name, value } in headers {
        let is_plain = if name.eq_ignore_ascii_case("host") {
            host.replace(*value).is_none()
        } else if name.eq_ignore_ascii_case("connection") {
            value.eq_ignore_ascii_case(b"keep-alive")
        } else if name.eq_ignore_ascii_case("content-length") {
            *value == b"0"
        } else {
            !fields::is_one_of(name, &["transfer-encoding", "expect", "upgrade"])
        };
        if !is_plain {
            return None;
        }
    }
    str::from_utf8(host?).ok()
}
