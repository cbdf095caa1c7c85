//! The feed of order events, and webhooks.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use base64::prelude::{BASE64_STANDARD, Engine as _};
use levee_tests::{MockResponse, Origin, command, eventually, run};
use sqlx::{Connection, MySqlConnection};

use super::*;

on_both_databases!(webhooks_are_signed_and_retried_and_survive_their_backend);

const KEY: &str = "a key of at least twenty-four bytes";

#[tokio::test]
async fn the_feed_misses_no_event_whose_id_commits_late() {
    let shop = Shop::open(Engine::MariaDb).await;
    let (sale, buyers) = (shop.sale(5).await, shop.buyers(1..3).await);
    let orders = [shop.order(&sale, &buyers[0]).await, shop.order(&sale, &buyers[1]).await];
    sale.settled().await;
    let mut last = json!(0);
    let mut read = async || {
        let page = shop.backend.admin.get(&format!("/internal/order-events?after={last}")).await.data();
        let events = page.as_array().unwrap();
        last = events.last().map_or(last.clone(), |event| event["seq"].clone());
        json!(Vec::from_iter(events.iter().map(|event| json!([event["orderId"], event["status"], event["reference"]]))))
    };
    assert_eq!(read().await.as_array().unwrap().len(), 2);

    // This lock holds the first payment after it has inserted its event, when it comes to store its key.
    let mut holder = MySqlConnection::connect(&shop.database.url()).await.unwrap();
    sqlx::raw_sql("BEGIN; SELECT * FROM levee_idempotency FOR UPDATE").execute(&mut holder).await.unwrap();
    let slow = shop.pay(&orders[0], "slow").header("idempotency-key", "k").spawn();
    let waiting = "SELECT COUNT(*) FROM information_schema.processlist WHERE db = DATABASE() AND info LIKE 'INSERT INTO levee_idem%'";
    eventually("the payment waits", async || shop.database.number(waiting).await == 1).await;
    shop.pay(&orders[1], "quick").await.data();
    assert_eq!(read().await, json!([[orders[1], "paid", "quick"]]));
    holder.close().await.unwrap();
    slow.await.data();
    assert_eq!([read().await, read().await], [json!([[orders[0], "paid", "slow"]]), json!([])]);
    assert_eq!(shop.database.numbers("SELECT id FROM levee_order_event WHERE status = 2 ORDER BY seq").await, [4, 3]);
}

async fn webhooks_are_signed_and_retried_and_survive_their_backend(engine: Engine) {
    let shop = Shop::open(engine).await;
    let (sale, buyers, is_up) = (shop.sale(5).await, shop.buyers(1..3).await, Arc::new(AtomicBool::new(false)));
    shop.stored(&buyers[0], &shop.order(&sale, &buyers[0]).await).await;
    let answers = is_up.clone();
    let receiver = Origin::start(move |_| MockResponse::status(if answers.load(Relaxed) { 204 } else { 500 })).await;
    let config = format!(
        "[webhooks.erp]\nurl = '{}/hook?key=hush'\nsecret = 'whsec_{}'",
        receiver.url(),
        BASE64_STANDARD.encode(KEY)
    );
    let first = shop.another_backend().config(&config).start().await;

    let order = shop.order(&sale, &buyers[1]).await;
    shop.pay(&order, "pi").await.data();
    shop.step(&order, "refund").await.data();
    eventually("it is retried", async || receiver.total() >= 2).await;
    assert!(
        first.admin.get("/internal/stats").await.text().contains("webhook") && !first.process.logs().contains("hush")
    );
    first.kill();
    is_up.store(true, Relaxed);
    let _second = shop.another_backend().config(&config).start().await;
    eventually("the last arrives", async || String::from_utf8_lossy(&receiver.last().body).contains("order.refunded"))
        .await;

    let mut seen = Vec::new();
    for request in receiver.received() {
        let [id, time, signature] =
            ["id", "timestamp", "signature"].map(|name| request.header(&format!("webhook-{name}")).unwrap());
        let (body, file) = (String::from_utf8_lossy(&request.body), tempfile::NamedTempFile::new().unwrap());
        std::fs::write(&file, format!("{id}.{time}.{body}")).unwrap();
        let mut openssl = command("sh");
        openssl.args(["-c", r#"openssl dgst -sha256 -hmac "$0" -binary "$1" | openssl base64"#, KEY]).arg(file.path());
        assert_eq!(signature, format!("v1,{}", run(openssl).await.stdout.trim()));
        let event: Value = serde_json::from_str(&body).unwrap();
        assert_eq!(event["data"]["orderId"], order, "an event from before the webhook was added is not sent");
        seen.push((id.to_owned(), event["type"].as_str().unwrap().to_owned()));
    }
    seen.dedup();
    assert_eq!(Vec::from_iter(seen.iter().map(|(_, kind)| kind)), ["order.unpaid", "order.paid", "order.refunded"]);
}
