//! `prefixes` and `hosts`, in the admin API and the command.

use levee_tests::redis::TestRedis;
use levee_tests::{Barrier, Gateway, MockResponse, Origin, binary, command, run};
use serde_json::json;

use super::missing;
use crate::fleet::site::Site;
use crate::site::version;

const PAGES: [&str; 9] = [
    "/",
    "/img",
    "/img/",
    "/img/a.png?v=1",
    "/img/2026/b.png",
    "/%69mg//c.png",
    "/images/d.png",
    "LEVEE.test:8080/img/a.png",
    "other.test/img/a.png",
];

#[tokio::test]
async fn a_prefix_or_a_host_is_purged_from_every_tier_of_every_node_by_one_record() {
    let (site, redis) = (Site::start().await, TestRedis::plain().await);
    let [a, b] = site.strict_gateways(&redis).await;
    missing(&b, &PAGES).await;
    let under_img = [&PAGES[2..6], &PAGES[7..8]].concat();

    for (purge, expected) in [
        (json!({ "prefixes": ["https://levee.test/img/"] }), &under_img[..]),
        (json!({ "prefixes": ["http://Levee.Test/%69mg/*"] }), &under_img),
        (json!({ "prefixes": ["http://levee.test/img/2026/b"] }), &PAGES[4..5]),
        (json!({ "prefixes": ["http://levee.test/img"] }), &PAGES[..8]),
        (json!({ "hosts": ["levee.test"] }), &PAGES[..8]),
        (json!({ "hosts": [" Other.test:443 "] }), &PAGES[8..]),
    ] {
        let before = a.metric("levee_purge_log_position", &[]).await;
        a.purge(purge.clone()).await;

        assert_eq!(missing(&b, &PAGES).await, expected, "{purge}");
        assert_eq!(b.metric("levee_purge_log_position", &[]).await, before + 1.0);
    }
}

#[tokio::test]
async fn a_prefix_purge_during_a_fetch_voids_its_result() {
    let barrier = Barrier::new();
    let held = barrier.clone();
    let origin = Origin::start(move |request| MockResponse::cacheable(version(request)).after(&held)).await;
    let gateway = Gateway::in_front_of(&origin).await;

    let first = gateway.get("/img/a").spawn();
    origin.wait_for("/img/a", 1).await;
    gateway.purge(json!({ "prefixes": ["http://levee.test/img/"] })).await;
    barrier.open();
    first.await;

    assert_eq!(gateway.get("/img/a").await.text(), "v2");
}

#[tokio::test]
async fn a_prefix_or_host_that_would_match_nothing_is_refused_with_the_rest_of_its_request() {
    let origin = Origin::start(|_| MockResponse::cacheable("page")).await;
    let gateway = Gateway::in_front_of(&origin).await;
    missing(&gateway, &["/"]).await;

    for (key, item, cause) in [
        ("prefixes", "/img/", "must start with http://"),
        ("prefixes", "", "is not a URL"),
        ("prefixes", "http://*.levee.test/", "wildcard"),
        ("hosts", "*.levee.test", "wildcard"),
        ("hosts", "https://levee.test/", "purge a prefix"),
        ("hosts", "a.test,b.test", "not one host"),
        ("hosts", " ", "not one host"),
        ("hosts", "café.test", "xn--"),
    ] {
        let refused = gateway.admin.post("/purge").json(&json!({ key: [item], "all": true })).await;
        assert!(refused.status == 400 && refused.text().contains(cause), "{item:?}: {refused:?}");
    }
    assert_eq!(missing(&gateway, &["/"]).await, [""; 0]);
}

#[tokio::test]
async fn the_command_says_which_folders_it_purged_and_the_log_says_who_asked() {
    let origin = Origin::start(|_| MockResponse::cacheable("page")).await;
    let gateway = Gateway::in_front_of(&origin).await;
    let purge = async |arguments: &[&str]| {
        let mut levee = command(binary("levee"));
        levee.args(["purge", "--admin", &gateway.admin_address.to_string()]).args(arguments);
        run(levee).await.stdout
    };
    missing(&gateway, &PAGES).await;

    assert!(purge(&["--url", "http://levee.test/img/*"]).await.contains("use --prefix"));
    let said = purge(&["--prefix", "http://levee.test/img/2026/b?token=s3cret", "--host", "other.test"]).await;

    assert_eq!(said, "Purged everything under levee.test/img/2026/ and everything under other.test/.\n");
    assert_eq!(missing(&gateway, &PAGES).await, [PAGES[4], PAGES[8]]);
    let line = r#"purge of prefix "http://levee.test/img/2026/b?token=***"; host "other.test" client=127.0.0.1 via="admin API""#;
    gateway.process.wait_for_log(line).await;
}
