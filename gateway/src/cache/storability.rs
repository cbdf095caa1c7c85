//! Decides whether a response may be stored, for whom, and for how long (RFC 9111 §3 and §4.2). No I/O.

use std::time::{Duration, SystemTime};

use http::StatusCode;

use super::directives::{ResponseCacheControl, seconds};
use super::freshness::{Credentials, Freshness};
use super::policy::CachePolicy;
use crate::app::http::{ResponseHead, fields};

const MAX_HEURISTIC: Duration = Duration::from_secs(24 * 3600);
const MAX_LIFETIME: Duration = Duration::from_secs(1 << 31);
/// How long past its lifetime an entry with a validator is kept, for a cheap revalidation.
const KEPT_FOR_REVALIDATION: Duration = Duration::from_secs(600);
/// The largest share by which a lifetime is shortened, which spreads the refetches after a cold start.
pub const JITTER: f64 = 0.05;
const MAX_VARY: usize = 16;

/// The decision to store a response.
#[derive(Clone)]
pub(crate) struct Storable {
    pub freshness: Freshness,
    /// The response's age when its head arrived.
    pub age: Duration,
    /// The request headers that select a variant, in lower case and sorted.
    pub vary: Vec<String>,
    /// Response headers that go only to the client whose request was fetched, and are not stored.
    pub withheld: Vec<String>,
}

/// What the decision depends on, besides the response and the policy.
pub struct FetchContext {
    pub credentials: Credentials,
    /// The time from sending the request to receiving the response's head.
    pub delay: Duration,
    /// When the head arrived.
    pub at: SystemTime,
    /// The share by which to shorten the lifetime, from 0 to [`JITTER`].
    pub jitter: f64,
}

/// The error is the reason for not storing, as the dashboard shows it.
///
/// `context` is not called for a response that forbids storing, which saves such responses a clock read.
pub(crate) fn decide(
    head: &ResponseHead<'_>,
    policy: &CachePolicy,
    context: impl FnOnce() -> FetchContext,
) -> Result<Storable, &'static str> {
    let directives = ResponseCacheControl::of(head);
    check_allowed(head, &directives, policy)?;
    let vary = vary(head, policy)?;
    let context = context();
    let age = age(head, &context);

    let explicit = explicit_lifetime(head, &directives, context.at);
    let from_origin = if directives.no_cache { Some(Duration::ZERO) } else { explicit };
    // The route's `ttl` counts from now, so add the age that the response already has.
    let from_route = route_lifetime(head.status, policy).map(|ttl| ttl.min(MAX_LIFETIME) + age);
    // For a page that was made with a personal cookie, the route can only shorten what the origin allows.
    let may_override = policy.override_origin && !context.credentials.cookie;
    let shorten = |origin: Option<Duration>, own: Option<Duration>| {
        origin.map(|origin| own.filter(|_| policy.override_origin).map_or(origin, |own| own.min(origin)))
    };
    let is_overridden = may_override && from_route.is_some();
    let has_validator = head.header("etag").is_some() || head.date("last-modified").is_some();
    let is_cacheable_by_default =
        directives.public || matches!(head.status, 200 | 203 | 204 | 300 | 301 | 308 | 404 | 405 | 410 | 414 | 501);
    let lifetime = match if is_overridden { from_route } else { shorten(from_origin, from_route).or(from_route) } {
        Some(lifetime) if is_cacheable_by_default || explicit.is_some() => lifetime,
        _ if !is_cacheable_by_default => return Err("status"),
        _ if !has_validator => return Err("no_lifetime"),
        _ => heuristic_lifetime(head, context.at),
    };
    let lifetime = lifetime - lifetime.saturating_sub(age).mul_f64(context.jitter);

    let forbids_stale =
        (directives.must_revalidate || directives.proxy_revalidate || directives.no_cache) && !is_overridden;
    // `s-maxage` also forbids serving stale (RFC 9111 §5.2.2.10), except in a window that the origin itself states.
    let must_revalidate = forbids_stale || directives.s_maxage.is_some() && !is_overridden;
    let window = |origin: Option<Duration>, own: Option<Duration>| match (origin.filter(|_| !forbids_stale), own) {
        (_, Some(own)) if may_override => Some(own.min(MAX_LIFETIME)),
        (origin, own) => shorten(origin, own)
            .or(own.filter(|_| !must_revalidate && !lifetime.is_zero()).map(|own| own.min(MAX_LIFETIME))),
    };
    let stale_while_revalidate =
        window(directives.stale_while_revalidate, policy.stale_while_revalidate).unwrap_or_default();
    let stale_if_error = window(directives.stale_if_error, policy.stale_if_error);
    let by_default = (!must_revalidate && !lifetime.is_zero()).then_some(policy.stale_if_unreachable.min(MAX_LIFETIME));
    let stale_if_unreachable = stale_if_error.or(by_default).unwrap_or_default();
    let for_revalidation =
        if has_validator { KEPT_FOR_REVALIDATION + age.saturating_sub(lifetime) } else { Duration::ZERO };
    let retention = lifetime + stale_while_revalidate.max(stale_if_unreachable).max(for_revalidation);
    if retention <= age {
        return Err("expired");
    }

    let origin_shares = from_origin.is_some_and(|lifetime| !lifetime.is_zero());
    let allowed_credentials = Credentials {
        // `max-age=0` or `no-cache` alone does not allow sharing: a revalidation by `Last-Modified` would confirm one
        // user's page to another.
        cookie: origin_shares
            || from_origin.is_some() && (directives.public || directives.s_maxage.is_some() || directives.targeted),
        // Only these three directives allow sharing a response to an authorized request (RFC 9111 §3.5).
        authorization: directives.public
            || directives.s_maxage.is_some()
            || directives.must_revalidate && origin_shares,
    };
    if !context.credentials.are_within(allowed_credentials) {
        return Err(if context.credentials.authorization && !allowed_credentials.authorization {
            "authorization"
        } else {
            "cookie"
        });
    }
    let freshness = Freshness {
        lifetime,
        stale_while_revalidate,
        stale_if_error: stale_if_error.unwrap_or_default(),
        stale_if_unreachable,
        must_revalidate,
        retention,
        allowed_credentials,
    };
    Ok(Storable { freshness, age, vary, withheld: directives.withheld })
}

fn check_allowed(
    head: &ResponseHead<'_>,
    directives: &ResponseCacheControl,
    policy: &CachePolicy,
) -> Result<(), &'static str> {
    let is_understood = StatusCode::from_u16(head.status).is_ok_and(|status| status.canonical_reason().is_some());
    let withholds_cookie = directives.withheld.iter().any(|name| name.eq_ignore_ascii_case("set-cookie"));
    let shares_despite_cookie =
        policy.ignore_set_cookie || directives.public || directives.s_maxage.is_some() || withholds_cookie;
    // These statuses depend on one request's conditions or range, or must not be stored by RFC 6585.
    if matches!(head.status, ..200 | 206 | 304 | 412 | 416 | 428 | 429 | 431 | 511)
        || directives.must_understand && !is_understood
    {
        Err("status")
    } else if directives.no_store && !directives.must_understand {
        Err("no_store")
    } else if directives.private {
        Err("private")
    } else if head.header("set-cookie").is_some() && !shares_despite_cookie {
        Err("set_cookie")
    } else if head.is_message_stream() {
        Err("endless")
    } else {
        Ok(())
    }
}

fn vary(head: &ResponseHead<'_>, policy: &CachePolicy) -> Result<Vec<String>, &'static str> {
    let mut names: Vec<_> =
        head.members("vary").map(|name| String::from_utf8_lossy(name).to_ascii_lowercase()).collect();
    if policy.needs_plain_bytes() {
        names.retain(|name| name != "accept-encoding");
    } else if head.header("content-encoding").is_some() {
        // Origins that compress often forget to say that they vary.
        names.push("accept-encoding".into());
    }
    names.sort();
    names.dedup();
    let is_per_client = |name: &str| policy.per_client_headers.iter().any(|own| fields::is_same_name(name, own));
    let is_usable = |name: &String| name != "*" && name.parse::<http::HeaderName>().is_ok() && !is_per_client(name);
    if names.len() <= MAX_VARY && names.iter().all(is_usable) { Ok(names) } else { Err("vary") }
}

/// RFC 9111 §4.2.3. An invalid `Age` is ignored (§5.1).
fn age(head: &ResponseHead<'_>, context: &FetchContext) -> Duration {
    let stated = head.members("age").next().and_then(seconds).unwrap_or_default();
    let by_date = head.date("date").and_then(|date| context.at.duration_since(date).ok()).unwrap_or_default();
    // `Date` has whole seconds, and many servers set it once a second: ignore a difference below two.
    (stated + context.delay).max(if by_date.as_secs() < 2 { Duration::ZERO } else { by_date })
}

/// RFC 9111 §4.2.1. An invalid or repeated `Expires` counts as already expired (§5.3).
fn explicit_lifetime(head: &ResponseHead<'_>, directives: &ResponseCacheControl, now: SystemTime) -> Option<Duration> {
    directives.s_maxage.or(directives.max_age).or_else(|| {
        let first = head.header("expires").filter(|_| !directives.targeted)?;
        let expires = fields::date(first).filter(|_| head.lines("expires").all(|line| line == first));
        Some(
            expires
                .and_then(|expires| expires.duration_since(head.date("date").unwrap_or(now)).ok())
                .unwrap_or_default(),
        )
    })
}

fn route_lifetime(status: u16, policy: &CachePolicy) -> Option<Duration> {
    match status {
        200 | 203 | 204 | 300 | 301 | 308 => policy.ttl,
        404 | 410 => policy.not_found_ttl,
        _ => None,
    }
}

/// A tenth of the time since the last change (RFC 9111 §4.2.2).
fn heuristic_lifetime(head: &ResponseHead<'_>, now: SystemTime) -> Duration {
    let unchanged =
        head.date("last-modified").and_then(|since| head.date("date").unwrap_or(now).duration_since(since).ok());
    Duration::from_secs(unchanged.unwrap_or_default().as_secs() / 10).min(MAX_HEURISTIC)
}

#[cfg(test)]
mod tests;
