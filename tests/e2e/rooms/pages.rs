//! The waiting page and the dashboard's controls, in Chromium.

use levee_tests::browser::{Browser, key};
use levee_tests::{Gateway, MockResponse, Origin, eventually};

use super::venue::{Store, TOKEN, Venue};

#[tokio::test]
async fn the_page_keeps_its_place_over_a_reload_and_moves_on_by_itself_in_chromium() {
    let route =
        "response_headers = { Content-Security-Policy = \"default-src 'none'\", Cache-Control = 'public, max-age=60' }";
    let (venue, browser) =
        tokio::join!(Venue::start(Store::Local, "rate = '100/s'\nactive = 1", route), Browser::start());
    let ((mut inside, _), url) = (venue.arrive().await, format!("http://{}/", venue.node().address));
    let (mut ahead, _) = venue.arrive().await;
    browser.resize(320, 600).await;
    for _ in 0..2 {
        browser.open("about:blank").await;
        browser.open(&url).await;
        browser.wait_for_texts("h1, .place", &["You are in line", "Number 2 in line"]).await;
    }
    browser.wait_for_text("[role=status]", "Your turn in about ").await;
    let countdown = browser.text("[role=timer]").await;
    eventually("the countdown runs", async || browser.text("[role=timer]").await != countdown).await;
    assert_eq!(
        browser.run("return document.documentElement.scrollWidth <= innerWidth && document.documentElement.lang").await,
        "en"
    );

    inside.send(venue.node().get("/say/leave")).await;
    venue.wait_until_inside(&mut ahead).await;
    browser.wait_for_text(".place", "Number 1 in line").await;
    ahead.send(venue.node().get("/say/leave")).await;
    browser.wait_for_text("h1", "GET").await;
    assert_eq!(venue.origin.count("/"), 3);
}

#[tokio::test]
async fn a_form_that_has_to_wait_is_sent_as_it_was_typed_in_chromium() {
    let (venue, browser) =
        tokio::join!(Venue::start(Store::Local, "rate = '100/s'", ""), Browser::with_language("zh-CN"));
    venue.act("pause").await;
    browser.open(&format!("http://{}/form", venue.node().address)).await;
    browser.click("button").await;
    browser.wait_for_texts("h1, .place", &["排队已暂停", "你排在第 1 位"]).await;
    browser.wait_for_text(".form", "表单尚未提交").await;
    venue.act("sold-out").await;
    browser.wait_for_text("h1", "已售罄").await;
    venue.act("resume").await;
    browser.wait_for_text("h1", "POST note=hello").await;
    assert_eq!(venue.origin.count("/"), 1);
}

#[tokio::test]
async fn without_javascript_only_a_read_refreshes_itself_and_the_operator_s_page_is_used() {
    let page = "\u{feff}<p>Ours: {{ place }}</p><script>let a = {{}}</script>\r\n";
    let route = "error_pages = { 429 = 'levee.toml' }";
    let venue =
        Venue::start_with(Store::Local, "rate = '1/h'\npage = 'page.html'", route, |it| it.file("page.html", page))
            .await;
    venue.arrive().await;
    let [read, form] =
        [venue.node().get("/"), venue.node().post("/").body("a=1")].map(|it| it.header("accept", "text/html"));
    let (read, form) = (read.await, form.await);
    assert!(
        read.text().starts_with(r#"<p>Ours: <span data-levee="place">Number 1 in line</span></p><script>let a = {{}}"#),
        "{}",
        read.text()
    );
    assert!(read.text().contains(r#"<noscript><meta http-equiv="refresh" content=""#));
    assert!(!form.text().contains("refresh") && form.text().contains("Your form has not been sent"), "{}", form.text());
}

#[tokio::test]
async fn the_overflow_page_does_not_turn_a_form_into_a_get() {
    let barrier = levee_tests::Barrier::new();
    let held = barrier.clone();
    let origin = Origin::start(move |_| MockResponse::ok("slow").after(&held)).await;
    let gateway = Gateway::start(&format!(
        "routes = [{{ upstream = 'origin' }}]\n{}max_in_flight = 1\nqueue = 0",
        origin.upstream()
    ))
    .await;
    let _first = gateway.get("/first").spawn();
    origin.wait_for("/first", 1).await;
    let [read, form] = [gateway.get("/"), gateway.post("/").body("a=1")].map(|it| it.header("accept", "text/html"));
    let (read, form) = (read.await, form.await);
    assert!(read.status == 503 && read.text().contains("refresh"));
    assert!(form.status == 503 && !form.text().contains("refresh") && form.text().contains("has not been sent"));
}

#[tokio::test]
async fn an_operator_steers_a_room_from_the_dashboard_in_chromium() {
    let (venue, browser) = tokio::join!(Venue::start(Store::Redis, "rate = '1/h'", ""), Browser::start());
    let [_, (mut waiter, _)] = [venue.arrive().await, venue.arrive().await];
    browser.open(&format!("http://{}/", venue.node().admin_address)).await;
    browser.fill("#token", &format!("{TOKEN}{}", key::ENTER)).await;
    browser.wait_for_texts(".room dd", &["1", "1", "60 min", "1", "1/h"]).await;
    browser.click(".room [value=pause]").await;
    browser.wait_for_text(".room .state", "Paused").await;
    browser.fill(".room input", &format!("quick{}", key::ENTER)).await;
    browser.wait_for_text("#rooms-result .failed", "is not a rate").await;
    browser.fill(".room input", &format!("20/s{}", key::ENTER)).await;
    browser.wait_for_text("#rooms-result", "drop is paused, at 20/s").await;
    browser.click(".room [value=resume]").await;
    venue.wait_until_inside(&mut waiter).await;
    browser.run("window.confirm = () => true").await;
    browser.click(".room [value=close]").await;
    venue.wait_for_status("state", "closed").await;
}
