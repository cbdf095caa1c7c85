//! Sends many buyers to one flash sale through a running gateway, and audits its orders and stock.

mod fair;

use std::net::SocketAddr;
use std::time::{Duration, Instant};

use anyhow::{Context, bail, ensure};
use futures::{StreamExt, stream};
use indicatif::{ProgressBar, ProgressStyle};
use levee_shared::{Redis, RedisConfig};
use levee_tests::Client;
use levee_tests::sale::{Buyer, PurchaseLoad, PurchaseResults, Sale, log_in};
use serde_json::Value;
use tokio::time::sleep;

const BASE: &str = "/api";
/// Far above any real user's id. The buyers are only logins, with no row in `tb_user`.
const FIRST_BUYER: u64 = 1_000_000_000_000;
const SETTLE_TIMEOUT: Duration = Duration::from_secs(60);

#[derive(clap::Args)]
pub struct Args {
    /// The gateway, which serves the backend under /api
    #[arg(long, default_value = "127.0.0.1:8080")]
    gateway: SocketAddr,
    /// The backend's Redis, for the buyers' logins
    #[arg(long, env = "LEVEE_REDIS_URL", hide_env_values = true, default_value = "redis://127.0.0.1:6379")]
    redis: String,
    /// The backend's admin token
    #[arg(long, env = "LEVEE_ADMIN_TOKEN", hide_env_values = true)]
    admin_token: String,
    /// The shop that gets the new sale
    #[arg(long, default_value_t = 2)]
    shop: u64,
    /// Let people and scripts compete in a sale with a queue, and check the scripts' share
    #[arg(long, conflicts_with_all = ["repeats", "connections"])]
    fair: bool,
    /// With --fair: leave the queue out, to see what the scripts win without it
    #[arg(long, requires = "fair")]
    no_queue: bool,
    /// With --fair: the scripts, which come on top of the buyers
    #[arg(long, default_value_t = 150, requires = "fair")]
    scripts: u32,
    /// [default: 20000, or 3000 with --fair]
    #[arg(long, default_value_t = 20_000, default_value_if("fair", "true", "3000"), hide_default_value = true)]
    buyers: u32,
    /// [default: 1000, or 200 with --fair]
    #[arg(long, default_value_t = 1000, default_value_if("fair", "true", "200"), hide_default_value = true)]
    stock: u32,
    /// How many times each buyer asks
    #[arg(long, default_value_t = 2, value_parser = clap::value_parser!(u16).range(1..))]
    repeats: u16,
    #[arg(long, default_value_t = 128, value_parser = clap::value_parser!(u16).range(1..))]
    connections: u16,
}

pub async fn run(args: Args) -> anyhow::Result<()> {
    let redis = Redis::new(&RedisConfig { timeout: Duration::from_secs(10), ..RedisConfig::from_url(&args.redis) })?;
    redis.probe().await.context("is `./dev up` running?")?;
    let client = Client::new(args.gateway);
    let admin = client.clone().with_header("authorization", &format!("Bearer {}", args.admin_token));
    let mut fields = Sale::fields(args.shop, args.stock.into());
    let opening = args.fair.then(|| fair::schedule(&mut fields, !args.no_queue));
    let create = admin.post(&format!("{BASE}/voucher/seckill")).json(&fields);
    let created = create.try_send().await.with_context(|| format!("no gateway answers at {}", args.gateway))?;
    let Some(id) = serde_json::from_slice::<Value>(&created.body).unwrap_or_default()["data"].as_u64() else {
        bail!("cannot create a sale: {} {}", created.status, String::from_utf8_lossy(&created.body));
    };
    let (sale, scripts) = (Sale::existing(&admin, BASE, id), if args.fair { args.scripts } else { 0 });
    let buyers = log_in(&redis, FIRST_BUYER..FIRST_BUYER + u64::from(args.buyers) + u64::from(scripts)).await;
    let (people, scripts) = buyers.split_at(args.buyers as usize);
    print!("Sale {id}: {} units for {} buyers", args.stock, args.buyers);
    let results = match opening {
        Some(opening) => {
            println!(
                " and {} scripts, opening in {:.0?}",
                scripts.len(),
                opening.saturating_duration_since(Instant::now())
            );
            fair::compete(&sale, &client, (people, scripts), opening, !args.no_queue).await
        }
        None => storm(&args, &sale, &client, people).await?,
    };

    let audit = settle(&sale).await;
    let states = stream::iter(&results.accepted).map(|(buyer, order)| sale.state(&client, buyer, order));
    let found = states
        .buffer_unordered(args.connections.into())
        .filter(|state| std::future::ready(state == "created"))
        .count()
        .await;
    for some in buyers.chunks(1000) {
        let keys: Vec<_> = some.iter().map(|buyer| buyer.login_key()).collect();
        redis::cmd("UNLINK").arg(keys).exec_async(&mut redis.clone()).await?;
    }
    report(&results, &audit, found, args.stock.into())?;
    if args.fair { fair::report(&results, people.len(), scripts, args.stock) } else { Ok(()) }
}

async fn storm(args: &Args, sale: &Sale, client: &Client, buyers: &[Buyer]) -> anyhow::Result<PurchaseResults> {
    println!(", who each ask {} times", args.repeats);
    let requests = u64::from(args.buyers) * u64::from(args.repeats);
    let bar = ProgressBar::new(requests).with_style(ProgressStyle::with_template("{wide_bar} {pos}/{len} {per_sec}")?);
    let load = PurchaseLoad {
        clients: std::slice::from_ref(client),
        repeats: args.repeats.into(),
        connections: args.connections.into(),
    };
    let began = Instant::now();
    let results = load.run(sale, buyers, |_| bar.inc(1)).await;
    let seconds = began.elapsed().as_secs_f64();
    bar.finish_and_clear();
    println!("{requests} requests in {seconds:.1} s, {} answered by the gateway alone", results.cache_hits);
    Ok(results)
}

/// The first audit that agrees, or the last one.
async fn settle(sale: &Sale) -> Value {
    let began = Instant::now();
    loop {
        let audit = sale.audit().await;
        if audit["agree"] == true || began.elapsed() > SETTLE_TIMEOUT {
            return audit;
        }
        sleep(Duration::from_millis(100)).await;
    }
}

fn report(results: &PurchaseResults, audit: &Value, found: usize, stock: u64) -> anyhow::Result<()> {
    let [orders, buyers, left] = ["orders", "buyers", "stock"].map(|name| audit["database"][name].as_u64());
    let (Some(orders), Some(buyers), Some(left)) = (orders, buyers, left) else { bail!("the sale cannot be audited") };
    println!("accepted {:>9}", results.accepted.len());
    for (code, count) in &results.refused {
        println!("refused  {count:>9}  {code}");
    }
    println!("stored   {orders:>9}  for {buyers} buyers, with {left} units left");

    ensure!(audit["agree"] == true, "Redis and the database disagree: {audit}");
    ensure!(orders + left == stock, "{orders} orders and {left} units left do not make {stock}");
    ensure!(orders == buyers, "some buyer has two orders");
    ensure!(found == results.accepted.len(), "only {found} of the accepted orders are stored");
    println!("Orders and stock add up.");
    Ok(())
}
