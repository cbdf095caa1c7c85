//! One fault at a time, each under reads, writes and a sale of its own.

use std::time::{Duration, Instant};

use futures::future::join_all;
use rand::rngs::StdRng;
use rand::seq::SliceRandom;
use rand::{Rng, SeedableRng};
use serde_json::json;
use tokio::time::sleep;

use super::load::{CACHED_PAGE, Load, is_acknowledged};
use super::payments::{PaymentAudit, RacingPayments};
use super::sale::{RunningSale, SaleAudit};
use super::stack::{BACKENDS, GATEWAYS, Stack, as_admin};
use super::warm_pages::WarmPages;
use super::{Counts, Fault};
use crate::eventually;

/// Leaves enough idle CPU for the servers' timers to fire on time.
pub const BETWEEN_READS: Duration = Duration::from_millis(4);
/// Enough stock that the sale is still running when the fault begins, and sells out soon after.
const STOCK: u64 = 100;
/// Reads go on for this long after the recovery, so that an entry which stayed stale exceeds the bound.
const AFTER_RECOVERY: Duration = Duration::from_millis(1500);

#[derive(Debug)]
pub struct Outcome {
    pub fault: Fault,
    pub counts: Counts,
    pub audit: SaleAudit,
    pub payments: PaymentAudit,
    /// From the server's return until every node holds a lease, writes are acknowledged and an order is stored.
    pub recovery: Duration,
    /// What reading the warm pages cost the origin after that.
    pub origin_requests: u64,
}

impl Outcome {
    pub fn is_as_warm_as_expected(&self) -> bool {
        self.fault.origin_requests().contains(&self.origin_requests)
    }

    /// Whether every guarantee held. The recovery time and the caches' warmth are checked separately.
    pub fn is_correct(&self) -> bool {
        self.counts.is_within_bounds()
            && self.audit.is_consistent()
            && self.payments.misplaced + self.payments.contradicted == 0
            && (self.audit.lost == 0 || self.fault.loses_data())
    }
}

/// The seed decides the order of the faults, their timing and the nodes that they hit.
pub async fn run_faults(faults: &[Fault], seed: u64, mut report: impl FnMut(Outcome)) {
    let mut random = StdRng::seed_from_u64(seed);
    let mut waiting = faults.to_vec();
    waiting.shuffle(&mut random);
    while let Some(setup) = waiting.first().map(|fault| fault.setup()) {
        let mut stack = Stack::start(setup).await;
        let load = Load::start(&stack, BETWEEN_READS).await;
        for fault in waiting.extract_if(.., |fault| fault.setup() == setup) {
            report(round(&mut stack, &load, fault, &mut random).await);
        }
    }
}

async fn round(stack: &mut Stack, load: &Load, fault: Fault, random: &mut StdRng) -> Outcome {
    if matches!(fault, Fault::SentinelFailover | Fault::ClusterFailover) {
        stack.redis.wait_until_able_to_fail_over().await;
    }
    let pages = WarmPages::load(&stack.gateways).await;
    let (sale, payments) = tokio::join!(RunningSale::open(stack, STOCK), RacingPayments::open(stack));
    sleep(Duration::from_millis(random.random_range(500..1000))).await;
    fault.inject(stack, load, random.random_range(0..GATEWAYS * BACKENDS)).await;

    let returned = Instant::now();
    tokio::join!(wait_for_caches(stack), sale.wait_for_an_order(stack));
    let recovery = returned.elapsed();

    let (audit, ()) = tokio::join!(sale.close(stack), sleep(AFTER_RECOVERY));
    let payments = payments.close(stack).await;
    let origin_requests = pages.origin_requests(&stack.gateways).await;
    stack.redis.restart_dead().await;
    Outcome { fault, counts: load.take_counts(), audit, payments, recovery, origin_requests }
}

pub(super) async fn wait_for_caches(stack: &Stack) {
    let change = json!({ "id": 2, "name": "recovered" });
    join_all(stack.gateways.iter().map(async |gateway| {
        let admin = as_admin(&gateway.client);
        eventually("a gateway passes on a write and serves from memory", async || {
            let written = admin.request("PUT", "/shop").json(&change).await;
            is_acknowledged(&written)
                && written.cache_parameter("detail") != Some("purge-pending")
                && gateway.metric("levee_purge_log_leased", &[]).await == 1.0
                && matches!(gateway.get(CACHED_PAGE).await.source(), "memory" | "disk")
        })
        .await;
    }))
    .await;
    for (log, nodes) in [("gateways", GATEWAYS), ("backends", BACKENDS)] {
        eventually(&format!("the {log} hold their leases"), async || {
            let fields: Vec<String> = stack.redis.run(&["HKEYS", &format!("levee:{{{log}}}:leases")]).await;
            fields.iter().filter(|field| field.starts_with("lease:")).count() == nodes
        })
        .await;
    }
}
