//! Which part of a representation a request asks for: conditions (RFC 9110 §13) and ranges (§14).

use std::ops::Range;

use pingora::protocols::http::conditional_filter::weak_validate_etag;

use super::fields;
use super::prepared::PreparedResponse;
use super::request::Request;

#[derive(Clone, Debug, PartialEq)]
pub enum Part {
    Whole,
    NotModified,
    Bytes(Range<u64>),
    Unsatisfiable,
}

/// The headers that [`part`] answers, which a fetch for everybody must therefore not carry.
pub const HEADERS: [&str; 4] = ["if-none-match", "if-modified-since", "range", "if-range"];

pub fn are_present(request: &Request<'_>) -> bool {
    request.headers.iter().any(|header| fields::is_one_of(header.name, &HEADERS))
}

/// The part of `reply`, whose whole body has `length` bytes, that answers `request`.
pub fn part(request: &Request<'_>, reply: &PreparedResponse, length: u64) -> Part {
    if reply.status != 200 || !request.is_read() {
        Part::Whole
    } else if is_not_modified(request, reply) {
        Part::NotModified
    } else {
        match request.header("range") {
            Some(range) if request.method == "GET" && range_applies(request, reply) => one_range(range, length),
            _ => Part::Whole,
        }
    }
}

pub fn is_not_modified(request: &Request<'_>, reply: &PreparedResponse) -> bool {
    if request.header("if-none-match").is_some() {
        let etag = reply.header("etag");
        let matches = |tags: &[u8]| tags == b"*" || etag.is_some_and(|etag| weak_validate_etag(tags, etag));
        return request.lines("if-none-match").any(matches);
    }
    let Some(since) = request.header("if-modified-since").and_then(fields::date) else { return false };
    // RFC 9111 §4.3.2: a cache falls back on `Date`.
    let modified = reply.header("last-modified").or_else(|| reply.header("date")).and_then(fields::date);
    modified.is_some_and(|modified| modified <= since)
}

fn range_applies(request: &Request<'_>, reply: &PreparedResponse) -> bool {
    request.header("if-range").is_none_or(|validator| {
        !validator.starts_with(b"W/")
            && [reply.header("etag"), reply.header("last-modified")].contains(&Some(validator))
    })
}

/// A malformed header, or one with several ranges, gets the whole body, as RFC 9110 §14.2 allows.
fn one_range(header: &[u8], length: u64) -> Part {
    let ranges = header.split_at_checked(6).filter(|(unit, _)| unit.eq_ignore_ascii_case(b"bytes="));
    let bounds = ranges.and_then(|(_, range)| str::from_utf8(range).ok()?.trim().split_once('-'));
    let Some((first, last)) = bounds else { return Part::Whole };
    let range = match (fields::number(first.as_bytes()), fields::number(last.as_bytes())) {
        (Some(first), Some(last)) if first <= last => first..last.saturating_add(1).min(length),
        (Some(first), None) if last.is_empty() => first..length,
        (None, Some(suffix)) if first.is_empty() && length > 0 => length.saturating_sub(suffix)..length,
        _ => return Part::Whole,
    };
    if range.is_empty() { Part::Unsatisfiable } else { Part::Bytes(range) }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn ranges_follow_the_rfc() {
        for (header, expected) in [
            ("bytes=0-1", Part::Bytes(0..2)),
            ("bytes=8-", Part::Bytes(8..10)),
            ("bytes=8-99", Part::Bytes(8..10)),
            ("bytes=-3", Part::Bytes(7..10)),
            ("bytes=-30", Part::Bytes(0..10)),
            ("bytes=10-", Part::Unsatisfiable),
            ("bytes=-0", Part::Unsatisfiable),
            ("bytes=5-2", Part::Whole),
            ("bytes=0-1,4-5", Part::Whole),
            ("lines=0-1", Part::Whole),
        ] {
            assert_eq!(one_range(header.as_bytes(), 10), expected, "{header}");
        }
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn a_range_never_leaves_the_body(header in "bytes=[0-9]{0,22}-[0-9]{0,22}", length in 0..2000u64) {
            if let Part::Bytes(range) = one_range(header.as_bytes(), length) {
                prop_assert!(range.start < range.end && range.end <= length);
            }
        }
    }
}
