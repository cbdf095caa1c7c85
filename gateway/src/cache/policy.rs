//! A route's cache settings: all that the cache knows about routes.

use std::borrow::Cow;
use std::time::Duration;

use levee_shared::Networks;

use super::freshness::Credentials;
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
    pub ttl: Option<Duration>,
    pub not_found_ttl: Option<Duration>,
    pub stale_while_revalidate: Option<Duration>,
    pub stale_if_error: Option<Duration>,
    pub stale_if_unreachable: Duration,
    pub override_origin: bool,
    pub ignore_request_directives: bool,
    pub ignore_set_cookie: bool,
    pub harmless_cookies: Vec<String>,
    pub bypass_cookies: Vec<String>,
    pub bypass_headers: Vec<String>,
    pub drop_query: Vec<String>,
    pub sort_query: bool,
    pub compress: bool,
    /// The configuration's top-level key.
    pub trusted_proxies: Networks,
}

impl CachePolicy {
    /// Why this request neither uses nor fills the cache, if that is so.
    pub(crate) fn bypass_reason(&self, request: &Request<'_>) -> Option<ForwardReason> {
        if !request.is_read() {
            return Some(ForwardReason::Method);
        }
        let bypasses = |name: &str| {
            BYPASS_HEADERS.iter().any(|listed| fields::is_same_name(name, listed))
                || self.bypass_headers.iter().any(|listed| fields::is_same_name(name, listed))
        };
        let cookies = &self.bypass_cookies;
        (!self.enabled
            || request.headers.iter().any(|header| bypasses(header.name))
            || !cookies.is_empty() && request.cookies().any(|(name, _)| matches_any(name, cookies)))
        .then_some(ForwardReason::Bypass)
    }

    /// Which kinds of credentials the request carries. Harmless cookies do not count.
    pub(crate) fn credentials(&self, request: &Request<'_>) -> Credentials {
        let harmless = &self.harmless_cookies;
        let cookie = request.header("cookie").is_some()
            && (harmless.is_empty() || request.cookies().any(|(name, _)| !matches_any(name, harmless)));
        Credentials { cookie, authorization: request.header("authorization").is_some() }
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

/// Whether `name` matches one of the patterns. A pattern is an exact name, or a prefix followed by `*`.
pub fn matches_any(name: &[u8], patterns: &[String]) -> bool {
    patterns.iter().any(|pattern| match pattern.strip_suffix('*') {
        Some(prefix) => name.starts_with(prefix.as_bytes()),
        None => name == pattern.as_bytes(),
    })
}
