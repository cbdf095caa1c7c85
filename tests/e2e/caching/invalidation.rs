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
