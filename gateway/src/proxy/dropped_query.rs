//! Puts the parameters that `drop_query` kept from the origin back into a redirect within the site. The page that the
//! client ends up on reads its campaign tags from its own URL.

use crate::app::cache::matches_any;
use crate::app::http::{Request, Response, Source};
use crate::app::route::RoutedRequest;

pub(super) fn restore(routed: &RoutedRequest<'_>, response: &mut Response) {
    let (request, policy) = (&routed.request, &routed.route.cache_policy);
    let is_of_origin = response.source.is_tier() || matches!(response.source, Source::Collapsed | Source::Origin);
    // A request that bypasses the cache reaches the origin whole.
    if !policy.drop_query.is_empty() && is_of_origin && policy.bypass_reason(request).is_none() {
        let location = response.prepared.header("location").and_then(|location| str::from_utf8(location).ok());
        if let Some(location) = location.and_then(|location| with_dropped(location, request, &policy.drop_query)) {
            response.replace_header("Location", location.as_bytes(), |_| false);
        }
    }
}

/// `None` if the location stays as it is.
fn with_dropped(location: &str, request: &Request<'_>, dropped: &[String]) -> Option<String> {
    let (url, fragment) = location.split_at(location.find('#').unwrap_or(location.len()));
    let kept = url.split_once('?').map(|(_, query)| query);
    let name = |pair: &str| pair.split('=').next().unwrap_or_default().to_owned();
    let is_missing = |pair: &&str| {
        matches_any(name(pair).as_bytes(), dropped)
            && !kept.unwrap_or_default().split('&').any(|other| name(other) == name(pair))
    };
    let missing: Vec<_> = request.query()?.split('&').filter(is_missing).collect();
    let own = reqwest::Url::parse(&format!("http://{}/", request.host)).ok()?;
    let site = |url: &reqwest::Url| url.host_str().map(|host| host.trim_start_matches("www.").to_owned());
    let is_within_site = site(&own.join(url).ok()?) == site(&own);
    let separator = kept.map_or("?", |query| if query.is_empty() { "" } else { "&" });
    (is_within_site && !missing.is_empty()).then(|| format!("{url}{separator}{}{fragment}", missing.join("&")))
}
