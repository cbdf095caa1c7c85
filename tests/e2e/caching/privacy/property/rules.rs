//! "Who may get an entry" in docs/caching.md, rule by rule. This follows the manual, not the gateway's code.

use super::case::{Case, Request};

/// Whether Bob may get Alice's page. The error names the rule that forbids it.
pub fn may_share(case: &Case) -> Result<(), &'static str> {
    let either = |is_true: &dyn Fn(&Request) -> bool| is_true(&case.alice) || is_true(&case.bob);
    let route_has = |key: &str| case.route.keys.contains(key);
    let is_public = case.says("public") || case.says("s-maxage=3600");
    let has_lifetime = (case.says("max-age=3600") || case.says("s-maxage=3600")) && !case.says("no-cache");
    let has_zero_lifetime = case.says("max-age=0") || case.says("no-cache");

    let bypasses = |request: &Request| {
        !matches!(request.method, "GET" | "HEAD")
            || route_has("bypass_cookies") && cookie_names(request).contains(&"session")
    };
    let has_cookie = |request: &Request| {
        cookie_names(request).iter().any(|name| !(route_has("harmless_cookies") && name.starts_with("_ga")))
    };
    let has_authorization = |request: &Request| !request.values("authorization").is_empty();
    let allows_cookie = has_lifetime || has_zero_lifetime && (is_public || case.control_header != "Cache-Control");
    let allows_authorization = is_public || case.says("must-revalidate") && has_lifetime;

    let rules = [
        ("a bypass", either(&bypasses)),
        ("private or no-store", case.says("private") || case.says("no-store") && !case.says("must-understand")),
        ("the request's no-store", case.alice.values("cache-control") == ["no-store"]),
        ("Set-Cookie", case.sets_cookie && !is_public && !route_has("ignore_set_cookie")),
        ("Vary", case.vary == "*" || as_received(&case.alice, case.vary) != as_received(&case.bob, case.vary)),
        ("Authorization", either(&has_authorization) && !allows_authorization),
        ("a cookie", either(&has_cookie) && !allows_cookie),
    ];
    rules.into_iter().find(|(_, forbids)| *forbids).map_or(Ok(()), |(rule, _)| Err(rule))
}

fn cookie_names(request: &Request) -> Vec<&'static str> {
    let cookies = request.values("cookie").into_iter().flat_map(|line| line.split("; "));
    cookies.map(|cookie| cookie.split('=').next().unwrap()).collect()
}

/// A header's lines as the origin receives them.
fn as_received(request: &Request, name: &str) -> Vec<String> {
    let lines = request.values(&name.to_ascii_lowercase());
    if name == "Cookie" { vec![lines.join("; ")] } else { lines.into_iter().map(str::to_owned).collect() }
}
