//! Which part of a file a request asks for, in the order of RFC 9110, section 13.2.2.

use std::ops::Range;

use http_range_header::{EndPosition, StartPosition, parse_range_header};
use httpdate::HttpDate;
use pingora::protocols::http::conditional_filter::weak_validate_etag;

use crate::request::Request;

pub struct Version {
    pub etag: String,
    pub modified: HttpDate,
    pub length: u64,
}

pub enum Selection {
    Whole,
    Part(Range<u64>),
    NotModified,
    PreconditionFailed,
    Unsatisfiable,
}

pub fn select(request: &Request, version: &Version) -> Selection {
    let etag = version.etag.as_bytes();
    let date = |name| str::from_utf8(request.header(name)?).ok()?.parse::<HttpDate>().ok();

    let holds = if request.header("if-match").is_some() {
        let mut tags = request.lines("if-match").flat_map(|line| line.split(|&byte| byte == b','));
        tags.any(|tag| [etag, b"*"].contains(&tag.trim_ascii()))
    } else {
        date("if-unmodified-since").is_none_or(|since| version.modified <= since)
    };
    if !holds {
        return Selection::PreconditionFailed;
    }

    let is_known = if request.header("if-none-match").is_some() {
        request.lines("if-none-match").any(|line| weak_validate_etag(line, etag))
    } else {
        date("if-modified-since").is_some_and(|since| version.modified <= since)
    };
    if is_known {
        return Selection::NotModified;
    }

    let is_same =
        request.header("if-range").is_none_or(|tag| tag == etag || date("if-range") == Some(version.modified));
    let range = request.header("range").filter(|_| is_same && request.method == "GET");
    range.and_then(|range| part(range, version.length)).unwrap_or(Selection::Whole)
}

/// `None` for a header that is ignored: a malformed one, or one with several ranges (RFC 9110, section 14.2).
fn part(header: &[u8], length: u64) -> Option<Selection> {
    let [range] = parse_range_header(str::from_utf8(header).ok()?).ok()?.ranges[..] else { return None };
    let range = match (range.start, range.end) {
        (StartPosition::FromLast(count), _) => length.saturating_sub(count)..length,
        (StartPosition::Index(first), EndPosition::LastByte) => first..length,
        (StartPosition::Index(first), EndPosition::Index(last)) if last < first => return None,
        (StartPosition::Index(first), EndPosition::Index(last)) => first..length.min(last.saturating_add(1)),
    };
    Some(if range.is_empty() { Selection::Unsatisfiable } else { Selection::Part(range) })
}
