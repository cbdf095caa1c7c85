//! `config/drupal.toml`, in front of a mock of Drupal.

use levee_tests::{MockResponse, Origin, ReceivedRequest};

use super::Nodes;
use crate::site::version;

fn drupal(request: &ReceivedRequest) -> MockResponse {
    if let Some(session) = request.header("cookie").filter(|cookies| cookies.contains("SESS")) {
        return MockResponse::ok(session.to_owned()).cache_control("must-revalidate, no-cache, private");
    }
    let blocks = Vec::from_iter((0..600).map(|id| format!("config:block.block.b{id}"))).join(" ");
    let header = if request.path() == "/node/1" { "Cache-Tags" } else { "Purge-Cache-Tags" };
    MockResponse::ok(version(request))
        .cache_control("max-age=86400, public")
        .header("Expires", "Sun, 19 Nov 1978 05:00:00 GMT")
        .header("Vary", "Cookie")
        .header(header, format!("{blocks} {} config:system.site", request.path()[1..].replace('/', ":")))
}

#[tokio::test]
async fn anonymous_pages_are_shared_and_purged_by_tag() {
    let origin = Origin::start(drupal).await;
    let fleet = Nodes::new(include_str!("../../../config/drupal.toml")).await.start(&origin.url()).await;
    let pages = async || [fleet.cached("/node/1").await, fleet.cached("/node/12").await];
    assert_eq!(pages().await, ["v1", "v1"]);
    assert!(!fleet.b.get("/node/1").await.headers.keys().any(|name| name.as_str().contains("tags")));

    for (header, tags, expected) in [
        ("cache-tags", "node:1|node_list", ["v2", "v1"]),
        ("purge-cache-tags", "node:12", ["v2", "v2"]),
        ("cache-tags", "config:system.menu.main", ["v2", "v2"]),
        ("cache-tags", "user:7|config:system.site", ["v3", "v3"]),
    ] {
        assert_eq!(fleet.a.request("BAN", "/").header(header, tags).await.status, 200);
        assert_eq!(pages().await, expected, "{tags}");
    }
    for cookies in ["_ga=1; SESS4f=ann", "SSESS4f=bob"] {
        assert_eq!(fleet.b.get("/node/1").header("cookie", cookies).await.text(), cookies);
    }
    assert_eq!(pages().await, ["v3", "v3"]);
}
