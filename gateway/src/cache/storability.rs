//! May a response be stored, for whom, and for how long (RFC 9111 §3 and §4.2)?

use std::time::{Duration, SystemTime};

use http::StatusCode;
use serde::{Deserialize, Serialize};

use super::directives::{ResponseCacheControl, seconds};
use crate::app::http::fields;
use crate::app::http::prepared::ResponseHead;
use crate::app::http::request::Request;
use crate::app::route::{RouteConfig, is_listed};

const MAX_HEURISTIC: Duration = Duration::from_secs(24 * 3600);
const MAX_LIFETIME: Duration = Duration::from_secs(1 << 31);
/// How long past its lifetime an entry with a validator is kept, for a cheap revalidation.
const KEPT_FOR_REVALIDATION: Duration = Duration::from_secs(600);
/// The largest share by which a lifetime is shortened, which spreads the refetches after a cold start.
pub const JITTER: f64 = 0.05;
const MAX_VARY: usize = 16;

/// What a request carries that could make the response its own.
#[derive(Clone, Copy, Debug, Default, Deserialize, PartialEq, Serialize)]
pub struct Credentials {
    pub cookie: bool,
    pub authorization: bool,
}

/// On what terms an entry is used.
#[derive(Clone, Copy, Debug, Default, Deserialize, PartialEq, Serialize)]
pub struct Freshness {
    pub lifetime: Duration,
    /// These three count from the end of the lifetime.
    pub while_revalidating: Duration,
    pub if_error: Duration,
    pub if_unreachable: Duration,
    /// Not even a client's wish allows it to be served stale.
    pub must_revalidate: bool,
    /// The age at which the entry is of no more use.
    pub kept: Duration,
    /// The credentials with which a request may store or use it.
    pub open_to: Credentials,
}

pub struct Storable {
    pub terms: Freshness,
    /// The response's age when its head arrived.
    pub age: Duration,
    /// In lower case, sorted.
    pub vary: Vec<String>,
    /// Headers that only the client who asked may get.
    pub withheld: Vec<String>,
}

/// The circumstances of one response.
pub struct FetchContext {
    pub credentials: Credentials,
    /// From asking to the response's head.
    pub delay: Duration,
    pub at: SystemTime,
    /// From 0 to [`JITTER`].
    pub jitter: f64,
}

impl Credentials {
    pub fn of(request: &Request<'_>, route: &RouteConfig) -> Self {
        let harmless = &route.harmless_cookies;
        let cookie = request.header("cookie").is_some()
            && (harmless.is_empty() || request.cookies().any(|(name, _)| !is_listed(name, harmless)));
        Self { cookie, authorization: request.header("authorization").is_some() }
    }

    pub fn are_within(self, allowed: Self) -> bool {
        (!self.cookie || allowed.cookie) && (!self.authorization || allowed.authorization)
    }
}

impl Freshness {
    /// Whether the entry can ever answer a request without the origin being asked about that very request.
    pub fn is_shareable(&self) -> bool {
        !(self.lifetime + self.while_revalidating).is_zero()
    }
}

/// The error is the reason for not storing, as the dashboard shows it. A response that forbids it needs no receipt.
pub fn decide(
    head: &ResponseHead<'_>,
    route: &RouteConfig,
    receipt: impl FnOnce() -> FetchContext,
) -> Result<Storable, &'static str> {
    let said = ResponseCacheControl::of(head);
    check_allowed(head, &said, route)?;
    let vary = vary(head, route)?;
    let receipt = receipt();
    let age = age(head, &receipt);

    let explicit = explicit_lifetime(head, &said, receipt.at);
    let from_origin = if said.no_cache { Some(Duration::ZERO) } else { explicit };
    // The route's lifetime starts now, whatever age the response has.
    let from_route = route_lifetime(head.status, route).map(|ttl| ttl.min(MAX_LIFETIME) + age);
    let is_overridden = route.override_origin && from_route.is_some();
    let has_validator = head.header("etag").is_some() || head.date("last-modified").is_some();
    let may_guess =
        said.public || matches!(head.status, 200 | 203 | 204 | 300 | 301 | 308 | 404 | 405 | 410 | 414 | 501);
    let lifetime = match if is_overridden { from_route } else { from_origin.or(from_route) } {
        Some(lifetime) if may_guess || explicit.is_some() => lifetime,
        _ if !may_guess => return Err("status"),
        _ if !has_validator => return Err("no_lifetime"),
        _ => heuristic_lifetime(head, receipt.at),
    };
    let lifetime = lifetime - lifetime.saturating_sub(age).mul_f64(receipt.jitter);

    let forbids_stale = (said.must_revalidate || said.proxy_revalidate || said.no_cache) && !is_overridden;
    // `s-maxage` forbids it too (RFC 9111 §5.2.2.10), short of a window that the origin states beside it.
    let must_revalidate = forbids_stale || said.s_maxage.is_some() && !is_overridden;
    let window = |origin: Option<Duration>, own: Option<Duration>| match (origin.filter(|_| !forbids_stale), own) {
        (_, Some(own)) if route.override_origin => Some(own.min(MAX_LIFETIME)),
        (origin, own) => {
            origin.or(own.filter(|_| !must_revalidate && !lifetime.is_zero()).map(|own| own.min(MAX_LIFETIME)))
        }
    };
    let while_revalidating = window(said.stale_while_revalidate, route.stale_while_revalidate).unwrap_or_default();
    let if_error = window(said.stale_if_error, route.stale_if_error);
    let by_default = (!must_revalidate && !lifetime.is_zero()).then_some(route.stale_if_unreachable.min(MAX_LIFETIME));
    let if_unreachable = if_error.or(by_default).unwrap_or_default();
    let for_revalidation =
        if has_validator { KEPT_FOR_REVALIDATION + age.saturating_sub(lifetime) } else { Duration::ZERO };
    let kept = lifetime + while_revalidating.max(if_unreachable).max(for_revalidation);
    if kept <= age {
        return Err("expired");
    }

    let origin_shares = from_origin.is_some_and(|lifetime| !lifetime.is_zero());
    let open_to = Credentials {
        // A lifetime of zero is no leave to share: `Last-Modified` cannot tell one user's page from another's.
        cookie: origin_shares || from_origin.is_some() && (said.public || said.s_maxage.is_some() || said.targeted),
        // RFC 9111 §3.5.
        authorization: said.public || said.s_maxage.is_some() || said.must_revalidate && origin_shares,
    };
    if !receipt.credentials.are_within(open_to) {
        return Err(if receipt.credentials.authorization && !open_to.authorization {
            "authorization"
        } else {
            "cookie"
        });
    }
    let if_error = if_error.unwrap_or_default();
    let terms = Freshness { lifetime, while_revalidating, if_error, if_unreachable, must_revalidate, kept, open_to };
    Ok(Storable { terms, age, vary, withheld: said.withheld })
}

fn check_allowed(
    head: &ResponseHead<'_>,
    said: &ResponseCacheControl,
    route: &RouteConfig,
) -> Result<(), &'static str> {
    let is_understood = StatusCode::from_u16(head.status).is_ok_and(|status| status.canonical_reason().is_some());
    let withholds_cookie = said.withheld.iter().any(|name| name.eq_ignore_ascii_case("set-cookie"));
    let shares_despite_cookie = route.ignore_set_cookie || said.public || said.s_maxage.is_some() || withholds_cookie;
    // Answers to one request's own conditions or conduct, and those that RFC 6585 forbids to store.
    if matches!(head.status, ..200 | 206 | 304 | 412 | 416 | 428 | 429 | 431 | 511)
        || said.must_understand && !is_understood
    {
        Err("status")
    } else if said.no_store && !said.must_understand {
        Err("no_store")
    } else if said.private {
        Err("private")
    } else if head.header("set-cookie").is_some() && !shares_despite_cookie {
        Err("set_cookie")
    } else if head.is_event_stream() {
        Err("endless")
    } else {
        Ok(())
    }
}

fn vary(head: &ResponseHead<'_>, route: &RouteConfig) -> Result<Vec<String>, &'static str> {
    let mut names: Vec<_> =
        head.members("vary").map(|name| String::from_utf8_lossy(name).to_ascii_lowercase()).collect();
    if route.compress {
        // The origin was not told what the client accepts.
        names.retain(|name| name != "accept-encoding");
    } else if head.header("content-encoding").is_some() {
        // Origins that compress often forget to say that they vary.
        names.push("accept-encoding".into());
    }
    names.sort();
    names.dedup();
    let is_usable = |name: &String| name != "*" && name.parse::<http::HeaderName>().is_ok();
    if names.len() <= MAX_VARY && names.iter().all(is_usable) { Ok(names) } else { Err("vary") }
}

/// RFC 9111 §4.2.3. An invalid `Age` is ignored (§5.1).
fn age(head: &ResponseHead<'_>, receipt: &FetchContext) -> Duration {
    let stated = head.members("age").next().and_then(seconds).unwrap_or_default();
    let by_date = head.date("date").and_then(|date| receipt.at.duration_since(date).ok()).unwrap_or_default();
    // `Date` has whole seconds, and many servers set it once a second: less than two of them prove nothing.
    (stated + receipt.delay).max(if by_date.as_secs() < 2 { Duration::ZERO } else { by_date })
}

/// RFC 9111 §4.2.1. An invalid or repeated `Expires` lies in the past (§5.3).
fn explicit_lifetime(head: &ResponseHead<'_>, said: &ResponseCacheControl, now: SystemTime) -> Option<Duration> {
    said.s_maxage.or(said.max_age).or_else(|| {
        let first = head.header("expires").filter(|_| !said.targeted)?;
        let expires = fields::date(first).filter(|_| head.lines("expires").all(|line| line == first));
        Some(
            expires
                .and_then(|expires| expires.duration_since(head.date("date").unwrap_or(now)).ok())
                .unwrap_or_default(),
        )
    })
}

fn route_lifetime(status: u16, route: &RouteConfig) -> Option<Duration> {
    match status {
        200 | 203 | 204 | 300 | 301 | 308 => route.ttl,
        404 | 410 => route.not_found_ttl,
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
