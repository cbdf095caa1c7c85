//! Sales with RabbitMQ as the order queue. It is slow to start, so the scenarios share one test.

use levee_tests::{Signal, eventually, rabbitmq::RabbitMq, run};

use super::*;

#[tokio::test]
async fn orders_pass_through_rabbitmq_and_survive_its_faults() {
    let rabbitmq = RabbitMq::start().await;
    let config = format!("[sale]\namqp = '{}'", rabbitmq.url());
    let shop = Shop::with(Engine::MariaDb, TestRedis::plain().await, &config).await;
    let second = shop.another_backend().args(&["--amqp", &rabbitmq.url()]).start().await;
    let clients = [shop.backend.client.clone(), second.client.clone()];
    let buyers = shop.buyers(1..201).await;
    let in_stream =
        async |redis: &TestRedis, sale: &Sale| redis.run::<u64>(&["XLEN", &format!("{}:orders", sale.key())]).await;

    // Many buyers, with a malformed message among its orders.
    let sale = shop.sale(100).await;
    shop.redis.run::<()>(&["XADD", &format!("{}:orders", sale.key()), "*", "order", "nonsense"]).await;
    let results = buy_all(&clients, &sale, &buyers).await;
    shop.assert_orders_and_stock(&sale, 100, 0).await;
    shop.assert_stored(&results).await;

    // Orders that wait in RabbitMQ for the database.
    let (sale, later) = (shop.sale(100).await, shop.sale(10).await);
    shop.database.stop().await;
    let held = buy_all(&clients, &sale, &buyers).await;
    eventually("the orders have left Redis", async || in_stream(&shop.redis, &sale).await == 0).await;
    rabbitmq.kill();

    // Admission goes on without it.
    let waiting = buy_all(&clients, &later, &buyers[..20]).await;
    assert_eq!((held.accepted.len(), waiting.accepted.len(), in_stream(&shop.redis, &later).await), (100, 10, 10));
    shop.backend.process.signal(Signal::SIGSTOP);
    second.kill();
    tokio::join!(rabbitmq.restart(), shop.database.restart());
    assert!(rabbitmq.waiting("levee:orders").await >= 100);
    shop.backend.process.signal(Signal::SIGCONT);

    shop.assert_orders_and_stock(&sale, 100, 0).await;
    shop.assert_orders_and_stock(&later, 10, 0).await;
    shop.assert_stored(&held).await;
    shop.assert_stored(&waiting).await;
    assert_eq!(shop.database.texts("SELECT reason FROM levee_dead_letter").await, ["malformed"]);
    eventually("the queue is empty", async || rabbitmq.waiting("levee:orders").await == 0).await;

    // A memory alarm stops the publishers, and the consumers go on.
    let (sale, later) = (shop.sale(20).await, shop.sale(10).await);
    shop.database.stop().await;
    buy_all(&clients[..1], &sale, &buyers[..20]).await;
    eventually("the orders have left Redis", async || in_stream(&shop.redis, &sale).await == 0).await;
    rabbitmq.set_memory_alarm(true).await;
    let logged = shop.backend.process.logs().len();
    buy_all(&clients[..1], &later, &buyers[..10]).await;
    let new_logs = || shop.backend.process.logs().split_off(logged);
    eventually("a publisher gives up", async || new_logs().contains("RabbitMQ confirms nothing")).await;
    shop.database.restart().await;
    eventually("a consumer goes on", async || new_logs().contains("writing orders works again")).await;
    shop.assert_orders_and_stock(&sale, 20, 0).await;
    rabbitmq.set_memory_alarm(false).await;
    shop.assert_orders_and_stock(&later, 10, 0).await;
}

#[tokio::test]
async fn a_bad_amqp_url_is_refused_without_showing_its_password() {
    let builder = BackendBuilder::new("sqlite://levee.db", "").args(&["--amqp", "http://levee:hunter2@127.0.0.1"]);
    let ended = run(builder.command()).await;
    assert_eq!(ended.code, Some(1));
    assert!(ended.stderr.contains("sale.amqp: must look like") && !ended.stderr.contains("hunter2"), "{ended:?}");
}
