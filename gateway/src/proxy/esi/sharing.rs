//! What browsers and other caches may do with an assembled page: no more than with the strictest of its parts.

use std::fmt;
use std::time::Duration;

use crate::app::cache::ResponseCacheControl;
use crate::app::http::{CacheStatus, Response, Source, fields};
use crate::app::proxy::pipeline::Pipeline;

/// It displays as a `Cache-Control` value.
#[derive(Clone, Copy)]
pub(super) struct Sharing {
    pub is_private: bool,
    no_store: bool,
    must_revalidate: bool,
    no_transform: bool,
    /// For how many more seconds a browser may keep it, and a shared cache.
    in_browsers: u64,
    in_shared_caches: u64,
}

impl Sharing {
    pub(super) const PRIVATE: Self = Self { is_private: true, in_browsers: 0, in_shared_caches: 0, ..Self::UNLIMITED };
    /// Combining with this changes nothing.
    pub(super) const UNLIMITED: Self = Self {
        is_private: false,
        no_store: false,
        must_revalidate: false,
        no_transform: false,
        in_browsers: u64::MAX,
        in_shared_caches: u64::MAX,
    };

    pub(super) fn of_page(response: &Response) -> Self {
        Self::of(response, response.prepared.split_head().1)
    }

    /// A fragment is private too if it depends on who asks, because the page's `Vary` does not say so.
    pub(super) fn of_fragment(response: &Response, pipeline: &Pipeline<'_>) -> Self {
        let route = pipeline.routed.route;
        let (config, overrides) = (&route.config, &route.response_headers);
        let varies = response.prepared.headers().any(|header| {
            header.name.eq_ignore_ascii_case("vary")
                && fields::members(header.value).any(|name| !name.eq_ignore_ascii_case(b"accept-encoding"))
        });
        let is_selective = varies
            || pipeline.snapshot.router.depends_on_client(&pipeline.routed)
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
        let values = |is_wanted: fn(&str) -> bool| {
            fields::read(lines).filter(move |header| is_wanted(header.name)).map(|header| header.value)
        };
        let is_general = |name: &str| name.eq_ignore_ascii_case("cache-control");
        let ResponseCacheControl { no_store, no_cache, must_revalidate, max_age, s_maxage, .. } =
            ResponseCacheControl::of_lines(values(is_general));
        // Targeted headers such as `CDN-Cache-Control` count too, because the page loses them.
        let for_any_cache = ResponseCacheControl::of_lines(values(fields::is_cache_control));
        let no_transform =
            values(is_general).flat_map(fields::members).any(|member| member.eq_ignore_ascii_case(b"no-transform"));
        let is_shared_by_levee = match response.cache_status {
            CacheStatus::Forward(forward) => forward.stored || response.source != Source::Origin,
            CacheStatus::Hit { .. } | CacheStatus::None => true,
        };
        let left = |lifetime: Option<Duration>| {
            lifetime
                .filter(|_| !no_cache)
                .map_or(0, |lifetime| lifetime.as_secs().saturating_sub(response.age.unwrap_or(0)))
        };
        let is_private = for_any_cache.private || for_any_cache.no_store || !is_shared_by_levee;
        let (in_browsers, in_shared_caches) = (left(max_age), left(s_maxage.or(max_age)));
        Self { is_private, no_store, must_revalidate, no_transform, in_browsers, in_shared_caches }
    }

    pub(super) fn and(self, other: Self) -> Self {
        Self {
            is_private: self.is_private || other.is_private,
            no_store: self.no_store || other.no_store,
            must_revalidate: self.must_revalidate || other.must_revalidate,
            no_transform: self.no_transform || other.no_transform,
            in_browsers: self.in_browsers.min(other.in_browsers),
            in_shared_caches: self.in_shared_caches.min(other.in_shared_caches),
        }
    }
}

impl fmt::Display for Sharing {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { is_private, no_store, must_revalidate, no_transform, in_browsers, in_shared_caches } = *self;
        match (is_private, no_store) {
            (true, true) => formatter.write_str("private, no-store"),
            (true, false) => formatter.write_str("private, no-cache"),
            _ if in_browsers == in_shared_caches => write!(formatter, "max-age={in_browsers}"),
            _ => write!(formatter, "max-age={in_browsers}, s-maxage={in_shared_caches}"),
        }?;
        formatter.write_str(if must_revalidate && !is_private { ", must-revalidate" } else { "" })?;
        formatter.write_str(if no_transform { ", no-transform" } else { "" })
    }
}
