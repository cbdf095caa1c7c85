//! Vouchers and flash sales: orders and stock add up under any load, and whichever server fails.

mod anti_bot;
mod buying;
mod dead_letters;
mod edge;
mod events;
mod faults;
mod order_life;
mod rabbitmq;
mod running;
mod sweep;
mod vouchers;

use std::{collections::BTreeSet, ops::Range};

use levee_tests::{
    Client, RequestBuilder,
    backend::{Backend, BackendBuilder},
    database::{Database, Engine},
    redis::TestRedis,
    sale::{Buyer, PurchaseLoad, PurchaseResults, Sale, log_in},
};
use serde_json::{Value, json};

const NO_WRITERS: &str = "[sale]\nwriters = 0";

/// A database with shop 1, a Redis, and one backend.
struct Shop {
    backend: Backend,
    database: Database,
    redis: TestRedis,
}

impl Shop {
    async fn open(engine: Engine) -> Self {
        Self::with(engine, TestRedis::plain().await, "").await
    }

    async fn with(engine: Engine, redis: TestRedis, config: &str) -> Self {
        let database = Database::start(engine).await;
        let backend = Backend::builder(&database, &redis.toml()).config(config).start().await;
        assert_eq!(backend.create_shop("The shop").await, 1);
        Self { backend, database, redis }
    }

    fn another_backend(&self) -> BackendBuilder {
        Backend::builder(&self.database, &self.redis.toml())
    }

    async fn sale(&self, stock: u64) -> Sale {
        Sale::create(&self.backend.admin, "", &Sale::fields(1, stock)).await
    }

    /// A sale with other or more fields than the usual.
    async fn sale_with(&self, stock: u64, changes: Value) -> Sale {
        let mut fields = Sale::fields(1, stock);
        fields.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
        Sale::create(&self.backend.admin, "", &fields).await
    }

    /// An administrator's `payment`, `cancel`, `refund` or `redeem`.
    fn step(&self, order: &str, step: &str) -> RequestBuilder {
        self.backend.admin.post(&format!("/voucher-order/{order}/{step}"))
    }

    fn pay(&self, order: &str, reference: &str) -> RequestBuilder {
        self.step(order, "payment").json(&json!({ "reference": reference, "amount": 100 }))
    }

    /// The order as its buyer sees it, once it is stored.
    async fn stored(&self, buyer: &Buyer, order: &str) -> Value {
        let read = async || {
            self.backend.get(&format!("/voucher-order/{order}")).header("authorization", &buyer.token).await.data()
        };
        levee_tests::eventually("the order is stored", async || read().await["state"] == "created").await;
        read().await
    }

    async fn buyers(&self, ids: Range<u64>) -> Vec<Buyer> {
        log_in(&self.redis.client(), ids).await
    }

    async fn buyer(&self, id: u64) -> Buyer {
        self.buyers(id..id + 1).await.remove(0)
    }

    /// Buys, and gives the order id.
    async fn order(&self, sale: &Sale, buyer: &Buyer) -> String {
        sale.buy(&self.backend.client, buyer).await.data().as_str().expect("an order id is a string").to_owned()
    }

    async fn refusal(&self, sale: &Sale, buyer: &Buyer) -> String {
        sale.buy(&self.backend.client, buyer).await.error_code()
    }

    /// Waits until the audit shows that Redis and the database agree, then checks the database directly.
    async fn assert_orders_and_stock(&self, sale: &Sale, orders: i64, stock: i64) {
        let audit = sale.settled().await;
        let number = async |what: &str, table: &str| {
            self.database.number(&format!("SELECT {what} FROM {table} WHERE voucher_id = {}", sale.id)).await
        };
        assert_eq!(number("COUNT(*)", "tb_voucher_order").await, orders, "{audit}");
        assert_eq!(number("COUNT(DISTINCT user_id)", "tb_voucher_order").await, orders);
        assert_eq!(number("stock", "tb_seckill_voucher").await, stock);
        assert_eq!((&audit["redis"]["stock"], &audit["database"]["orders"]), (&stock.into(), &orders.into()));
    }

    /// Checks that each order that a buyer was promised is stored under that buyer.
    async fn assert_stored(&self, results: &PurchaseResults) {
        let ids = self.database.texts("SELECT id FROM tb_voucher_order ORDER BY id").await;
        let buyers = self.database.numbers("SELECT user_id FROM tb_voucher_order ORDER BY id").await;
        let stored: BTreeSet<_> = ids.iter().zip(buyers).collect();
        for (buyer, order) in &results.accepted {
            assert!(stored.contains(&(order, buyer.id.cast_signed())), "order {order} of {buyer:?} is lost");
        }
    }
}

/// Every buyer tries to buy twice, over 32 connections.
async fn buy_all(clients: &[Client], sale: &Sale, buyers: &[Buyer]) -> PurchaseResults {
    PurchaseLoad { clients, repeats: 2, connections: 32 }.run(sale, buyers, |_| {}).await
}

/// Repeats the load until somebody gets "sold out". Just after a fault, every request of a round may be refused.
async fn sell_out(clients: &[Client], sale: &Sale, buyers: &[Buyer]) -> PurchaseResults {
    let mut all = PurchaseResults::default();
    levee_tests::eventually("the sale is sold out", async || {
        let results = buy_all(clients, sale, buyers).await;
        all.accepted.extend(results.accepted);
        results.refused.contains_key("sold_out")
    })
    .await;
    all
}
