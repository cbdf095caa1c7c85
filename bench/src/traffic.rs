//! A realistic mix of requests for a running shop: hot, cold and absent ids, and some writes.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::time::{Duration, Instant};

use anyhow::{Context, ensure};
use futures::{StreamExt, stream};
use indicatif::ProgressBar;
use levee_tests::{Client, RequestBuilder};
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};
use serde_json::{Value, json};

const CONNECTIONS: usize = 64;
/// The pages of each type that are read to learn which shops exist.
const PAGES: u64 = 20;

#[derive(clap::Args)]
pub struct Args {
    /// A gateway in front of levee-backend. Repeat it to spread the requests over a fleet
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:8080")]
    gateway: Vec<SocketAddr>,
    /// Requests a second, on average
    #[arg(long, default_value_t = 500, value_parser = clap::value_parser!(u32).range(1..))]
    rate: u32,
    /// Stop after this many requests [default: at Ctrl-C]
    #[arg(long)]
    requests: Option<usize>,
    /// Without it, there are no writes
    #[arg(long, env = "LEVEE_ADMIN_TOKEN", hide_env_values = true)]
    token: Option<String>,
}

struct Catalogue {
    types: Vec<u64>,
    shops: Vec<Value>,
}

pub async fn run(args: Args) -> anyhow::Result<()> {
    // The host is part of the cache key, so every node is given the same one.
    let host = args.gateway[0].to_string();
    let clients: Vec<_> = args.gateway.iter().map(|&address| Client::new(address).with_header("host", &host)).collect();
    let catalogue = Catalogue::read(&clients[0])
        .await
        .with_context(|| format!("cannot list the shops at {host}; start the stack with `./dev up`"))?;
    if args.token.is_none() {
        eprintln!("LEVEE_ADMIN_TOKEN is not set, so there will be no writes.");
    }

    let (began, mut rng, mut due) = (Instant::now(), StdRng::seed_from_u64(1), Duration::ZERO);
    let calls = stream::iter(clients.iter().cycle().take(args.requests.unwrap_or(usize::MAX))).then(|client| {
        // Time that was lost to a slow answer is not made up for in a burst.
        due = due.max(began.elapsed().saturating_sub(Duration::from_secs(1)));
        due += Duration::from_secs_f64(1.0 / (f64::from(args.rate) * rate_factor(due.as_secs_f64())));
        let (call, at) = (catalogue.pick(client, args.token.as_deref(), &mut rng), began + due);
        async move {
            tokio::time::sleep_until(at.into()).await;
            call
        }
    });
    let responses = calls.map(|call| call.try_send()).buffer_unordered(CONNECTIONS).take_until(tokio::signal::ctrl_c());

    let (progress, mut results) = (ProgressBar::new_spinner(), BTreeMap::<String, u64>::new());
    let summary = |results: &BTreeMap<String, u64>| {
        let parts: Vec<_> = results.iter().map(|(source, count)| format!("{count} {source}")).collect();
        format!("{} requests: {}", results.values().sum::<u64>(), parts.join(", "))
    };
    let count = responses.for_each(|response| {
        let outcome = match &response {
            Ok(response) if response.status == 429 => "limited",
            Ok(response) if response.status >= 500 => "failed",
            Ok(response) => response.source(),
            Err(_) => "unanswered",
        };
        *results.entry(outcome.to_owned()).or_default() += 1;
        progress.set_message(summary(&results));
        async {}
    });
    count.await;
    progress.finish_and_clear();
    println!("{}", summary(&results));
    Ok(())
}

/// Varies the request rate in waves. The factor averages 1.
fn rate_factor(seconds: f64) -> f64 {
    1.0 + 0.35 * (seconds / 70.0).sin() + 0.15 * (seconds / 17.0).sin() + 0.05 * (seconds / 3.0).sin()
}

impl Catalogue {
    async fn read(client: &Client) -> anyhow::Result<Self> {
        let list = async |target: &str| -> anyhow::Result<Vec<Value>> {
            let response = client.get(target).try_send().await?;
            ensure!(response.status == 200, "{target} answers with status {}", response.status);
            Ok(serde_json::from_value(serde_json::from_slice::<Value>(&response.body)?["data"].take())?)
        };
        let types: Vec<u64> =
            list("/api/shop-type/list").await?.iter().filter_map(|kind| kind["id"].as_u64()).collect();
        let mut shops = Vec::new();
        for kind in &types {
            for page in 1..=PAGES {
                let found = list(&format!("/api/shop/of/type?typeId={kind}&current={page}")).await?;
                if found.is_empty() {
                    break;
                }
                shops.extend(found);
            }
        }
        ensure!(!shops.is_empty(), "there are none");
        Ok(Self { types, shops })
    }

    fn pick(&self, client: &Client, token: Option<&str>, rng: &mut StdRng) -> RequestBuilder {
        // The cube makes the first few shops hot.
        let shop = &self.shops[(rng.random::<f64>().powi(3) * self.shops.len() as f64) as usize];
        let (id, kind) = (&shop["id"], self.types.choose(rng).expect("the shops were found by type"));
        let target = match (rng.random_range(0..1_000), token) {
            // It writes the name that the shop had, which purges like any write.
            (0..2, Some(token)) => {
                let call = client.request("PUT", "/api/shop").header("authorization", format!("Bearer {token}"));
                return call.json(&json!({ "id": id, "name": shop["name"] }));
            }
            (0..600, _) => format!("/api/shop/{id}"),
            (600..720, _) => format!("/api/shop/of/type?typeId={kind}&current=1"),
            (720..780, _) => format!("/api/voucher/list/{id}"),
            (780..810, _) => "/api/shop-type/list".into(),
            (810..840, _) => "/".into(),
            // Cold keys: links from campaigns, and searches.
            (840..890, _) => format!("/api/shop/{id}?campaign={}", rng.random_range(0..100)),
            (890..905, _) => format!("/api/shop/of/name?name={}&current=1", rng.random_range(0..5_000)),
            (905..990, _) => format!("/api/shop/{}", rng.random_range(1_000_000_000..2_000_000_000)),
            // What cannot be cached.
            (990..997, _) => "/api/time".into(),
            _ => "/api/user/me".into(),
        };
        client.get(&target)
    }
}
