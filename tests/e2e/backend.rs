//! The backend: shops, logins, and its place behind a gateway.

use levee_tests::GatewayBuilder;
use levee_tests::backend::{ADMIN_TOKEN, Backend, BackendBuilder};
use levee_tests::database::{Database, Engine};
use levee_tests::redis::TestRedis;
use serde_json::Value;

mod behind_gateway;
mod buying;
mod codes;
mod console;
mod customers;
mod databases;
mod hmdp;
mod import;
mod login;
mod market;
mod openapi;
mod outbox;
mod process;
mod reads;
mod storefront;
mod storefront_faults;
mod writes;

pub const SHIPPED_GATEWAY: &str = include_str!("../../config/levee.toml");

/// The database and Redis that a test's backends use.
pub struct Site {
    pub database: Database,
    pub redis: TestRedis,
}

impl Site {
    pub async fn start(engine: Engine) -> Self {
        Self { database: Database::start(engine).await, redis: TestRedis::plain().await }
    }

    /// With a Redis timeout that suits a busy machine.
    pub fn backend(&self) -> BackendBuilder {
        Backend::builder(&self.database, &format!("{}\ntimeout = \"5s\"\n", self.redis.toml()))
    }

    /// A shipped configuration, changed to use this test's Redis.
    fn adapt(&self, file: &str) -> String {
        let shipped = "\nurl = \"redis://127.0.0.1:6379\"";
        assert!(file.contains(shipped), "the file no longer names the usual Redis");
        file.replace(shipped, &format!("\ntimeout = \"5s\"\nurl = \"{}\"", self.redis.url()))
    }

    /// A gateway with a shipped configuration, in front of this backend.
    pub fn gateway(&self, file: &str, backend: &Backend) -> GatewayBuilder {
        GatewayBuilder::config(&self.adapt(file).replace("127.0.0.1:8081", &backend.address.to_string()))
            .token(ADMIN_TOKEN)
    }

    /// Inserts shops straight into the database: each a name, a type, a longitude and a latitude.
    async fn insert_shops(&self, shops: impl IntoIterator<Item = (String, u32, f64, f64)>) {
        let row = |(name, kind, x, y)| format!("('{name}', {kind}, '', '', {x}, {y}, 0, 0, 0)");
        let rows = shops.into_iter().map(row).collect::<Vec<_>>().join(",");
        let columns = "name, type_id, images, address, x, y, sold, comments, score";
        self.database.execute(&format!("INSERT INTO tb_shop ({columns}) VALUES {rows}")).await;
    }
}

/// The ids in a list.
fn ids(list: Value) -> Vec<u64> {
    list.as_array().expect("a list").iter().map(|item| item["id"].as_u64().expect("an id")).collect()
}
