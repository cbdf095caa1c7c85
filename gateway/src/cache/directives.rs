//! Parses `Cache-Control` and its targeted forms, such as `CDN-Cache-Control` (RFC 9111 §5.2, RFC 9213, RFC 5861).

use std::time::Duration;

use sfv::{BareItem, Dictionary, ListEntry, Parser};

use crate::app::http::{Request, ResponseHead, fields};

/// A larger number of seconds counts as this (RFC 9111 §1.2.2).
const MAX_SECONDS: u64 = 1 << 31;

/// The first of these headers that is valid replaces `Cache-Control`.
const TARGETED: [&str; 2] = ["levee-cache-control", "cdn-cache-control"];

/// A response's directives.
#[derive(Debug, Default, PartialEq)]
pub(crate) struct ResponseCacheControl {
    /// They come from a targeted header, which also overrides `Expires`.
    pub targeted: bool,
    pub no_store: bool,
    pub no_cache: bool,
    pub private: bool,
    pub public: bool,
    pub must_revalidate: bool,
    /// Forbids stale responses as `must-revalidate` does, but does not allow sharing an authorized response.
    pub proxy_revalidate: bool,
    pub must_understand: bool,
    pub max_age: Option<Duration>,
    pub s_maxage: Option<Duration>,
    pub stale_while_revalidate: Option<Duration>,
    pub stale_if_error: Option<Duration>,
    /// The header names in `no-cache="…"` and `private="…"`, which other clients must not get.
    pub withheld: Vec<String>,
}

/// A request's directives.
#[derive(Clone, Copy, Debug, Default)]
pub struct RequestCacheControl {
    pub no_cache: bool,
    pub no_store: bool,
    pub only_if_cached: bool,
    pub max_age: Option<Duration>,
    pub min_fresh: Option<Duration>,
    pub max_stale: Option<Duration>,
    pub stale_if_error: Option<Duration>,
}

impl ResponseCacheControl {
    pub(crate) fn of(head: &ResponseHead<'_>) -> Self {
        let targeted = TARGETED.iter().find_map(|name| Self::targeted(&head.joined(name)?));
        targeted.unwrap_or_else(|| Self::of_lines(head.lines("cache-control")))
    }

    /// From the lines of `Cache-Control` itself.
    pub(crate) fn of_lines<'a>(lines: impl Iterator<Item = &'a [u8]>) -> Self {
        let mut directives = Self::default();
        for_each_directive(lines, |name, value| directives.apply(name, value));
        directives
    }

    /// Returns `None` if the field is empty or not a dictionary. A cache must then ignore it (RFC 9213 §2.1).
    fn targeted(field: &[u8]) -> Option<Self> {
        let dictionary: Dictionary = Parser::new(field).parse().ok().filter(|found: &Dictionary| !found.is_empty())?;
        let mut directives = Self { targeted: true, ..Self::default() };
        for (key, member) in &dictionary {
            let name = key.as_str().as_bytes();
            match member {
                ListEntry::Item(item) => match &item.bare_item {
                    BareItem::Boolean(false) => {}
                    BareItem::Integer(seconds) => directives.apply(name, Some(seconds.to_string().as_bytes())),
                    BareItem::String(names) if matches!(name, b"no-cache" | b"private") => {
                        directives.apply(name, Some(names.as_str().as_bytes()));
                    }
                    _ => directives.apply(name, None),
                },
                ListEntry::InnerList(_) => directives.apply(name, None),
            }
        }
        Some(directives)
    }

    fn apply(&mut self, name: &[u8], value: Option<&[u8]>) {
        let named =
            || fields::members(value.unwrap_or_default()).map(|name| String::from_utf8_lossy(name).into_owned());
        match name {
            b"no-cache" | b"private" if named().next().is_some() && value.and_then(fields::number).is_none() => {
                self.withheld.extend(named());
            }
            b"no-cache" => self.no_cache = true,
            b"private" => self.private = true,
            b"no-store" => self.no_store = true,
            b"public" => self.public = true,
            b"must-revalidate" => self.must_revalidate = true,
            b"proxy-revalidate" => self.proxy_revalidate = true,
            b"must-understand" => self.must_understand = true,
            b"max-age" => keep_lowest(&mut self.max_age, value),
            b"s-maxage" => keep_lowest(&mut self.s_maxage, value),
            b"stale-while-revalidate" => keep_lowest(&mut self.stale_while_revalidate, value),
            b"stale-if-error" => keep_lowest(&mut self.stale_if_error, value),
            _ => {}
        }
    }
}

impl RequestCacheControl {
    pub fn of(request: &Request<'_>) -> Self {
        let mut directives = Self::default();
        for_each_directive(request.lines("cache-control"), |name, value| match name {
            b"no-cache" => directives.no_cache = true,
            b"no-store" => directives.no_store = true,
            b"only-if-cached" => directives.only_if_cached = true,
            b"max-age" => keep_lowest(&mut directives.max_age, value),
            b"min-fresh" => keep_lowest(&mut directives.min_fresh, value),
            b"max-stale" if value.is_none() => directives.max_stale = Some(Duration::MAX),
            b"max-stale" => keep_lowest(&mut directives.max_stale, value),
            b"stale-if-error" => keep_lowest(&mut directives.stale_if_error, value),
            _ => {}
        });
        directives
    }
}

/// Parses delta-seconds (RFC 9111 §1.2.2).
pub fn seconds(text: &[u8]) -> Option<Duration> {
    fields::number(text).map(|seconds| Duration::from_secs(seconds.min(MAX_SECONDS)))
}

/// If a directive is repeated, the lowest value counts. An invalid value counts as zero (RFC 9111 §4.2.1).
fn keep_lowest(known: &mut Option<Duration>, value: Option<&[u8]>) {
    let value = value.and_then(seconds).unwrap_or_default();
    *known = Some(known.map_or(value, |known| known.min(value)));
}

/// Visits each directive, with its name in lower case and its value unquoted.
fn for_each_directive<'a>(lines: impl Iterator<Item = &'a [u8]>, mut visit: impl FnMut(&[u8], Option<&[u8]>)) {
    for directive in lines.flat_map(fields::members) {
        let mut halves = directive.splitn(2, |&byte| byte == b'=');
        let name = halves.next().unwrap_or_default().to_ascii_lowercase();
        let unquoted =
            |value: &'a [u8]| value.strip_prefix(b"\"").and_then(|rest| rest.strip_suffix(b"\"")).unwrap_or(value);
        visit(&name, halves.next().map(unquoted));
    }
}
