//! The order rows of the benchmark: how fast orders are accepted and stored, each beside its reference.

use std::time::{Duration, Instant};

use anyhow::{Context, ensure};
use levee_tests::backend::Backend;
use levee_tests::database::{Database, Engine};
use levee_tests::redis::TestRedis;
use levee_tests::sale::Sale;
use levee_tests::{command, eventually, run};
use rand::seq::SliceRandom;
use sqlx::{Connection, MySqlConnection};

const ADMIT: &str = concat!(
    include_str!("../../backend/src/sale/admission/prelude.lua"),
    include_str!("../../backend/src/sale/admission/admit.lua")
);
const STOCK: u64 = 1_000_000_000;
/// More than one backend admits in `DURATION`.
const LOGINS: u64 = 200_000;
const DURATION: Duration = Duration::from_secs(2);
const SCRIPT_RUNS: u32 = 60_000;
const BACKLOG: u64 = 100_000;

/// Buyer n's token is n in 32 hex digits.
const LOG_IN: &str = "for id = ARGV[1], ARGV[2] do
    redis.call('HSET', string.format('login:token:%032x', id), 'id', id, 'nickName', 'buyer', 'icon', '')
end";
const EVERY_BUYER_ONCE: &str = r#"local buyer = 0
function request()
    buyer = buyer + 1
    return string.format("POST %s HTTP/1.1\r\nHost: levee.test\r\nAuthorization: %032x\r\n\r\n", wrk.path, buyer)
end"#;

/// Orders a second.
pub struct Round {
    pub levee: f64,
    pub reference: f64,
}

struct Shop {
    backend: Backend,
    database: Database,
    redis: TestRedis,
    script: String,
}

impl Shop {
    async fn open(config: &str) -> Self {
        // A rewrite of the append-only file would fall on one side of a round.
        let arguments = [TestRedis::DURABLE, &["--auto-aof-rewrite-percentage", "0"]].concat();
        let (redis, database) = tokio::join!(TestRedis::with(&arguments), Database::start(Engine::MariaDb));
        let backend = Backend::builder(&database, &redis.toml()).config(config).start().await;
        backend.create_shop("The shop").await;
        Self { script: redis.run(&["SCRIPT", "LOAD", ADMIT]).await, backend, database, redis }
    }

    async fn sale(&self) -> Sale {
        Sale::create(&self.backend.admin, "", &Sale::fields(1, STOCK)).await
    }

    async fn count(&self, sale_key: &str, hash: &str) -> u64 {
        self.redis.run(&["HLEN", &format!("{sale_key}:{hash}")]).await
    }

    /// The command with which a backend admits an order.
    fn admission(&self, key: &str, voucher: u64, buyer: &str, order: &str) -> Vec<String> {
        let keys = format!("{key} {key}:attempts:{buyer} {key}:buyers {key}:pending {key}:orders {key}:path:{buyer}");
        // The last argument, the private path, is empty.
        let words = format!("EVALSHA {} 6 {keys} 20 5000 {buyer} {order} {voucher} ", self.script);
        words.split(' ').map(str::to_owned).collect()
    }
}

/// Orders that one backend accepts from wrk, while it also stores them, against `redis-benchmark` on its script.
pub async fn accepted(rounds: usize) -> anyhow::Result<Vec<Round>> {
    let shop = Shop::open("").await;
    for first in (1..LOGINS).step_by(5000) {
        shop.redis.run::<()>(&["EVAL", LOG_IN, "0", &first.to_string(), &(first + 4999).to_string()]).await;
    }
    let requests = shop.backend.builder.folder.path().join("buy.lua");
    std::fs::write(&requests, EVERY_BUYER_ONCE)?;

    let mut results = Vec::new();
    for _ in 0..rounds {
        let sale = shop.sale().await;
        // A copy of the sale that no writer knows of.
        let copy = format!("copy:{}", sale.id);
        shop.redis.run::<()>(&["COPY", &sale.key(), &copy]).await;

        let mut wrk = command("wrk");
        wrk.args(["-t1", "-c64", &format!("-d{}s", DURATION.as_secs()), "-s"]).arg(&requests);
        wrk.arg(shop.backend.url(&format!("/voucher-order/seckill/{}", sale.id)));
        let report = run(wrk).await.stdout;
        let (answered, levee) = (before(&report, " requests in")?, after(&report, "Requests/sec:")?);
        let stored = sale.settled().await["database"]["orders"].as_f64().unwrap_or_default();
        ensure!(stored >= answered, "only {stored} of the requests became orders:\n{report}");

        let mut benchmark = command("redis-benchmark");
        benchmark.args(["-h", "127.0.0.1", "-p", &shop.redis.address().port().to_string(), "-c", "64", "-P", "1"]);
        benchmark.args(["-n", &SCRIPT_RUNS.to_string(), "-r", "2000000000"]);
        benchmark.args(shop.admission(&copy, sale.id, "__rand_int__", "__rand_int__"));
        let reference = after(&run(benchmark).await.stdout, "throughput summary:")?;
        let admitted = shop.count(&copy, "buyers").await;
        // Random buyers repeat now and then.
        ensure!(admitted * 100 > u64::from(SCRIPT_RUNS) * 99, "redis-benchmark got only {admitted} orders admitted");
        results.push(Round { levee, reference });
    }
    Ok(results)
}

fn before(report: &str, label: &str) -> anyhow::Result<f64> {
    let number = report.split_once(label).and_then(|(text, _)| text.split_whitespace().next_back()?.parse().ok());
    number.with_context(|| format!("no number before {label:?} in:\n{report}"))
}

fn after(report: &str, label: &str) -> anyhow::Result<f64> {
    let number = report.split_once(label).and_then(|(_, text)| text.split_whitespace().next()?.parse().ok());
    number.with_context(|| format!("no number after {label:?} in:\n{report}"))
}

/// A backlog that one backend stores, timed from its launch, against one transaction for each order.
pub async fn stored(rounds: usize) -> anyhow::Result<Vec<Round>> {
    let shop = Shop::open("[sale]\nwriters = 0").await;
    let mut next_order = 1_u64 << 56..;
    let mut results = Vec::new();
    for _ in 0..rounds {
        let sale = shop.sale().await;
        let mut buyers = Vec::from_iter(1..=BACKLOG);
        buyers.shuffle(&mut rand::rng());
        for some in buyers.chunks(2000) {
            let mut admit = redis::pipe();
            for (buyer, order) in some.iter().zip(&mut next_order) {
                let words = shop.admission(&sale.key(), sale.id, &buyer.to_string(), &order.to_string());
                admit.cmd(&words[0]).arg(&words[1..]);
            }
            admit.exec_async(&mut shop.redis.client()).await?;
        }

        let began = Instant::now();
        let writer = Backend::builder(&shop.database, &shop.redis.toml()).spawn();
        writer.process.wait_until("stores the backlog", async || shop.count(&sale.key(), "pending").await == 0).await;
        let levee = BACKLOG as f64 / began.elapsed().as_secs_f64();
        let audit = sale.settled().await;
        ensure!(audit["database"]["orders"] == BACKLOG, "the backlog was not stored whole: {audit}");
        drop(writer);

        let reference = one_by_one(&shop, buyers.into_iter().zip(&mut next_order)).await?;
        results.push(Round { levee, reference });
    }
    Ok(results)
}

/// Takes a unit and inserts the order, as hmdp does, but without its check for an earlier order.
async fn one_by_one(shop: &Shop, orders: impl Iterator<Item = (u64, u64)>) -> anyhow::Result<f64> {
    let mut connection = MySqlConnection::connect(&shop.database.url()).await?;
    let add = sqlx::query("INSERT INTO tb_voucher (title, pay_value, actual_value) VALUES ('Reference', 1, 1)");
    let voucher = add.execute(&mut connection).await?.last_insert_id();
    let add = "INSERT INTO tb_seckill_voucher (voucher_id, stock, begin_time, end_time) VALUES (?, ?, NOW(), NOW())";
    sqlx::query(add).bind(voucher).bind(STOCK).execute(&mut connection).await?;

    let (began, mut count) = (Instant::now(), 0);
    for (buyer, order) in orders.take_while(|_| began.elapsed() < DURATION) {
        let mut tx = connection.begin().await?;
        let take = "UPDATE tb_seckill_voucher SET stock = stock - 1 WHERE voucher_id = ? AND stock > 0";
        sqlx::query(take).bind(voucher).execute(&mut *tx).await?;
        let insert = "INSERT INTO tb_voucher_order (id, user_id, voucher_id) VALUES (?, ?, ?)";
        sqlx::query(insert).bind(order).bind(buyer).bind(voucher).execute(&mut *tx).await?;
        tx.commit().await?;
        count += 1;
    }
    Ok(f64::from(count) / began.elapsed().as_secs_f64())
}

/// How long a backend takes to put a sale with this many buyers into Redis.
pub async fn rebuild(buyers: u64) -> anyhow::Result<Duration> {
    let shop = Shop::open("").await;
    let sale = shop.sale().await;
    shop.backend.kill();
    for (table, id) in [("tb_voucher_order", "id"), ("levee_buyer", "order_id")] {
        let rows = format!("SELECT seq, seq, {} FROM seq_1_to_{buyers}", sale.id);
        shop.database.execute(&format!("INSERT INTO {table} ({id}, user_id, voucher_id) {rows}")).await;
    }
    shop.redis.flush().await;

    let began = Instant::now();
    let _backend = Backend::builder(&shop.database, &shop.redis.toml()).spawn();
    let is_open = async || shop.redis.run::<Option<u8>>(&["HGET", &sale.key(), "open"]).await == Some(1);
    eventually("the sale is open", is_open).await;
    let elapsed = began.elapsed();
    ensure!(shop.count(&sale.key(), "buyers").await == buyers, "the rebuilt sale lacks buyers");
    Ok(elapsed)
}
