//! Defences against bots: the limit on attempts, the captcha and the private path.

use serde_json::json;

use super::*;

#[tokio::test]
async fn a_user_who_hammers_a_sale_before_it_opens_is_limited_on_every_backend() {
    let config = "[sale]\nattempts = 3\nattempt_window = '1h'";
    let shop = Shop::with(Engine::Sqlite, TestRedis::plain().await, config).await;
    let second = shop.another_backend().config(config).start().await;
    let mut fields = Sale::fields(1, 5);
    fields["beginTime"] = json!("2036-01-01T00:00:00");
    let (sale, buyer) = (Sale::create(&shop.backend.admin, "", &fields).await, shop.buyer(1).await);

    for _ in 0..3 {
        assert_eq!(shop.refusal(&sale, &buyer).await, "not_started");
    }
    let limited = sale.buy(&second.client, &buyer).await;

    assert_eq!((limited.status, limited.error_code().as_str()), (429, "too_many_attempts"));
    assert!(limited.header("retry-after").unwrap().parse::<u32>().unwrap() > 3000);
    assert_eq!(shop.refusal(&sale, &shop.buyer(2).await).await, "not_started");
}

#[tokio::test]
async fn a_captcha_earns_one_user_a_path_to_one_sale() {
    let shop = Shop::open(Engine::Sqlite).await;
    let mut fields = Sale::fields(1, 5);
    fields["captcha"] = json!(true);
    let admin = &shop.backend.admin;
    let (sale, other_sale) = (Sale::create(admin, "", &fields).await, Sale::create(admin, "", &fields).await);
    let (buyer, other) = (shop.buyer(1).await, shop.buyer(2).await);
    let client = shop.backend.client.clone().with_header("authorization", &buyer.token);
    let key = |name: &str| format!("{}:{name}:1", sale.key());
    let pose = async || {
        let picture = client.get("/voucher-order/captcha/1").await.data();
        assert!(picture.as_str().unwrap().starts_with("data:image/png;base64,iVBORw0KGgo"));
        assert!((200..=300).contains(&shop.redis.run::<i64>(&["TTL", &key("captcha")]).await));
        shop.redis.run::<String>(&["GET", &key("captcha")]).await
    };
    let solve = async |answer: &str| client.post("/voucher-order/path/1").json(&json!({ "answer": answer })).await;
    assert_eq!(shop.refusal(&sale, &buyer).await, "captcha_required");
    assert_eq!(solve("").await.error_code(), "bad_captcha");
    assert_eq!(client.get("/voucher-order/captcha/9").await.error_code(), "voucher_not_found");

    let digits = pose().await;
    assert_eq!(solve("wrong").await.error_code(), "bad_captcha");
    assert_eq!(solve(&digits).await.error_code(), "bad_captcha", "a captcha has one try");
    let path = solve(&pose().await).await.data();
    assert!((1..=60).contains(&shop.redis.run::<i64>(&["TTL", &key("path")]).await));

    let by_path = |sale: &Sale| client.post(&format!("/voucher-order/seckill/{}/{}", sale.id, path.as_str().unwrap()));
    assert_eq!(by_path(&sale).header("authorization", &other.token).await.error_code(), "captcha_required");
    assert_eq!(by_path(&other_sale).await.error_code(), "captcha_required");
    assert_eq!(client.post("/voucher-order/seckill/1/guess").await.error_code(), "captcha_required");
    assert_eq!(shop.refusal(&sale, &buyer).await, "captcha_required");
    assert!(by_path(&sale).await.data().is_string());
    shop.assert_orders_and_stock(&sale, 1, 4).await;
}
