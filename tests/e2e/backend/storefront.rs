//! The storefront in Chromium, through a gateway that runs the shipped configuration.

use levee_tests::browser::{Browser, key};
use levee_tests::eventually;
use serde_json::json;

use super::market::Market;

#[tokio::test]
async fn a_visitor_finds_a_shop_logs_in_and_buys_the_last_unit() {
    let (market, browser) = tokio::join!(Market::start(), Browser::start());
    let name = "<img src=x onerror=alert(1)> & 100%";
    let shop = market.backend.create_shop(name).await;
    let ticket = market.add_sale(shop, json!({})).await;

    browser.open(&market.url("/")).await;
    browser.click("#more").await;
    eventually("the second page is added", async || browser.texts(".card").await.len() == 20).await;
    browser.click("#type-4").await;
    eventually("only bookshops are left", async || browser.texts(".card").await.len() == 3).await;
    browser.fill("#search", &format!("%{}", key::ENTER)).await;
    browser.wait_for_texts(".card h2", &[name]).await;
    browser.click(".card .on-sale").await;
    browser.wait_for_texts(".shop h1, .ticket h3, .price b", &[name, "¥9.50", "<b>Last pot</b>"]).await;
    browser.wait_for_text("#tier", "the backend").await;
    browser.run("location.reload()").await;
    browser.wait_for_text("#tier", "gateway memory").await;

    browser.click(&format!("{ticket} .buy")).await;
    market.log_in(&browser, "13800000001").await;
    browser.wait_for_text(&format!("{ticket} .outcome"), "It’s yours").await;
    browser.wait_for_text(&format!("{ticket} .buy:disabled"), "Yours").await;
    browser.click(&format!("{ticket} .outcome a")).await;
    let order = market.site.database.number("SELECT id FROM tb_voucher_order").await;
    browser
        .wait_for_texts(
            ".shop-name, .cost, .number, .order .state",
            &[name, "¥9.50", &format!("Order {order}"), "To pay"],
        )
        .await;
    assert_eq!(browser.run("return document.cookie").await, "");

    browser.click("#log-out").await;
    browser.text("#log-in").await;
    browser.open(&market.url(&format!("/shop/{shop}"))).await;
    browser.wait_for_text(&format!("{ticket} .buy:disabled"), "Sold out").await;
    browser.open(&market.url("/shop/404")).await;
    browser.wait_for_text("main", "There is no such shop").await;
    browser.wait_for_text("#tier", "bloom guard").await;
    assert_eq!(browser.problems().await, [""; 0]);

    let page = market.gateway.get("/").await;
    assert!(page.header("content-security-policy").unwrap().starts_with("default-src 'none'; script-src 'self';"));
    assert_eq!(market.gateway.get("/").await.source(), "memory");
}

#[tokio::test]
async fn a_chinese_phone_with_a_wrong_clock_counts_down_and_solves_a_captcha() {
    let (market, browser) = tokio::join!(Market::start(), Browser::with_language("zh-CN"));
    let shop = market.backend.create_shop("白鹭茶舍").await;
    let later = market.add_sale(shop, json!({ "beginTime": "2036-01-01T00:00:00" })).await;
    let guarded = market.add_sale(shop, json!({ "captcha": true })).await;
    let fits = async || browser.run("return document.documentElement.scrollWidth <= innerWidth").await == true;

    browser.resize(360, 740).await;
    browser.open(&market.url("/")).await;
    browser.wait_for_text("h1", "河边").await;
    assert!(fits().await);
    browser
        .run(&format!("const real = Date.now; Date.now = () => real() + 1e12; location.hash = '/shop/{shop}'"))
        .await;
    browser.wait_for_text(&format!("{later} .buy:disabled"), "即将开始").await;
    let clock = browser.wait_for_text(&format!("{later} .clock"), "距开始").await;
    eventually("the countdown moves", async || browser.text(&format!("{later} .clock")).await != clock).await;

    browser.click(&format!("{guarded} .buy")).await;
    market.log_in(&browser, "13800000002").await;
    browser.fill(".captcha input", &format!("0{}", key::ENTER)).await;
    browser.text(&format!("{guarded} .problem")).await;
    browser.click(&format!("{guarded} .buy")).await;
    browser.text(".captcha").await;
    assert!(fits().await && browser.run("return document.querySelector('.captcha img').naturalWidth").await != 0);
    let picture = async || browser.run("return document.querySelector('.captcha img').src").await;
    let unreadable = picture().await;
    browser.click(".captcha .another").await;
    eventually("there is a new picture", async || picture().await != unreadable).await;
    let answer: String = market.site.redis.run(&["GET", &market.site.redis.keys("*captcha*").await[0]]).await;
    browser.press(&format!("{answer}{}", key::ENTER)).await;
    browser.wait_for_text(&format!("{guarded} .outcome"), "抢到了").await;
    assert_eq!(browser.problems().await, [""; 0]);
}

#[tokio::test]
async fn a_buyer_joins_a_sale_s_line_keeps_the_place_over_a_reload_and_buys_at_their_turn() {
    let (market, browser) = tokio::join!(Market::start(), Browser::start());
    let shop = market.backend.create_shop("Kiln").await;
    let ticket = market.add_sale(shop, json!({ "queue": true, "beginTime": "2036-01-01T00:00:00" })).await;
    let (id, outcome) = (ticket.trim_start_matches("#voucher-"), format!("{ticket} .outcome"));
    browser.open(&market.url(&format!("/shop/{shop}"))).await;
    browser.wait_for_text(&format!("{ticket} .buy"), "Join the line").await;
    browser.click(&format!("{ticket} .buy")).await;
    market.log_in(&browser, "13800000003").await;
    browser.wait_for_text(&outcome, "You are in the draw").await;
    browser.run("location.reload()").await;
    browser.wait_for_text(&format!("{ticket} .buy:disabled"), "In line").await;
    assert_eq!(market.gateway.admin.get(&format!("/rooms/sale.{id}")).await.json()["waiting"], 1);

    let begin = format!("UPDATE tb_seckill_voucher SET begin_time = '2022-01-01 00:00:00' WHERE voucher_id = {id}");
    market.site.database.execute(&begin).await;
    browser.wait_for_text(&outcome, "It’s yours").await;
}

#[tokio::test]
async fn a_buyer_pays_in_the_pretend_checkout_cancels_and_sets_a_password() {
    let (market, browser) = tokio::join!(Market::start(), Browser::start());
    let shop = market.backend.create_shop("Kiln").await;
    let sale = market.add_sale(shop, json!({ "payWithin": 900, "currency": "EUR" })).await;
    let real = market.add_sale(shop, json!({ "payUrl": "https://pay.test/{orderId}", "currency": "JPY" })).await;
    browser.open(&market.url(&format!("/shop/{shop}"))).await;
    browser.click(&format!("{sale} .buy")).await;
    market.log_in(&browser, "+447700900123").await;
    browser.wait_for_text(&format!("{sale} .outcome"), "Pay for it in time").await;
    browser.click(&format!("{real} .buy")).await;
    browser.click(&format!("{real} .outcome a")).await;
    browser.wait_for_texts(".cost", &["¥950", "€9.50"]).await;
    browser.wait_for_text(".deadline", "Pay within 00:1").await;
    let link = browser.run("return document.querySelector('.pay').href").await;
    let order = link.as_str().unwrap().strip_prefix("https://pay.test/").unwrap();
    let pretend = format!(
        "return fetch('/api/voucher-order/{order}/pretend-payment', {{ method: 'POST' }}).then(it => it.json())"
    );
    assert_eq!(browser.run(&pretend).await["errorCode"], "real_checkout");

    browser.run("window.confirm = () => true").await;
    browser.click(".cancel").await;
    browser.wait_for_texts(".order .state", &["Cancelled", "To pay"]).await;
    browser.click(".pay").await;
    browser.wait_for_text(".checkout", "This is a demo. No money moves").await;
    browser.click("#pretend").await;
    let code = json!({ "code": browser.text(".order code").await });
    assert_eq!(market.backend.admin.post("/voucher-order/redeem").json(&code).await.data()["price"], 950);

    browser.fill("#new-password", &format!("long enough{}", key::ENTER)).await;
    browser.wait_for_text("#password-note", "Your password is set").await;
    browser.click("#log-out").await;
    browser.click("#log-in").await;
    browser.click("#other-way").await;
    browser.fill("#phone", "+44 7700 900123").await;
    browser.fill("#password", &format!("long enough{}", key::ENTER)).await;
    browser.wait_for_texts(".order .state", &["Cancelled", "Used"]).await;
    assert_eq!(browser.problems().await, [""; 0]);
}
