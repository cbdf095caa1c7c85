//! The backend behind gateways that run the shipped configuration.

use levee_tests::backend::ADMIN_TOKEN;
use levee_tests::database::Engine;
use levee_tests::redis::TestRedis;
use levee_tests::{Gateway, RequestBuilder, eventually};
use serde_json::{Value, json};

use super::{SHIPPED_GATEWAY, Site, ids};

fn write(gateway: &Gateway, method: &str, shop: Value) -> RequestBuilder {
    gateway.request(method, "/api/shop").header("authorization", format!("Bearer {ADMIN_TOKEN}")).json(&shop)
}

async fn wait_until_cached(gateway: &Gateway, target: &str, source: &str) {
    eventually(&format!("{target} comes from {source}"), async || gateway.get(target).await.source() == source).await;
}

#[tokio::test]
async fn a_shop_comes_from_the_origin_then_memory_then_redis_and_an_absent_one_from_the_guard() {
    let site = Site::start(Engine::Sqlite).await;
    let backend = site.backend().demo().start().await;
    let gateway = site.gateway(SHIPPED_GATEWAY, &backend).start().await;

    let first = gateway.get("/api/shop/1").await;
    assert_eq!((first.cache_parameter("fwd"), first.header("levee-cache-control")), (Some("uri-miss"), None));
    wait_until_cached(&gateway, "/api/shop/1", "memory").await;
    let gateway = gateway.restart().await;
    let again = gateway.get("/api/shop/1").await;
    assert_eq!((again.source(), again.text()), ("redis", first.text()));

    let absent = gateway.get("/api/shop/404").await;
    assert_eq!((absent.source(), absent.status), ("bloom", 200));
    assert_eq!(absent.text(), backend.get("/shop/404").await.text());
    for target in ["/api/metrics", "/api/internal/ids/shops", "/metrics", "/assets/%2e%2e/metrics"] {
        assert_eq!(gateway.get(target).await.status, 404, "{target}");
    }
}

#[tokio::test]
async fn a_write_is_readable_through_every_gateway_the_moment_that_it_returns() {
    let site = Site::start(Engine::Sqlite).await;
    let (writer, reader) = tokio::join!(site.backend().start(), site.backend().start());
    let gateways = [&writer, &reader].map(|backend| site.gateway(SHIPPED_GATEWAY, backend).start());
    let gateways = futures::future::join_all(gateways).await;

    for id in 1..=5 {
        let (shop, list) = (format!("/api/shop/{id}"), format!("/api/shop/of/type?typeId={id}"));
        for gateway in &gateways {
            assert_eq!(gateway.get(&shop).await.error_code(), "shop_not_found");
            wait_until_cached(gateway, &list, "memory").await;
        }
        // Straight to a backend, so that only the purge log can tell the gateways.
        writer.admin.post("/shop").json(&json!({ "name": "old", "typeId": id, "x": 0, "y": 0 })).await.data();
        for gateway in &gateways {
            assert_eq!(gateway.get(&shop).await.data()["name"], "old");
            assert_eq!(ids(gateway.get(&list).await.data()), [id]);
        }
        write(&gateways[0], "PUT", json!({ "id": id, "name": "new" })).await.data();
        for gateway in &gateways {
            assert_eq!(gateway.get(&shop).await.data()["name"], "new");
            assert_eq!(gateway.get(&list).await.data()[0]["name"], "new");
        }
    }
}

#[tokio::test]
async fn a_gateway_on_another_redis_learns_of_a_write_from_its_answer() {
    let site = Site::start(Engine::Sqlite).await;
    let backend = site.backend().start().await;
    let elsewhere = Site { redis: TestRedis::plain().await, database: site.database };
    let gateway = elsewhere.gateway(SHIPPED_GATEWAY, &backend).start().await;
    wait_until_cached(&gateway, "/api/shop/1", "bloom").await;

    write(&gateway, "POST", json!({ "name": "old", "typeId": 1, "x": 0, "y": 0 })).await.data();
    assert_eq!(gateway.get("/api/shop/1").await.data()["name"], "old");
    wait_until_cached(&gateway, "/api/shop/1", "memory").await;
    write(&gateway, "PUT", json!({ "id": 1, "name": "new" })).await.data();
    assert_eq!(gateway.get("/api/shop/1").await.data()["name"], "new");
}

#[tokio::test]
async fn users_share_cached_shops_but_never_each_others_answers_and_stay_logged_in() {
    let site = Site::start(Engine::Sqlite).await;
    let backend = site.backend().demo().start().await;
    let tokens = [backend.log_in("13800000001").await, backend.log_in("13800000002").await];
    let gateway = site.gateway(SHIPPED_GATEWAY, &backend).start().await;
    wait_until_cached(&gateway, "/api/shop/1", "memory").await;
    let credentials = [("authorization", tokens[0].clone()), ("cookie", format!("levee_token={}", tokens[1]))];

    for (id, (token, (name, value))) in (1..).zip(tokens.iter().zip(credentials)) {
        let key = format!("login:token:{token}");
        site.redis.run::<()>(&["EXPIRE", &key, "200"]).await;
        assert_eq!(gateway.get("/api/shop/1").header(name, &value).await.source(), "memory");
        eventually("the login is extended", async || site.redis.run::<i64>(&["TTL", &key]).await > 1000).await;
        assert_eq!(gateway.get("/api/user/me").header(name, &value).await.data()["id"], id);
        assert_eq!(gateway.get("/api/user/me").await.status, 401);
    }
}
