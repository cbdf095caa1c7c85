//! The shipped sale with a `queue`, behind the shipped configuration.

use levee_tests::database::Engine;
use levee_tests::sale::{Buyer, Sale, log_in};
use levee_tests::{Visitor, eventually};
use serde_json::json;

use super::venue::told;
use crate::backend::{SHIPPED_GATEWAY, Site};

on_both_databases!(a_sale_with_a_queue_gives_each_login_one_ticket_and_tells_all_when_it_sells_out);

async fn a_sale_with_a_queue_gives_each_login_one_ticket_and_tells_all_when_it_sells_out(engine: Engine) {
    let site = Site::start(engine).await;
    let backend = site.backend().demo().start().await;
    let gateway = site.gateway(SHIPPED_GATEWAY, &backend).start().await;
    let buyers = log_in(&site.redis.client(), 1..5).await;
    let create = async |changes: serde_json::Value| {
        let mut fields = Sale::fields(1, 1);
        fields.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
        Sale::existing(&backend.admin, "/api", Sale::create(&backend.admin, "", &fields).await.id)
    };
    let plain = create(json!({})).await.buy(&gateway.client, &buyers[0]).await;
    assert!(plain.json()["success"] == true && plain.header("set-cookie").is_none());

    let later = create(json!({ "queue": true, "beginTime": "2036-01-01T00:00:00" })).await;
    let spelt_otherwise =
        gateway.post(&format!("/api/voucher-order/seckill/0{}", later.id)).header("authorization", &buyers[0].token);
    assert_eq!(told(&spelt_otherwise.await).1, "not_open");
    assert_eq!(later.buy(&gateway.client, &Buyer { id: 9, token: "0".repeat(32) }).await.status, 401);

    let sale = create(json!({ "queue": { "rate": 1 } })).await;
    let room = format!("/rooms/sale.{}", sale.id);
    eventually("the room is there", async || gateway.admin.post(&format!("{room}/pause")).await.status == 200).await;
    let mut visitors = vec![Visitor::default(); 3];
    let mut buy = async |nth: usize| visitors[nth].send(sale.buy(&gateway.client, &buyers[nth])).await;
    for nth in 0..3 {
        assert_eq!(told(&buy(nth).await).2, Some(nth as u64 + 1));
    }
    assert_eq!(told(&sale.buy(&gateway.client, &buyers[1]).await).2, Some(2));
    gateway.admin.post(&format!("{room}/rate")).json(&json!({ "rate": "1/h" })).await;
    gateway.admin.post(&format!("{room}/resume")).await;
    eventually("the first buys", async || buy(0).await.json()["success"] == true).await;
    eventually("the last hears of it", async || told(&buy(2).await) == (403, "sold_out".into(), None)).await;

    backend.admin.post(&format!("/voucher/seckill/{}/stock", sale.id)).json(&json!({ "add": 1 })).await.data();
    gateway.admin.post(&format!("{room}/rate")).json(&json!({ "rate": "10/s" })).await;
    eventually("the second has kept its place", async || buy(1).await.json()["success"] == true).await;
    assert_eq!(gateway.get("/api/internal/rooms").await.status, 404);
    assert_eq!(backend.admin.post("/voucher/seckill").json(&json!({ "queue": "yes" })).await.status, 400);
}
