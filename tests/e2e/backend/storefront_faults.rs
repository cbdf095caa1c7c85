//! The storefront in Chromium, when its user goes back, opens another tab, or loses the backend.

use levee_tests::browser::{Browser, key};
use levee_tests::sale::{Sale, log_in};
use levee_tests::{Signal, eventually};
use serde_json::json;

use super::market::Market;

#[tokio::test]
async fn back_returns_to_the_same_cards_and_a_narrow_page_with_a_wrong_clock_holds_together() {
    let (market, browser) = tokio::join!(Market::start(), Browser::start());
    let shop = market.backend.create_shop("Café Noir").await;
    market.add_sale(shop, json!({ "payValue": 1_234_550, "currency": "CHF" })).await;
    browser.resize(360, 740).await;
    browser.open(&market.url("/")).await;
    for cards in [20, 25] {
        browser.click("#more").await;
        eventually("a page is added", async || browser.texts(".card").await.len() == cards).await;
    }
    let top = browser.run("document.querySelector('#shop-22').scrollIntoView(); return scrollY").await;
    browser.click("#shop-22").await;
    browser.text(".shop h1").await;
    browser.run("history.back()").await;
    let place = "return [document.querySelectorAll('.card').length, scrollY, document.activeElement.id]";
    eventually("all is as it was", async || browser.run(place).await == json!([25, top, "shop-22"])).await;

    browser.open("about:blank").await;
    browser.open(&market.url("/?type=4")).await;
    browser.text(".card").await;
    browser.run("const real = Date.now; Date.now = () => real() + 1e12").await;
    browser.fill("#search", &format!("cafe n{}", key::ENTER)).await;
    browser.wait_for_texts(".card h2", &["Café Noir"]).await;
    browser.click(".card .on-sale").await;
    browser.text(".price").await;
    let fits = "document.body.style.fontFamily = 'monospace'; document.body.style.letterSpacing = '0.1em';
        const text = document.createRange(); text.selectNodeContents(document.querySelector('.price b'));
        const box = document.querySelector('.price').getBoundingClientRect();
        return [text.getClientRects().length, text.getBoundingClientRect().right <= box.right, document.documentElement.scrollWidth]";
    assert_eq!(browser.run(fits).await, json!([1, true, 360]));
}

#[tokio::test]
async fn a_buyer_sees_their_order_after_a_lost_reply_a_reload_and_a_login_in_another_tab() {
    let (market, browser) = tokio::join!(Market::start(), Browser::start());
    let shop = market.backend.create_shop("Kiln").await;
    let ticket = market.add_sale(shop, json!({})).await;
    let (button, outcome) = (format!("{ticket} .buy"), format!("{ticket} .outcome"));
    let sale = Sale::existing(&market.backend.admin, "", ticket.trim_start_matches("#voucher-").parse().unwrap());
    browser.open(&market.url(&format!("/shop/{shop}"))).await;
    browser.click("#log-in").await;
    market.log_in(&browser, "13800000001").await;
    let first_user = browser.text("#user").await;

    // The page does not learn in time that somebody else has the unit.
    browser.run("Object.defineProperty(document, 'hidden', { value: true, configurable: true })").await;
    sale.buy(&market.backend.client, &log_in(&market.site.redis.client(), 9..10).await[0]).await.data();
    browser.click(&button).await;
    browser.wait_for_text(&outcome, "Sold out.").await;
    sale.restock(1).await.data();
    browser.run("delete document.hidden").await;
    browser.wait_for_texts(&format!("{button}, {ticket} .stock, {outcome}"), &["Buy now", "1 left", ""]).await;

    let lose_reply = "const real = fetch; window.fetch = (url, how) => real(url, how).then(it => how.method ? Promise.reject() : it)";
    browser.run(lose_reply).await;
    browser.click(&button).await;
    browser.wait_for_text(&button, "Yours").await;
    browser.open("about:blank").await;
    browser.open(&market.url(&format!("/shop/{shop}"))).await;
    browser.wait_for_text(&button, "Yours").await;

    let first_tab = browser.new_tab().await;
    browser.open(&market.url("/")).await;
    browser.click("#log-out").await;
    browser.click("#log-in").await;
    market.log_in(&browser, "13800000002").await;
    let second_user = browser.text("#user").await;
    browser.switch_to(&first_tab).await;
    browser.wait_for_texts(&format!("#user, {button}"), &[&second_user, "Sold out"]).await;
    assert_ne!(first_user, second_user);
}

#[tokio::test]
async fn a_login_and_a_logout_outlast_an_outage() {
    let (mut market, browser) = tokio::join!(Market::start(), Browser::start());
    browser.open(&market.url("/shop/2")).await;
    browser.click("#log-in").await;
    market.log_in(&browser, "13800000001").await;
    let (shop, user) = (market.backend.create_shop("Kiln").await, browser.text("#user").await);
    market.add_sale(shop, json!({})).await;
    market.gateway.get(&format!("/api/shop/{shop}")).await.data();

    market.backend.kill();
    browser.open("about:blank").await;
    browser.open(&market.url(&format!("/shop/{shop}"))).await;
    browser.wait_for_text("#trouble", "cannot check your login").await;
    browser.wait_for_text("main [role=alert]", "We keep trying").await;
    market.backend = market.backend.restart().await;
    browser.wait_for_texts("#user, #trouble, .buy", &[&user, "Buy now"]).await;

    market.site.redis.pause();
    browser.click("#log-out").await;
    browser.wait_for_text("#trouble", "could not log you out yet").await;
    market.site.redis.resume();
    browser.wait_for_texts("#log-in, #trouble", &["Log in"]).await;
    assert_eq!(market.site.redis.keys("login:token:*").await, [""; 0]);
}

#[tokio::test]
async fn an_expired_page_is_served_at_once_while_the_backend_hangs() {
    let market = Market::start().await;
    let page = market.backend.get("/").await;
    // The same response from an origin that makes it look old, so that the test need not wait for it to expire.
    let control = page.header("levee-cache-control").unwrap().to_owned();
    let hang = levee_tests::Barrier::new();
    let origin = levee_tests::Origin::start(move |request| {
        let page = levee_tests::MockResponse::ok("page").header("levee-cache-control", &control).header("age", "3600");
        if request.nth == 1 { page } else { page.after(&hang) }
    })
    .await;
    market.gateway.reload(
        &market.site.adapt(super::SHIPPED_GATEWAY).replace("127.0.0.1:8081", &origin.url().replace("http://", "")),
    );
    market.backend.process.signal(Signal::SIGKILL);
    eventually("the page is stored", async || market.gateway.get("/").await.text() == "page").await;
    assert_eq!(market.gateway.get("/").header("cache-control", "max-age=0").await.source(), "memory");
}
