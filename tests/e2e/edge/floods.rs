//! The cap on requests in flight, and refusals that the edge repeats.

use futures::StreamExt;
use futures::stream::FuturesUnordered;
use levee_tests::redis::TestRedis;
use levee_tests::{Barrier, MockResponse, Origin, ReceivedRequest, with_timeout};
use serde_json::json;

use super::{HIT_LANE_SETTINGS, builder};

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

fn sold_out() -> MockResponse {
    MockResponse::ok("sold out").header("levee-repeat", "3600").header("cache-groups", "\"stock\"")
}

#[tokio::test]
async fn past_the_cap_and_its_queue_clients_are_told_to_wait_while_hits_go_on() {
    for hit_lane in HIT_LANE_SETTINGS {
        let barrier = Barrier::new();
        let held = barrier.clone();
        let origin = Origin::start(move |request: &ReceivedRequest| match request.path() {
            "/hot" => MockResponse::cacheable("hot"),
            _ => MockResponse::ok("slow").after(&held),
        })
        .await;
        let keys =
            "max_in_flight = 2\nqueue = 3\nqueue_timeout = '5m'\n[[routes]]\npath = '/{*rest}'\nupstream = 'origin'";
        let gateway = builder(hit_lane, &origin, keys).start().await;
        gateway.get("/hot").await;

        let mut rush: FuturesUnordered<_> = (0..12).map(|n| gateway.get(&format!("/slow/{n}")).spawn()).collect();
        for _ in 0..7 {
            let refusal = with_timeout("a refusal", rush.next()).await.unwrap();
            assert!(refusal.status == 503 && refusal.header("retry-after").is_some() && refusal.json().is_object());
        }
        let page = gateway.get("/slow/page").header("accept", "text/html").await;
        assert!(page.status == 503 && page.header("content-type").unwrap().starts_with("text/html"));
        assert_eq!(gateway.get("/hot").await.source(), "memory");
        assert!(origin.total() <= 3);

        barrier.open();
        assert_eq!(rush.map(|response| response.status).collect::<Vec<_>>().await, [200; 5]);
    }
}

#[tokio::test]
async fn sold_out_is_repeated_to_everybody_until_it_is_purged() {
    let redis = TestRedis::plain().await;
    let origin = Origin::start(
        |request: &ReceivedRequest| if request.nth == 1 { sold_out() } else { MockResponse::ok("bought") },
    )
    .await;
    for hit_lane in HIT_LANE_SETTINGS {
        let tables = if hit_lane { format!("{SALE}{}", redis.toml()) } else { SALE.into() };
        let gateway = builder(hit_lane, &origin, &tables).start().await;
        let sale = format!("/buy/{hit_lane}");
        for buyer in 0..20 {
            let call = gateway.post(&sale).header("authorization", format!("buyer-{buyer}"));
            let response = if buyer % 2 == 0 { call.await } else { call.body("{}").await };
            assert_eq!((response.text(), response.header("levee-repeat")), ("sold out", None));
        }
        assert_eq!(origin.count(&sale), 1);
        assert_eq!(gateway.request("PUT", &sale).await.text(), "bought");

        gateway.purge(json!({ "groups": ["stock"] })).await;
        assert_eq!(gateway.post(&sale).await.text(), "bought");
    }
}

#[tokio::test]
async fn a_response_is_repeated_only_if_the_origin_asks_and_the_route_allows_it() {
    let origin = Origin::start(|request: &ReceivedRequest| match request.path() {
        "/elsewhere" => sold_out(),
        _ => MockResponse::ok("bought"),
    })
    .await;
    let gateway = builder(true, &origin, SALE).start().await;
    for target in ["/elsewhere", "/buy/1"] {
        for _ in 0..2 {
            gateway.post(target).header("levee-repeat", "3600").await;
        }
        assert_eq!(origin.count(target), 2);
    }
}

#[tokio::test]
async fn a_sold_out_that_a_restock_overtook_is_not_repeated() {
    let barrier = Barrier::new();
    let held = barrier.clone();
    let origin = Origin::start(move |request: &ReceivedRequest| match request.nth {
        1 => sold_out().after(&held),
        _ => MockResponse::ok("bought"),
    })
    .await;
    let gateway = builder(true, &origin, SALE).start().await;
    let late = gateway.post("/buy/1").spawn();
    origin.wait_for("/buy/1", 1).await;
    gateway.purge(json!({ "groups": ["stock"] })).await;
    barrier.open();
    assert_eq!(late.await.text(), "sold out");
    assert_eq!(gateway.post("/buy/1").await.text(), "bought");
}
