//! What a purge costs: how soon it is acknowledged, and how many a fleet takes.

use std::time::{Duration, Instant};

use anyhow::{Context, ensure};
use futures::future::try_join_all;
use futures::{StreamExt, TryStreamExt, stream};
use levee_shared::{Appender, Audience, Group, Record, Redis};
use serde_json::json;

use super::Bench;
use super::machine::{Cores, cpu_seconds};
use super::report::{Report, rounded};
use super::rounds::{median, percentile};
use super::server::{Server, Setup};

const SAMPLES: usize = 500;
const AT_ONCE: usize = 64;

/// Purges as a backend does, straight through Redis.
pub fn appender(bench: &Bench, setup: &Setup) -> anyhow::Result<Appender> {
    let mut config = bench.redis.config();
    config.prefix = setup.redis_prefix.clone().context("purges need Redis")?;
    Ok(Appender::new(Redis::new(&config)?, Audience::Gateways))
}

fn unused_group() -> String {
    format!("other-{}", rand::random::<u64>())
}

async fn purge_another(appender: &Appender) -> anyhow::Result<()> {
    appender.purge(&Record { groups: vec![Group::named(unused_group())], added: Vec::new() }).await?;
    Ok(())
}

/// Sends 1,000 purges a second, and fails if they fall behind.
pub async fn steadily(appender: &Appender, seconds: u32) -> anyhow::Result<()> {
    let start = tokio::time::Instant::now();
    let on_time = |number: u32| tokio::time::sleep_until(start + Duration::from_millis(number.into()));
    let purges = stream::iter(0..seconds * 1000).then(on_time).map(Ok);
    purges.try_for_each_concurrent(AT_ONCE, |()| purge_another(appender)).await?;
    ensure!(start.elapsed().as_secs_f64() < 1.05 * f64::from(seconds), "the purges took {:?}", start.elapsed());
    Ok(())
}

async fn fleet(bench: &Bench, setup: &Setup, nodes: usize) -> anyhow::Result<Vec<Server>> {
    let fleet = try_join_all((0..nodes).map(|_| Server::levee(bench, setup))).await?;
    // The first purge of a new log waits for the length of a lease.
    time_purge(&fleet[0], &unused_group()).await?;
    Ok(fleet)
}

/// Microseconds until the admin API acknowledges the purge of a group.
pub async fn time_purge(node: &Server, group: &str) -> anyhow::Result<f64> {
    let gateway = node.gateway().context("only Levee is purged")?;
    let start = Instant::now();
    gateway.purge(json!({ "groups": [group] })).await;
    Ok(start.elapsed().as_secs_f64() * 1e6)
}

/// The median microseconds of a `PING` from the nodes' core, by a client that does nothing else.
fn time_ping(bench: &Bench) -> anyhow::Result<f64> {
    let mut connection = redis::Client::open(bench.redis.url())?.get_connection()?;
    Cores::SERVER.pin_self()?;
    let ping = |_| {
        let start = Instant::now();
        redis::cmd("PING").exec(&mut connection).map(|()| start.elapsed().as_secs_f64() * 1e6)
    };
    let times: Result<Vec<f64>, _> = (0..SAMPLES).map(ping).collect();
    Cores::LOAD.pin_self()?;
    Ok(median(times?))
}

pub async fn acknowledgement(bench: &Bench, report: &mut Report) -> anyhow::Result<()> {
    let fleet = fleet(bench, &Setup::default(), 3).await?;
    let (mut times, mut pings, mut ratios) = (Vec::new(), Vec::new(), Vec::new());
    for _ in 0..bench.rounds {
        let mut round = Vec::new();
        for node in fleet.iter().cycle().take(SAMPLES) {
            round.push(time_purge(node, &unused_group()).await?);
        }
        let ping = time_ping(bench)?;
        ratios.push(median(round.clone()) / ping);
        pings.push(ping);
        times.extend(round);
    }
    let [usual, slow, ping] = [median(times.clone()), percentile(times, 99), median(pings)].map(rounded);
    let detail = format!("median {usual} µs and p99 {slow} µs, against {ping} µs");
    report
        .add("a purge acknowledged by three nodes, against a `PING`", median(ratios), "×", detail)
        .at_most(25.0, Some(8.0));
    Ok(())
}

/// All the nodes share the server's core, so the time that each spends on a purge is reported too.
pub async fn ceiling(bench: &Bench, report: &mut Report) -> anyhow::Result<()> {
    for nodes in [1, 3, 10, 30] {
        let setup = Setup::default();
        let (fleet, appender) = (fleet(bench, &setup, nodes).await?, appender(bench, &setup)?);
        let spent = || -> anyhow::Result<[f64; 2]> {
            let all_nodes: f64 = fleet.iter().map(Server::cpu_seconds).sum::<anyhow::Result<_>>()?;
            Ok([all_nodes / nodes as f64, cpu_seconds(bench.redis.servers[0].pid())?])
        };
        let before = spent()?;
        let start = Instant::now();
        let purges = stream::repeat(()).take_until(tokio::time::sleep(Duration::from_secs(3)));
        let purges = purges.map(|()| purge_another(&appender)).buffer_unordered(AT_ONCE);
        let count = purges.try_fold(0.0, async |count, ()| Ok(count + 1.0)).await?;
        let rate = count / start.elapsed().as_secs_f64();
        let after = spent()?;
        let [node, redis] = [0, 1].map(|part| rounded((after[part] - before[part]) / count * 1e6));
        let detail = format!("a purge costs each node {node} µs of CPU, and Redis {redis} µs");
        report.add(format!("purges a second, {AT_ONCE} at once, fleet of {nodes}"), rate, "", detail);
    }
    Ok(())
}
