//! `/explain`: how a request would be routed and cached, and if it is not cached, why and what would change that.

mod advice;
mod entries;
mod variants;

use std::time::Instant;

use httparse::Header;
use serde::{Deserialize, Serialize};

pub use self::entries::Explanation;
pub(crate) use self::entries::explain_request;
use self::variants::Variant;
use super::cache_request::CacheRequest;
use super::origin::{self, Purpose, RequestContext};
use super::origin_response::OriginResponse;
use super::snapshot::ConfigSnapshot;
use super::url::split_url;
use crate::app::cache::Usability;
use crate::app::http::Request;

const MAX_HEADERS: usize = 100;
const MAX_COUNTED_SLICES: u64 = 65_536;

/// A GET to explain. This is also the body of `POST /explain`.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Question {
    pub url: String,
    /// Each is `Name: value`.
    pub headers: Vec<String>,
    /// Whether to send it to the origin, if there is no fresh entry. The response is judged, and not stored.
    pub fetch: bool,
}

#[derive(Serialize)]
pub(crate) struct Diagnosis {
    #[serde(flatten)]
    pub base: Explanation,
    #[serde(flatten)]
    verdict: Verdict,
    /// The cookies that `keep_cookies` removes, by name.
    removed_cookies: Vec<String>,
    variants: Vec<Variant>,
    /// The tiers that this node has.
    tiers: Vec<&'static str>,
}

#[derive(Serialize)]
struct Verdict {
    /// Why it is not cached, in the word that `Cache-Status` uses. `None` if it is, or if that is not known.
    reason: Option<&'static str>,
    /// The same in sentences, with the setting that would change it.
    advice: String,
}

impl Verdict {
    fn without_reason(advice: impl Into<String>) -> Self {
        Self { reason: None, advice: advice.into() }
    }
}

/// The error says what is wrong with the question.
pub(super) async fn diagnose(snapshot: &ConfigSnapshot, question: &Question) -> Result<Diagnosis, String> {
    let (scheme, host, target) = split_url(&question.url)?;
    let headers = parse_headers(&question.headers)?;
    let mut request = Request { headers: &headers, ..Request::plain(scheme, &host, &target) };
    request.host = request.header("host").and_then(|host| str::from_utf8(host).ok()).unwrap_or(&host);
    let (cache, routed) = (&snapshot.shared.cache, snapshot.router.route(request, Instant::now()));
    let base = explain_request(cache, &routed).await;
    let (verdict, removed_cookies, variants) = match CacheRequest::new(cache, &routed) {
        _ if routed.route.upstream.is_none() => {
            (Verdict::without_reason("The route has no upstream, so the cache has no part in it."), vec![], vec![])
        }
        _ if snapshot.router.is_ambiguous(&routed) => (
            Verdict::without_reason("It gets 400: the origin could take this path for one that has `auth` or a room."),
            vec![],
            vec![],
        ),
        Err(_) => (Verdict { reason: Some("bypass"), advice: advice::bypass(&routed) }, vec![], vec![]),
        Ok(mut request) => {
            let verdict = judge(&mut request, question.fetch).await;
            let removed = routed.route.cache_policy.cookies.removed(&routed.request);
            (verdict, removed.map(|name| String::from_utf8_lossy(name).into()).collect(), variants::of(&request).await)
        }
    };
    let tiers = [("memory", true), ("disk", cache.tiers.disk().is_some()), ("redis", cache.tiers.has_redis())];
    let tiers = tiers.into_iter().filter_map(|(tier, exists)| exists.then_some(tier)).collect();
    Ok(Diagnosis { base, verdict, removed_cookies, variants, tiers })
}

/// A value may be a secret, so no error quotes one.
fn parse_headers(lines: &[String]) -> Result<Vec<Header<'_>>, String> {
    if lines.len() > MAX_HEADERS {
        return Err(format!("a request has at most {MAX_HEADERS} headers"));
    }
    let headers = lines.iter().enumerate().map(|(index, line)| {
        let is_valid = |(name, value): &(&str, &str)| {
            name.parse::<http::HeaderName>().is_ok() && http::HeaderValue::from_bytes(value.as_bytes()).is_ok()
        };
        let header = line.split_once(':').map(|(name, value)| (name.trim(), value.trim())).filter(is_valid);
        let (name, value) = header.ok_or_else(|| format!("header {} is not `Name: value` on one line", index + 1))?;
        Ok(Header { name, value: value.as_bytes() })
    });
    headers.collect()
}

async fn judge(request: &mut CacheRequest<'_>, may_fetch: bool) -> Verdict {
    let (cache, routed, lookup) = (request.cache, request.routed, &mut request.lookup);
    let credentials = std::mem::take(&mut lookup.credentials);
    // Looked up without credentials, to find an entry that this request may not use.
    let entry = match lookup.in_memory().filter(|entry| lookup.is_current(entry)) {
        None => match lookup.on_disk().await.filter(|found| lookup.is_current(&found.entry)) {
            None => lookup.in_redis().await.filter(|entry| lookup.is_current(entry)),
            Some(found) => Some(found.entry),
        },
        in_memory => in_memory,
    };
    lookup.credentials = credentials;
    let not_stored =
        |reason, prelude: String| Verdict { reason: Some(reason), advice: prelude + &advice::of(reason, routed) };
    let now = Instant::now();
    match &entry {
        Some(entry) if !lookup.may_use(entry) && !may_fetch => {
            let allowed = entry.content.freshness.allowed_credentials;
            let reason = if credentials.authorization && !allowed.authorization { "authorization" } else { "cookie" };
            return not_stored(reason, "There is an entry, but this request may not use it. ".into());
        }
        Some(entry) if !lookup.may_use(entry) => {}
        Some(entry) if entry.usability(&lookup.cache_control, now) != Usability::Revalidate => {
            if let Some((slices, disk)) = entry.content.slices.as_ref().zip(cache.tiers.disk()) {
                let (count, checked) = (slices.count(), slices.count().min(MAX_COUNTED_SLICES));
                let stored = (0..checked).filter(|&index| disk.has_slice(slices, index)).count();
                let among = if checked < count {
                    format!("the first {checked} of its {count}")
                } else {
                    format!("its {count}")
                };
                return Verdict::without_reason(format!(
                    "It is cached in slices of 1 MiB: {stored} of {among} are on this node's disk."
                ));
            }
            return Verdict::without_reason(match entry.content.template {
                Some(_) => "Its ESI template is cached. The page also needs each fragment: explain their URLs too.",
                None => "It is cached: this request would be a hit.",
            });
        }
        Some(entry) if !entry.content.freshness.is_reusable() => return Verdict::without_reason(advice::REVALIDATED),
        Some(entry) if entry.ttl(now) > 0 => return Verdict { reason: Some("request"), advice: advice::RELOAD.into() },
        _ => {}
    }
    if lookup.cache_control.no_store {
        return not_stored("request", String::new());
    }
    if may_fetch {
        return fetch(request).await;
    }
    let is_own_reason = |reason| match reason {
        "cookie" => credentials.cookie,
        "authorization" => credentials.authorization,
        _ => true,
    };
    match cache.unstored.get(lookup.key.url()) {
        Some(last) => {
            let ago = now.saturating_duration_since(last.at).as_secs();
            let whose = if is_own_reason(last.reason) { "" } else { "That was another request's: this one may be. " };
            let prelude = format!("The last response, a {} some {ago} s ago, was not stored. {whose}", last.status);
            not_stored(last.reason, prelude)
        }
        None => Verdict::without_reason(advice::UNKNOWN),
    }
}

async fn fetch(request: &CacheRequest<'_>) -> Verdict {
    let routed = request.routed;
    let context = RequestContext::background(&routed.request);
    let outbound = origin::build_request(routed, Purpose::Fill, &context);
    let response = match OriginResponse::fetch(routed, request.cache.tiers.start_fetch(), outbound, &context).await {
        Ok((response, _)) => response,
        Err(error) => return Verdict::without_reason(format!("The origin gave no response: {error}.")),
    };
    let answered = format!("The origin has just answered {}", response.head.status);
    match response.admit(request, &response.head.head()).map(|admitted| admitted.storable.freshness) {
        Err(reason) => Verdict { reason: Some(reason), advice: format!("{answered}. {}", advice::of(reason, routed)) },
        Ok(freshness) if !freshness.is_reusable() => {
            Verdict::without_reason(format!("{answered}. {}", advice::REVALIDATED))
        }
        Ok(freshness) => Verdict::without_reason(format!(
            "{answered}, which would be stored for {} s.",
            freshness.lifetime.as_secs()
        )),
    }
}
