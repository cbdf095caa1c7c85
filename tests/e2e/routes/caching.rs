//! What a route changes about caching.

use levee_tests::{MockResponse, ReceivedRequest, RequestBuilder, eventually};

use crate::site::{every_way, route, version};

/// Answers with the status and the `Cache-Control` that the request names.
fn from_request_headers(request: &ReceivedRequest) -> MockResponse {
    let response = MockResponse::status(request.header("x-status").map_or(200, |status| status.parse().unwrap()));
    request.header("x-control").into_iter().fold(response.body(version(request)), MockResponse::cache_control)
}

/// Sends the request twice. If the second is a hit, returns its remaining freshness in minutes, rounded up.
async fn minutes(call: impl Fn() -> RequestBuilder) -> Option<u64> {
    call().await;
    call().await.cache_parameter("ttl").map(|ttl| ttl.parse::<u64>().unwrap().div_ceil(60))
}

#[tokio::test]
async fn a_routes_ttl_is_the_default_lifetime_or_overrides_the_origins() {
    every_way(async |way| {
        let keys = "ttl = '5m'\nnot_found_ttl = '2m'";
        let config = route("/default/{n}", keys) + &route("/override/{n}", &format!("{keys}\noverride_origin = true"));
        let (_origin, gateway) = way.config(&config, from_request_headers).await;

        for (n, (status, control, by_default, overriding)) in [
            ("200", "", Some(5), Some(5)),
            ("404", "", Some(2), Some(2)),
            ("410", "", Some(2), Some(2)),
            ("302", "", None, None),
            ("500", "", None, None),
            ("200", "max-age=60", Some(1), Some(5)),
            ("200", "max-age=0", None, Some(5)),
            ("200", "no-cache", None, Some(5)),
            ("200", "private", None, None),
            ("200", "no-store", None, None),
        ]
        .into_iter()
        .enumerate()
        {
            for (prefix, expected) in [("default", by_default), ("override", overriding)] {
                let call =
                    || gateway.get(&format!("/{prefix}/{n}")).header("x-status", status).header("x-control", control);
                assert_eq!(minutes(call).await, expected, "{prefix}: {status} {control}");
            }
        }
    })
    .await;
}

#[tokio::test]
async fn stale_windows_apply_unless_the_origin_forbids_them() {
    every_way(async |way| {
        let config =
            route("/refresh/{n}", "stale_while_revalidate = '1h'") + &route("/error/{n}", "stale_if_error = '1h'");
        let handler = |request: &ReceivedRequest| {
            from_request_headers(request).header("Age", "200").header("ETag", format!("\"{}\"", request.nth))
        };
        let (_origin, gateway) = way.config(&config, handler).await;

        for (n, (control, second)) in
            [("max-age=100", "v1"), ("max-age=100, must-revalidate", "v2")].into_iter().enumerate()
        {
            for (prefix, status) in [("refresh", "200"), ("error", "500")] {
                let call = || gateway.get(&format!("/{prefix}/{n}")).header("x-control", control);
                call().await;
                assert_eq!(call().header("x-status", status).await.text(), second, "{prefix}: {control}");
            }
        }
        let refreshed = async || gateway.get("/refresh/0").header("x-control", "max-age=100").await.text() != "v1";
        eventually("the entry is refreshed", refreshed).await;
    })
    .await;
}

#[tokio::test]
async fn a_cookie_or_a_header_bypasses_the_cache_in_both_directions() {
    every_way(async |way| {
        let keys = "bypass_cookies = ['logged_in_*']\nbypass_headers = ['X-Preview']";
        let (_origin, gateway) =
            way.route(keys, |request: &ReceivedRequest| MockResponse::cacheable(version(request))).await;

        assert_eq!(
            gateway.get("/").header("cookie", "a=1; logged_in_7=x").await.cache_parameter("fwd"),
            Some("bypass")
        );
        assert_eq!(gateway.get("/").await.text(), "v2");
        assert_eq!(gateway.get("/").header("x-preview", "").await.text(), "v3");
        assert_eq!(gateway.get("/").header("cookie", "a=logged_in_7").await.text(), "v2");
    })
    .await;
}

#[tokio::test]
async fn only_cookies_listed_as_harmless_share_the_anonymous_copy() {
    every_way(async |way| {
        let (_origin, gateway) =
            way.route("ttl = '1h'\nharmless_cookies = ['_ga*', 'consent']", from_request_headers).await;
        gateway.get("/").header("cookie", "_ga_1=x").await;

        for (cookies, source) in [
            ("consent=yes; _ga=x", "memory"),
            ("consent=yes; session=x", "origin"),
            ("consented=x", "origin"),
            ("consent=yes; nameless", "origin"),
        ] {
            assert_eq!(gateway.get("/").header("cookie", cookies).await.source(), source, "{cookies}");
        }
    })
    .await;
}

#[tokio::test]
async fn dropped_and_sorted_parameters_share_one_entry_and_one_purge() {
    every_way(async |way| {
        let handler =
            |request: &ReceivedRequest| MockResponse::cacheable(format!("{} {}", request.target, version(request)));
        let (_origin, gateway) = way.route("drop_query = ['utm_*', 'ref']\nsort_query = true", handler).await;

        for (target, body) in [
            ("/?utm_source=x&b=2&a=1", "/?a=1&b=2 v1"),
            ("/?a=1&ref&b=2", "/?a=1&b=2 v1"),
            ("/?a=2&a=1", "/?a=2&a=1 v1"),
            ("/?refer=1", "/?refer=1 v1"),
            ("/?ref=1", "/ v1"),
            ("/", "/ v1"),
        ] {
            assert_eq!(gateway.get(target).await.text(), body);
        }
        gateway.purge(serde_json::json!({ "urls": ["http://levee.test/?b=2&utm_medium=y&a=1"] })).await;
        assert_eq!(gateway.get("/?a=1&b=2").await.text(), "/?a=1&b=2 v2");
    })
    .await;
}

#[tokio::test]
async fn a_route_can_ignore_reloads_or_cache_nothing() {
    every_way(async |way| {
        let config = route("/deaf", "ignore_request_directives = true") + &route("/through", "cache = false");
        let (_origin, gateway) =
            way.config(&config, |request: &ReceivedRequest| MockResponse::cacheable(version(request))).await;

        for directive in ["no-store", "no-cache", "max-age=0"] {
            assert_eq!(
                gateway.get("/deaf").header("cache-control", directive).header("pragma", "no-cache").await.text(),
                "v1"
            );
        }
        gateway.get("/through").await;
        assert_eq!(gateway.get("/through").await.text(), "v2");
    })
    .await;
}

#[tokio::test]
async fn a_response_that_sets_a_cookie_is_stored_without_it_only_if_the_route_says_so() {
    every_way(async |way| {
        let handler =
            |_: &ReceivedRequest| MockResponse::ok("page").cache_control("max-age=3600").header("Set-Cookie", "a=1");
        let (_origin, gateway) =
            way.config(&(route("/wary", "") + &route("/told", "ignore_set_cookie = true")), handler).await;

        for (path, source, cookie) in [("/wary", "origin", Some("a=1")), ("/told", "memory", None)] {
            assert_eq!(gateway.get(path).await.header("set-cookie"), Some("a=1"));
            let again = gateway.get(path).await;
            assert_eq!((again.source(), again.header("set-cookie")), (source, cookie));
        }
    })
    .await;
}
