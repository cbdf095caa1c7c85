//! The faults, and how each is caused and ended.

use std::fmt;
use std::time::Duration;

use tokio::time::sleep;

use super::load::Load;
use super::stack::{BACKENDS, GATEWAYS, Setup, Stack};
use crate::Signal;
use crate::redis::Topology;

/// Longer than a lease and a lock's expiry.
const FAULT_DURATION: Duration = Duration::from_secs(3);
/// The delay in each direction. It makes a round trip so slow that the node gives up its lease.
const SLOW: Duration = Duration::from_millis(80);
/// On a cluster the faults aim at the slot that every gateway depends on.
const LOG_SLOT: &str = "{gateways}";

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Fault {
    RedisHung,
    RedisRestarted,
    RedisFlushed,
    RedisFull,
    GatewayCutOff,
    GatewaySlowed,
    GatewayKilled,
    GatewayFrozen,
    BackendCutOff,
    BackendSlowed,
    BackendKilled,
    BackendFrozen,
    MariadbRestarted,
    RabbitmqRestarted,
    SentinelFailover,
    ClusterFailover,
    SlotMigration,
}

impl Fault {
    pub(super) fn setup(self) -> Setup {
        let redis = match self {
            Self::SentinelFailover => Topology::Sentinel,
            Self::ClusterFailover | Self::SlotMigration => Topology::Cluster,
            _ => Topology::Plain,
        };
        Setup { redis, rabbitmq: self == Self::RabbitmqRestarted, ..Setup::default() }
    }

    /// Whether Redis itself may lose what it had accepted.
    pub(super) fn loses_data(self) -> bool {
        matches!(self, Self::RedisFlushed | Self::SentinelFailover | Self::ClusterFailover)
    }

    /// Returns when the server is back, or its replica has taken over. `pick` chooses the node.
    pub(super) async fn inject(self, stack: &mut Stack, load: &Load, pick: usize) {
        let (gateway, backend) = (pick % GATEWAYS, pick % BACKENDS);
        let Stack { redis, links, gateways, backends, database, rabbitmq } = stack;
        let link = links.get(usize::from(matches!(self, Self::BackendCutOff | Self::BackendSlowed)));
        match self {
            Self::RedisHung => {
                redis.pause();
                sleep(FAULT_DURATION).await;
                redis.resume();
            }
            Self::RedisRestarted => {
                redis.kill();
                sleep(FAULT_DURATION).await;
                redis.restart().await;
            }
            Self::RedisFlushed => redis.flush().await,
            Self::RedisFull => {
                redis.run_everywhere(&["CONFIG", "SET", "maxmemory", "1"]).await;
                sleep(FAULT_DURATION).await;
                redis.run_everywhere(&["CONFIG", "SET", "maxmemory", "0"]).await;
            }
            Self::GatewayCutOff | Self::BackendCutOff | Self::GatewaySlowed | Self::BackendSlowed => {
                let link = link.expect("a single server has links");
                if matches!(self, Self::GatewayCutOff | Self::BackendCutOff) {
                    link.cut()
                } else {
                    link.slow(SLOW)
                }
                sleep(2 * FAULT_DURATION).await;
                link.restore();
            }
            Self::GatewayKilled => {
                load.ignore_failures_of(Some(gateway));
                let dead = gateways.remove(gateway);
                dead.process.kill();
                sleep(FAULT_DURATION).await;
                gateways.insert(gateway, dead.restart().await);
                load.ignore_failures_of(None);
            }
            Self::BackendKilled => {
                let dead = backends.remove(backend);
                dead.kill();
                sleep(FAULT_DURATION).await;
                backends.insert(backend, dead.restart().await);
            }
            Self::GatewayFrozen | Self::BackendFrozen => {
                let process =
                    if self == Self::GatewayFrozen { &gateways[gateway].process } else { &backends[backend].process };
                process.signal(Signal::SIGSTOP);
                sleep(FAULT_DURATION).await;
                process.signal(Signal::SIGCONT);
            }
            Self::MariadbRestarted => {
                database.stop().await;
                sleep(FAULT_DURATION).await;
                database.restart().await;
            }
            Self::RabbitmqRestarted => rabbitmq.as_ref().expect("this setup has RabbitMQ").restart().await,
            Self::SentinelFailover | Self::ClusterFailover => redis.fail_over(LOG_SLOT).await,
            Self::SlotMigration => {
                for slot in [LOG_SLOT, "{backends}"] {
                    redis.migrate(slot).await;
                }
                for key in redis.keys("levee:sale:{*}").await {
                    redis.migrate(&key).await;
                }
            }
        }
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(clap::ValueEnum::to_possible_value(self).ok_or(fmt::Error)?.get_name())
    }
}
