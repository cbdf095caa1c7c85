//! The origin's `ETag` and `Date` stay with the body that they describe.

use levee_tests::{MockResponse, ReceivedRequest, eventually};

use crate::site::{every_way, route};

/// The page has changed since the first request, but the origin answers any condition with a 304.
fn changed(request: &ReceivedRequest) -> MockResponse {
    let is_conditional = ["if-none-match", "if-modified-since"].iter().any(|name| request.header(name).is_some());
    let window = if request.path() == "/background" { ", stale-while-revalidate=3600" } else { "" };
    match request.nth {
        1 => MockResponse::ok("old")
            .cache_control(format!("max-age=100{window}"))
            .header("Age", "110")
            .header("ETag", "\"a\"")
            .header("Last-Modified", "Wed, 01 Jan 2020 00:00:00 GMT"),
        _ if is_conditional => MockResponse::status(304).cache_control("max-age=3600").header("ETag", "\"b\""),
        _ => MockResponse::cacheable("new").header("ETag", "\"b\""),
    }
}

/// RFC 9111, 4.3.4.
#[tokio::test]
async fn a_304_with_another_strong_etag_is_fetched_again_without_conditions() {
    every_way(async |way| {
        let (origin, gateway) = way.plain(changed).await;
        gateway.get("/").await;

        for source in ["origin", "memory"] {
            let response = gateway.get("/").header("if-none-match", "\"other\"").await;
            assert_eq!((response.text(), response.header("etag"), response.source()), ("new", Some("\"b\""), source));
        }
        assert_eq!(origin.total(), 3);
    })
    .await;
}

#[tokio::test]
async fn a_304_with_another_strong_etag_does_not_renew_the_old_body_in_the_background() {
    every_way(async |way| {
        let (_origin, gateway) = way.plain(changed).await;
        gateway.get("/background").await;

        eventually("the entry is refreshed", async || gateway.get("/background").await.header("etag") == Some("\"b\""))
            .await;

        assert_eq!(gateway.get("/background").await.text(), "new");
    })
    .await;
}

#[tokio::test]
async fn a_304_leaves_the_headers_that_describe_the_stored_bytes() {
    const NAMES: [&str; 5] = ["Content-MD5", "Content-Digest", "Repr-Digest", "Digest", "Content-Range"];
    every_way(async |way| {
        let handler = |request: &ReceivedRequest| {
            let (response, value) = match request.header("if-none-match") {
                Some(_) => (MockResponse::status(304), "of the 304"),
                None => (MockResponse::cacheable("page").header("ETag", "\"a\""), "of the page"),
            };
            NAMES.iter().fold(response, |response, name| response.header(name, value))
        };
        let (_origin, gateway) = way.plain(handler).await;
        gateway.get("/").await;

        let renewed = gateway.get("/").header("cache-control", "no-cache").await;

        assert_eq!(renewed.cache_parameter("fwd-status"), Some("304"));
        assert_eq!(NAMES.map(|name| renewed.header(name)), [Some("of the page"); 5]);
    })
    .await;
}

#[tokio::test]
async fn the_origins_date_is_kept_on_a_miss_a_hit_and_a_bypass() {
    // A date in the past would make the response too old to store.
    const DATE: &str = "Fri, 01 Jan 2100 00:00:00 GMT";
    every_way(async |way| {
        let handler = |_: &ReceivedRequest| MockResponse::cacheable("page").header("Date", DATE);
        let (_origin, gateway) = way.config(&(route("/", "") + &route("/pass", "cache = false")), handler).await;
        let dates = |response: &levee_tests::Response| Vec::from_iter(response.headers.get_all("date").iter().cloned());

        let miss = gateway.get("/").await;
        for hit in [gateway.get("/"), gateway.request("HEAD", "/"), gateway.get("/").header("range", "bytes=0-1")] {
            let hit = hit.await;
            assert_eq!(hit.source(), "memory");
            assert_eq!(dates(&hit), [DATE], "a hit with status {}", hit.status);
        }
        assert_eq!(dates(&miss), [DATE], "a miss");
        assert_eq!(dates(&gateway.get("/pass").await), [DATE], "a bypass");
    })
    .await;
}
