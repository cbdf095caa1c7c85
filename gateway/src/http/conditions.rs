//! Which part of a representation a request asks for: conditions (RFC 9110 §13) and ranges (§14).

use std::ops::Range;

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

/// The request headers that [`part`] evaluates. A cache fill leaves them out, so that it gets the whole response.
pub const HEADERS: [&str; 4] = ["if-none-match", "if-modified-since", "range", "if-range"];

pub fn are_present(request: &Request<'_>) -> bool {
    request.headers.iter().any(|header| fields::is_one_of(header.name, &HEADERS))
}

/// The part of `response`, whose whole body has `length` bytes, that answers `request`.
pub fn part(request: &Request<'_>, response: &PreparedResponse, length: u64) -> Part {
    if response.status != 200 || !request.is_read() {
        Part::Whole
    } else if is_not_modified(request, response) {
        Part::NotModified
    } else {
        match request.header("range") {
            Some(range) if request.method == "GET" && range_applies(request, response) => one_range(range, length),
            _ => Part::Whole,
        }
    }
}

pub fn is_not_modified(request: &Request<'_>, response: &PreparedResponse) -> bool {
    if request.header("if-none-match").is_some() {
        let etag = response.header("etag");
        let matches = |tags: &[u8]| tags == b"*" || etag.is_some_and(|etag| lists_etag(tags, etag));
        return request.lines("if-none-match").any(matches);
    }
    let Some(since) = request.header("if-modified-since").and_then(fields::date) else { return false };
    // RFC 9111 §4.3.2: a cache falls back on `Date`.
    let modified = response.header("last-modified").or_else(|| response.header("date")).and_then(fields::date);
    modified.is_some_and(|modified| modified <= since)
}

/// Weak comparison (RFC 9110 §8.8.3.2). The whole line is tried too, for origins whose tags are not quoted properly.
pub(crate) fn lists_etag(line: &[u8], etag: &[u8]) -> bool {
    fn opaque(tag: &[u8]) -> &[u8] {
        tag.strip_prefix(b"W/").unwrap_or(tag)
    }
    std::iter::once(line).chain(fields::members(line)).any(|tag| opaque(tag) == opaque(etag))
}

/// The first byte that a `Range` header asks for. `None` for a range that counts from the end, and for no range.
pub(crate) fn range_start(request: &Request<'_>) -> Option<u64> {
    fields::number(range_bounds(request.header("range")?)?.0.as_bytes())
}

fn range_bounds(header: &[u8]) -> Option<(&str, &str)> {
    let (_, range) = header.split_at_checked(6).filter(|(unit, _)| unit.eq_ignore_ascii_case(b"bytes="))?;
    str::from_utf8(range).ok()?.trim().split_once('-')
}

/// Evaluates `If-Range` (RFC 9110 §13.1.5).
fn range_applies(request: &Request<'_>, response: &PreparedResponse) -> bool {
    request.header("if-range").is_none_or(|validator| {
        !validator.starts_with(b"W/")
            && [response.header("etag"), response.header("last-modified")].contains(&Some(validator))
    })
}

/// A malformed header, or one with several ranges, gets the whole body, as RFC 9110 §14.2 allows.
fn one_range(header: &[u8], length: u64) -> Part {
    let Some((first, last)) = range_bounds(header) else { return Part::Whole };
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
    fn entity_tags_are_compared_whole_and_weakly() {
        for (line, etag, expected) in [
            (r#""a", W/"b""#, r#""b""#, true),
            (r#""a,b""#, r#"W/"a,b""#, true),
            ("a,b", "a,b", true),
            (r#""a,b,c""#, "b", false),
            (r#""ab""#, r#""a""#, false),
        ] {
            assert_eq!(lists_etag(line.as_bytes(), etag.as_bytes()), expected, "{line} and {etag}");
        }
    }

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
