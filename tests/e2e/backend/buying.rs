//! Buying through the shipped configuration's limits.

use futures::future::join_all;
use levee_tests::sale::{Sale, log_in};
use levee_tests::{RequestBuilder, Visitor, eventually};
use serde_json::json;

use super::market::Market;

/// Sends requests until one is limited.
async fn is_limited(request: impl Fn(usize) -> RequestBuilder) -> bool {
    for round in 0..100 {
        if join_all((0..50).map(|nth| request(round * 50 + nth).spawn()))
            .await
            .iter()
            .any(|it| it.error_code() == "rate_limited")
        {
            return true;
        }
    }
    false
}

#[tokio::test]
async fn buyers_are_limited_by_their_token_however_it_is_sent() {
    let market = Market::start().await;
    let (sale, buyers) = (
        Sale::create(&market.backend.admin, "", &Sale::fields(1, 1000)).await,
        log_in(&market.site.redis.client(), 1..303).await,
    );
    let target = format!("/api/voucher-order/seckill/{}", sale.id);
    let (buy, cookie) = (|| market.gateway.post(&target), |nth: usize| format!("levee_token={}", buyers[nth].token));
    for response in join_all((2..302).map(|nth| buy().header("cookie", cookie(nth)).spawn())).await {
        response.data();
    }
    let spelling =
        |nth: usize| format!("{}{}{}", ["Bearer", "bearer"][nth % 2], " ".repeat(1 + nth / 2), buyers[0].token);
    assert!(is_limited(|nth| buy().header("authorization", spelling(nth))).await);
    assert!(is_limited(|nth| buy().header("authorization", nth.to_string()).header("cookie", cookie(1))).await);
    let stranger = Visitor::client(&market.gateway.client, 1);
    assert!(is_limited(|nth| stranger.post(&target).header("authorization", format!("{nth:032}"))).await);
    assert_eq!(buy().header("cookie", cookie(2)).await.error_code(), "already_bought");
}

#[tokio::test]
async fn sold_out_is_answered_at_the_edge_whatever_the_query_until_a_deadline_returns_a_unit() {
    let market = Market::start().await;
    let (gateway, buyers) = (&market.gateway, log_in(&market.site.redis.client(), 1..3).await);
    let ticket = market.add_sale(1, json!({ "payWithin": 3600 })).await;
    let target = format!("/api/voucher-order/seckill/{}", ticket.trim_start_matches("#voucher-"));
    let buy =
        |nth: usize, query: &str| gateway.post(&format!("{target}{query}")).header("authorization", &buyers[nth].token);
    let order = buy(0, "").await.data();
    eventually("it is repeated", async || buy(1, "").await.source() == "memory").await;
    for nth in 0..5 {
        let refused = buy(1, &format!("?_={nth}")).await;
        assert_eq!((&*refused.error_code(), refused.source()), ("sold_out", "memory"));
    }
    let stored = format!("SELECT COUNT(*) FROM levee_order WHERE order_id = {}", order.as_str().unwrap());
    eventually("it is stored", async || market.site.database.number(&stored).await == 1).await;
    market.site.database.execute("UPDATE levee_order SET due_at = 1").await;
    // The refusal would be repeated for 30 seconds.
    let is_bought = async || buy(1, "").await.json()["success"] == true;
    levee_tests::eventually_within(std::time::Duration::from_secs(15), "the unit is sold again", is_bought).await;
}
