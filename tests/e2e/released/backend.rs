//! The database and the Redis keys that a released backend left when it crashed during a sale.

use levee_tests::backend::{Backend, BackendBuilder};
use levee_tests::database::{Database, Engine};
use levee_tests::redis::TestRedis;
use levee_tests::sale::{Buyer, Sale};
use levee_tests::{Client, eventually};
use serde_json::{Value, json};

use super::site::Site;
use super::{load_redis, read_fixture, redis_table};

const PASSWORD: &str = "test-password";

/// The released database, and a Redis that starts empty.
struct Stores {
    database: Database,
    redis: TestRedis,
    folder: &'static str,
}

impl Stores {
    async fn load(engine: Engine) -> Self {
        let folder = if engine == Engine::Sqlite { "sqlite" } else { "mariadb" };
        let stores = Self { database: Database::start(engine).await, redis: TestRedis::plain().await, folder };
        stores.database.execute(&stores.read("database.sql")).await;
        stores
    }

    async fn load_with_redis(engine: Engine) -> Self {
        let stores = Self::load(engine).await;
        load_redis(&stores.redis, &format!("{}/state.redis", stores.folder));
        stores
    }

    fn read(&self, name: &str) -> String {
        read_fixture(&format!("{}/{name}", self.folder))
    }

    fn backend(&self) -> BackendBuilder {
        Backend::builder(&self.database, &redis_table(&self.redis)).config("time_zone = \"Asia/Shanghai\"")
    }

    async fn wait_for_empty_outbox(&self) {
        let is_empty = async || self.database.number("SELECT COUNT(*) FROM levee_outbox").await == 0;
        eventually("the outbox is relayed", is_empty).await;
    }
}

/// A user with the login that `state.redis` holds.
fn buyer(id: u64) -> Buyer {
    Buyer { id, token: format!("{id:032}") }
}

async fn log_in_by_password(backend: &Backend) -> Client {
    let token = backend.post("/user/login").json(&json!({ "phone": "13800000001", "password": PASSWORD })).await.data();
    backend.client.clone().with_header("authorization", token.as_str().unwrap())
}

/// Like `==`, except that objects in `current` may have gained fields.
fn includes(current: &Value, released: &Value) -> bool {
    match (current, released) {
        (Value::Object(_), Value::Object(fields)) => fields.iter().all(|(name, old)| includes(&current[name], old)),
        (Value::Array(new), Value::Array(old)) => {
            new.len() == old.len() && new.iter().zip(old).all(|(new, old)| includes(new, old))
        }
        // Versions of SQLite differ in the last digit when they parse a decimal.
        (Value::Number(new), Value::Number(old)) if old.is_f64() => {
            new.as_f64().zip(old.as_f64()).is_some_and(|(new, old)| (new - old).abs() < 1e-9)
        }
        _ => current == released,
    }
}

#[track_caller]
fn assert_includes(what: &str, current: &Value, released: &Value) {
    assert!(includes(current, released), "{what} is {current:#}, and should include {released:#}");
}

async fn the_database_reads_as_it_did_in_the_release(engine: Engine) {
    let stores = Stores::load(engine).await;
    let backend = stores.backend().start().await;
    stores.wait_for_empty_outbox().await;
    for sale in [1, 2] {
        Sale::existing(&backend.admin, "", sale).settled().await;
    }

    let user = log_in_by_password(&backend).await;
    let responses: Value = stores.read("responses.json").parse().unwrap();
    for (caller, client) in [("user", &user), ("admin", &backend.admin)] {
        for (path, released) in responses[caller].as_object().unwrap() {
            assert_includes(path, &client.get(path).await.data(), released);
        }
    }
    assert_eq!(user.post("/voucher-order/seckill/1").await.error_code(), "already_bought");
    assert_eq!(user.post("/voucher-order/seckill/2").await.error_code(), "captcha_required");
    assert_eq!(backend.create_shop("New").await, 4);
}

/// The rows are for a change to shop 2, the new shop 3 and a restock. An unreadable row would purge every page.
async fn outbox_rows_purge_exactly_what_they_name(engine: Engine) {
    let stores = Stores::load(engine).await;
    let mut site = Site::start(&stores.redis).await;
    site.refetched_pages().await;
    site.assert_guard_knows_shop_3(false).await;

    let _backend = stores.backend().start().await;
    stores.wait_for_empty_outbox().await;
    site.assert_purged(&["/shop/2", "/shop/of/type"]).await;
    site.assert_guard_knows_shop_3(true).await;
}

async fn a_login_works_until_its_user_sets_a_password_elsewhere(engine: Engine) {
    let stores = Stores::load_with_redis(engine).await;
    let backend = stores.backend().start().await;
    let me = || backend.get("/user/me").header("authorization", buyer(1).token);
    let responses: Value = stores.read("responses.json").parse().unwrap();
    assert_includes("the user", &me().await.data(), &responses["user"]["/user/me"]);

    let elsewhere = log_in_by_password(&backend).await;
    elsewhere.request("PUT", "/user/password").json(&json!({ "password": "another-test-password" })).await.data();
    assert_eq!(me().await.status, 401);
}

/// Users 1 to 5 have an order each. 3 is stored but not acknowledged, 4 was taken by a writer, and 5 is unread.
async fn queued_orders_are_stored_exactly_once(engine: Engine) {
    let stores = Stores::load_with_redis(engine).await;
    let order_ids: Vec<String> = stores.read("order-ids.txt").lines().map(str::to_owned).collect();
    let assert_orders = async |backend: &Backend, states: [&str; 5]| {
        let sale = Sale::existing(&backend.admin, "", 1);
        for (user, (order, state)) in (1..).map(buyer).zip(order_ids.iter().zip(states)) {
            assert_eq!(sale.state(&backend.client, &user, order).await, state, "{user:?}");
            assert_eq!(sale.buy(&backend.client, &user).await.error_code(), "already_bought", "{user:?}");
        }
    };

    let without_writers = stores.backend().config("sale.writers = 0").start().await;
    assert_orders(&without_writers, ["created", "created", "created", "queued", "queued"]).await;

    let backend = stores.backend().start().await;
    let sale = Sale::existing(&backend.admin, "", 1);
    let stream = format!("{}:orders", sale.key());
    eventually("every order is acknowledged", async || stores.redis.run::<u64>(&["XLEN", &stream]).await == 0).await;
    assert_orders(&backend, ["created"; 5]).await;
    assert_eq!(stores.database.texts("SELECT id FROM tb_voucher_order ORDER BY user_id").await, order_ids);

    // The sale began with 10 units, and the restock in the outbox adds 3.
    let audit = |stock: u64, orders: u64| {
        json!({
            "redis": { "stock": stock, "orders": orders, "queued": 0 },
            "database": { "stock": stock, "orders": orders, "buyers": orders, "failed": 0 },
        })
    };
    assert_includes("the audit", &sale.settled().await, &audit(8, 5));
    sale.buy(&backend.client, &buyer(6)).await.data();
    assert_includes("the audit after a new order", &sale.settled().await, &audit(7, 6));
}

macro_rules! tests_on {
    ($module:ident, $engine:ident) => {
        tests_on!($module, $engine:
            the_database_reads_as_it_did_in_the_release,
            outbox_rows_purge_exactly_what_they_name,
            a_login_works_until_its_user_sets_a_password_elsewhere,
            queued_orders_are_stored_exactly_once
        );
    };
    ($module:ident, $engine:ident: $($test:ident),+) => {
        mod $module {$(
            #[tokio::test]
            async fn $test() {
                super::$test(super::Engine::$engine).await;
            }
        )+}
    };
}

tests_on!(on_sqlite, Sqlite);
tests_on!(on_mariadb, MariaDb);
