//! The faults, and how each is caused and ended.

use std::fmt;
use std::fs;
use std::ops::RangeInclusive;
use std::path::Path;
use std::time::Duration;

use tokio::time::sleep;

use super::load::Load;
use super::stack::{BACKENDS, GATEWAYS, Setup, Stack};
use super::warm_pages::WARM_PAGES;
use crate::redis::{Link, TestRedis, Topology};
use crate::{Gateway, Process, Signal, eventually};

/// Longer than a lease and a lock's expiry.
pub(super) const FAULT_DURATION: Duration = Duration::from_secs(3);
/// The delay in each direction. It makes a round trip so slow that the node gives up its lease.
const SLOW: Duration = Duration::from_millis(80);
/// On a cluster the faults aim at the slot that every gateway depends on.
const LOG_SLOT: &str = "{gateways}";

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Fault {
    RedisHung,
    RedisRestarted,
    RedisWiped,
    RedisFlushed,
    RedisFull,
    FirstReplica,
    GatewayCutOff,
    GatewaySlowed,
    GatewayKilled,
    GatewayFrozen,
    DiskDamaged,
    BackendCutOff,
    BackendSlowed,
    BackendKilled,
    BackendFrozen,
    MariadbRestarted,
    RabbitmqRestarted,
    SentinelFailover,
    ClusterFailover,
    SlotMigration,
    SilentMember,
    MissedPurge,
    TwoFailovers,
}

impl Fault {
    pub(super) fn setup(self) -> Setup {
        let redis = match self {
            Self::SentinelFailover => Topology::Sentinel,
            Self::ClusterFailover | Self::SlotMigration => Topology::Cluster,
            _ => Topology::Plain,
        };
        Setup { redis, rabbitmq: self == Self::RabbitmqRestarted, disk: self == Self::DiskDamaged, ..Setup::default() }
    }

    /// Whether Redis itself may lose what it had accepted.
    pub(super) fn loses_data(self) -> bool {
        matches!(self, Self::RedisWiped | Self::RedisFlushed | Self::SentinelFailover | Self::ClusterFailover)
    }

    /// How many origin requests the warm pages may cost afterwards: few, or where a cache has to start cold, nearly all.
    pub(super) fn origin_requests(self) -> RangeInclusive<u64> {
        match self {
            Self::RedisFlushed | Self::SilentMember | Self::MissedPurge | Self::TwoFailovers => {
                WARM_PAGES * 9 / 10..=u64::MAX
            }
            _ => 0..=WARM_PAGES / 10,
        }
    }

    /// The longest that the fleet may take to recover. A roll call waits five seconds for a silent member.
    pub fn max_recovery(self) -> Duration {
        Duration::from_secs(if self == Self::SilentMember { 10 } else { 5 })
    }

    /// Whether it needs no backend.
    pub fn is_of_gateways(self) -> bool {
        !matches!(
            self,
            Self::BackendCutOff
                | Self::BackendSlowed
                | Self::BackendKilled
                | Self::BackendFrozen
                | Self::SilentMember
                | Self::RabbitmqRestarted
                | Self::DiskDamaged
        )
    }

    /// Returns when the server is back, or its replica has taken over. `pick` chooses the node.
    pub(super) async fn inject(self, stack: &mut Stack, load: &Load, pick: usize) {
        let (gateway, backend) = (pick % GATEWAYS, pick % BACKENDS);
        let Stack { redis, links, gateways, backends, database, rabbitmq } = stack;
        match self {
            Self::SilentMember | Self::BackendKilled => {
                let dead = backends.remove(backend);
                dead.kill();
                if self == Self::SilentMember {
                    redis.restart().await
                } else {
                    sleep(FAULT_DURATION).await
                }
                backends.insert(backend, dead.restart().await);
            }
            Self::DiskDamaged => {
                let other = gateways[(gateway + 1) % GATEWAYS].builder.folder.path().join("cache");
                // It may fail, because the node is making the folder again.
                let _ = fs::remove_dir_all(other);
                let damaged = gateways[(gateway + 2) % GATEWAYS].builder.folder.path().join("cache");
                load.ignore_failures_of(Some(gateway));
                tokio::select! {
                    () = Self::GatewayKilled.inject_into(redis, None, gateways, gateway) => {}
                    () = keep_truncating(&damaged) => {}
                }
                load.ignore_failures_of(None);
            }
            Self::BackendFrozen => freeze(&backends[backend].process).await,
            Self::MariadbRestarted => {
                database.stop().await;
                sleep(FAULT_DURATION).await;
                database.restart().await;
            }
            Self::RabbitmqRestarted => rabbitmq.as_ref().expect("this setup has RabbitMQ").restart().await,
            _ => {
                let link = links.get(usize::from(matches!(self, Self::BackendCutOff | Self::BackendSlowed)));
                load.ignore_failures_of((self == Self::GatewayKilled).then_some(gateway));
                self.inject_into(redis, link, gateways, gateway).await;
                load.ignore_failures_of(None);
            }
        }
    }

    /// The faults of Redis, of a node's `link` to it, and of the gateway at index `gateway`.
    pub(super) async fn inject_into(
        self,
        redis: &TestRedis,
        link: Option<&Link>,
        gateways: &mut Vec<Gateway>,
        gateway: usize,
    ) {
        let link = || link.expect("a single server has links");
        match self {
            Self::RedisHung => {
                redis.pause();
                sleep(FAULT_DURATION).await;
                redis.resume();
            }
            Self::RedisRestarted | Self::RedisWiped => {
                if self == Self::RedisWiped {
                    redis.servers[0].wipe()
                } else {
                    redis.kill()
                }
                sleep(FAULT_DURATION).await;
                redis.restart().await;
            }
            Self::FirstReplica => {
                let _replica = redis.servers[0].add_replica().await;
                sleep(FAULT_DURATION).await;
            }
            Self::MissedPurge => {
                link().cut();
                sleep(FAULT_DURATION).await;
                redis.restart().await;
                link().restore();
            }
            Self::TwoFailovers => {
                for _ in 0..2 {
                    let epoch = redis.epoch().await;
                    redis.servers[0].promote_anew().await;
                    eventually("a new epoch begins", async || redis.epoch().await != epoch).await;
                }
            }
            Self::RedisFlushed => redis.flush().await,
            Self::RedisFull => {
                redis.run_everywhere(&["CONFIG", "SET", "maxmemory", "1"]).await;
                sleep(FAULT_DURATION).await;
                redis.run_everywhere(&["CONFIG", "SET", "maxmemory", "0"]).await;
            }
            Self::GatewayCutOff | Self::BackendCutOff | Self::GatewaySlowed | Self::BackendSlowed => {
                if matches!(self, Self::GatewayCutOff | Self::BackendCutOff) {
                    link().cut()
                } else {
                    link().slow(SLOW)
                }
                sleep(2 * FAULT_DURATION).await;
                link().restore();
            }
            Self::GatewayKilled => {
                let dead = gateways.remove(gateway);
                dead.process.kill();
                sleep(FAULT_DURATION).await;
                gateways.insert(gateway, dead.restart().await);
            }
            Self::GatewayFrozen => freeze(&gateways[gateway].process).await,
            Self::SentinelFailover | Self::ClusterFailover => redis.fail_over(LOG_SLOT).await,
            Self::SlotMigration => {
                for slot in [LOG_SLOT, "{backends}"] {
                    redis.migrate(slot).await;
                }
                for key in redis.keys("levee:sale:{*}").await {
                    redis.migrate(&key).await;
                }
            }
            _ => panic!("{self} is a fault of another server"),
        }
    }
}

async fn freeze(process: &Process) {
    process.signal(Signal::SIGSTOP);
    sleep(FAULT_DURATION).await;
    process.signal(Signal::SIGCONT);
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(clap::ValueEnum::to_possible_value(self).ok_or(fmt::Error)?.get_name())
    }
}

/// Cuts the last byte off every file of a disk tier, five times a second.
async fn keep_truncating(folder: &Path) {
    let list = |path: &Path| Vec::from_iter(fs::read_dir(path).into_iter().flatten().flatten().map(|item| item.path()));
    loop {
        let files = list(folder).into_iter().flat_map(|subfolder| list(&subfolder));
        for file in files.filter_map(|path| fs::File::options().write(true).open(path).ok()) {
            let _ = file.metadata().and_then(|metadata| file.set_len(metadata.len().saturating_sub(1)));
        }
        sleep(Duration::from_millis(200)).await;
    }
}
