//! The fleet under test.

use std::path::PathBuf;
use std::time::Duration;

use futures::future::join_all;

use crate::backend::{ADMIN_TOKEN, Backend};
use crate::database::{Database, Engine};
use crate::rabbitmq::RabbitMq;
use crate::redis::{Link, TestRedis, Topology};
use crate::{Client, Cpu, Gateway, GatewayBuilder};

pub const GATEWAYS: usize = 3;
pub const BACKENDS: usize = 2;
/// Levee's default.
pub const CUT_OFF_TTL: Duration = Duration::from_secs(1);
/// Small bounds, which ten minutes of load reach many times over.
pub const MEMORY_SIZE: u64 = 8 << 20;
pub const REDIS_SIZE: u64 = 8 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Setup {
    pub redis: Topology,
    pub database: Engine,
    pub rabbitmq: bool,
    /// `redis.acknowledge`, which is turned off only to show that the checker notices.
    pub acknowledge: bool,
    /// For a busy machine: Redis gets ten seconds to answer, and a node that loses its lease serves nothing old.
    pub tolerates_slow_machine: bool,
    /// `redis.log_length`, if it is not the default.
    pub log_length: Option<usize>,
    /// The gateways have a disk tier in place of memory.
    pub disk: bool,
}

impl Default for Setup {
    fn default() -> Self {
        Self {
            redis: Topology::Plain,
            database: Engine::MariaDb,
            rabbitmq: false,
            acknowledge: true,
            tolerates_slow_machine: false,
            log_length: None,
            disk: false,
        }
    }
}

pub struct Stack {
    pub gateways: Vec<Gateway>,
    pub backends: Vec<Backend>,
    /// On a single server: the first gateway's link to Redis, then the first backend's.
    pub links: Vec<Link>,
    pub rabbitmq: Option<RabbitMq>,
    pub database: Database,
    pub redis: TestRedis,
}

impl Stack {
    pub async fn start(setup: Setup) -> Self {
        Self::start_from(setup, None).await
    }

    /// `binaries` is the folder of another build of the two programs.
    pub async fn start_from(setup: Setup, binaries: Option<PathBuf>) -> Self {
        Cpu::HalfCore.reserve().await;
        let (redis, database, rabbitmq) = tokio::join!(
            TestRedis::start_with(setup.redis, "maxmemory-policy noeviction", TestRedis::DURABLE),
            Database::start(setup.database),
            async { if setup.rabbitmq { Some(RabbitMq::start().await) } else { None } },
        );
        let links = match setup.redis {
            Topology::Plain => vec![Link::to(redis.address()).await, Link::to(redis.address()).await],
            _ => Vec::new(),
        };
        let redis_table = |link: Option<&Link>| {
            let mut table = link.map_or_else(|| redis.toml(), Link::toml);
            if setup.tolerates_slow_machine {
                table += "timeout = \"10s\"\ncut_off_ttl = \"0s\"\n";
            }
            if let Some(records) = setup.log_length {
                table += &format!("log_length = {records}\n");
            }
            format!("{table}acknowledge = {}\nsize = \"{REDIS_SIZE}\"\n", setup.acknowledge)
        };

        let mut backends = Vec::new();
        for index in 0..BACKENDS {
            let mut builder = Backend::builder(&database, &redis_table(links.get(1).filter(|_| index == 0))).demo();
            if let Some(rabbitmq) = &rabbitmq {
                builder = builder.args(&["--amqp", &rabbitmq.url()]);
            }
            backends.push(builder.binaries(binaries.clone()).start().await);
        }
        let gateways = join_all((0..GATEWAYS).map(|index| {
            let config =
                gateway_config(&backends, index, setup.disk) + &redis_table(links.first().filter(|_| index == 0));
            GatewayBuilder::config(&config).token(ADMIN_TOKEN).binaries(binaries.clone()).start()
        }))
        .await;
        Self { gateways, backends, links, rabbitmq, database, redis }
    }

    /// One for each gateway. They keep working when it restarts.
    pub fn clients(&self) -> Vec<Client> {
        self.gateways.iter().map(|gateway| gateway.client.clone()).collect()
    }
}

pub fn as_admin(client: &Client) -> Client {
    client.clone().with_header("authorization", &format!("Bearer {ADMIN_TOKEN}"))
}

fn gateway_config(backends: &[Backend], index: usize, disk: bool) -> String {
    let tiers = if disk {
        format!("memory.size = 0\ndisk = {{ path = 'cache', size = '{MEMORY_SIZE}' }}")
    } else {
        format!("memory.size = '{MEMORY_SIZE}'")
    };
    let servers: Vec<_> = backends.iter().map(|backend| backend.address.to_string()).collect();
    let ids = backends[index % BACKENDS].url("/internal/ids/shops");
    format!(
        r#"
        threads = 2
        {tiers}
        upstreams.backend.servers = {servers:?}
        guards.shops = {{ source = "{ids}", ids = "integer", send_admin_token = true }}

        [[routes]]
        path = "/shop/{{id}}"
        upstream = "backend"
        guard = "shops"

        [[routes]]
        path = "/voucher-order/seckill/{{id}}"
        upstream = "backend"
        cache = false
        repeat_refusals = true

        [[routes]]
        path = "/{{*rest}}"
        upstream = "backend"
        "#
    )
}
