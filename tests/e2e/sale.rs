//! Vouchers and flash sales: the books balance, whatever the crowd does and whichever server fails.

/// Runs each of these `async fn(Engine)` as one test on SQLite and one on MariaDB.
macro_rules! on_both_databases {
    ($($story:ident),+ $(,)?) => {$(
        mod $story {
            #[tokio::test]
            async fn sqlite() {
                super::$story(super::Engine::Sqlite).await;
            }

            #[tokio::test]
            async fn mariadb() {
                super::$story(super::Engine::MariaDb).await;
            }
        }
    )+};
}

mod buying;
mod edge;
mod faults;
mod ledger;
mod rabbitmq;
mod scripts;
mod vouchers;

use std::{collections::BTreeSet, ops::Range};

use levee_tests::{
    Client,
    backend::{Backend, BackendLaunch},
    database::{Database, Engine},
    redis::TestRedis,
    sale::{Buyer, Sale, Storm, Tally, log_in},
};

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

    fn another_backend(&self) -> BackendLaunch {
        Backend::builder(&self.database, &self.redis.toml())
    }

    async fn sale(&self, stock: u64) -> Sale {
        Sale::create(&self.backend.admin, "", &Sale::fields(1, stock)).await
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

    /// Waits until the books agree, and checks them against the database itself.
    async fn assert_books(&self, sale: &Sale, orders: i64, stock: i64) {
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
    async fn assert_stored(&self, tally: &Tally) {
        let ids = self.database.texts("SELECT id FROM tb_voucher_order ORDER BY id").await;
        let buyers = self.database.numbers("SELECT user_id FROM tb_voucher_order ORDER BY id").await;
        let stored: BTreeSet<_> = ids.iter().zip(buyers).collect();
        for (buyer, order) in &tally.accepted {
            assert!(stored.contains(&(order, buyer.id.cast_signed())), "order {order} of {buyer:?} is lost");
        }
    }
}

/// Each buyer asks twice.
async fn storm(clients: &[Client], sale: &Sale, buyers: &[Buyer]) -> Tally {
    Storm { clients, repeats: 2, connections: 32 }.run(sale, buyers, |_| {}).await
}

/// Storms until somebody hears "sold out", since a fault may turn a whole crowd away.
async fn sell_out(clients: &[Client], sale: &Sale, buyers: &[Buyer]) -> Tally {
    let mut all = Tally::default();
    levee_tests::eventually("the sale is sold out", async || {
        let tally = storm(clients, sale, buyers).await;
        all.accepted.extend(tally.accepted);
        tally.refused.contains_key("sold_out")
    })
    .await;
    all
}
