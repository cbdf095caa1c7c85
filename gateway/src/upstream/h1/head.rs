//! Parses the head of an HTTP/1 response, and works out where its body ends (RFC 9112 §6.3). No I/O.
//!
//! If Levee and the server could disagree about that end, one client could get part of the response to another. So such
//! a response is either refused, or is the last on its connection.

use std::mem::MaybeUninit;

use httparse::{Header, ParserConfig, Status};

use crate::app::http::h1::Decoder;
use crate::app::http::{ResponseHead, fields};
use crate::app::upstream::response::{MAX_HEAD_SIZE, OwnedHead};

const MAX_HEADERS: usize = 256;

pub(crate) struct ParsedHead {
    pub head: OwnedHead,
    /// How many bytes of the input it took.
    pub length: usize,
    pub decoder: Decoder,
    pub is_reusable: bool,
}

/// `None` if more input is needed. `is_head` says that the request's method was HEAD.
pub(crate) fn parse(input: &[u8], is_head: bool) -> Result<Option<ParsedHead>, &'static str> {
    if input.is_empty() {
        return Ok(None);
    }
    let mut slots = [const { MaybeUninit::uninit() }; MAX_HEADERS];
    let mut response = httparse::Response::new(&mut []);
    match ParserConfig::default().parse_response_with_uninit_headers(&mut response, input, &mut slots) {
        Ok(Status::Complete(length)) if length <= MAX_HEAD_SIZE => interpret(&response, length, is_head).map(Some),
        Ok(Status::Partial) if input.len() <= MAX_HEAD_SIZE => Ok(None),
        Ok(_) => Err("it is larger than 1 MiB"),
        Err(httparse::Error::TooManyHeaders) => Err("it has more than 256 header lines"),
        Err(_) => parse_obsolete(&input[..input.len().min(MAX_HEAD_SIZE + 1)], is_head),
    }
}

/// Accepts folded lines and a space before a colon, which a proxy has to repair (RFC 9112 §5.1 and §5.2).
#[cold]
fn parse_obsolete(input: &[u8], is_head: bool) -> Result<Option<ParsedHead>, &'static str> {
    let mut slots = [httparse::EMPTY_HEADER; MAX_HEADERS];
    let mut response = httparse::Response::new(&mut slots);
    let mut config = ParserConfig::default();
    config.allow_spaces_after_header_name_in_responses(true).allow_obsolete_multiline_headers_in_responses(true);
    let length = match config.parse_response(&mut response, input) {
        Ok(Status::Complete(length)) => length,
        Ok(Status::Partial) if input.len() <= MAX_HEAD_SIZE => return Ok(None),
        _ => return Err("it is not HTTP/1"),
    };
    let unfold = |value: &[u8]| Vec::from_iter(value.split(|&byte| byte == b'\n').map(<[u8]>::trim_ascii)).join(&b' ');
    let values: Vec<_> = response.headers.iter().map(|header| unfold(header.value)).collect();
    let mut headers: Vec<_> =
        response.headers.iter().zip(&values).map(|(header, value)| Header { value, ..*header }).collect();
    let repaired = httparse::Response { headers: &mut headers, ..response };
    Ok(Some(ParsedHead { is_reusable: false, ..interpret(&repaired, length, is_head)? }))
}

fn interpret(response: &httparse::Response<'_, '_>, length: usize, is_head: bool) -> Result<ParsedHead, &'static str> {
    let status = response.code.filter(|&status| status >= 100).ok_or("its status is below 100")?;
    let Framing { content_length, is_chunked, is_doubtful, says_close, says_keep_alive } = framing(response.headers)?;
    let is_http_11 = response.version == Some(1);
    let announces_body = is_chunked || content_length.is_some_and(|length| length > 0);
    let decoder = match (status, content_length) {
        (101, _) => Decoder::UntilClose,
        (100..200 | 204 | 304, _) => Decoder::DONE,
        _ if is_head => Decoder::DONE,
        _ if is_chunked => Decoder::ChunkSize,
        (_, Some(length)) => Decoder::Length(length),
        (_, None) => Decoder::UntilClose,
    };
    let is_doubtful = is_doubtful || is_chunked && !is_http_11 || matches!(status, 100..200 | 204) && announces_body;
    let is_reusable = !is_doubtful && !says_close && (is_http_11 || says_keep_alive) && decoder != Decoder::UntilClose;
    let head = ResponseHead { status, reason: response.reason.unwrap_or_default(), headers: response.headers.to_vec() };
    Ok(ParsedHead { head: OwnedHead::new(head), length, decoder, is_reusable })
}

#[derive(Default)]
struct Framing {
    content_length: Option<u64>,
    is_chunked: bool,
    /// The length is stated more than once, or beside `Transfer-Encoding`, or that header says more than `chunked`.
    is_doubtful: bool,
    says_close: bool,
    says_keep_alive: bool,
}

fn framing(headers: &[Header<'_>]) -> Result<Framing, &'static str> {
    let (mut framing, mut has_transfer_encoding) = (Framing::default(), false);
    for Header { name, value } in headers {
        if name.eq_ignore_ascii_case("content-length") {
            for member in value.split(|&byte| byte == b',') {
                let length = fields::number(member.trim_ascii()).filter(|&length| i64::try_from(length).is_ok());
                framing.is_doubtful |= framing.content_length.is_some();
                if length.is_none() || framing.content_length.is_some_and(|known| Some(known) != length) {
                    return Err("its Content-Length is not one number");
                }
                framing.content_length = length;
            }
        } else if name.eq_ignore_ascii_case("transfer-encoding") {
            for coding in value.split(|&byte| byte == b',').map(<[u8]>::trim_ascii) {
                if framing.is_chunked || !is_chunked_or_no_coding(coding) {
                    return Err("it has a transfer coding besides chunked");
                }
                framing.is_chunked = coding.eq_ignore_ascii_case(b"chunked");
                framing.is_doubtful |= !framing.is_chunked;
            }
            has_transfer_encoding = true;
        } else if name.eq_ignore_ascii_case("connection") {
            for option in fields::members(value) {
                framing.says_close |= option.eq_ignore_ascii_case(b"close");
                framing.says_keep_alive |= option.eq_ignore_ascii_case(b"keep-alive");
            }
        }
    }
    if has_transfer_encoding && framing.content_length.is_some() {
        if !framing.is_chunked {
            return Err("it has a Content-Length beside a Transfer-Encoding that is not chunked");
        }
        framing.is_doubtful = true;
    }
    Ok(framing)
}

/// Some servers say in `Transfer-Encoding` that the body is sent as it is. Any other word may be a real coding, which
/// clients could not undo, because the header is not passed on.
fn is_chunked_or_no_coding(word: &[u8]) -> bool {
    const ACCEPTED: [&[u8]; 6] = [b"chunked", b"identity", b"none", b"binary", b"7bit", b"8bit"];
    ACCEPTED.iter().any(|accepted| accepted.eq_ignore_ascii_case(word))
}
