//! What browsers and other caches may do with an assembled page: no more than with the strictest of its parts.

use std::fmt;
use std::time::Duration;

use crate::app::cache::ResponseCacheControl;
use crate::app::http::{CacheStatus, Response, Source, fields};
use crate::app::route::Route;

/// It displays as a `Cache-Control` value.
#[derive(Clone, Copy)]
pub(super) struct Sharing {
    pub is_private: bool,
    no_store: bool,
    /// For how many more seconds a browser may keep it, and a shared cache.
    in_browsers: u64,
    in_shared_caches: u64,
}

impl Sharing {
    pub(super) const PRIVATE: Self = Self { is_private: true, no_store: false, in_browsers: 0, in_shared_caches: 0 };
    /// Combining with this changes nothing.
    pub(super) const UNLIMITED: Self =
        Self { is_private: false, no_store: false, in_browsers: u64::MAX, in_shared_caches: u64::MAX };

    pub(super) fn of_page(response: &Response) -> Self {
        Self::of(response, response.prepared.split_head().1)
    }

    /// A fragment is private too if it depends on who asks, because the page's `Vary` does not say so.
    pub(super) fn of_fragment(response: &Response, route: &Route) -> Self {
        let (config, overrides) = (&route.config, &route.response_headers);
        let varies = response.prepared.headers().any(|header| {
            header.name.eq_ignore_ascii_case("vary")
                && fields::members(header.value).any(|name| !name.eq_ignore_ascii_case(b"accept-encoding"))
        });
        let is_selective = varies
            || !config.key_cookies.is_empty()
            || !config.key_headers.is_empty()
            || config.allow.is_some()
            || config.deny != Default::default();
        let mut sharing = Self::of_page(response);
        if fields::is_one_of("cache-control", &overrides.names) {
            sharing = sharing.and(Self::of(response, &overrides.lines));
        }
        if is_selective { sharing.and(Self::PRIVATE) } else { sharing }
    }

    /// `lines` are the serialised headers that hold the response's `Cache-Control`.
    fn of(response: &Response, lines: &[u8]) -> Self {
        let lines = fields::read(lines).filter(|header| header.name.eq_ignore_ascii_case("cache-control"));
        let ResponseCacheControl { no_store, no_cache, private, max_age, s_maxage, .. } =
            ResponseCacheControl::of_lines(lines.map(|header| header.value));
        let is_shared_by_levee = match response.cache_status {
            CacheStatus::Forward(forward) => forward.stored || response.source != Source::Origin,
            CacheStatus::Hit { .. } | CacheStatus::None => true,
        };
        let left = |lifetime: Option<Duration>| {
            lifetime
                .filter(|_| !no_cache)
                .map_or(0, |lifetime| lifetime.as_secs().saturating_sub(response.age.unwrap_or(0)))
        };
        let is_private = private || no_store || !is_shared_by_levee;
        Self { is_private, no_store, in_browsers: left(max_age), in_shared_caches: left(s_maxage.or(max_age)) }
    }

    pub(super) fn and(self, other: Self) -> Self {
        Self {
            is_private: self.is_private || other.is_private,
            no_store: self.no_store || other.no_store,
            in_browsers: self.in_browsers.min(other.in_browsers),
            in_shared_caches: self.in_shared_caches.min(other.in_shared_caches),
        }
    }
}

impl fmt::Display for Sharing {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { is_private, no_store, in_browsers, in_shared_caches } = *self;
        match (is_private, no_store) {
            (true, true) => formatter.write_str("private, no-store"),
            (true, false) => formatter.write_str("private, no-cache"),
            _ if in_browsers == in_shared_caches => write!(formatter, "max-age={in_browsers}"),
            _ => write!(formatter, "max-age={in_browsers}, s-maxage={in_shared_caches}"),
        }
    }
}
