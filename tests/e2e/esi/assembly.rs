//! Tags, fragments as entries of their own, and the forms in which a page can be asked for.

use futures::stream;
use levee_tests::redis::TestRedis;
use levee_tests::{Barrier, Gateway, MockResponse, Origin, ReceivedRequest, eventually};
use serde_json::json;

use super::{fragment, html, include, page_around, public};
use crate::fleet::site::strict;
use crate::routes::compression::decoded;
use crate::site::{Way, every_way, route, version};

const TEMPLATE: &str = r#"<p><esi:include src="/a"/>|<esi:include src="http://levee.test/nested?x=1&amp;y=2" />|<esi:remove>no ESI</esi:remove><esi:comment text="c"/><!--esi <esi:include src="b"></esi:include>--></p>"#;
const PAGE: &str = "<p>a:v1|(c:v1)| b:v1</p>";

fn filler() -> String {
    "<p>A levee holds the flood back.</p>".repeat(5000)
}

fn site(request: &ReceivedRequest) -> MockResponse {
    match request.path() {
        _ if request.header("if-none-match").is_some() => MockResponse::status(304),
        "/private" if request.header("range").is_some() => {
            MockResponse::status(206).header("Content-Type", "text/html").body(&TEMPLATE[..20])
        }
        "/" => public(TEMPLATE).header("ETag", "\"a\"").header("Last-Modified", "Wed, 01 Jan 2020 00:00:00 GMT"),
        "/private" => html(TEMPLATE).cache_control("private").header("ETag", "\"a\""),
        "/chunks" => public("").body_stream(stream::iter(TEMPLATE.as_bytes().chunks(7).map(Into::into))),
        "/missing" => MockResponse::status(404).header("Content-Type", "text/html").body(TEMPLATE),
        "/symfony" => MockResponse::cacheable(TEMPLATE)
            .header("Content-Type", "application/xml")
            .header("Surrogate-Control", r#"content="ESI/1.0""#),
        "/json" => MockResponse::cacheable(TEMPLATE).header("Content-Type", "application/json"),
        "/long" => public(filler() + TEMPLATE),
        "/long-private" => html(filler() + TEMPLATE),
        "/plain" => public(filler()).header("ETag", "\"a\""),
        "/plain-private" => html(filler()).header("ETag", "\"a\"").cache_control("private"),
        "/nested" => public(format!("({})", include("/c"))),
        _ => page_around(request).unwrap_or_else(|| fragment(request)),
    }
}

#[tokio::test]
async fn a_page_is_assembled_whether_or_not_it_is_stored() {
    every_way(async |way| {
        let (origin, gateway) = way.route("esi = true", site).await;
        for (method, target, status, second_source) in [
            ("GET", "/", 200, "memory"),
            ("GET", "/chunks", 200, "memory"),
            ("GET", "/symfony", 200, "memory"),
            ("GET", "/private", 200, "origin"),
            ("POST", "/private", 200, "origin"),
            ("GET", "/missing", 404, "origin"),
        ] {
            for source in ["origin", second_source] {
                let response = gateway.request(method, target).header("surrogate-capability", "client").await;
                assert_eq!((response.status, response.text(), response.source()), (status, PAGE, source), "{target}");
                assert_eq!(response.header("surrogate-control"), None);
            }
        }
        assert_eq!(gateway.get("/json").await.text(), TEMPLATE);
        assert_eq!(["/", "/a", "/nested?x=1&y=2"].map(|target| origin.count(target)), [1; 3]);
        let capabilities = |request: &ReceivedRequest| {
            request.headers.get_all("surrogate-capability").iter().eq([r#"levee="ESI/1.0""#])
        };
        assert!(origin.received().iter().all(capabilities));
        assert_eq!(gateway.metric("levee_esi_fragments_total", &[r#"result="fetched""#]).await, 4.0);
        assert_eq!(gateway.metric("levee_esi_fragments_total", &[r#"result="hit""#]).await, 44.0);
    })
    .await;
}

#[tokio::test]
async fn without_the_key_tags_are_text_and_a_reload_that_sets_it_serves_none_of_them() {
    let (origin, gateway) = Way::HitLane.plain(site).await;
    assert_eq!(gateway.get("/").await.text(), TEMPLATE);
    assert_eq!(origin.last().header("surrogate-capability"), None);

    gateway.reload(&(route("/{*rest}", "esi = true") + &origin.upstream()));
    gateway.process.wait_for_log("configuration reloaded").await;

    assert_eq!(gateway.get("/").await.text(), PAGE);
}

#[tokio::test]
async fn a_purged_fragment_is_new_on_every_node_and_its_page_is_not_fetched_again() {
    let (origin, redis) = (Origin::start(site).await, TestRedis::plain().await);
    let config = route("/{*rest}", "esi = true") + &origin.upstream() + &strict(&redis);
    let (a, b) = (Gateway::start(&config).await, Gateway::start(&config).await);
    a.get("/").await;
    let from_redis = b.get("/").await;
    assert_eq!((from_redis.text(), from_redis.source()), (PAGE, "redis"));

    a.purge(json!({ "groups": ["c"], "urls": ["http://levee.test/a"] })).await;

    for gateway in [&b, &a] {
        assert_eq!(gateway.get("/").await.text(), "<p>a:v2|(c:v2)| b:v1</p>");
    }
    assert_eq!(origin.count("/"), 1);
}

#[tokio::test]
async fn a_fragment_expires_by_its_own_lifetime() {
    let handler = |request: &ReceivedRequest| match request.path() {
        "/brief" => html(version(request)).cache_control("max-age=1"),
        _ => site(request),
    };
    let (origin, gateway) = Way::HitLane.route("esi = true", handler).await;

    eventually("the fragment is fetched again", async || gateway.get("/page/brief").await.text() == "[v2]").await;

    assert_eq!(origin.count("/page/brief"), 1);
}

#[tokio::test]
async fn the_response_to_a_write_includes_the_fragment_that_the_write_has_changed() {
    let handler = |request: &ReceivedRequest| site(request).header("Cache-Group-Invalidation", "\"a\"");
    let (_origin, gateway) = Way::HitLane.route("esi = true", handler).await;
    assert_eq!(gateway.get("/page/a").await.text(), "[a:v1]");
    assert_eq!(gateway.post("/page/a").await.text(), "[a:v2]");
}

#[tokio::test]
async fn fragments_are_fetched_side_by_side_and_once_for_all_who_wait() {
    every_way(async |way| {
        let barrier = Barrier::new();
        let held = barrier.clone();
        let handler = move |request: &ReceivedRequest| match request.path() {
            "/a" | "/b" | "/c" => site(request).after(&held),
            _ => site(request),
        };
        let (origin, gateway) = way.route("esi = true", handler).await;

        let clients: Vec<_> = (0..10).map(|_| gateway.get("/").spawn()).collect();
        for target in ["/a", "/b", "/c"] {
            origin.wait_for(target, 1).await;
        }
        barrier.open();

        for client in clients {
            assert_eq!(client.await.text(), PAGE);
        }
        assert_eq!(origin.total(), 5);
    })
    .await;
}

#[tokio::test]
async fn a_page_that_is_still_arriving_is_assembled_for_all_its_readers() {
    let barrier = Barrier::new();
    let held = barrier.clone();
    let handler = move |request: &ReceivedRequest| match request.path() {
        "/" => public("").body_held(&TEMPLATE[..10], &held, &TEMPLATE[10..]),
        _ => site(request),
    };
    let (origin, gateway) = Way::HitLane.route("esi = true\ncompress = true", handler).await;
    let clients = [(); 2].map(|()| gateway.get("/").header("accept-encoding", "gzip").spawn());
    origin.wait_for("/", 1).await;
    // Longer than the 100 ms after which clients read a fill as it grows.
    tokio::time::sleep(std::time::Duration::from_millis(500)).await;
    barrier.open();

    for client in clients {
        assert_eq!(decoded(&client.await), PAGE);
    }
}

#[tokio::test]
async fn conditions_and_ranges_never_apply_to_the_template() {
    every_way(async |way| {
        let (_origin, gateway) = way.route("esi = true", site).await;
        let future = "Fri, 01 Jan 2100 00:00:00 GMT";
        for (target, name, value) in [
            ("/", "range", "bytes=0-9"),
            ("/", "range", "bytes=0-9"),
            ("/", "if-none-match", "\"a\""),
            ("/", "if-modified-since", future),
            ("/", "cache-control", "no-cache"),
            ("/private", "range", "bytes=0-9"),
            ("/private", "range", "bytes=0-9"),
        ] {
            let response = gateway.get(target).header(name, value).await;
            assert_eq!((response.status, response.text().replace("v2", "v1")), (200, PAGE.into()), "{target} {name}");
            assert_eq!((response.header("etag"), response.header("last-modified")), (None, None));
        }
        let stored = gateway.request("HEAD", "/").await;
        assert_eq!((stored.header("content-length"), stored.text()), (Some(&*PAGE.len().to_string()), ""));
        let unstored = gateway.request("HEAD", "/private").await;
        assert_eq!((unstored.status, unstored.header("content-length"), unstored.header("etag")), (200, None, None));

        for target in ["/plain", "/plain-private"] {
            assert_eq!(gateway.get(target).header("range", "bytes=0-2").await.text(), "<p>");
            assert_eq!(gateway.get(target).header("if-none-match", "\"a\"").await.status, 304);
        }
    })
    .await;
}

#[tokio::test]
async fn an_assembled_page_is_compressed_and_follows_its_fragments() {
    every_way(async |way| {
        let (origin, gateway) = way.route("esi = true\ncompress = true", site).await;
        for version in ["a:v1", "a:v2"] {
            let page = filler() + &PAGE.replace("a:v1", version);
            for (target, expected) in [("/long", &page), ("/long-private", &page), ("/plain-private", &filler())] {
                for coding in ["gzip", "br", "zstd", "identity", "gzip"] {
                    let response = gateway.get(target).header("accept-encoding", coding).await;
                    assert_eq!(response.header("content-encoding").unwrap_or("identity"), coding, "{target}");
                    assert_eq!(response.header("vary"), Some("Accept-Encoding"));
                    assert!(decoded(&response) == *expected, "{target} in {coding}");
                }
            }
            gateway.purge(json!({ "groups": ["a"] })).await;
        }
        assert!(origin.received().iter().all(|request| request.header("accept-encoding").is_none()));
    })
    .await;
}

#[tokio::test]
async fn malformed_tags_are_passed_on_as_text_and_counted_once() {
    const BAD: &str = "<esi:include src=/a/><esi:vars></esi:vars><esi:remove>";
    let handler = |request: &ReceivedRequest| match request.path() {
        "/" => public(format!("{BAD}{}", include("/a"))),
        _ => fragment(request),
    };
    let (_origin, gateway) = Way::HitLane.route("esi = true", handler).await;

    for _ in 0..3 {
        assert_eq!(gateway.get("/").await.text(), format!("{BAD}a:v1"));
    }
    assert_eq!(gateway.metric("levee_esi_malformed_total", &[]).await, 3.0);
}
