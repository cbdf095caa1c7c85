//! `config/levee.toml` in front of the real backend.

use levee_tests::backend::{ADMIN_TOKEN, Backend};
use levee_tests::database::{Database, Engine};
use levee_tests::redis::TestRedis;
use levee_tests::{Gateway, GatewayBuilder, eventually};
use serde_json::json;

use super::get_verbatim;

struct Stack {
    gateway: Gateway,
    backend: Backend,
    redis: TestRedis,
    _database: Database,
}

async fn stack() -> Stack {
    let (redis, database) = (TestRedis::plain().await, Database::start(Engine::Sqlite).await);
    let backend = Backend::builder(&database, &redis.toml()).demo().start().await;
    let shipped = include_str!("../../../config/levee.toml").replace("127.0.0.1:8081", &backend.address.to_string());
    let gateway = GatewayBuilder::config(&shipped).args(&["--redis", &redis.url()]).token(ADMIN_TOKEN).start().await;
    Stack { gateway, backend, redis, _database: database }
}

#[tokio::test]
async fn a_shop_comes_from_the_backend_then_memory_then_redis() {
    let stack = stack().await;
    assert_eq!(stack.gateway.get("/api/shop/1").await.cache_parameter("fwd"), Some("uri-miss"));
    let reload =
        stack.gateway.get("/api/shop/1").header("cache-control", "no-cache").header("authorization", "old").await;
    assert_eq!((reload.source(), &reload.data()["id"]), ("memory", &json!(1)));
    assert!(stack.gateway.get("/").await.text().contains("/assets/"));
    let gateway = stack.gateway.restart().await;
    assert_eq!(gateway.get("/api/shop/1").await.source(), "redis");
}

#[tokio::test]
async fn the_guards_refuse_as_the_backend_would_and_know_a_new_shop_at_once() {
    let Stack { gateway, backend, .. } = &stack().await;
    let token = backend.log_in("13800000001").await;
    for (method, path) in
        [("GET", "/shop/999"), ("POST", "/voucher-order/seckill/999"), ("POST", "/voucher-order/seckill/999/0123")]
    {
        let refusal = gateway.request(method, &format!("/api{path}")).header("authorization", &token).await;
        let own = backend.client.request(method, path).header("authorization", &token).await;
        assert_eq!((refusal.source(), refusal.status, refusal.json()), ("bloom", own.status, own.json()), "{path}");
    }
    let id = backend.create_shop("New").await;
    assert_eq!(gateway.get(&format!("/api/shop/{id}")).await.data()["name"], "New");
}

#[tokio::test]
async fn no_path_leads_to_what_the_backend_serves_to_operators() {
    let Stack { gateway, backend, .. } = &stack().await;
    let admin = format!("Authorization: Bearer {ADMIN_TOKEN}\r\n");
    let prefixes = "/ // /api/ /api// //api/ /api/./ /api/../ /api/api/ /%61pi/ /api%2f /api/shop/../ /api/shop/..%2f \
        /api/user/%2e%2e/ /assets/../ /assets/..%2f /assets/%2e%2e/ /api/voucher-order/seckill/1/../../../ \
        http://levee.test/ http://levee.test/api/";
    let suffixes = ["", "/", "?x", "#x", ";x", "/.", "%20", "/../../../..", "/../../../../api/time", "#/../../../x"];
    for path in ["metrics", "internal/stats", "internal/ids/shops"] {
        let secret = backend.admin.get(&format!("/{path}")).await;
        assert_eq!(secret.status, 200);
        let escaped = format!("%{:x}{}", path.as_bytes()[0], &path[1..]);
        for prefix in prefixes.split(' ') {
            for target in
                suffixes.map(|suffix| format!("{prefix}{path}{suffix}")).iter().chain([&format!("{prefix}{escaped}")])
            {
                let response = get_verbatim(gateway, target, &admin).await;
                assert!(
                    response.status >= 400 || !response.body.starts_with(&secret.body[..30]),
                    "{target}: {response:?}"
                );
            }
        }
    }
}

#[tokio::test]
async fn a_user_who_reads_only_cached_pages_stays_logged_in() {
    let Stack { gateway, backend, redis, .. } = &stack().await;
    gateway.get("/api/shop/1").await;
    for (phone, header, before) in [("13800000001", "authorization", ""), ("13800000002", "cookie", "levee_token=")] {
        let token = backend.log_in(phone).await;
        let key = format!("login:token:{token}");
        redis.run::<()>(&["EXPIRE", &key, "300"]).await;
        assert_eq!(gateway.get("/api/shop/1").header(header, format!("{before}{token}")).await.source(), "memory");
        eventually("the login is extended", async || redis.run::<i64>(&["TTL", &key]).await > 300).await;
    }
}
