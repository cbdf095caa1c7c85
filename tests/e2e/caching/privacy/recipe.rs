//! The manual's recipe for Varnish's usual cookie rules, as printed.

use levee_tests::{GatewayBuilder, MockResponse, Origin, ReceivedRequest};

use crate::site::version;

fn recipe() -> &'static str {
    let page = include_str!("../../../../docs/from-nginx.md");
    page.split("```toml\n")
        .filter_map(|rest| rest.split("```").next())
        .find(|block| block.contains("keep_cookies"))
        .unwrap()
}

/// No page says that it is personal.
fn application(request: &ReceivedRequest) -> MockResponse {
    match request.path() {
        "/cron" => MockResponse::ok(version(request)).cache_control("no-cache, must-revalidate, max-age=0"),
        _ => MockResponse::ok(format!("the page of {}", request.header("cookie").unwrap_or("everybody"))),
    }
}

#[tokio::test]
async fn the_recipe_caches_public_pages_and_nothing_else() {
    let origin = Origin::start(application).await;
    let gateway = GatewayBuilder::config(recipe()).args(&["--upstream", &origin.url()]).start().await;

    for target in ["/hello", "/search/hello.css"] {
        for (cookies, page, source) in [
            ("login_1=admin", "the page of login_1=admin", "origin"),
            ("cart=7", "the page of everybody", "origin"),
            ("_ga=1", "the page of everybody", "memory"),
            ("_ga=1; lang=fr", "the page of lang=fr", "origin"),
            ("lang=fr", "the page of lang=fr", "memory"),
            ("login_1=admin", "the page of login_1=admin", "origin"),
        ] {
            let response = gateway.get(target).header("cookie", cookies).await;
            assert_eq!((response.text(), response.source()), (page, source), "{target} with {cookies}");
        }
    }
    assert_eq!(gateway.get("/cron").await.text(), "v1");
    assert_eq!(gateway.get("/cron").await.text(), "v2");
}
