//! The backend's rows: orders, and growth in shops and buyers.

use std::time::{Duration, Instant};

use anyhow::ensure;
use levee_tests::backend::Backend;
use levee_tests::database::{Database, Engine};
use levee_tests::sale::Sale;

use super::machine::Cores;
use super::report::{Measurement, Report, rounded};
use super::rounds::median;
use super::{Bench, growth};
use crate::orders::{self, Round};

/// Shops of ten types, scattered over a square of one degree: a large city.
const SCATTER_SHOPS: &str = "\
    WITH RECURSIVE numbers (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM numbers WHERE n < @count@)
    INSERT INTO tb_shop (name, type_id, images, address, x, y, sold, comments, score)
    SELECT 'shop ' || n, n % 10 + 1, '', '', 120 + ABS(RANDOM() % 1000000) / 1e6, 30 + ABS(RANDOM() % 1000000) / 1e6,
           0, 0, 0
    FROM numbers";

pub async fn orders(bench: &Bench, report: &mut Report) -> anyhow::Result<()> {
    Cores::BOTH.pin_self()?;
    let accepted = orders::accepted(bench.fewer_rounds()).await?;
    add_comparison(report, "orders accepted a second", &accepted, "`redis-benchmark` on the same script")
        .at_least(0.4, 0.6);
    let stored = orders::stored(bench.fewer_rounds()).await?;
    add_comparison(report, "orders stored a second in MariaDB", &stored, "one transaction an order")
        .at_least(10.0, 50.0);
    Ok(())
}

fn add_comparison<'a>(report: &'a mut Report, what: &str, rounds: &[Round], reference: &str) -> &'a mut Measurement {
    let usual = |value: fn(&Round) -> f64| median(rounds.iter().map(value));
    let [ours, theirs] = [usual(|round| round.levee), usual(|round| round.reference)].map(rounded);
    report.add(
        what,
        usual(|round| round.levee / round.reference),
        "×",
        format!("{ours} against {theirs} for {reference}"),
    )
}

/// Orders that all come due in one moment.
pub async fn deadlines(bench: &Bench, report: &mut Report) -> anyhow::Result<()> {
    const ORDERS: u64 = 100_000;
    Cores::BOTH.pin_self()?;
    let database = Database::start(Engine::MariaDb).await;
    let backend = Backend::builder(&database, &bench.redis.toml()).start().await;
    let sale = Sale::create(&backend.admin, "", &Sale::fields(backend.create_shop("Bench").await, ORDERS)).await;
    let (id, numbers) = (sale.id, format!("FROM seq_1_to_{ORDERS}"));
    database
        .execute(&format!(
            "INSERT INTO tb_voucher_order (id, user_id, voucher_id) SELECT seq, seq, {id} {numbers};
             INSERT INTO levee_order (order_id, voucher_id, price, currency) SELECT seq, {id}, 100, 'CNY' {numbers};
             UPDATE tb_seckill_voucher SET stock = 0"
        ))
        .await;
    sale.settled().await;
    let (before, mut peak) = (backend.process.resident_bytes(), 0);
    database.execute("UPDATE levee_order SET pay_by = 1, due_at = 1").await;
    let (start, stock) = (Instant::now(), ["HGET", &sale.key(), "stock"]);
    while bench.redis.run::<Option<u64>>(&stock).await != Some(ORDERS) {
        ensure!(start.elapsed().as_secs() < 300, "the orders were not released: {}", sale.audit().await);
        peak = peak.max(backend.process.resident_bytes());
        tokio::time::sleep(Duration::from_millis(50)).await;
    }
    let seconds = start.elapsed().as_secs_f64();
    ensure!(sale.audit().await["units"]["balanced"] == true, "the units do not add up");
    let note =
        format!("in MariaDB; the backend grew by {:.1} MiB", peak.saturating_sub(before) as f64 / f64::from(1 << 20));
    report.add("releasing 100,000 overdue orders", seconds, " s", note).at_most(60.0, None);
    Ok(())
}

pub async fn buyers(report: &mut Report) -> anyhow::Result<()> {
    Cores::BOTH.pin_self()?;
    let measure = async |buyers| Ok([orders::rebuild(buyers).await?.as_secs_f64()]);
    growth::compare(report, (100_000, "buyers"), [("rebuilding a sale", "s")], measure).await.map(drop)
}

/// The median milliseconds of 50 requests. They differ, so that no cache answers them.
async fn time(backend: &Backend, target: impl Fn(u32) -> String) -> anyhow::Result<f64> {
    let mut times = Vec::new();
    for number in 1..=50 {
        let start = Instant::now();
        let response = backend.get(&target(number)).await;
        times.push(start.elapsed().as_secs_f64() * 1e3);
        ensure!(response.json()["success"] == true, "{} answered {}", target(number), response.text());
    }
    Ok(median(times))
}

pub async fn shops(bench: &Bench, report: &mut Report) -> anyhow::Result<()> {
    Cores::BOTH.pin_self()?;
    let measure = async |count: u64| {
        let database = Database::start(Engine::Sqlite).await;
        let backend = Backend::builder(&database, &bench.redis.toml()).start().await;
        database.execute(&SCATTER_SHOPS.replace("@count@", &count.to_string())).await;
        Ok([
            time(&backend, |number| format!("/shop/{}", number * 1999)).await?,
            time(&backend, |number| format!("/shop/of/type?typeId=1&current=1&x=120.5&y=30.{}", 20 + number)).await?,
            time(&backend, |number| format!("/shop/of/name?name=absent{number}&current=1")).await?,
        ])
    };
    let costs = [("reading a shop", "ms"), ("a nearby search", "ms"), ("a name search that finds nothing", "ms")];
    growth::compare(report, (100_000, "shops"), costs, measure).await.map(drop)
}
