//! `rewrite`, and parameters with text around them.

use levee_tests::{GatewayBuilder, MockResponse, ReceivedRequest};
use serde_json::json;

use crate::site::{Way, every_way, route};

fn echo(request: &ReceivedRequest) -> MockResponse {
    MockResponse::cacheable(request.target.clone())
}

#[tokio::test]
async fn the_origin_gets_the_rewritten_target_with_the_clients_query() {
    let config = route("/old/{id}.html", "rewrite = '/new/{id}'\ndrop_query = ['utm_*']")
        + &route("/p-{id}/{*rest}", "rewrite = '/index.php?id={id}&page={rest}'")
        + &route("/v1/{*rest}", "rewrite = '/v2/{rest}'")
        + &route("/{*rest}", "");
    every_way(async |way| {
        let (_origin, gateway) = way.config(&config, echo).await;
        for (method, target, expected) in [
            ("GET", "/old/7.html", "/new/7"),
            ("GET", "/old/7.html?a=1&utm_source=b", "/new/7?a=1"),
            ("POST", "/old/7.html?utm_source=b", "/new/7?utm_source=b"),
            ("GET", "/old/a%20b%3Fc%0D%0A.html", "/new/a%20b%3Fc%0D%0A"),
            ("GET", "/old/...html", "/old/...html"),
            ("GET", "/v1/a%2Fb/c+d@e", "/v2/a%2Fb/c+d@e"),
            ("GET", "/v1/a%2F..%2Fb", "/v2/b"),
            ("GET", "/v1/..;/b", "/v2/..%3B/b"),
            ("GET", "/p-1/a?id=2&+id=2&id[]=2&b=1;id=2&c=3", "/index.php?id=1&page=a&c=3"),
            ("GET", "/old/.html", "/old/.html"),
            ("GET", "/p-1%26admin=1/a/b?c=2", "/index.php?id=1%26admin%3D1&page=a/b&c=2"),
        ] {
            assert_eq!(gateway.request(method, target).await.text(), expected);
        }
    })
    .await;
}

#[tokio::test]
async fn a_purge_of_either_url_ends_the_entry_and_another_rewrite_does_not_find_it() {
    let config = |to| route("/old/{id}.html", &format!("rewrite = '/{to}/{{id}}'")) + &route("/{*rest}", "");
    let (origin, gateway) = Way::HitLane.config(&config("new"), echo).await;
    let source = async |target| gateway.get(target).await.source().to_owned();
    source("/old/7.html").await;

    for url in ["http://levee.test/old/7.html", "http://levee.test/new/7"] {
        assert_eq!(source("/old/7.html").await, "memory");
        gateway.purge(json!({ "urls": [url] })).await;
        assert_eq!(source("/old/7.html").await, "origin", "{url}");
    }
    source("/new/7").await;
    gateway.post("/old/7.html").await;
    assert_eq!([source("/new/7").await, source("/old/7.html").await], ["origin"; 2]);

    gateway.reload(&(config("newer") + &origin.upstream()));
    gateway.process.wait_for_log("configuration reloaded").await;
    assert_eq!(gateway.get("/old/7.html").await.text(), "/newer/7");
}

#[tokio::test]
async fn the_rewritten_url_ends_the_entry_however_its_own_route_caches() {
    let config = route("/p/{id}", "rewrite = '/index.php?page=a&id={id}'\nsort_query = true")
        + &route("/{*rest}", "cache = false");
    let (_origin, gateway) = Way::HitLane.config(&config, echo).await;
    let sources = async || [gateway.get("/p/3").await, gateway.get("/p/3").await].map(|page| page.source().to_owned());
    sources().await;

    gateway.purge(json!({ "urls": ["http://levee.test/index.php?page=a&id=3"] })).await;
    assert_eq!(sources().await, ["origin", "memory"]);
    gateway.post("/index.php?page=a&id=3").await;
    assert_eq!(sources().await, ["origin", "memory"]);
}

#[tokio::test]
async fn a_rewritten_path_names_a_file_too() {
    let config = "[[routes]]\npath = '/{name}'\nroot = 'site'\nrewrite = '/{name}.html'";
    let gateway = GatewayBuilder::config(config).file("site/café.html", "page").start().await;
    assert_eq!(gateway.get("/caf%C3%A9?a=1").await.text(), "page");
}

#[tokio::test]
async fn a_redirect_within_the_site_gets_this_clients_dropped_parameters_back() {
    let redirect = |request: &ReceivedRequest| {
        let location = match request.path() {
            "/a" => "/a/",
            "/www" => "https://www.levee.test/b?utm_source=own#top",
            _ => "//other.test/",
        };
        MockResponse::status(301).cache_control("max-age=3600").header("Location", location).body("moved")
    };
    every_way(async |way| {
        let (origin, gateway) = way.route("drop_query = ['utm_*']", redirect).await;
        for (target, expected) in [
            ("/a?utm_source=ann", "/a/?utm_source=ann"),
            ("/a?utm_source=bob&utm_id=1", "/a/?utm_source=bob&utm_id=1"),
            ("/a", "/a/"),
            ("/www?utm_source=ann&utm_id=1&c=2", "https://www.levee.test/b?utm_source=own&utm_id=1#top"),
            ("/away?utm_source=ann", "//other.test/"),
        ] {
            let response = gateway.get(target).await;
            assert_eq!((response.header("location"), response.text()), (Some(expected), "moved"));
        }
        assert_eq!(origin.count("/a"), 1);
    })
    .await;
}
