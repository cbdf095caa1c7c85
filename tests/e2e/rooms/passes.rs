//! What a pass is good for.

use std::time::{Duration, Instant};

use levee_tests::{MockResponse, Visitor};

use super::venue::{Store, Venue, told, waiting};
use crate::site::{every_way, route};

on_both_stores!(a_pass_that_is_used_keeps_its_seat_and_an_unused_one_frees_it);

async fn a_pass_that_is_used_keeps_its_seat_and_an_unused_one_frees_it(store: Store) {
    levee_tests::Cpu::HalfCore.reserve().await;
    let venue = Venue::start(store, "rate = '100/s'\nactive = 1\nstay = '4s'", "").await;
    let ([(mut inside, _), (mut waiter, _)], began) = ([venue.arrive().await, venue.arrive().await], Instant::now());
    while began.elapsed() < Duration::from_secs(7) {
        assert_eq!((venue.visit(&mut inside).await.status, told(&venue.visit(&mut waiter).await)), (200, waiting(1)));
        tokio::time::sleep(Duration::from_millis(200)).await;
    }
    venue.wait_until_inside(&mut waiter).await;
    assert_eq!(venue.visit(&mut inside).await.status, 429);
}

#[tokio::test]
async fn a_room_s_cookie_neither_stops_caching_nor_is_cached() {
    let venue = Venue::start(Store::Local, "rate = '2/h'", "bypass_cookies = ['*']").await;
    let [mut ann, mut bob] = [(); 2].map(|()| Visitor::default());
    ann.send(venue.node().get("/")).await;
    let page = ann.send(venue.node().get("/page")).await;
    assert_eq!((page.text(), page.header("set-cookie")), ("no cookie", None));
    let first = bob.send(venue.node().get("/page")).await;
    assert_eq!((first.source(), first.header("cache-control")), ("memory", Some("private, max-age=600")));
    assert!(
        first.header("set-cookie").unwrap().ends_with("Path=/; HttpOnly; SameSite=Lax") && bob.cookie != ann.cookie
    );
    assert_eq!(bob.send(venue.node().get("/page")).await.header("cache-control"), Some("max-age=600"));
    assert_eq!(venue.node().get("/page").await.status, 429);
}

#[tokio::test]
async fn a_copied_pass_is_limited_and_good_only_for_its_room() {
    every_way(async |way| {
        let rooms = "[rooms.a]\nrate = '1/h'\npass_rate = '5/h'\n[rooms.b]\nrate = '1/h'\n";
        let config = format!("{rooms}{}{}", route("/a", "room = 'a'"), route("/b", "room = 'b'"));
        let (origin, gateway) = way.config(&config, |_: &_| MockResponse::ok("in")).await;
        let mut visitor = Visitor::default();
        for _ in 0..5 {
            assert_eq!(visitor.send(gateway.post("/a").body("x")).await.status, 200);
        }
        assert_eq!(visitor.send(gateway.get("/a")).await.json()["errorCode"], "rate_limited");
        gateway.get("/b").await;
        let mut renamed = Visitor { cookie: visitor.cookie.map(|cookie| cookie.replacen("_a=", "_b=", 1)) };
        assert_eq!((told(&renamed.send(gateway.post("/b").body("x")).await), origin.total()), (waiting(1), 6));
    })
    .await;
}

#[tokio::test]
async fn a_pass_reaches_neither_the_origin_nor_a_shared_cache_and_no_spelling_avoids_the_room() {
    every_way(async |way| {
        let public = "room = 'a'\nresponse_headers = { Cache-Control = 'public, max-age=600' }";
        let config = format!("[rooms.a]\nrate = '1/h'\n{}{}", route("/tickets/{*rest}", public), route("/{*rest}", ""));
        let (origin, gateway) =
            way.config(&config, |_: &_| MockResponse::ok("in").header("levee-room", "soldout")).await;
        let mut visitor = Visitor::default();
        assert_eq!(visitor.send(gateway.get("/tickets/buy")).await.header("cache-control"), Some("private"));
        gateway.process.wait_for_log("Levee-Room has a word other than").await;
        visitor.send(gateway.post("/elsewhere").header("cookie", "cart=1")).await;
        assert_eq!(origin.last().header("cookie"), Some("cart=1"));
        gateway.process.wait_for_log("Levee-Room has no effect").await;
        for spelling in ["/Tickets/buy", "/tickets;x/buy"] {
            assert_eq!(gateway.post(spelling).await.status, 400, "{spelling}");
        }
        let page = gateway.get("/tickets/a?b='&c").header("accept", "text/html").await;
        assert!(page.text().contains("; url=./a?b=%27&amp;c\">"), "{}", page.text());
    })
    .await;
}
