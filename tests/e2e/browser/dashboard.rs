//! The dashboard in Chromium.

use levee_tests::browser::{Browser, key};
use levee_tests::redis::TestRedis;
use levee_tests::{Cpu, Gateway, GatewayBuilder, Origin, Signal};
use serde_json::json;

use super::{Fleet, assert_source, origin_handler, wait_for_stats};

pub(super) async fn open(gateway: &Gateway) -> Browser {
    let browser = Browser::start().await;
    browser.open(&format!("http://{}/", gateway.admin_address)).await;
    browser
}

async fn alone() -> (Origin, Gateway) {
    let origin = Origin::start(origin_handler).await;
    let gateway = Gateway::in_front_of(&origin).await;
    (origin, gateway)
}

#[tokio::test]
async fn a_known_mix_sent_to_two_gateways_is_read_off_the_page_exactly() {
    Cpu::HalfCore.reserve().await;
    let Fleet { a, b, .. } = &Fleet::start(TestRedis::plain().await).await;
    for item in ["/item/1", "/item/2", "/item/3"] {
        assert_source(a, item, "origin").await;
        assert_source(b, item, "redis").await;
    }
    for (gateway, target, source, times) in [
        (a, "/item/1", "memory", 20),
        (b, "/item/1", "memory", 11),
        (a, "/item/404", "bloom", 5),
        (b, "/item/405", "bloom", 2),
        (b, "/private", "origin", 4),
        (a, "/broken", "origin", 1),
    ] {
        for _ in 0..times {
            assert_source(gateway, target, source).await;
        }
    }
    for status in [200, 429, 429] {
        assert_eq!(a.get("/once").await.status, status);
    }

    let page = open(a).await;
    // Memory, Redis, guard, origin, and the upstream's own hits and misses.
    page.wait_for_texts("#levels .total", &["31", "3", "7", "8", "30", "10"]).await;
    page.wait_for_texts("#others :is(.fixed, .limited) .total", &["1", "2"]).await;
    let routes = ["/item/{id}", "44", "0", "/{*rest}", "5", "1", "/once", "3", "0"];
    page.wait_for_texts("#routes td:is(:nth-child(1), :nth-child(4), :nth-child(8))", &routes).await;
    page.wait_for_texts("#hot-keys tbody tr:first-child td", &["levee.test/item/1", "33", "97.0%"]).await;
    page.wait_for_text("#not-stored tbody tr:first-child", "The origin said private").await;
    page.wait_for_texts("#not-stored td:last-child", &["4", "1"]).await;
    page.wait_for_texts("#guards td:is(:nth-child(-n+3), :last-child)", &["items", "In force", "9", "7"]).await;
    page.wait_for_texts("#nodes .state", &["Held", "Held"]).await;
    page.wait_for_texts("#offers dd", &["30", "75.0%", "7", "1,234"]).await;
    // Once the mix has left the window, shares are of all 52 requests.
    page.wait_for_text("#headline", "Since the start").await;
    page.wait_for_texts("#spared, #levels .memory .share", &["84.6%", "59.6%"]).await;

    let id = b.admin.get("/stats").await.json()["node"].take();
    page.click(&format!("#scope option[value={id}]")).await;
    page.wait_for_texts("#levels li:nth-child(-n+4) .total", &["11", "3", "2", "4"]).await;

    page.resize(360, 740).await;
    assert_eq!(page.run("return document.documentElement.scrollWidth").await, 360, "the page fits a phone");
    assert_eq!(page.problems().await, [""; 0]);
}

#[tokio::test]
async fn a_url_is_explained_and_purged_on_every_node() {
    let Fleet { a, b, .. } = &Fleet::start(TestRedis::plain().await).await;
    let page = open(a).await;
    let versions = async || {
        let (one, two) = (b.get("/item/1").await, b.get("/item/2").await);
        [one.text().to_owned(), two.text().to_owned()]
    };
    assert_eq!(versions().await, ["version 1", "version 1"]);

    page.click("#hot-keys button[value$='/item/1']").await;
    let explanation = page.wait_for_text("#explanation", "fresh").await;
    for fact in ["/item/{id}", "levee.test", "Memory\nNo entry", "min left", "Groups\nitems", "id 1 may exist"] {
        assert!(explanation.contains(fact), "no {fact:?} in {explanation}");
    }
    page.fill("#explain-url", &format!("http://levee.test/item/77{}", key::ENTER)).await;
    page.wait_for_text("#explanation", "id 77 does not exist").await;

    page.fill("#purge-what", &format!("nonsense{}", key::ENTER)).await;
    page.wait_for_text("#purge-result", "was refused").await;
    page.fill("#purge-what", &format!("http://levee.test/item/1{}", key::ENTER)).await;
    page.wait_for_text("#purge-result", "Purged http://levee.test/item/1").await;
    assert_eq!(versions().await, ["version 2", "version 1"]);

    page.click("#purge-kind option[value=groups]").await;
    page.fill("#purge-what", &format!("items{}", key::ENTER)).await;
    page.wait_for_text("#purge-result", "Purged items").await;
    assert_eq!(versions().await, ["version 3", "version 2"]);

    // By keyboard: on to "Purge everything", whose question starts on "Cancel".
    page.press(&[key::TAB, key::TAB, key::ENTER].concat()).await;
    page.wait_for_text("dialog", "Purge everything?").await;
    page.press(key::ENTER).await;
    page.wait_for_texts("dialog", &[]).await;
    assert_eq!(versions().await, ["version 3", "version 2"]);
    page.press(&[key::ENTER, key::TAB, key::ENTER].concat()).await;
    page.wait_for_text("#purge-result", "Purged everything").await;
    assert_eq!(versions().await, ["version 4", "version 3"]);

    page.click("#purge-kind option[value=prefixes]").await;
    page.fill("#purge-what", &format!("http://levee.test/item/2{}", key::ENTER)).await;
    page.wait_for_text("#purge-result", "Purged everything under levee.test/item/ at").await;
    assert_eq!(versions().await, ["version 5", "version 4"]);
    page.click("#purge-kind option[value=hosts]").await;
    page.fill("#purge-what", &format!("levee.test{}", key::ENTER)).await;
    page.wait_for_text("#purge-result", "Purged everything under levee.test/ at").await;
    assert_eq!(versions().await, ["version 6", "version 5"]);
    page.wait_for_text("#purges", "5 purges acknowledged").await;
    assert_eq!(page.problems().await, [""; 0]);
}

#[tokio::test]
async fn markup_in_a_url_or_an_upstream_s_stats_shows_as_text() {
    Cpu::HalfCore.reserve().await;
    let Fleet { a, .. } = &Fleet::start(TestRedis::plain().await).await;
    // HTTP has no bare `<` in a target, so markup comes as escapes and entities.
    assert_source(a, "/item/%3Cimg%20src=x%3E?q=&lt;b&gt;", "origin").await;
    let page = open(a).await;
    page.wait_for_text("#hot-keys", "/item/%3Cimg%20src=x%3E?q=&lt;b&gt;").await;
    page.wait_for_text("#offers", "<img src=x>Tea").await;
    page.click("#hot-keys button").await;
    page.wait_for_text("#explanation", "id <img src=x>").await;
    page.fill("#purge-what", &format!("<img src=x>{}", key::ENTER)).await;
    page.wait_for_text("#purge-result .failed", "<img src=x>").await;
    assert_eq!(page.run("return document.querySelectorAll('main img').length").await, 0);
    assert_eq!(page.problems().await, [""; 0]);

    // The policy is in force: even a script that got in could not parse markup.
    let inject = "try { document.body.innerHTML = '<b>'; } catch (error) { return error.name; }";
    assert_eq!(page.run(inject).await, "TypeError");
}

#[tokio::test]
async fn the_page_asks_for_the_admin_token() {
    const TOKEN: &str = "the-dashboards-token-0123456789";
    Cpu::HalfCore.reserve().await;
    let origin = Origin::start(origin_handler).await;
    let gateway = GatewayBuilder::flags(&["--upstream", &origin.url()]).token(TOKEN).start().await;
    assert_source(&gateway, "/a", "origin").await;
    let page = open(&gateway).await;
    page.wait_for_text("#sign-in", "needs its admin token").await;
    page.press(&format!("guess{}", key::ENTER)).await;
    page.wait_for_text("#token-result", "did not accept").await;
    assert_eq!(page.texts("main").await, [""; 0]);

    page.press(&format!("{TOKEN}{}", key::ENTER)).await;
    page.wait_for_texts("#levels .origin .total", &["1"]).await;
    page.open(&format!("http://{}/", gateway.admin_address)).await;
    page.fill("#purge-what", &format!("http://levee.test/a{}", key::ENTER)).await;
    page.wait_for_text("#purge-result", "Purged").await;
    assert_source(&gateway, "/a", "origin").await;
}

#[tokio::test]
async fn the_page_says_when_its_gateway_has_stopped_or_frozen() {
    let (_origin, gateway) = alone().await;
    let page = open(&gateway).await;
    let is_dimmed = async || page.run("return getComputedStyle(document.querySelector('main')).opacity < 1").await;
    page.wait_for_texts("#connection, #lost", &["Live, all is well"]).await;

    gateway.process.signal(Signal::SIGSTOP);
    page.wait_for_text("#lost", "Not live: the gateway does not answer. The figures below are from").await;
    gateway.process.signal(Signal::SIGCONT);
    page.wait_for_texts("#connection, #lost", &["Live, all is well"]).await;

    assert!(gateway.process.stop().await.success());
    page.wait_for_texts("#connection", &["Not live"]).await;
    assert_eq!(is_dimmed().await, true);
    let _gateway = gateway.restart().await;
    page.wait_for_texts("#connection, #lost", &["Live, all is well"]).await;
    assert_eq!(is_dimmed().await, false);
}

#[tokio::test]
async fn the_page_warns_when_an_upstream_or_redis_is_down() {
    let Fleet { a, origin, redis, .. } = &Fleet::start(TestRedis::plain().await).await;
    let page = open(a).await;
    page.wait_for_texts("#connection", &["Live, all is well"]).await;
    page.wait_for_text("#advice", "appendonly yes").await;

    origin.stop().await;
    for _ in 0..5 {
        assert_eq!(a.get("/anything").await.status, 502);
    }
    page.wait_for_text("#warnings .critical", "Upstream origin is down").await;
    page.wait_for_text("#upstreams .state", "Down").await;

    redis.kill();
    page.wait_for_text("#warnings .critical", "Redis is down").await;
    page.wait_for_texts("#nodes .state", &["Lost"]).await;
    page.wait_for_text("#connection", "problems").await;
}

#[tokio::test]
async fn charts_are_filled_when_the_page_opens_and_are_read_by_keyboard_in_either_theme() {
    Cpu::HalfCore.reserve().await;
    let (_origin, gateway) = alone().await;
    assert_source(&gateway, "/a", "origin").await;
    let has_it = |slot: &serde_json::Value| *slot == json!(0.2);
    wait_for_stats(&gateway, "the request is history", |stats| {
        stats["history"]["sources"]["origin"].as_array().unwrap().iter().rev().skip(1).any(has_it)
    })
    .await;

    let page = open(&gateway).await;
    page.wait_for_text(".chart .legend .origin", "0/s").await;
    page.press(&[key::TAB, key::TAB].concat()).await;
    let mut seen = Vec::new();
    for _ in 0..24 {
        page.press(key::LEFT).await;
        seen.push(page.text(".chart .legend .origin b").await);
    }
    assert!(seen.contains(&"0.2/s".to_owned()), "{seen:?}");

    let background = async || page.run("return getComputedStyle(document.body).backgroundColor").await;
    let light = background().await;
    page.click("#theme").await;
    assert_ne!(background().await, light);
    page.open(&format!("http://{}/", gateway.admin_address)).await;
    assert_ne!(background().await, light, "the choice is remembered");
}
