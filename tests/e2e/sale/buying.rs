//! Buying and polling while nothing fails.

use std::time::{SystemTime, UNIX_EPOCH};

use levee_tests::{eventually, redis::Topology};
use serde_json::json;

use super::*;

on_both_databases!(
    many_buyers_on_two_backends_get_exactly_the_stock,
    orders_queued_before_any_writer_started_are_written,
    a_sale_keeps_to_its_window_and_leaves_redis_when_it_ends,
    a_sale_inserted_straight_into_the_database_refuses_its_earlier_buyers,
);

async fn many_buyers_on_two_backends_get_exactly_the_stock(engine: Engine) {
    let shop = Shop::open(engine).await;
    let second = shop.another_backend().start().await;
    let (sale, buyers) = (shop.sale(100).await, shop.buyers(1..201).await);

    let results = buy_all(&[shop.backend.client.clone(), second.client.clone()], &sale, &buyers).await;

    assert_eq!(results.accepted.len(), 100);
    assert_eq!(Vec::from_iter(results.refused.keys()), ["already_bought", "sold_out"]);
    shop.assert_orders_and_stock(&sale, 100, 0).await;
    shop.assert_stored(&results).await;
}

#[tokio::test]
async fn one_buyer_who_asks_two_backends_fifty_times_at_once_gets_one_order() {
    let shop = Shop::open(Engine::Sqlite).await;
    let second = shop.another_backend().start().await;
    let sale = shop.sale(10).await;

    let buy_all =
        PurchaseLoad { clients: &[shop.backend.client.clone(), second.client.clone()], repeats: 50, connections: 50 };
    let results = buy_all.run(&sale, &shop.buyers(1..2).await, |_| {}).await;

    assert_eq!((results.accepted.len(), results.refused["already_bought"]), (1, 49));
    shop.assert_orders_and_stock(&sale, 1, 9).await;
}

async fn orders_queued_before_any_writer_started_are_written(engine: Engine) {
    let shop = Shop::with(engine, TestRedis::plain().await, NO_WRITERS).await;
    let (sale, buyer, other) = (shop.sale(5).await, shop.buyer(1).await, shop.buyer(2).await);
    let client = &shop.backend.client;
    let mine = async |buyer: &Buyer| client.get("/voucher-order/of/me").header("authorization", &buyer.token).await;
    let order = shop.order(&sale, &buyer).await;

    for state in ["queued", "created"] {
        assert_eq!(sale.state(client, &buyer, &order).await, state);
        let listed = mine(&buyer).await;
        let facts = ["id", "voucherId", "title", "state", "price"].map(|name| listed.data()[0][name].take());
        assert_eq!((json!(facts), listed.data().get(1)), (json!([order, sale.id, "Rush", state, 100]), None));
        assert_eq!(listed.header("cache-control"), Some("no-store"));
        let foreign = client.get(&format!("/voucher-order/{order}")).header("authorization", &other.token).await;
        assert_eq!(foreign.data(), json!({ "id": order, "state": "unknown" }));
        assert_eq!(mine(&other).await.data(), json!([]));

        let _writer = shop.another_backend().start().await;
        shop.assert_orders_and_stock(&sale, 1, 4).await;
    }
    assert_eq!(client.get(&format!("/voucher-order/{order}")).await.status, 401);
}

async fn a_sale_keeps_to_its_window_and_leaves_redis_when_it_ends(engine: Engine) {
    let shop = Shop::open(engine).await;
    let mut fields = Sale::fields(1, 5);
    fields["beginTime"] = json!("2036-01-01 00:00");
    let (sale, buyer) = (Sale::create(&shop.backend.admin, "", &fields).await, shop.buyer(1).await);
    let early = sale.buy(&shop.backend.client, &buyer).await;
    assert_eq!(early.json(), json!({ "success": false, "errorMsg": "秒杀尚未开始！", "errorCode": "not_started" }));

    shop.database.execute("UPDATE tb_seckill_voucher SET begin_time = '2022-01-01 00:00:00'").await;
    eventually("the sale opens", async || shop.refusal(&sale, &buyer).await.is_empty()).await;
    shop.assert_orders_and_stock(&sale, 1, 4).await;

    shop.database.execute("UPDATE tb_seckill_voucher SET end_time = '2022-01-02 00:00:00'").await;
    eventually("the sale ends", async || shop.refusal(&sale, &buyer).await == "ended").await;
    eventually("its keys are gone", async || shop.redis.keys("*sale:*").await.is_empty()).await;
    assert_eq!(sale.settled().await["database"], json!({ "stock": 4, "orders": 1, "buyers": 1, "failed": 0 }));
}

async fn a_sale_inserted_straight_into_the_database_refuses_its_earlier_buyers(engine: Engine) {
    let shop = Shop::open(engine).await;
    shop.database
        .execute(
            "INSERT INTO tb_voucher (id, shop_id, title, pay_value, actual_value, type, status)
             VALUES (7, 1, 'listed', 1, 2, 1, 1), (8, 1, 'delisted', 1, 2, 1, 2), (10, 1, 'plain', 1, 2, 0, 1);
             INSERT INTO tb_seckill_voucher (voucher_id, stock, begin_time, end_time)
             SELECT 7, 3, '2022-01-01 00:00:00', '2037-01-01 00:00:00'
             UNION SELECT 8, 3, '2022-01-01 00:00:00', '2037-01-01 00:00:00'
             UNION SELECT 9, 3, '2022-01-01 00:00:00', '2037-01-01 00:00:00';
             INSERT INTO tb_voucher_order (id, user_id, voucher_id) VALUES (1, 1, 7), (2, 1, 7)",
        )
        .await;
    let sale = |id| Sale::existing(&shop.backend.admin, "", id);
    let (old, new) = (shop.buyer(1).await, shop.buyer(2).await);

    assert_eq!(shop.refusal(&sale(7), &old).await, "already_bought");
    shop.order(&sale(7), &new).await;
    assert_eq!(sale(7).settled().await["database"], json!({ "stock": 2, "orders": 3, "buyers": 2, "failed": 0 }));
    for unsold in [8, 9, 11] {
        assert_eq!(shop.refusal(&sale(unsold), &new).await, "voucher_not_found");
    }
}

#[tokio::test]
async fn order_ids_hold_the_time_and_a_counter_above_the_stored_ones() {
    let shop = Shop::open(Engine::Sqlite).await;
    let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap().as_secs();
    let ahead = (now - 1_640_995_200 + 8 * 3600) << 32 | 900_000_000;
    shop.database
        .execute(&format!("INSERT INTO tb_voucher_order (id, user_id, voucher_id) VALUES ({ahead}, 9, 9)"))
        .await;
    let backend = shop.another_backend().start().await;

    let order = shop.sale(1).await.buy(&backend.client, &shop.buyer(1).await).await.data();
    let order: u64 = order.as_str().unwrap().parse().unwrap();

    assert!(((order >> 32) + 1_640_995_200).abs_diff(now) < 300 && order & 0xffff_ffff > 900_000_000, "{order}");
    assert!(backend.get("/time").await.data().as_u64().unwrap().abs_diff(now * 1000) < 300_000);
}

/// Half the stock is sold, the sale's primary dies, and the rest is sold from its replica.
async fn a_sale_survives_a_failover(kind: Topology) {
    let shop = Shop::with(Engine::Sqlite, TestRedis::start(kind).await, "").await;
    let second = shop.another_backend().start().await;
    let clients = [shop.backend.client.clone(), second.client.clone()];
    let (sale, other, buyers) = (shop.sale(100).await, shop.sale(1).await, shop.buyers(1..201).await);
    let before = buy_all(&clients, &sale, &buyers[..50]).await;
    let order = shop.order(&other, &buyers[0]).await;
    shop.assert_orders_and_stock(&sale, 50, 50).await;
    shop.assert_orders_and_stock(&other, 1, 0).await;
    assert_eq!(other.state(&second.client, &buyers[0], &order).await, "created");

    shop.redis.run_everywhere(&["SCRIPT", "FLUSH"]).await;
    shop.redis.fail_over(&sale.key()).await;
    sale.settled().await;

    let after = sell_out(&clients, &sale, &buyers).await;
    shop.assert_orders_and_stock(&sale, 100, 0).await;
    shop.assert_stored(&before).await;
    shop.assert_stored(&after).await;
    assert!(second.get("/time").await.data().is_u64());
}

#[tokio::test]
async fn a_sale_survives_a_sentinel_failover() {
    a_sale_survives_a_failover(Topology::Sentinel).await;
}

#[tokio::test]
async fn a_sale_survives_a_cluster_failover() {
    a_sale_survives_a_failover(Topology::Cluster).await;
}
