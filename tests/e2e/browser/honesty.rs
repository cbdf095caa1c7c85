//! The dashboard shows what was measured, says "unknown" of the rest, and is never green while something is wrong.

use std::time::Duration;

use levee_tests::backend::ADMIN_TOKEN;
use levee_tests::browser::{Browser, key};
use levee_tests::database::Engine;
use levee_tests::redis::TestRedis;
use levee_tests::sale::{Sale, log_in};
use levee_tests::{Gateway, GatewayBuilder, MockResponse, Origin, Signal};
use serde_json::json;

use super::dashboard::open;
use super::{Fleet, assert_source, origin_handler};
use crate::backend::Site;
use crate::site::route;

async fn explain(page: &Browser, target: &str, expected: &str) -> String {
    page.fill("#explain-url", &format!("http://levee.test{target}{}", key::ENTER)).await;
    page.wait_for_text("#explanation", expected).await
}

#[tokio::test]
async fn what_is_not_cached_is_listed_by_its_cost_and_explained() {
    let origin = Origin::start(|request| match request.path() {
        "/no-store" => MockResponse::ok("a").cache_control("no-store"),
        "/cookie" => {
            MockResponse::ok("a").cache_control("max-age=9").header("set-cookie", "a=b").delayed(Duration::from_secs(3))
        }
        "/plain" => MockResponse::ok("a"),
        "/large" => MockResponse::cacheable(vec![0; 9 << 20]),
        "/varies" => MockResponse::cacheable("a").header("vary", "accept-language"),
        _ => origin_handler(request),
    })
    .await;
    let gateway = Gateway::in_front_of(&origin).await;
    let page = open(&gateway).await;
    for (target, advice) in [
        ("/no-store", "said no-store"),
        ("/private", "said private"),
        ("/plain", "`ttl`"),
        ("/large", "max_object_size"),
        ("/broken", "a 500"),
        ("/cookie", "ignore_set_cookie"),
    ] {
        assert_source(&gateway, target, "origin").await;
        explain(&page, target, advice).await;
    }
    let slow = page.wait_for_text("#costly tbody tr:has([value$='/cookie'])", "sets a cookie").await;
    assert!(slow.contains("ignore_set_cookie"), "{slow}");

    gateway.get("/varies").header("accept-language", "de").await;
    assert!(explain(&page, "/varies", "accept-language: de").await.contains("Only other variants"));
    gateway.purge(json!({ "all": true })).await;
    assert!(!explain(&page, "/varies", "purged").await.contains("fresh\n"));
}

#[tokio::test]
async fn an_upstream_that_dies_or_freezes_is_noticed_without_a_request() {
    let upstream = Gateway::start("[[routes]]\npath = '/'\nrespond = { status = 200 }").await;
    let gateway = GatewayBuilder::flags(&["--upstream", &format!("http://{}", upstream.address)]).start().await;
    let page = open(&gateway).await;
    page.wait_for_texts("#connection", &["Live, all is well"]).await;
    upstream.process.signal(Signal::SIGSTOP);
    page.wait_for_text("#warnings .critical", "Upstream origin is stalled").await;
    page.wait_for_texts("#upstreams .state", &["Stalled"]).await;
    upstream.process.signal(Signal::SIGCONT);
    page.wait_for_texts("#connection", &["Live, all is well"]).await;
    assert_eq!(upstream.metric("levee_requests_total", &[]).await, 0.0);

    page.run("scrollTo(0, 9999)").await;
    upstream.process.kill();
    page.wait_for_text("#first-warning", "Upstream origin is down").await;
    assert_eq!(page.run("return document.querySelector('header').getBoundingClientRect().top").await, 0);
}

#[tokio::test]
async fn a_purge_ends_what_was_meant_or_says_that_it_found_nothing() {
    let origin = Origin::start(origin_handler).await;
    let gateway = Gateway::in_front_of(&origin).await;
    let (page, target) = (open(&gateway).await, "/%E8%8C%B6?q=%E8%8C%B6");
    assert_source(&gateway, target, "origin").await;
    page.fill("#purge-what", &format!("http://levee.test:81/茶{}", key::ENTER)).await;
    page.wait_for_text("#purge-result", "Nothing was stored").await;
    let url = "http://levee.test/茶?q=茶";
    for (kind, typed) in [("urls", url), ("groups", "\"items\""), ("groups", "other, items"), ("groups", url)] {
        assert_source(&gateway, target, "memory").await;
        page.click(&format!("#purge-kind option[value={kind}]")).await;
        page.fill("#purge-what", &format!("{typed}{}", key::ENTER)).await;
        page.wait_for_text("#purge-result", &format!("Purged {typed}")).await;
        assert_source(&gateway, target, "origin").await;
    }
}

#[tokio::test]
async fn a_phone_shows_every_figure_and_a_dead_node_s_are_unknown() {
    let Fleet { a, b, .. } = &Fleet::start(TestRedis::plain().await).await;
    let (page, id) = (open(a).await, b.admin.get("/stats").await.json()["node"].take());
    assert_source(a, "/item/1", "origin").await;
    page.wait_for_text("#hot-keys", "/item/1").await;
    page.wait_for_text("#levels .database", "lookups").await;
    assert!(!page.text("#levels .database").await.contains('%'));

    page.run("document.querySelector('#hot-keys button').focus()").await;
    for _ in 0..9 {
        a.get("/item/2").await;
    }
    page.wait_for_text("#routes", "10").await;
    assert_eq!(page.run("return document.activeElement.value").await, "http://levee.test/item/1");

    page.resize(360, 740).await;
    let off_screen =
        "return [...document.querySelectorAll('td')].filter((it) => it.getBoundingClientRect().right > 360).length";
    assert_eq!(page.run(off_screen).await, 0);
    assert_eq!(page.texts("#disk, #certificates, #databases, #rooms, #levels .disk").await, [""; 0]);

    page.click(&format!("#scope option[value={id}]")).await;
    b.process.kill();
    page.wait_for_text("#unknown", "its figures are unknown").await;
    assert!(!page.text("main").await.contains("There is no upstream"));
}

#[tokio::test]
async fn sales_stay_listed_and_trouble_with_orders_shows() {
    let site = Site::start(Engine::Sqlite).await;
    let backend = site.backend().demo().start().await;
    let tables = "disk = { path = 'cache', size = '9MiB' }";
    let upstream = format!("[upstreams.origin]\nservers = ['{}']\nstats = '/internal/stats'\n", backend.address);
    let config = format!("{tables}\n{upstream}{}", route("/{*rest}", ""));
    let gateway = GatewayBuilder::config(&config).token(ADMIN_TOKEN).http2().start().await;
    let page = open(&gateway).await;
    page.fill("#token", &format!("{ADMIN_TOKEN}{}", key::ENTER)).await;
    page.wait_for_text("#disk", "of 9").await;
    page.wait_for_text("#certificates", "Expires").await;

    let mut sales = Vec::new();
    for _ in 0..25 {
        sales.push(Sale::create(&backend.admin, "", &Sale::fields(1, 5)).await);
    }
    backend.admin.post(&format!("/voucher/seckill/{}/end", sales[0].id)).await.data();
    page.wait_for_text("#offers tbody tr:last-child", &format!("(#{})\t5\tsee the console\t0\tended", sales[0].id))
        .await;
    assert_eq!(page.texts("#offers tbody tr").await.len(), 28);

    // Every order is refused from now on, so an accepted one ends as a dead letter.
    site.database
        .execute("CREATE TRIGGER refuse BEFORE INSERT ON tb_voucher_order BEGIN SELECT RAISE(ABORT, 'no'); END")
        .await;
    sales[1].buy(&backend.client, &log_in(&site.redis.client(), 1..2).await[0]).await.data();
    page.wait_for_text("#warnings", "written").await;

    site.redis.kill();
    page.wait_for_text("#offers dl", "Queued orders\nunknown").await;
    page.wait_for_text("#offers tbody tr:first-child", "unknown").await;
}
