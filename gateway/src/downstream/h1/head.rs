//! Parses a request's head in place, and decides whether it is plain enough to be served as it is.

use std::mem::MaybeUninit;

use bytes::BytesMut;
use httparse::{Header, Status};
use percent_encoding::{AsciiSet, percent_encode};

use crate::app::downstream::check::{self, HEADERS_TOO_LARGE, TOO_MANY_HEADERS, URL_TOO_LONG};
use crate::app::downstream::peer::Peer;
use crate::app::http::pages::Problem;
use crate::app::http::{Request, fields};
use crate::app::proxy::ClientConfig;

pub const MALFORMED: Problem = Problem::new(400, "The request is malformed.");

/// An allowance for the method and the version in a request line.
const REQUEST_LINE_OVERHEAD: u64 = 64;
/// A number with this many digits cannot overflow.
const MAX_LENGTH_DIGITS: usize = 18;

#[derive(Debug)]
pub(crate) enum Parsed<'a> {
    Partial,
    Refused(Problem),
    /// HTTP/1.1 with one host, at most one `Content-Length` and nothing to negotiate. `length` is that of its head.
    Plain {
        request: Request<'a>,
        length: usize,
        body_length: u64,
    },
    /// A complete head of this length, which needs Pingora's checks.
    Unusual(usize),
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
        // Refuse a `#`: Pingora would silently cut the URL there, while the origin might not.
        return if target.contains('#') { Parsed::Refused(MALFORMED) } else { Parsed::Unusual(length) };
    }
    let headers: &'a [Header<'a>] = head.headers;
    let is_plain =
        head.version == Some(1) && matches!(method, "GET" | "HEAD" | "POST" | "PUT" | "PATCH" | "DELETE" | "OPTIONS");
    let Some((host, body_length)) = plain_framing(headers).filter(|_| is_plain) else { return Parsed::Unusual(length) };
    let request = peer.request(method, host, target, headers);
    match check::request(&request, limits) {
        Ok(()) => Parsed::Plain { request, length, body_length },
        Err(_) => Parsed::Unusual(length),
    }
}

/// If the request's target is not UTF-8, returns the input with the target's bytes outside ASCII percent-encoded. Old
/// clients send a query in their own character set, such as GBK.
pub(super) fn encode_raw_target(input: &[u8]) -> Option<BytesMut> {
    let start = memchr::memchr(b' ', input)? + 1;
    let (target, rest) = input[start..].split_at(memchr::memchr2(b' ', b'\n', &input[start..])?);
    str::from_utf8(target).err()?;
    let encoded = percent_encode(target, &AsciiSet::EMPTY).to_string();
    Some(BytesMut::from([&input[..start], encoded.as_bytes(), rest].concat().as_slice()))
}

fn is_usual_in_a_url(byte: u8) -> bool {
    matches!(byte, b'!' | b'$'..=b';' | b'=' | b'?'..=b'[' | b']' | b'_' | b'a'..=b'z' | b'~')
}

/// The `Host` and the body's length, unless either is ambiguous or a header asks for chunks, an upgrade or a close.
fn plain_framing<'a>(headers: &[Header<'a>]) -> Option<(&'a str, u64)> {
    let (mut host, mut length) = (None, None);
    for Header { name, value } in headers {
        let is_plain = if name.eq_ignore_ascii_case("host") {
            host.replace(*value).is_none()
        } else if name.eq_ignore_ascii_case("connection") {
            value.eq_ignore_ascii_case(b"keep-alive")
        } else if name.eq_ignore_ascii_case("content-length") {
            value.len() <= MAX_LENGTH_DIGITS && length.replace(fields::number(value)?).is_none()
        } else {
            !fields::is_one_of(name, &["transfer-encoding", "expect", "upgrade"])
        };
        if !is_plain {
            return None;
        }
    }
    Some((str::from_utf8(host?).ok()?, length.unwrap_or(0)))
}
