//! How long a response is fresh, and which headers decide that.

use std::collections::BTreeSet;

use levee_tests::{Gateway, MockResponse, Origin, ReceivedRequest, eventually};

use crate::site::{both_http1_ways, every_way, head, version};

/// Responds with the header lines that the request lists in `X-Lines`, separated by `|`.
fn from_request_headers(request: &ReceivedRequest) -> MockResponse {
    let lines = request.header("x-lines").unwrap().split('|').filter_map(|line| line.split_once(": "));
    lines.fold(MockResponse::ok(version(request)), |response, (name, value)| response.header(name, value))
}

fn number(text: Option<&str>) -> u64 {
    text.unwrap().parse().unwrap()
}

/// The lifetime that Levee gave a response, or `None` if the second request reached the origin.
async fn lifetime(gateway: &Gateway, path: &str, lines: &str) -> Option<u64> {
    gateway.get(path).header("x-lines", lines).await;
    let again = gateway.get(path).header("x-lines", lines).await;
    (again.text() == "v1").then(|| number(again.cache_parameter("ttl")) + number(again.header("age")))
}

#[tokio::test]
async fn with_only_an_upstream_a_miss_is_stored_and_then_hit() {
    let origin = Origin::start(|_| MockResponse::cacheable("page").header("Cache-Status", "inner; hit")).await;
    let gateway = Gateway::in_front_of(&origin).await;

    let (miss, hit) = (gateway.get("/").await, gateway.get("/").await);

    assert_eq!(miss.header("cache-status"), Some("inner; hit, levee; fwd=uri-miss; stored"));
    assert!(hit.header("cache-status").unwrap().starts_with("inner; hit, levee; hit; detail=memory; ttl="), "{hit:?}");
    assert_eq!((miss.text(), hit.text(), origin.total()), ("page", "page", 1));
}

#[tokio::test]
async fn the_most_specific_header_gives_the_lifetime() {
    const DATE: &str = "Date: Fri, 01 Jan 2100 00:00:00 GMT";
    let cases = [
        (String::new(), None),
        ("Cache-Control: max-age=1000".into(), Some(1000)),
        ("Cache-Control: max-age=1000, s-maxage=5000".into(), Some(5000)),
        ("Cache-Control: max-age=1000|Age: 1000".into(), None),
        ("Cache-Control: max-age=1000|Age: 0, 5000".into(), Some(1000)),
        ("Cache-Control: max-age=1000|Age: -5000".into(), Some(1000)),
        ("Cache-Control: max-age=1000|Age: 99999999999999999999999".into(), None),
        ("Cache-Control: max-age=1000|Date: Wed, 01 Jan 2020 00:00:00 GMT".into(), None),
        (format!("{DATE}|Expires: Fri, 01 Jan 2100 01:00:00 GMT"), Some(3600)),
        (format!("{DATE}|Expires: Fri, 01 Jan 2100 01:00:00 GMT|Cache-Control: max-age=1000"), Some(1000)),
        (format!("{DATE}|Expires: Fri, 01 Jan 2100 01:00:00 UTC"), None),
        (format!("{DATE}|Expires: 0|Last-Modified: Wed, 01 Jan 2020 00:00:00 GMT"), None),
        (format!("{DATE}|Last-Modified: Thu, 31 Dec 2099 14:00:00 GMT"), Some(3600)),
        ("CDN-Cache-Control: max-age=5000|Cache-Control: no-store".into(), Some(5000)),
        ("CDN-Cache-Control: max-age=5000|Expires: 0".into(), Some(5000)),
        ("CDN-Cache-Control: no-store|Cache-Control: max-age=1000".into(), None),
        ("CDN-Cache-Control: private|Cache-Control: max-age=1000".into(), None),
        ("CDN-Cache-Control: max-age=5000|Age: 6000".into(), None),
        ("CDN-Cache-Control: other|Cache-Control: max-age=1000".into(), None),
        (format!("CDN-Cache-Control: other|{DATE}|Expires: Fri, 01 Jan 2100 01:00:00 GMT"), None),
        // RFC 9213 §2.1: a field that does not parse is as if absent.
        ("CDN-Cache-Control: max-age=5000, &&|Cache-Control: max-age=1000".into(), Some(1000)),
        ("CDN-Cache-Control: max-age=\"5000\"|Cache-Control: no-store".into(), None),
        ("Levee-Cache-Control: max-age=9000|CDN-Cache-Control: no-store|Cache-Control: no-cache".into(), Some(9000)),
        ("Levee-Cache-Control: no-store|CDN-Cache-Control: max-age=5000".into(), None),
    ];
    every_way(async |way| {
        let (_origin, gateway) = way.plain(from_request_headers).await;
        for (n, (lines, given)) in cases.iter().enumerate() {
            let found = lifetime(&gateway, &format!("/{n}"), lines).await;
            let agrees = match (found, *given) {
                (Some(found), Some(given)) => (given * 8 / 10..=given).contains(&found),
                (found, given) => found == given,
            };
            assert!(agrees, "{lines}: {found:?}, not about {given:?}");
        }
    })
    .await;
}

#[tokio::test]
async fn entries_filled_together_do_not_expire_together() {
    every_way(async |way| {
        let (_origin, gateway) = way.plain(from_request_headers).await;
        let mut lifetimes = BTreeSet::new();
        for n in 0..20 {
            lifetimes.insert(lifetime(&gateway, &format!("/{n}"), "Cache-Control: max-age=100000").await.unwrap());
        }
        assert!(
            lifetimes.len() > 10 && lifetimes.iter().all(|life| (80_000..=100_000).contains(life)),
            "{lifetimes:?}"
        );
    })
    .await;
}

#[tokio::test]
async fn an_entry_ages_from_the_age_that_it_came_with_until_it_expires() {
    // Not over HTTP/2, where a hit gets the current time as its `Date`.
    both_http1_ways(async |way| {
        let (_origin, gateway) = way.plain(from_request_headers).await;
        let old = || gateway.get("/old").header("x-lines", "Cache-Control: max-age=3600|Age: 100");
        let brief = || gateway.get("/brief").header("x-lines", "Cache-Control: max-age=1");
        brief().await;
        let date = old().await.header("date").unwrap().to_owned();

        eventually("it has aged", async || number(old().await.header("age")) > 101).await;
        let aged = old().await;
        assert_eq!((aged.text(), aged.headers.get_all("age").iter().count()), ("v1", 1));
        assert_eq!(aged.header("date"), Some(&*date));
        eventually("the brief one expires", async || brief().await.text() != "v1").await;
    })
    .await;
}

#[tokio::test]
async fn a_request_can_ask_for_a_fresher_answer() {
    every_way(async |way| {
        let (_origin, gateway) = way.plain(from_request_headers).await;
        let cases = [
            ("no-cache", "v2"),
            ("max-age=50", "v2"),
            ("max-age=500", "v1"),
            ("min-fresh=1000", "v2"),
            ("min-fresh=10", "v1"),
            ("only-if-cached", "v1"),
        ];
        for (n, (directive, expected)) in cases.into_iter().enumerate() {
            let call = || gateway.get(&format!("/{n}")).header("x-lines", "Cache-Control: max-age=1000|Age: 100");
            call().await;
            assert_eq!(call().header("cache-control", directive).await.text(), expected, "{directive}");
        }

        let call = || gateway.get("/other").header("x-lines", "Cache-Control: max-age=1000");
        assert_eq!(call().header("cache-control", "only-if-cached").await.status, 504);
        assert_eq!(call().header("cache-control", "no-store").await.text(), "v1");
        assert_eq!(call().await.text(), "v2");
    })
    .await;
}

#[tokio::test]
async fn any_status_is_stored_with_a_lifetime_and_none_without() {
    every_way(async |way| {
        let handler = |request: &ReceivedRequest| {
            let response = MockResponse::status(request.path()[1..].parse().unwrap());
            if request.target.ends_with("?fresh") { response.cache_control("max-age=3600") } else { response }
        };
        let (_origin, gateway) = way.plain(handler).await;
        let mut client = gateway.connect().await;

        for status in [200, 203, 204, 301, 302, 404, 410, 499, 503] {
            for (query, source) in [("fresh", "memory"), ("bare", "origin")] {
                let request = head("GET", &format!("/{status}?{query}"), "");
                client.round_trip(&request).await;
                let again = client.round_trip(&request).await;
                assert_eq!((again.status, again.source()), (status, source));
            }
        }
    })
    .await;
}
