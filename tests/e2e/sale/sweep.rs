//! The periodic check of the sales: what it costs, what it reports, and what cannot stop it.

use std::time::{Duration, Instant};

use levee_tests::{Cpu, eventually};

use super::*;

#[tokio::test]
async fn idle_sales_add_no_redis_commands_to_the_sweep_or_to_polling() {
    const SALES: u64 = 400;
    Cpu::Core.reserve().await;
    let shop = Shop::with(Engine::Sqlite, TestRedis::plain().await, NO_WRITERS).await;
    let (sale, buyer) = (shop.sale(5).await, shop.buyer(1).await);
    let copies = format!(
        "WITH RECURSIVE n(id) AS (SELECT 2 UNION SELECT id + 1 FROM n WHERE id < {SALES})
         INSERT INTO tb_voucher (id, shop_id, title, pay_value, actual_value, type, status) SELECT id, 1, 'Idle', 1, 2, 1, 1 FROM n;
         INSERT INTO tb_seckill_voucher (voucher_id, stock, begin_time, end_time)
         SELECT id, 5, '2022-01-01 00:00:00', '2037-01-01 00:00:00' FROM tb_voucher WHERE id > 1;
         INSERT INTO levee_sale (voucher_id, live) SELECT id, 1 FROM tb_voucher WHERE id > 1"
    );
    shop.database.execute(&copies).await;
    let loaded = async || shop.database.number("SELECT COUNT(*) FROM levee_sale WHERE generation > 0").await;
    eventually("all the sales are in Redis", async || loaded().await == SALES as i64).await;
    let other = shop.another_backend().config(NO_WRITERS).start().await;
    let stocks = async || other.get("/metrics").await.text().contains("levee_backend_sale_stock{");
    eventually("the other backend has swept once", stocks).await;
    let order = shop.order(&sale, &buyer).await;
    // A rebuilt sale is checked once more.
    let sweeps = shop.redis.calls("xlen").await + 200;
    eventually("a few sweeps have run", async || shop.redis.calls("xlen").await > sweeps).await;

    let (snapshots, lookups, began) = (shop.redis.calls("xlen").await, shop.redis.calls("hget").await, Instant::now());
    for _ in 0..10 {
        assert_eq!(sale.state(&other.client, &buyer, &order).await, "queued");
        let own = other.get("/voucher-order/of/me").header("authorization", &buyer.token).await.data();
        assert_eq!(own[0]["id"], order);
    }
    assert!(shop.redis.calls("hget").await - lookups < 100);
    tokio::time::sleep(Duration::from_secs(3)).await;
    let each_sweep = (shop.redis.calls("xlen").await - snapshots) / (2 * (began.elapsed().as_secs() + 1));
    assert!(each_sweep < SALES / 3, "{each_sweep}");

    // An edit takes effect without waiting for the sale's turn, and an idle sale loses its mark.
    shop.database.execute("UPDATE tb_seckill_voucher SET stock = 9 WHERE voucher_id = 200").await;
    assert_eq!(Sale::existing(&shop.backend.admin, "", 200).settled().await["redis"]["stock"], 9);
    let _writer = shop.another_backend().start().await;
    eventually("no sale is busy", async || shop.redis.run::<u64>(&["HLEN", "levee:sales:busy"]).await == 0).await;
}

#[tokio::test]
async fn a_backend_is_not_ready_and_warns_while_orders_are_not_being_written() {
    let shop = Shop::open(Engine::Sqlite).await;
    let sale = shop.sale(5).await;
    let warnings = async || shop.backend.admin.get("/internal/stats").await.json()["warnings"].to_string();
    // The database still answers reads.
    shop.database.stop().await;
    shop.order(&sale, &shop.buyer(1).await).await;
    eventually("it is not ready", async || shop.backend.get("/readyz").await.status == 503).await;
    assert!(warnings().await.contains("Orders are not being written"));

    shop.database.restart().await;
    eventually("it is ready", async || shop.backend.get("/readyz").await.status == 200).await;
    assert_eq!(warnings().await, "[]");
    shop.assert_orders_and_stock(&sale, 1, 4).await;
}

#[tokio::test]
async fn a_sale_that_ends_while_redis_is_full_is_freed() {
    let shop = Shop::open(Engine::Sqlite).await;
    let sale = shop.sale(5).await;
    shop.order(&sale, &shop.buyer(1).await).await;
    shop.assert_orders_and_stock(&sale, 1, 4).await;
    shop.redis.run::<()>(&["CONFIG", "SET", "maxmemory", "1"]).await;
    shop.database.execute("UPDATE tb_seckill_voucher SET end_time = '2023-01-01 00:00:00'").await;
    eventually("its keys are gone", async || shop.redis.keys("levee:sale*").await.is_empty()).await;
}

#[tokio::test]
async fn an_unreadable_time_affects_only_its_own_sale_and_loses_no_order() {
    let shop = Shop::with(Engine::Sqlite, TestRedis::plain().await, NO_WRITERS).await;
    let (dated, broken, buyers) = (shop.sale(5).await, shop.sale(5).await, shop.buyers(1..3).await);
    shop.order(&broken, &buyers[0]).await;
    let edits = "UPDATE tb_seckill_voucher SET end_time = '2036-05-01' WHERE voucher_id = 1;
                 UPDATE tb_seckill_voucher SET begin_time = 'soon' WHERE voucher_id = 2";
    shop.database.execute(edits).await;
    let writer = shop.another_backend().start().await;

    let list = writer.get("/voucher/list/1").await.data();
    assert_eq!((list.as_array().unwrap().len(), &list[0]["endTime"]), (1, &"2036-05-01T00:00:00".into()));
    shop.order(&dated, &buyers[0]).await;
    shop.assert_orders_and_stock(&dated, 1, 4).await;
    eventually("the broken sale is off sale", async || shop.redis.keys(&format!("{}*", broken.key())).await.is_empty())
        .await;
    assert_eq!(shop.refusal(&broken, &buyers[1]).await, "voucher_not_found");
    assert_eq!(shop.database.number("SELECT COUNT(*) FROM tb_voucher_order WHERE voucher_id = 2").await, 1);
}

#[tokio::test]
async fn the_orders_of_a_sale_with_an_unreadable_stock_wait_until_it_is_corrected() {
    let shop = Shop::open(Engine::Sqlite).await;
    let (sale, buyer) = (shop.sale(5).await, shop.buyer(1).await);
    shop.database.execute("UPDATE tb_seckill_voucher SET stock = '5 pcs'").await;
    let order = shop.order(&sale, &buyer).await;
    shop.backend.process.wait_for_log("the orders of sale 1 have to wait").await;
    assert_eq!(sale.state(&shop.backend.client, &buyer, &order).await, "queued");

    shop.database.execute("UPDATE tb_seckill_voucher SET stock = 5").await;
    shop.assert_orders_and_stock(&sale, 1, 4).await;
}

#[tokio::test]
async fn a_sale_whose_mark_is_lost_is_marked_again_while_it_has_orders() {
    let shop = Shop::with(Engine::Sqlite, TestRedis::plain().await, NO_WRITERS).await;
    shop.order(&shop.sale(5).await, &shop.buyer(1).await).await;
    assert!(shop.redis.run::<bool>(&["DEL", "levee:sales:busy"]).await);
    eventually("it is marked", async || shop.redis.run(&["HEXISTS", "levee:sales:busy", "1"]).await).await;
}
