//! Long mixed load, and whether anything keeps growing under it.

use std::fs;
use std::time::{Duration, Instant};

use anyhow::ensure;
use redis::InfoDict;
use tokio::task::JoinSet;
use tokio::time::sleep;

use super::load::Load;
use super::round::BETWEEN_READS;
use super::sale::RunningSale;
use super::stack::{MEMORY_SIZE, REDIS_SIZE, Stack};
use super::{Counts, Setup};
use crate::{Client, Process};

const SAMPLES: u32 = 21;
const SCANNERS_PER_GATEWAY: usize = 2;
/// So short that the log reaches its bound early in the run.
const LOG_LENGTH: usize = 2000;
/// What a gateway may use besides its entries.
const OVERHEAD: u64 = 40 << 20;

/// Where there are several processes, the largest value among them.
#[derive(Clone, Copy, Debug)]
pub struct Usage {
    pub gateway_memory: u64,
    pub backend_memory: u64,
    pub descriptors: u64,
    pub redis_memory: u64,
    /// Levee's own keys. Logins are left out, since new buyers keep coming and a login lasts half an hour.
    pub redis_keys: u64,
}

/// Fails if the last third of the run peaks clearly above the middle third, or a configured bound is passed.
pub async fn soak(length: Duration, mut report: impl FnMut(Duration, Usage)) -> anyhow::Result<Counts> {
    let stack = Stack::start(Setup { log_length: Some(LOG_LENGTH), ..Setup::default() }).await;
    let load = Load::start(&stack, BETWEEN_READS).await;
    let _sale = RunningSale::open(&stack, 25 * length.as_secs()).await;
    let mut scanners = JoinSet::new();
    for gateway in stack.clients().iter().cycle().take(SCANNERS_PER_GATEWAY * stack.gateways.len()) {
        scanners.spawn(scan(gateway.clone()));
    }

    let (began, mut samples) = (Instant::now(), Vec::new());
    for _ in 0..SAMPLES {
        sleep(length / SAMPLES).await;
        let usage = measure(&stack).await;
        report(began.elapsed(), usage);
        samples.push(usage);
    }

    let (middle, last) = samples[samples.len() / 3..].split_at(samples.len() / 3);
    let check = |what: &str, amount: fn(&Usage) -> u64, slack: u64, bound: u64| {
        let [before, after] = [middle, last].map(|third| third.iter().map(amount).max().unwrap_or(0));
        ensure!(after <= before + before / 10 + slack, "{what} grew from {before} to {after}");
        ensure!(after <= bound, "{what} reached {after}, past its bound of {bound}");
        Ok(())
    };
    check("a gateway's memory", |usage| usage.gateway_memory, 2 << 20, MEMORY_SIZE * 13 / 10 + OVERHEAD)?;
    check("a backend's memory", |usage| usage.backend_memory, 2 << 20, u64::MAX)?;
    check("the number of descriptors", |usage| usage.descriptors, 16, u64::MAX)?;
    check("Redis's memory", |usage| usage.redis_memory, 1 << 20, 2 * REDIS_SIZE)?;
    check("the number of Redis keys", |usage| usage.redis_keys, 100, u64::MAX)?;
    let counts = load.counts();
    ensure!(counts.is_within_bounds(), "promises were broken: {counts:#?}");
    Ok(counts)
}

/// URLs that never repeat and ids that do not exist, now and then on a connection that is closed afterwards.
async fn scan(gateway: Client) {
    loop {
        let number = rand::random::<u32>();
        let _ = gateway.get(&format!("/shop/1?visitor={number}")).try_send().await;
        let _ = gateway.get(&format!("/shop/{number}")).header("connection", "close").try_send().await;
        sleep(5 * BETWEEN_READS).await;
    }
}

async fn measure(stack: &Stack) -> Usage {
    let gateways = stack.gateways.iter().map(|gateway| &gateway.process);
    let backends = stack.backends.iter().map(|backend| &backend.process);
    let descriptors = |process: &Process| {
        fs::read_dir(format!("/proc/{}/fd", process.pid())).expect("the soak needs /proc").count() as u64
    };
    Usage {
        gateway_memory: gateways.clone().map(Process::resident_bytes).max().unwrap_or(0),
        backend_memory: backends.clone().map(Process::resident_bytes).max().unwrap_or(0),
        descriptors: gateways.chain(backends).map(descriptors).max().unwrap_or(0),
        redis_memory: stack
            .redis
            .run::<InfoDict>(&["INFO", "memory"])
            .await
            .get("used_memory")
            .expect("Redis reports it"),
        redis_keys: stack.redis.keys("levee:*").await.len() as u64,
    }
}
