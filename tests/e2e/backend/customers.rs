//! Customers anywhere: their numbers, their languages, and the end of their logins.

use levee_tests::database::Engine;
use levee_tests::sale::log_in;
use levee_tests::{Client, eventually};
use serde_json::{Value, json};

use super::{SHIPPED_GATEWAY, Site};

on_both_databases!(a_customer_has_one_account_however_they_are_named, a_login_ends_when_its_user_is_banned_or_deleted);

async fn me(client: &Client, token: &str) -> Value {
    client.get("/user/me").header("authorization", token).await.json()["data"]["id"].take()
}

async fn a_customer_has_one_account_however_they_are_named(engine: Engine) {
    let site = Site::start(engine).await;
    let backend = site.backend().config("[login]\nlog_codes = true\ncountry_codes = [86, 44]").start().await;
    for (user, (stored, typed)) in
        [("13800000001", "+86 138 0000 0001"), ("+447700900123", "0044 (0)7700-900123")].into_iter().enumerate()
    {
        let token = backend.log_in(stored).await;
        let password = json!({ "password": "long enough" });
        backend.client.request("PUT", "/user/password").header("authorization", &token).json(&password).await.data();
        let again =
            backend.post("/user/login").json(&json!({ "phone": typed, "password": "long enough" })).await.data();
        assert_eq!(me(&backend.client, again.as_str().unwrap()).await, user + 1);
    }
    assert_eq!(backend.post("/user/code?phone=%2B14155550100").await.error_code(), "country_not_served");

    let external = async |id: &str| {
        let token = backend.admin.post("/internal/logins").json(&json!({ "externalId": id })).await.data();
        me(&backend.client, token.as_str().unwrap()).await
    };
    let (one, same) = tokio::join!(external("Ann"), external("Ann"));
    assert!(one == same && one != external("ann").await && external("13800000001").await != 1);
    site.database.execute(&format!("DELETE FROM tb_user WHERE id = {one}")).await;
    assert!(external("Ann").await.as_u64() > one.as_u64());
    assert_eq!(backend.post("/internal/logins").json(&json!({ "externalId": "Ann" })).await.status, 401);
    let found = backend.admin.get("/internal/users?phone=%2B447700900123").await.data();
    assert_eq!((&found[0]["userId"], &found[0]["phone"]), (&json!(2), &json!("+447700900123")));
}

async fn a_login_ends_when_its_user_is_banned_or_deleted(engine: Engine) {
    let site = Site::start(engine).await;
    let (backend, other) = tokio::join!(site.backend().start(), site.backend().start());
    let external = |id: &str| backend.admin.post("/internal/logins").json(&json!({ "externalId": id }));
    let mut tokens = Vec::new();
    for id in ["banned", "deleted", "kept"] {
        tokens.push(external(id).await.data().as_str().unwrap().to_owned());
    }
    let from_hmdp = log_in(&site.redis.client(), 1..2).await.remove(0).token;

    backend.admin.post("/internal/users/1/ban").await.data();
    assert_eq!(
        (me(&other.client, &tokens[0]).await, external("banned").await.error_code()),
        (Value::Null, "banned".into())
    );
    eventually("hmdp's token ends too", async || me(&other.client, &from_hmdp).await.is_null()).await;
    assert_eq!(backend.admin.get("/internal/users?banned=true").await.data().as_array().unwrap().len(), 1);
    backend.admin.post("/internal/users/1/unban").await.data();
    assert_eq!(me(&backend.client, external("banned").await.data().as_str().unwrap()).await, 1);
    assert_eq!(backend.admin.post("/internal/users/9/ban").await.error_code(), "user_not_found");

    site.database.execute("DELETE FROM tb_user WHERE id = 2").await;
    eventually("the login ends", async || me(&other.client, &tokens[1]).await.is_null()).await;
    assert_eq!(me(&other.client, &tokens[2]).await, 3);
}

#[tokio::test]
async fn a_refusal_is_in_the_client_s_language_wherever_it_comes_from() {
    let site = Site::start(Engine::Sqlite).await;
    let backend = site.backend().demo().start().await;
    let gateway = site.gateway(SHIPPED_GATEWAY, &backend).start().await;
    let buyer = log_in(&site.redis.client(), 1..2).await.remove(0);
    backend.admin.post("/voucher/seckill/1/stock").json(&json!({ "remove": 100 })).await.data();
    site.database.execute("DELETE FROM tb_shop WHERE id = 2").await;
    for (method, target, english, chinese) in [
        ("POST", "/voucher-order/seckill/1", "Sold out.", "库存不足"),
        ("POST", "/voucher-order/seckill/404", "There is no such voucher.", "优惠券不存在"),
        ("GET", "/shop/404", "There is no such shop.", "店铺不存在"),
        ("GET", "/shop/2", "There is no such shop.", "店铺不存在"),
    ] {
        for (language, expected) in
            [("en-GB,zh;q=0.5", english), ("zh-CN,en;q=0.5", chinese), ("de", chinese)].repeat(2)
        {
            for request in [gateway.request(method, &format!("/api{target}")), backend.client.request(method, target)] {
                let response = request.header("authorization", &buyer.token).header("accept-language", language).await;
                assert_eq!(response.json()["errorMsg"], expected, "{target} in {language}");
            }
        }
    }
}
