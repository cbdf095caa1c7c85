//! The manual's recipe for a content site, as printed, in front of an origin that answers as WordPress does.

use levee_tests::{GatewayBuilder, MockResponse, Origin, ReceivedRequest};

use crate::site::version;

fn recipe() -> &'static str {
    let page = include_str!("../../../../docs/from-nginx.md");
    page.split("```toml\n")
        .filter_map(|rest| rest.split("```").next())
        .find(|block| block.contains("wordpress_"))
        .unwrap()
}

fn wordpress(request: &ReceivedRequest) -> MockResponse {
    let uncached = |body: String| MockResponse::ok(body).cache_control("no-cache, must-revalidate, max-age=0");
    match request.header("cookie").filter(|cookie| !cookie.starts_with("_ga")) {
        Some(cookie) if cookie.starts_with("wordpress_logged_in_") => uncached("the admin's page".into()),
        // A commenter's or a shopper's page has no such header.
        Some(cookie) => MockResponse::ok(format!("the page of {cookie}")),
        None if request.path() == "/wp-cron.php" => uncached(version(request)),
        None => MockResponse::ok("the public page"),
    }
}

#[tokio::test]
async fn the_recipe_caches_public_pages_and_nothing_else() {
    let origin = Origin::start(wordpress).await;
    let gateway = GatewayBuilder::config(recipe()).args(&["--upstream", &origin.url()]).start().await;

    for target in ["/hello", "/search/hello.css"] {
        for cookie in ["wordpress_logged_in_1=admin", "comment_author_1=ann", "wp-postpass_1=x"] {
            assert_eq!(gateway.get(target).header("cookie", cookie).await.cache_parameter("fwd"), Some("bypass"));
        }
        assert_eq!(gateway.get(target).header("cookie", "cart=7").await.text(), "the page of cart=7");
        assert_eq!(gateway.get(target).await.text(), "the public page");
        assert_eq!(gateway.get(target).header("cookie", "_ga=1").await.source(), "memory");
        let admin = gateway.get(target).header("cookie", "wordpress_logged_in_1=admin").await;
        assert_eq!(admin.text(), "the admin's page");
    }
    assert_eq!(gateway.get("/wp-cron.php").await.text(), "v1");
    assert_eq!(gateway.get("/wp-cron.php").await.text(), "v2");
}
