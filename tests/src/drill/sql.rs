//! The freshness checker for an application that knows nothing of Levee. Its only writes are SQL, and its only header is
//! `max-age`. Three gateways follow its database, while the drill's faults hit their leader.

mod application;
mod load;

use std::time::{Duration, Instant};

use futures::future::join_all;
use tokio::time::sleep;

pub use self::application::Application;
use self::load::Load;
use super::fault::FAULT_DURATION;
use super::stack::GATEWAYS;
use super::{Counts, Fault};
use crate::logged_database::Dialect;
use crate::redis::{Link, TestRedis, Topology};
use crate::{Cpu, Gateway, eventually, eventually_within};

/// A dead or frozen leader must be replaced within this time.
pub const MAX_TAKEOVER: Duration = Duration::from_secs(5);
/// Reads go on for this long around a fault, so that a page which stayed stale is seen.
const AROUND_A_FAULT: Duration = Duration::from_secs(1);

#[derive(Debug)]
pub struct Outcome {
    /// `None` for the reads that follow the faults.
    pub fault: Option<Fault>,
    pub counts: Counts,
    /// The longest time in which no sync succeeded.
    pub longest_pause: Duration,
    /// How often a whole table was purged, because the position was lost.
    pub table_purges: u64,
}

impl Outcome {
    pub fn is_correct(&self) -> bool {
        self.counts.stale_reads + self.counts.refused == 0 && self.counts.writes > 0
    }

    pub fn has_slow_takeover(&self) -> bool {
        matches!(self.fault, Some(Fault::GatewayKilled | Fault::GatewayFrozen | Fault::GatewayCutOff))
            && self.longest_pause > MAX_TAKEOVER
    }
}

#[derive(Clone, Copy)]
pub struct Plan<'a> {
    pub dialect: Dialect,
    pub faults: &'a [Fault],
    /// After the faults, the load goes on until it has made this many reads in all.
    pub reads: u64,
    /// Turned off only to show that the checker notices.
    pub syncs: bool,
}

struct Fleet {
    gateways: Vec<Gateway>,
    /// On a single server, each gateway's link to Redis.
    links: Vec<Link>,
    redis: TestRedis,
    application: Application,
}

pub async fn run(plan: Plan<'_>, mut report: impl FnMut(Outcome)) {
    let mut reads = 0;
    for topology in [Topology::Cluster, Topology::Sentinel, Topology::Plain] {
        let faults = Vec::from_iter(plan.faults.iter().filter(|fault| fault.setup().redis == topology));
        if faults.is_empty() && topology != Topology::Plain {
            continue;
        }
        let mut fleet = Fleet::start(plan.dialect, topology).await;
        let load = Load::start(&fleet.gateways, &fleet.application, plan.syncs);
        for &fault in faults {
            let outcome = fleet.observe(&load, Some(fault), 0).await;
            reads += outcome.counts.reads;
            report(outcome);
        }
        if topology == Topology::Plain {
            report(fleet.observe(&load, None, plan.reads.saturating_sub(reads)).await);
        }
    }
}

impl Fleet {
    async fn start(dialect: Dialect, topology: Topology) -> Self {
        Cpu::Core.reserve().await;
        let redis = TestRedis::start_with(topology, "maxmemory-policy noeviction", TestRedis::DURABLE);
        let (redis, application) = tokio::join!(redis, Application::start(dialect));
        let links =
            join_all((0..GATEWAYS).filter(|_| topology == Topology::Plain).map(|_| Link::to(redis.address()))).await;
        let start = async |index| {
            // So that a node which is cut off serves nothing old, and every stale read is a fault.
            let table = links.get(index).map_or_else(|| redis.toml(), Link::toml) + "cut_off_ttl = '0s'\n";
            Gateway::start(&application.gateway_config(&table)).await
        };
        Self { gateways: join_all((0..GATEWAYS).map(start)).await, links, redis, application }
    }

    async fn observe(&mut self, load: &Load, fault: Option<Fault>, reads: u64) -> Outcome {
        if matches!(fault, Some(Fault::SentinelFailover | Fault::ClusterFailover)) {
            self.redis.wait_until_able_to_fail_over().await;
        }
        let (leader, before) = (self.wait_for_leader().await, self.table_purges().await);
        load.restart_pause(Instant::now());
        sleep(AROUND_A_FAULT).await;
        let database = &self.application.database;
        database.rotate().await;
        match fault {
            Some(Fault::MariadbRestarted) => {
                database.kill();
                sleep(FAULT_DURATION).await;
                database.restart().await;
            }
            Some(fault) => fault.inject_into(&self.redis, self.links.get(leader), &mut self.gateways, leader).await,
            None => {
                eventually_within(Duration::from_secs(3600), "the reads are done", async || load.reads() >= reads).await
            }
        }
        self.wait_for_leader().await;
        sleep(AROUND_A_FAULT).await;
        self.redis.restart_dead().await;
        let (counts, longest_pause) = load.take_results();
        // A restarted node counts from zero again.
        let table_purges =
            self.table_purges().await.into_iter().zip(before).map(|(now, before)| now.saturating_sub(before)).sum();
        Outcome { fault, counts, longest_pause, table_purges }
    }

    /// Returns the leader's index once every node can sync.
    async fn wait_for_leader(&self) -> usize {
        let mut leaders = Vec::new();
        eventually("one node leads, and all can sync", async || {
            let can_sync =
                join_all(self.gateways.iter().map(|gateway| gateway.admin.post("/databases/shop/sync").into_future()))
                    .await;
            leaders = self.metrics("levee_database_leader").await;
            can_sync.iter().all(|response| response.status == 200) && leaders.iter().sum::<u64>() == 1
        })
        .await;
        leaders.iter().position(|&leads| leads == 1).expect("one leads")
    }

    async fn table_purges(&self) -> Vec<u64> {
        self.metrics("levee_database_table_purges_total").await
    }

    async fn metrics(&self, name: &str) -> Vec<u64> {
        join_all(self.gateways.iter().map(async |gateway| gateway.metric(name, &[]).await as u64)).await
    }
}
