//! A large representation as aligned slices, which range requests fetch one by one (RFC 9110 §14, §15.3.7.3).

use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::fields;
use super::head::ResponseHead;

/// The format of the disk tier depends on this.
pub(crate) const SLICE_SIZE: u64 = 1 << 20;
/// A longer object is not sliced, which also keeps sums of offsets from overflowing.
const MAX_LENGTH: u64 = 1 << 44;
/// A `Last-Modified` that is this much before `Date` is a strong validator (RFC 9110 §8.8.2.2).
const STRONG_AFTER: Duration = Duration::from_secs(60);

/// One version of a large object. Its slices are stored under `id`, and can be reached only through the entry that has
/// this. So whatever ends that entry ends them all.
#[derive(Debug, Deserialize, Serialize)]
pub(crate) struct Slices {
    pub id: u128,
    pub length: u64,
    /// The value of a strong `ETag` or `Last-Modified`. Every slice has to come with the same.
    validator: Vec<u8>,
    /// The cache key of the entry.
    pub key: Vec<u8>,
    /// Each client that is downloading the whole object holds a clone.
    #[serde(skip)]
    pub downloads: Arc<()>,
}

impl Slices {
    /// Whether the body of a response with this head could be completed by range requests.
    pub(crate) fn suit(head: &ResponseHead<'_>) -> bool {
        head.status == 200
            && head.length().is_some_and(|length| length <= MAX_LENGTH)
            && head.header("content-encoding").is_none()
            && strong_validator(head).is_some()
    }

    /// `head` has to [`suit`](Self::suit).
    pub(crate) fn new(head: &ResponseHead<'_>, key: &[u8]) -> Self {
        let (length, validator) = (head.length().unwrap_or_default(), strong_validator(head).unwrap_or_default());
        Self { id: rand::random(), length, validator: validator.into(), key: key.into(), downloads: Arc::default() }
    }

    pub(crate) fn count(&self) -> u64 {
        self.length.div_ceil(SLICE_SIZE)
    }

    /// The bytes of the object that are in the slice `index`.
    pub(crate) fn range(&self, index: u64) -> Range<u64> {
        index * SLICE_SIZE..self.length.min((index + 1) * SLICE_SIZE)
    }

    /// The indexes of the slices that hold `bytes`.
    pub(crate) fn covering(bytes: &Range<u64>) -> Range<u64> {
        bytes.start / SLICE_SIZE..bytes.end.div_ceil(SLICE_SIZE)
    }

    /// Whether a response with this head and these bytes is of this version.
    pub(crate) fn is_version_of(&self, head: &ResponseHead<'_>, content: &ContentRange) -> bool {
        content.length == self.length
            && head.header("content-encoding").is_none()
            && head.header("etag").or_else(|| head.header("last-modified")) == Some(&self.validator)
    }
}

pub(crate) fn is_strong(etag: &[u8]) -> bool {
    !etag.is_empty() && !etag.starts_with(b"W/")
}

/// With a weak `ETag`, the origin has said that it does not vouch for the bytes, so the date does not count either.
fn strong_validator<'a>(head: &ResponseHead<'a>) -> Option<&'a [u8]> {
    if let Some(etag) = head.header("etag") {
        return is_strong(etag).then_some(etag);
    }
    let unchanged_for = head.date("date")?.duration_since(head.date("last-modified")?).ok()?;
    head.header("last-modified").filter(|_| unchanged_for >= STRONG_AFTER)
}

/// The `Range` header that asks for the slice `index`.
pub(crate) fn range_header(index: u64) -> String {
    let start = index.min(MAX_LENGTH / SLICE_SIZE) * SLICE_SIZE;
    format!("bytes={start}-{}", start + SLICE_SIZE - 1)
}

/// Which bytes of a representation a response has.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct ContentRange {
    pub bytes: Range<u64>,
    /// That of the whole representation.
    pub length: u64,
}

impl ContentRange {
    /// `None` unless it is a 200 of known length, or a 206 with one range of a known length.
    pub(crate) fn of(head: &ResponseHead<'_>) -> Option<Self> {
        match head.status {
            200 => head.length().map(|length| Self { bytes: 0..length, length }),
            206 => Self::parse(head.header("content-range")?)
                .filter(|Self { bytes, .. }| head.length().is_none_or(|length| length == bytes.end - bytes.start)),
            _ => None,
        }
    }

    fn parse(header: &[u8]) -> Option<Self> {
        let (_, text) = header.split_at_checked(6).filter(|(unit, _)| unit.eq_ignore_ascii_case(b"bytes "))?;
        let (range, length) = str::from_utf8(text).ok()?.split_once('/')?;
        let (first, last) = range.split_once('-')?;
        let [first, last, length] = [first, last, length].map(|number| fields::number(number.as_bytes()));
        let (first, last, length) = (first?, last?, length?);
        (first <= last && last < length).then(|| Self { bytes: first..last + 1, length })
    }

    pub(crate) fn is_whole(&self) -> bool {
        self.bytes == (0..self.length)
    }

    /// Whether it begins where a slice does, and has all of the slice `index`.
    pub(crate) fn has_slice(&self, index: u64) -> bool {
        let start = index.saturating_mul(SLICE_SIZE);
        self.bytes.start.is_multiple_of(SLICE_SIZE)
            && self.bytes.contains(&start)
            && self.bytes.end >= self.length.min(start.saturating_add(SLICE_SIZE))
    }

    /// Turns the head of this 206 into that of the whole representation, whose length is written in `digits`.
    pub(crate) fn widen<'a>(&self, head: &mut ResponseHead<'a>, digits: &'a mut itoa::Buffer) {
        (head.status, head.reason) = (200, "OK");
        // These two digests are of the bytes in the message.
        head.headers.retain(|it| !fields::is_one_of(it.name, &["content-range", "content-digest", "content-md5"]));
        head.set("Content-Length", digits.format(self.length).as_bytes());
        head.set("Accept-Ranges", b"bytes");
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn only_a_strong_validator_ties_slices_together() {
        let date = ("Date", "Wed, 30 Dec 2026 10:00:00 GMT");
        let [old, recent] = ["Wed, 30 Dec 2026 09:59:00 GMT", "Wed, 30 Dec 2026 09:59:01 GMT"];
        for (headers, expected) in [
            (&[("ETag", "\"a\"")][..], true),
            (&[("ETag", "W/\"a\""), date, ("Last-Modified", old)], false),
            (&[date, ("Last-Modified", old)], true),
            (&[date, ("Last-Modified", recent)], false),
            (&[("ETag", "\"a\""), ("Content-Encoding", "gzip")], false),
        ] {
            let headers = [headers, &[("Content-Length", "9")]].concat();
            assert_eq!(Slices::suit(&ResponseHead::new(200, &headers)), expected, "{headers:?}");
        }
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn a_content_range_never_leaves_its_object(header in "bytes [0-9]{0,21}-[0-9]{0,21}/([0-9]{0,21}|[*])", index: u64) {
            if let Some(content) = ContentRange::parse(header.as_bytes()) {
                prop_assert!(content.bytes.start < content.bytes.end && content.bytes.end <= content.length);
                prop_assert!(!content.has_slice(index) || index <= content.length / SLICE_SIZE);
            }
        }
    }
}
