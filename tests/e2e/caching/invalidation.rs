//! Which entries a write purges on the node that forwards it.

use levee_tests::{MockResponse, ReceivedRequest};
use serde_json::json;

use crate::site::{every_way, version};

/// Responds with the header line in the request's `X-Line`. A write also gets the status in `X-Status`.
fn from_request_headers(request: &ReceivedRequest) -> MockResponse {
    let response = match request.method.as_str() {
        "GET" => MockResponse::cacheable(version(request)),
        _ => MockResponse::status(request.header("x-status").map_or(200, |status| status.parse().unwrap())),
    };
    match request.header("x-line").and_then(|line| line.split_once(": ")) {
        Some((name, value)) => response.header(name, value),
        None => response,
    }
}

#[tokio::test]
async fn a_write_that_succeeds_purges_its_own_url() {
    every_way(async |way| {
        let (_origin, gateway) = way.plain(from_request_headers).await;
        gateway.get("/page?a=1").await;

        for (method, target, status, source) in [
            ("POST", "/page?a=1", "200", "origin"),
            ("DELETE", "/page?a=1", "204", "origin"),
            ("PATCH", "/page?a=1", "303", "origin"),
            ("UNHEARD", "/page?a=1", "200", "origin"),
            ("PUT", "/page?a=1", "403", "memory"),
            ("PUT", "/page?a=1", "500", "memory"),
            ("OPTIONS", "/page?a=1", "200", "memory"),
            ("POST", "/page?a=2", "200", "memory"),
        ] {
            gateway.request(method, target).header("x-status", status).await;
            assert_eq!(gateway.get("/page?a=1").await.source(), source, "{method} {target} {status}");
        }
    })
    .await;
}

#[tokio::test]
async fn a_write_purges_the_locations_that_it_names_on_its_own_host() {
    every_way(async |way| {
        let (_origin, gateway) = way.plain(from_request_headers).await;
        let elsewhere = || gateway.get("/shop/1").header("host", "other.test");
        gateway.get("/shop/1").await;
        elsewhere().await;

        for (line, source) in [
            ("Location: /shop/1", "origin"),
            ("Content-Location: http://levee.test/shop/1", "origin"),
            ("Location: 1#top", "origin"),
            ("Location: ../shop/1", "origin"),
            ("Location: /shop/2", "memory"),
            ("Location: http://other.test/shop/1", "memory"),
            ("Location: //other.test/shop/1", "memory"),
        ] {
            gateway.post("/shop/new").header("x-line", line).await;
            assert_eq!(gateway.get("/shop/1").await.source(), source, "{line}");
            assert_eq!(elsewhere().await.source(), "memory", "{line}");
        }
    })
    .await;
}

#[tokio::test]
async fn a_group_is_purged_under_any_of_its_three_headers_but_not_by_a_read() {
    every_way(async |way| {
        let (_origin, gateway) = way.plain(from_request_headers).await;
        let members = ["Cache-Groups: \"x\", \"shops\"", "Surrogate-Key: x shops", "Cache-Tag: x,shops"];
        let sources = async || {
            let mut sources = Vec::new();
            for (n, line) in members.into_iter().chain(["Cache-Groups: \"Shops\""]).enumerate() {
                sources.push(gateway.get(&format!("/{n}")).header("x-line", line).await.source().to_owned());
            }
            sources
        };
        let invalidation = "Cache-Group-Invalidation: \"other\", \"shops\"";
        sources().await;

        gateway.get("/read").header("x-line", invalidation).await;
        gateway.post("/write").header("cache-group-invalidation", "\"shops\"").await;
        assert_eq!(sources().await, ["memory"; 4]);

        gateway.post("/write").header("x-line", invalidation).await;
        assert_eq!(sources().await, ["origin", "origin", "origin", "memory"]);

        gateway.purge(json!({ "groups": ["x"] })).await;
        assert_eq!(sources().await, ["origin", "origin", "origin", "memory"]);
    })
    .await;
}

#[tokio::test]
async fn a_url_is_purged_however_it_is_spelt() {
    every_way(async |way| {
        let (_origin, gateway) = way.plain(from_request_headers).await;
        let source = async |target| gateway.get(target).await.source().to_owned();
        let (target, unrelated) = ("/caf%C3%A9/~a?q=%E4%B8%AD+b", "/caf%C3%A8/~a?q=%E4%B8%AD+b");
        source(target).await;
        source(unrelated).await;

        for spelling in ["/caf%c3%a9/~a?q=%e4%b8%ad+b", "/café/~a?q=中+b", "/caf%C3%A9/%7Ea?q=%E4%B8%AD%20b"] {
            gateway.purge(json!({ "urls": [format!("http://levee.test{spelling}")] })).await;
            assert_eq!(source(target).await, "origin", "{spelling}");
        }
        gateway.post("/caf%c3%a9/%7ea?q=%e4%b8%ad+b").await;
        assert_eq!((source(target).await, source(unrelated).await), ("origin".into(), "memory".into()));
    })
    .await;
}

#[tokio::test]
async fn a_tag_with_the_other_separator_in_it_is_purged_whole_or_by_its_parts() {
    every_way(async |way| {
        let (_origin, gateway) = way.plain(from_request_headers).await;
        for (line, names) in
            [("Surrogate-Key: a, b c,d", ["a", "b", "c,d", "d"]), ("Cache-Tag: a b, c", ["a", "b", "a b", "c"])]
        {
            let source = async || gateway.get("/page").header("x-line", line).await.source().to_owned();
            gateway.purge(json!({ "all": true })).await;
            source().await;
            for name in names {
                assert_eq!(source().await, "memory");
                gateway.purge(json!({ "groups": [name] })).await;
                assert_eq!(source().await, "origin", "{name} of {line}");
            }
        }
    })
    .await;
}

#[tokio::test]
async fn a_response_with_thousands_of_tags_is_stored_up_to_a_limit() {
    every_way(async |way| {
        let tagged = |request: &ReceivedRequest| {
            let tags: Vec<_> = (0..request.path()[1..].parse().unwrap()).map(|tag: u32| tag.to_string()).collect();
            MockResponse::cacheable("page").header("surrogate-key", tags.join(" "))
        };
        let (origin, gateway) = way.route("response_headers = { surrogate-key = '' }", tagged).await;
        for target in ["/2600", "/2600", "/16385", "/16385"] {
            gateway.get(target).await;
        }
        assert_eq!((origin.count("/2600"), origin.count("/16385")), (1, 2));
        gateway.purge(json!({ "groups": ["2599"] })).await;
        assert_eq!(gateway.get("/2600").await.source(), "origin");
    })
    .await;
}

#[tokio::test]
async fn a_write_that_the_origin_hangs_up_on_purges_its_url() {
    every_way(async |way| {
        let hanging_up = |request: &ReceivedRequest| match (request.method.as_str(), request.nth) {
            ("GET", _) => MockResponse::cacheable(version(request)),
            (_, 2) => MockResponse::raw(""),
            _ => MockResponse::status(404),
        };
        let (_origin, gateway) = way.plain(hanging_up).await;
        for method in ["DELETE", "POST"] {
            let target = format!("/{method}");
            gateway.get(&target).await;
            assert!(gateway.request(method, &target).await.status >= 400);
            assert_eq!(gateway.get(&target).await.source(), "origin", "{method}");
        }
    })
    .await;
}
