//! A route's cache settings: all that the cache knows about routes.

use std::borrow::Cow;
use std::time::Duration;

use levee_shared::Networks;

use super::cookies::{CookiePolicy, ROOM_COOKIE_PREFIX};
use super::freshness::Credentials;
use super::wildcard::matches_any;
use crate::app::http::{ForwardReason, Request, fields};

/// Request headers that bypass the cache. Only the origin may evaluate `If-Match` and `If-Unmodified-Since`
/// (RFC 9111 §4.3.2), and some frameworks take the request's method from `X-HTTP-Method-Override`.
const BYPASS_HEADERS: [&str; 4] = ["upgrade", "if-match", "if-unmodified-since", "x-http-method-override"];

/// Each field is the route's configuration key of the same name, unless it says otherwise.
#[derive(Clone, Debug, Default)]
pub(crate) struct CachePolicy {
    /// The route's `cache`.
    pub enabled: bool,
    /// The upstream's name, or empty on a route without one.
    pub upstream: String,
    /// The route's part in the key, if the URL and the upstream do not say enough.
    pub route: Option<String>,
    /// `Some` on a route with `auth`: the request headers that it sets.
    pub verified_headers: Option<Vec<String>>,
    /// The request headers that Levee fills with each client's own value. No key has those values.
    pub per_client_headers: Vec<String>,
    pub ttl: Option<Duration>,
    pub not_found_ttl: Option<Duration>,
    pub stale_while_revalidate: Option<Duration>,
    pub stale_if_error: Option<Duration>,
    pub stale_if_unreachable: Duration,
    pub override_origin: bool,
    pub ignore_request_directives: bool,
    pub ignore_set_cookie: bool,
    pub cookies: CookiePolicy,
    /// In lower case.
    pub key_headers: Vec<String>,
    pub bypass_cookies: Vec<String>,
    pub bypass_headers: Vec<String>,
    pub drop_query: Vec<String>,
    pub sort_query: bool,
    pub compress: bool,
    pub esi: bool,
    /// The configuration's top-level key.
    pub trusted_proxies: Networks,
}

impl CachePolicy {
    /// Why this request neither uses nor fills the cache, if that is so.
    pub(crate) fn bypass_reason(&self, request: &Request<'_>) -> Option<ForwardReason> {
        if !request.is_read() {
            return Some(ForwardReason::Method);
        }
        (!self.enabled || self.bypass_header(request).is_some() || self.bypass_cookie(request).is_some())
            .then_some(ForwardReason::Bypass)
    }

    /// The name of the first header that makes the request bypass the cache.
    pub(crate) fn bypass_header<'a>(&self, request: &Request<'a>) -> Option<&'a str> {
        request.headers.iter().map(|header| header.name).find(|name| {
            BYPASS_HEADERS.iter().any(|listed| fields::is_same_name(name, listed))
                || self.bypass_headers.iter().any(|listed| fields::is_same_name(name, listed))
        })
    }

    /// The same for cookies.
    pub(crate) fn bypass_cookie<'a>(&self, request: &Request<'a>) -> Option<&'a [u8]> {
        let listed = Some(&self.bypass_cookies).filter(|listed| !listed.is_empty())?;
        request
            .cookies()
            .map(|(name, _)| name)
            .find(|name| matches_any(name, listed) && !name.starts_with(ROOM_COOKIE_PREFIX.as_bytes()))
    }

    /// Which kinds of credentials reach the origin. Cookies that are harmless or in the key do not count.
    pub(crate) fn credentials(&self, request: &Request<'_>) -> Credentials {
        let cookie = request.header("cookie").is_some()
            && self.cookies.personal(request).next().is_some()
            && !self.key_headers.iter().any(|name| name == "cookie");
        Credentials {
            cookie,
            authorization: self.verified_headers.is_some() || request.header("authorization").is_some(),
        }
    }

    pub(crate) fn is_verified(&self, header: &str) -> bool {
        self.verified_headers.as_ref().is_some_and(|names| fields::is_one_of(header, names))
    }

    /// Whether the origin gets no `Accept-Encoding`, because Levee needs the plain bytes to compress or to parse.
    pub(crate) fn needs_plain_bytes(&self) -> bool {
        self.compress || self.esi
    }

    /// The path and query as they are in the cache key: after `drop_query` and `sort_query`.
    pub(crate) fn key_target<'a>(&self, target: &'a str) -> Cow<'a, str> {
        let Self { drop_query, sort_query, .. } = self;
        if drop_query.is_empty() && !sort_query {
            return Cow::Borrowed(target);
        }
        let Some((path, query)) = target.split_once('?') else { return Cow::Borrowed(target) };
        let name = |pair: &'a str| pair.split_once('=').map_or(pair, |(name, _)| name);
        let is_kept = |pair: &&'a str| !pair.is_empty() && !matches_any(name(pair).as_bytes(), drop_query);
        let mut pairs: Vec<&str> = query.split('&').filter(is_kept).collect();
        if *sort_query {
            // A stable sort, because the order of one parameter's values can matter.
            pairs.sort_by_key(|pair| name(pair));
        }
        if pairs.is_empty() { Cow::Borrowed(path) } else { Cow::Owned(format!("{path}?{}", pairs.join("&"))) }
    }
}
