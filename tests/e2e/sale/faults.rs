//! Sales while backends, the database and Redis fail.

use std::time::{Duration, Instant};

use levee_tests::{eventually, redis::Link};

use super::*;

on_both_databases!(
    backends_killed_mid_sale_lose_no_order,
    a_writer_killed_between_commit_and_acknowledgement_writes_once,
    a_database_that_is_away_for_ten_seconds_is_waited_for,
    a_durable_redis_killed_mid_sale_loses_no_order,
    after_a_flush_mid_sale_the_rest_is_sold_and_no_more,
    a_backend_killed_in_the_middle_of_a_restock_adds_the_units_once,
);

/// Runs the load, and injects the fault when the fortieth order has been accepted.
async fn buy_all_with_fault(
    clients: &[Client],
    sale: &Sale,
    buyers: &[Buyer],
    fault: impl FnOnce(),
) -> PurchaseResults {
    let mut fault = Some(fault);
    let answered =
        |results: &PurchaseResults| fault.take_if(|_| results.accepted.len() == 40).into_iter().for_each(|it| it());
    let results = PurchaseLoad { clients, repeats: 2, connections: 16 }.run(sale, buyers, answered).await;
    assert!((40..100).contains(&results.accepted.len()), "the fault missed the sale: {:?}", results.refused);
    results
}

async fn backends_killed_mid_sale_lose_no_order(engine: Engine) {
    let mut shop = Shop::open(engine).await;
    let second = shop.another_backend().start().await;
    let clients = [shop.backend.client.clone(), second.client.clone()];
    let (sale, buyers) = (shop.sale(100).await, shop.buyers(1..201).await);

    let before =
        buy_all_with_fault(&clients, &sale, &buyers, || [&shop.backend, &second].into_iter().for_each(Backend::kill));
    let before = before.await;
    shop.backend = shop.backend.restart().await;
    let after = sell_out(&clients[..1], &sale, &buyers).await;

    shop.assert_orders_and_stock(&sale, 100, 0).await;
    shop.assert_stored(&before).await;
    shop.assert_stored(&after).await;
}

async fn a_writer_killed_between_commit_and_acknowledgement_writes_once(engine: Engine) {
    let mut shop = Shop::open(engine).await;
    let sale = shop.sale(5).await;
    let stream = format!("{}:orders", sale.key());
    shop.redis.run::<()>(&["ACL", "SETUSER", "default", "-xack"]).await;
    shop.order(&sale, &shop.buyer(1).await).await;
    shop.backend.process.wait_for_log("writing orders has to wait").await;
    shop.backend.kill();
    assert_eq!(shop.database.number("SELECT COUNT(*) FROM tb_voucher_order").await, 1);
    assert_eq!(shop.redis.run::<u64>(&["XLEN", &stream]).await, 1);

    shop.redis.run::<()>(&["ACL", "SETUSER", "default", "+xack"]).await;
    shop.backend = shop.backend.restart().await;
    eventually("the message is claimed", async || shop.redis.run::<u64>(&["XLEN", &stream]).await == 0).await;

    shop.assert_orders_and_stock(&sale, 1, 4).await;
    assert_eq!(shop.database.number("SELECT COUNT(*) FROM levee_dead_letter").await, 0);
}

async fn a_database_that_is_away_for_ten_seconds_is_waited_for(engine: Engine) {
    let shop = Shop::open(engine).await;
    let clients = [shop.backend.client.clone()];
    let (sale, buyers) = (shop.sale(100).await, shop.buyers(1..201).await);
    let before = buy_all(&clients, &sale, &buyers[..40]).await;

    shop.database.stop().await;
    let (during, ()) = tokio::join!(buy_all(&clients, &sale, &buyers), tokio::time::sleep(Duration::from_secs(10)));
    assert_eq!(during.accepted.len(), 60);
    shop.database.restart().await;

    shop.assert_orders_and_stock(&sale, 100, 0).await;
    shop.assert_stored(&before).await;
    shop.assert_stored(&during).await;
}

#[tokio::test]
async fn a_writer_whose_database_host_vanishes_mid_statement_goes_on_with_the_next() {
    let shop = Shop::with(Engine::MariaDb, TestRedis::plain().await, NO_WRITERS).await;
    let sale = shop.sale(5).await;
    let mut url: reqwest::Url = shop.database.url().parse().unwrap();
    let link = Link::to(url.socket_addrs(|| None).unwrap()[0]).await;
    url.set_ip_host(link.address.ip()).and(url.set_port(Some(link.address.port()))).unwrap();
    let writer = BackendBuilder::new(url.as_str(), &shop.redis.toml());
    let _writer = writer.config("database_connections = 2\n[sale]\nwriters = 1").start().await;

    let lock = format!("BEGIN; SELECT * FROM levee_sale WHERE voucher_id = {} FOR UPDATE; DO SLEEP(60)", sale.id);
    let runs = async |statement: &str| {
        let running = "SELECT id FROM information_schema.processlist WHERE db = DATABASE() AND info LIKE";
        shop.database.numbers(&format!("{running} '{statement}'")).await.pop()
    };
    let blackhole_the_writer = async {
        eventually("the sale's row is locked", async || runs("DO SLEEP%").await.is_some()).await;
        shop.order(&sale, &shop.buyer(1).await).await;
        eventually("the writer waits for the row", async || runs("INSERT INTO levee_sale%").await.is_some()).await;
        link.blackhole();
        shop.database.execute(&format!("KILL {}", runs("DO SLEEP%").await.unwrap())).await;
    };
    let _ = tokio::join!(shop.database.try_execute(&lock), blackhole_the_writer);

    shop.assert_orders_and_stock(&sale, 1, 4).await;
}

async fn a_durable_redis_killed_mid_sale_loses_no_order(engine: Engine) {
    let shop = Shop::with(engine, TestRedis::durable().await, NO_WRITERS).await;
    let clients = [shop.backend.client.clone()];
    let (sale, buyers) = (shop.sale(100).await, shop.buyers(1..201).await);

    let before = buy_all_with_fault(&clients, &sale, &buyers, || shop.redis.kill()).await;
    let began = Instant::now();
    assert_eq!(sale.buy(&clients[0], &buyers[199]).await.status, 503);
    assert!(began.elapsed() < Duration::from_secs(5));
    assert_eq!(shop.backend.get("/voucher/list/1").await.data()[0]["stock"], 100);

    shop.redis.restart().await;
    let _writer = shop.another_backend().start().await;
    let after = sell_out(&clients, &sale, &buyers).await;

    shop.assert_orders_and_stock(&sale, 100, 0).await;
    shop.assert_stored(&before).await;
    shop.assert_stored(&after).await;
}

async fn after_a_flush_mid_sale_the_rest_is_sold_and_no_more(engine: Engine) {
    let shop = Shop::with(engine, TestRedis::plain().await, NO_WRITERS).await;
    let clients = [shop.backend.client.clone()];
    let (sale, buyers) = (shop.sale(100).await, shop.buyers(1..201).await);
    let writer = shop.another_backend().start().await;
    let written = buy_all(&clients, &sale, &buyers[..40]).await;
    shop.assert_orders_and_stock(&sale, 40, 60).await;
    writer.kill();
    let lost = shop.order(&sale, &buyers[40]).await;

    shop.redis.flush().await;
    let buyers = shop.buyers(1..201).await;
    let writer = shop.another_backend().start().await;

    assert_eq!(sale.state(&writer.client, &buyers[40], &lost).await, "unknown");
    assert_eq!(shop.refusal(&sale, &buyers[0]).await, "already_bought");
    shop.order(&sale, &buyers[40]).await;
    let after = sell_out(&clients, &sale, &buyers).await;
    shop.assert_orders_and_stock(&sale, 100, 0).await;
    shop.assert_stored(&written).await;
    shop.assert_stored(&after).await;
}

#[tokio::test]
async fn flushes_during_a_sale_oversell_nothing() {
    let shop = Shop::open(Engine::Sqlite).await;
    let second = shop.another_backend().start().await;
    let clients = [shop.backend.client.clone(), second.client.clone()];
    let sale = shop.sale(200).await;
    for round in 1..=3 {
        let buyers = shop.buyers(1..round * 50).await;
        let flush = async {
            let sold = async || shop.redis.run::<u64>(&["HLEN", &format!("{}:buyers", sale.key())]).await;
            eventually("orders come in", async || sold().await > (round - 1) * 50).await;
            shop.redis.flush().await;
        };
        tokio::join!(buy_all(&clients, &sale, &buyers), flush);
    }
    sale.settled().await;

    let last = sell_out(&clients, &sale, &shop.buyers(1..251).await).await;
    shop.assert_orders_and_stock(&sale, 200, 0).await;
    shop.assert_stored(&last).await;
}

#[tokio::test]
async fn a_redis_that_comes_back_with_old_data_is_corrected() {
    let shop = Shop::open(Engine::Sqlite).await;
    let (sale, buyer) = (shop.sale(5).await, shop.buyer(1).await);
    shop.redis.run::<()>(&["SAVE"]).await;
    shop.order(&sale, &buyer).await;
    sale.restock(3).await.data();
    shop.assert_orders_and_stock(&sale, 1, 7).await;

    shop.redis.restart().await;

    shop.assert_orders_and_stock(&sale, 1, 7).await;
    assert_eq!(shop.refusal(&sale, &buyer).await, "already_bought");
}

async fn a_backend_killed_in_the_middle_of_a_restock_adds_the_units_once(engine: Engine) {
    let mut shop = Shop::open(engine).await;
    let sale = shop.sale(0).await;
    let outbox_empties = async |shop: &Shop| {
        let rows = async || shop.database.number("SELECT COUNT(*) FROM levee_outbox").await;
        eventually("the outbox is empty", async || rows().await == 0).await;
    };

    // First before Redis has heard of it.
    shop.backend.kill();
    let link = Link::to(shop.redis.address()).await;
    let cut_off = Backend::builder(&shop.database, &format!("[redis]\nurl = 'redis://{}'", link.address)).start().await;
    link.cut();
    assert_eq!(Sale::existing(&cut_off.admin, "", sale.id).restock(3).await.status, 202);
    cut_off.kill();
    shop.backend = shop.backend.restart().await;
    outbox_empties(&shop).await;
    shop.assert_orders_and_stock(&sale, 0, 3).await;

    // Then between Redis and the purge.
    shop.redis.run::<()>(&["ACL", "SETUSER", "default", "-xadd"]).await;
    assert_eq!(sale.restock(4).await.status, 202);
    shop.backend.kill();
    assert_eq!(shop.redis.run::<u64>(&["HGET", &sale.key(), "stock"]).await, 7);
    shop.redis.run::<()>(&["ACL", "SETUSER", "default", "+xadd"]).await;
    shop.backend = shop.backend.restart().await;
    outbox_empties(&shop).await;
    assert_eq!(shop.redis.run::<u64>(&["HGET", &sale.key(), "stock"]).await, 7);
    shop.assert_orders_and_stock(&sale, 0, 7).await;
}

#[tokio::test]
async fn a_full_redis_admits_no_order_and_its_queued_orders_are_still_written() {
    let shop = Shop::with(Engine::Sqlite, TestRedis::plain().await, NO_WRITERS).await;
    let (sale, buyers) = (shop.sale(5).await, shop.buyers(1..3).await);
    shop.order(&sale, &buyers[0]).await;

    shop.redis.run::<()>(&["CONFIG", "SET", "maxmemory", "1"]).await;
    assert_eq!(sale.buy(&shop.backend.client, &buyers[1]).await.status, 503);
    let _writer = shop.another_backend().start().await;
    shop.assert_orders_and_stock(&sale, 1, 4).await;

    shop.redis.run::<()>(&["CONFIG", "SET", "maxmemory", "0"]).await;
    shop.order(&sale, &buyers[1]).await;
    shop.assert_orders_and_stock(&sale, 2, 3).await;
}

#[tokio::test]
async fn a_buyer_waits_only_briefly_for_a_rebuild_that_the_database_holds_up() {
    let shop = Shop::open(Engine::Sqlite).await;
    let (sale, buyer) = (shop.sale(5).await, shop.buyer(1).await);
    shop.database.execute("UPDATE levee_sale SET live = 0").await;
    shop.database.stop().await;
    shop.redis.run::<()>(&["DEL", &sale.key()]).await;
    assert_eq!(sale.buy(&shop.backend.client, &buyer).await.status, 503);
    shop.backend.process.wait_for_log("is still being rebuilt").await;
}
