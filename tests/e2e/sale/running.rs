//! What an administrator does to a running sale, and how those writes are guarded.

use futures::future::join_all;
use levee_tests::{Visitor, eventually};

use super::*;

on_both_databases!(
    no_order_is_accepted_after_a_pause_and_none_before_it_is_lost,
    a_sale_is_edited_reduced_and_ended,
    a_write_under_one_key_takes_effect_once,
    orders_are_found_by_their_buyer_and_exported_as_text,
);

impl Shop {
    fn control(&self, sale: &Sale, action: &str) -> RequestBuilder {
        self.backend.admin.post(&format!("/voucher/seckill/{}/{action}", sale.id))
    }

    async fn listed(&self) -> Value {
        self.backend.get("/voucher/list/1").await.data()[0].take()
    }
}

async fn no_order_is_accepted_after_a_pause_and_none_before_it_is_lost(engine: Engine) {
    let shop = Shop::with(engine, TestRedis::plain().await, NO_WRITERS).await;
    let other = shop.another_backend().config(NO_WRITERS).start().await;
    let (sale, buyers) = (shop.sale_with(1000, json!({ "queue": true })).await, shop.buyers(1..400).await);
    let clients = [shop.backend.client.clone(), other.client.clone()];
    let pause = async {
        eventually("orders are queued", async || sale.audit().await["redis"]["queued"].as_u64() > Some(0)).await;
        shop.control(&sale, "pause").await.data();
        shop.database.number("SELECT COUNT(*) FROM tb_voucher_order").await
    };
    let (results, stored) = tokio::join!(buy_all(&clients, &sale, &buyers[1..]), pause);
    assert_eq!(results.accepted.len() as i64, stored);
    shop.assert_stored(&results).await;

    assert_eq!(sale.buy(&other.client, &buyers[0]).await.error_code(), "paused");
    assert_eq!(shop.listed().await["paused"], true);
    assert_eq!(shop.backend.admin.get("/internal/rooms").await.json()["rooms"][0]["state"], "paused");
    // Nothing but a resume opens it.
    sale.restock(1).await.data();
    shop.redis.flush().await;
    let buyer = shop.buyer(1).await;
    assert_eq!(shop.refusal(&sale, &buyer).await, "paused");
    shop.control(&sale, "resume").await.data();
    sale.buy(&other.client, &buyer).await.data();
    assert_eq!(shop.listed().await["paused"], Value::Null);
}

async fn a_sale_is_edited_reduced_and_ended(engine: Engine) {
    let shop = Shop::with(engine, TestRedis::plain().await, NO_WRITERS).await;
    let (sale, buyers) = (shop.sale(3).await, shop.buyers(1..4).await);
    let edit = |fields: Value| shop.backend.admin.request("PUT", "/voucher/1").json(&fields);
    let order = shop.order(&sale, &buyers[0]).await;
    let remove = |units: u8| shop.control(&sale, "stock").json(&json!({ "remove": units }));
    assert_eq!(remove(3).await.error_code(), "not_enough_stock");
    for mistake in [
        json!({}),
        json!({ "stock": 1 }),
        json!({ "endTime": "2021-01-01 00:00" }),
        json!({ "shopId": 9 }),
        json!({ "payUrl": "javascript:1" }),
    ] {
        assert_eq!(edit(mistake.clone()).await.status, 400, "{mistake}");
    }
    shop.order(&sale, &buyers[1]).await;
    remove(1).await.data();
    assert_eq!(shop.refusal(&sale, &buyers[2]).await, "sold_out");
    assert_eq!(sale.settled().await["units"]["total"], 2);

    edit(json!({ "title": "Later", "beginTime": "2036-01-01 00:00", "captcha": true })).await.data();
    assert_eq!(
        (shop.refusal(&sale, &buyers[2]).await, &shop.listed().await["title"]),
        ("not_started".into(), &json!("Later"))
    );
    let captcha = shop.backend.get("/voucher-order/captcha/1").header("authorization", &buyers[2].token).await;
    assert_eq!(captcha.error_code(), "not_started");

    shop.control(&sale, "end").await.data();
    assert_eq!([shop.refusal(&sale, &buyers[2]).await, shop.control(&sale, "resume").await.error_code()], ["ended"; 2]);
    shop.pay(&order, "pi").await.data();
    assert_eq!(shop.backend.admin.get("/internal/vouchers?shopId=1").await.data()[0]["stock"], 0);
    assert_eq!(shop.backend.admin.post("/voucher/seckill/9/pause").await.error_code(), "voucher_not_found");
}

async fn a_write_under_one_key_takes_effect_once(engine: Engine) {
    let shop = Shop::open(engine).await;
    let (other, sale) = (shop.another_backend().start().await, shop.sale(1).await);
    let restock = |backend: &Backend, add: u8| {
        backend.admin.post("/voucher/seckill/1/stock").header("idempotency-key", "k").json(&json!({ "add": add }))
    };
    let responses =
        join_all([&shop.backend, &other].repeat(4).into_iter().map(|backend| restock(backend, 5).spawn())).await;
    assert_eq!(
        responses.iter().filter(|it| it.data().is_null() && it.header("idempotent-replayed").is_none()).count(),
        1
    );
    assert_eq!((restock(&other, 6).await.status, sale.settled().await["redis"]["stock"].take()), (422, json!(6)));
    assert_eq!(restock(&other, 5).header("authorization", "Bearer wrong").await.status, 401);

    let order = shop.order(&sale, &shop.buyer(1).await).await;
    shop.pay(&order, "pi").await.data();
    let refund = || shop.step(&order, "refund").header("idempotency-key", "r");
    let create =
        || shop.backend.admin.post("/voucher/seckill").header("idempotency-key", "c").json(&Sale::fields(1, 1));
    let reduce = || shop.control(&sale, "stock").header("idempotency-key", "m").json(&json!({ "remove": 2 }));
    for write in [&refund as &dyn Fn() -> RequestBuilder, &create, &reduce] {
        assert_eq!(write().await.data(), write().await.data());
    }
    assert_eq!(shop.database.numbers("SELECT stock FROM tb_seckill_voucher ORDER BY voucher_id").await, [4, 1]);
    shop.backend.process.wait_for_log(r#"path="/voucher/seckill/1/stock" status=200 body={"remove":2}"#).await;
}

#[tokio::test]
async fn a_read_only_token_changes_nothing_and_guessing_is_slowed_down() {
    let shop = Shop::open(Engine::Sqlite).await;
    let (sale, backend) = (shop.sale(1).await, shop.another_backend().env("LEVEE_READ_TOKEN", "reader").start().await);
    let reader = backend.client.clone().with_header("authorization", "Bearer reader");
    assert_eq!(reader.get("/internal/vouchers").await.data()[0]["id"], sale.id);
    for target in ["/voucher/seckill/1/pause", "/internal/logins", "/voucher-order/1/cancel", "/shop"] {
        assert_eq!(reader.post(target).await.status, 403, "{target}");
    }

    backend.process.wait_for_log("status=403").await;

    // No route that does not count guesses tells an operator's token from a wrong one.
    let log_out =
        |token: &str| backend.post("/user/logout").header("authorization", token).header("idempotency-key", "");
    assert_eq!([log_out("Bearer reader").await.status, log_out("Bearer wrong").await.status], [401, 401]);
    for expired in 0..25 {
        backend.post("/voucher-order/1/cancel").header("authorization", format!("{expired:032x}")).await;
    }
    for (query, status) in [("orders?id=", 400), ("users?phone=", 400), ("orders.csv?phone=077", 400), ("orders", 200)]
    {
        assert_eq!(reader.get(&format!("/internal/{query}")).await.status, status, "{query}");
    }

    let guesser = Visitor::client(&backend.client, 1);
    let try_token = async |token: &str| {
        guesser.get("/internal/orders").header("authorization", format!("Bearer {token}")).await.status
    };
    for _ in 0..30 {
        assert_eq!(try_token("outdated").await, 401);
    }
    assert_eq!(try_token("reader").await, 200);
    for guess in 0..20 {
        try_token(&guess.to_string()).await;
    }
    assert_eq!(
        [try_token("another").await, try_token("reader").await, reader.get("/internal/orders").await.status],
        [429, 429, 200]
    );
}

async fn orders_are_found_by_their_buyer_and_exported_as_text(engine: Engine) {
    let shop = Shop::with(engine, TestRedis::plain().await, "login.log_codes = true").await;
    let (sale, admin) = (shop.sale_with(2000, json!({ "title": "a,\"b\";=1+1" })).await, &shop.backend.admin);
    let login = json!({ "externalId": "@crm", "nickName": "=cmd|'/c calc'!A1" });
    let tokens = [
        shop.backend.log_in("+14155550100").await,
        admin.post("/internal/logins").json(&login).await.data().as_str().unwrap().into(),
    ];
    let mut orders = Vec::new();
    for token in tokens {
        orders.push(shop.order(&sale, &Buyer { id: 0, token }).await);
    }
    shop.pay(&orders[1], "-2").await.data();
    buy_all(std::slice::from_ref(&shop.backend.client), &sale, &shop.buyers(10..1010).await).await;
    sale.settled().await;

    let find = async |query: &str| {
        let found = admin.get(&format!("/internal/orders?{query}")).await.data();
        Vec::from_iter(found.as_array().unwrap().iter().map(|order| order["id"].as_str().unwrap().to_owned()))
    };
    for (query, nth) in [
        ("phone=+14155550100", 0),
        ("userId=1", 0),
        ("externalId=@crm", 1),
        ("status=paid&voucherId=1", 1),
        (&format!("id={}", orders[1]), 1),
    ] {
        assert_eq!(find(query).await, [orders[nth].clone()], "{query}");
    }
    assert_eq!((find("phone=14155550100").await.len(), find("").await.len()), (0, 100));
    assert_eq!(find(&format!("before={}", orders[1])).await, orders[..1]);
    assert_eq!(admin.get("/internal/orders?user=1").await.status, 400);

    let file = admin.get("/internal/orders.csv").await;
    let lines = Vec::from_iter(file.text().split_terminator("\r\n"));
    assert!(
        lines.len() == 1003 && lines[0].starts_with("\u{feff}id,status,") && lines[1].contains(",'+14155550100,"),
        "{:?}",
        &lines[..3]
    );
    let expected =
        format!(r#"{},paid,1,"a,""b"";'=1+1",1,The shop,2,'=cmd|'/c calc'!A1,,'@crm,100,CNY,'-2,"#, orders[1]);
    assert!(lines[2].starts_with(&expected), "{}", lines[2]);
}
