//! Orders that the database rejects, which become dead letters.

use levee_tests::eventually;
use serde_json::json;

use super::*;

on_both_databases!(
    a_malformed_message_becomes_a_dead_letter_and_the_rest_go_on,
    stock_lowered_by_hand_fails_the_surplus_orders_once,
    an_order_that_can_never_be_written_fails_and_returns_its_unit,
);

impl Shop {
    async fn dead_letters(&self, field: &str) -> Vec<String> {
        let letters = self.backend.admin.get("/internal/dead-letters").await.data();
        letters.as_array().unwrap().iter().map(|letter| letter[field].as_str().unwrap().to_owned()).collect()
    }
}

async fn a_malformed_message_becomes_a_dead_letter_and_the_rest_go_on(engine: Engine) {
    let shop = Shop::with(engine, TestRedis::plain().await, NO_WRITERS).await;
    let sale = shop.sale(5).await;
    let stream = format!("{}:orders", sale.key());
    shop.order(&sale, &shop.buyer(1).await).await;
    shop.redis.run::<()>(&["XADD", &stream, "*", "order", "1:2:'three'\n"]).await;
    shop.redis.run::<()>(&["XADD", &stream, "*", "colour", "red"]).await;
    shop.order(&sale, &shop.buyer(2).await).await;

    let _writer = shop.another_backend().start().await;

    shop.assert_orders_and_stock(&sale, 2, 3).await;
    assert_eq!(shop.dead_letters("message").await, ["colour red", r"1:2:\'three\'\n"]);
    assert_eq!(shop.dead_letters("reason").await, ["malformed"; 2]);
    assert_eq!(shop.backend.get("/internal/dead-letters").await.status, 401);
    eventually("the dashboard is told", async || {
        let stats = shop.backend.admin.get("/internal/stats").await.json();
        stats["figures"][1] == json!({ "label": "Dead letters", "value": 2 })
            && stats["tables"][0]["rows"] == json!([["Rush (#1)", 3, 2, 0, "running"]])
    })
    .await;
}

async fn stock_lowered_by_hand_fails_the_surplus_orders_once(engine: Engine) {
    let shop = Shop::with(engine, TestRedis::plain().await, NO_WRITERS).await;
    let (sale, buyers) = (shop.sale(10).await, shop.buyers(1..21).await);
    let client = &shop.backend.client;
    let results = buy_all(std::slice::from_ref(client), &sale, &buyers).await;

    shop.database.execute("UPDATE tb_seckill_voucher SET stock = 4").await;
    let _writer = shop.another_backend().start().await;

    shop.assert_orders_and_stock(&sale, 4, 0).await;
    assert_eq!(shop.dead_letters("reason").await, ["no_stock"; 6]);
    let failed = shop.dead_letters("orderId").await;
    let (buyer, order) = results.accepted.iter().find(|(_, order)| failed.contains(order)).unwrap();
    assert_eq!(shop.refusal(&sale, buyer).await, "sold_out");

    // New stock does not revive a failed order, even if its message comes again.
    sale.restock(2).await.data();
    let stream = format!("{}:orders", sale.key());
    for message in shop.dead_letters("message").await {
        shop.redis.run::<()>(&["XADD", &stream, "*", "order", &message]).await;
    }
    eventually("the replays are read", async || shop.redis.run::<u64>(&["XLEN", &stream]).await == 0).await;
    shop.order(&sale, buyer).await;
    shop.assert_orders_and_stock(&sale, 5, 1).await;
    assert_eq!(sale.state(client, buyer, order).await, "failed");
    assert_eq!(shop.dead_letters("orderId").await, failed);
}

async fn an_order_that_can_never_be_written_fails_and_returns_its_unit(engine: Engine) {
    let shop = Shop::with(engine, TestRedis::plain().await, NO_WRITERS).await;
    let (sale, buyers) = (shop.sale(3).await, shop.buyers(1..6).await);
    let mut orders = Vec::new();
    for buyer in &buyers[..3] {
        orders.push(shop.order(&sale, buyer).await);
    }
    assert_eq!(shop.refusal(&sale, &buyers[3]).await, "sold_out");
    let ban = match engine {
        Engine::Sqlite => {
            "CREATE TRIGGER ban BEFORE INSERT ON tb_voucher_order WHEN NEW.user_id = 2
             BEGIN SELECT RAISE(ABORT, 'banned'); END"
        }
        Engine::MariaDb => "ALTER TABLE tb_voucher_order ADD CHECK (user_id <> 2)",
    };
    shop.database.execute(ban).await;
    shop.database
        .execute(&format!("INSERT INTO tb_voucher_order (id, user_id, voucher_id) VALUES ({}, 9, 9)", orders[2]))
        .await;

    let _writer = shop.another_backend().start().await;

    shop.assert_orders_and_stock(&sale, 1, 2).await;
    assert_eq!(shop.dead_letters("reason").await, ["id_taken", "refused"]);
    for (nth, state) in ["created", "failed", "failed"].into_iter().enumerate() {
        assert_eq!(sale.state(&shop.backend.client, &buyers[nth], &orders[nth]).await, state);
    }
    eventually("the units are on sale again", async || shop.refusal(&sale, &buyers[2]).await.is_empty()).await;
    shop.order(&sale, &buyers[3]).await;
    assert_eq!(shop.refusal(&sale, &buyers[4]).await, "sold_out");
    shop.assert_orders_and_stock(&sale, 3, 0).await;
}

#[tokio::test]
async fn the_database_refuses_a_second_order_that_redis_let_through() {
    let shop = Shop::open(Engine::Sqlite).await;
    let (sale, buyer) = (shop.sale(5).await, shop.buyer(1).await);
    shop.order(&sale, &buyer).await;
    shop.assert_orders_and_stock(&sale, 1, 4).await;

    shop.redis.run::<()>(&["DEL", &format!("{}:buyers", sale.key())]).await;
    shop.order(&sale, &buyer).await;

    shop.assert_orders_and_stock(&sale, 1, 4).await;
    assert_eq!(shop.dead_letters("reason").await, ["already_bought"]);
}

#[tokio::test]
async fn an_order_from_an_older_generation_is_not_written() {
    let shop = Shop::open(Engine::Sqlite).await;
    let sale = shop.sale(5).await;
    let old: String = shop.redis.run(&["HGET", &sale.key(), "generation"]).await;
    shop.redis.flush().await;
    sale.settled().await;

    shop.redis.run::<()>(&["XADD", &format!("{}:orders", sale.key()), "*", "order", &format!("1:1:77:{old}")]).await;

    eventually("it fails", async || shop.dead_letters("reason").await == ["superseded"]).await;
    shop.assert_orders_and_stock(&sale, 0, 5).await;
}

#[tokio::test]
async fn a_pending_order_whose_message_is_lost_is_still_written() {
    let shop = Shop::with(Engine::Sqlite, TestRedis::plain().await, NO_WRITERS).await;
    let sale = shop.sale(5).await;
    shop.order(&sale, &shop.buyer(1).await).await;
    shop.redis.run::<()>(&["DEL", &format!("{}:orders", sale.key())]).await;

    let _writer = shop.another_backend().start().await;

    shop.assert_orders_and_stock(&sale, 1, 4).await;
}
