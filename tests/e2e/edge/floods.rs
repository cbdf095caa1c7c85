//! The cap on requests in flight, and refusals that the edge repeats.

use futures::StreamExt;
use futures::stream::FuturesUnordered;
use levee_tests::redis::TestRedis;
use levee_tests::{Gate, Origin, Received, Reply, in_time};
use serde_json::json;

use super::{LANES, launch};

const SALE: &str = r#"
    [[routes]]
    path = "/buy/{id}"
    upstream = "origin"
    cache = false
    repeat_refusals = true

    [[routes]]
    path = "/{*rest}"
    upstream = "origin"
    cache = false
"#;

fn sold_out() -> Reply {
    Reply::ok("sold out").header("levee-repeat", "3600").header("cache-groups", "\"stock\"")
}

#[tokio::test]
async fn past_the_cap_and_its_queue_clients_are_told_to_wait_while_hits_go_on() {
    for lane in LANES {
        let gate = Gate::new();
        let held = gate.clone();
        let origin = Origin::start(move |request: &Received| match request.path() {
            "/hot" => Reply::cacheable("hot"),
            _ => Reply::ok("slow").after(&held),
        })
        .await;
        let keys =
            "max_in_flight = 2\nqueue = 3\nqueue_timeout = '5m'\n[[routes]]\npath = '/{*rest}'\nupstream = 'origin'";
        let gateway = launch(lane, &origin, keys).start().await;
        gateway.get("/hot").await;

        let mut rush: FuturesUnordered<_> = (0..12).map(|n| gateway.get(&format!("/slow/{n}")).spawn()).collect();
        for _ in 0..7 {
            let refusal = in_time("a refusal", rush.next()).await.unwrap();
            assert!(refusal.status == 503 && refusal.header("retry-after").is_some() && refusal.json().is_object());
        }
        let page = gateway.get("/slow/page").header("accept", "text/html").await;
        assert!(page.status == 503 && page.header("content-type").unwrap().starts_with("text/html"));
        assert_eq!(gateway.get("/hot").await.source(), "memory");
        assert!(origin.total() <= 3);

        gate.open();
        assert_eq!(rush.map(|answer| answer.status).collect::<Vec<_>>().await, [200; 5]);
    }
}

#[tokio::test]
async fn sold_out_is_repeated_to_everybody_until_it_is_purged() {
    let redis = TestRedis::plain().await;
    let origin =
        Origin::start(|request: &Received| if request.nth == 1 { sold_out() } else { Reply::ok("bought") }).await;
    for lane in LANES {
        let tables = if lane { format!("{SALE}{}", redis.toml()) } else { SALE.into() };
        let gateway = launch(lane, &origin, &tables).start().await;
        let sale = format!("/buy/{lane}");
        for buyer in 0..20 {
            let call = gateway.post(&sale).header("authorization", format!("buyer-{buyer}"));
            let answer = if buyer % 2 == 0 { call.await } else { call.body("{}").await };
            assert_eq!((answer.text(), answer.header("levee-repeat")), ("sold out", None));
        }
        assert_eq!(origin.count(&sale), 1);
        assert_eq!(gateway.call("PUT", &sale).await.text(), "bought");

        gateway.purge(json!({ "groups": ["stock"] })).await;
        assert_eq!(gateway.post(&sale).await.text(), "bought");
    }
}

#[tokio::test]
async fn only_the_origin_on_a_route_that_allows_it_gets_an_answer_repeated() {
    let origin = Origin::start(|request: &Received| match request.path() {
        "/elsewhere" => sold_out(),
        _ => Reply::ok("bought"),
    })
    .await;
    let gateway = launch(true, &origin, SALE).start().await;
    for target in ["/elsewhere", "/buy/1"] {
        for _ in 0..2 {
            gateway.post(target).header("levee-repeat", "3600").await;
        }
        assert_eq!(origin.count(target), 2);
    }
}

#[tokio::test]
async fn a_sold_out_that_a_restock_overtook_is_not_repeated() {
    let gate = Gate::new();
    let held = gate.clone();
    let origin = Origin::start(move |request: &Received| match request.nth {
        1 => sold_out().after(&held),
        _ => Reply::ok("bought"),
    })
    .await;
    let gateway = launch(true, &origin, SALE).start().await;
    let late = gateway.post("/buy/1").spawn();
    origin.wait_for("/buy/1", 1).await;
    gateway.purge(json!({ "groups": ["stock"] })).await;
    gate.open();
    assert_eq!(late.await.text(), "sold out");
    assert_eq!(gateway.post("/buy/1").await.text(), "bought");
}
