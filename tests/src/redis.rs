//! A running Redis in any topology, and the faults that a test can inject into it.

mod cluster;
mod link;
mod sentinel;
mod server;
mod tls;

use std::net::SocketAddr;

use levee_shared::{Redis, RedisConfig};
use redis::{Cmd, FromRedisValue};

pub use self::link::Link;
pub use self::server::Server;
pub use self::tls::TlsFiles;
use crate::{Signal, WAIT_TIMEOUT, eventually};

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Topology {
    Plain,
    /// A primary, a replica and three sentinels.
    Sentinel,
    /// Three primaries, each with a replica.
    Cluster,
}

pub struct TestRedis {
    pub kind: Topology,
    pub servers: Vec<Server>,
    pub sentinels: Vec<Server>,
}

impl TestRedis {
    /// The arguments with which Redis loses nothing in a crash.
    pub const DURABLE: &[&str] = &["--appendonly", "yes", "--appendfsync", "always"];

    /// One server that keeps nothing over a restart.
    pub async fn plain() -> Self {
        Self::start(Topology::Plain).await
    }

    pub async fn durable() -> Self {
        Self::with(Self::DURABLE).await
    }

    /// One server, with these arguments to `redis-server`.
    pub async fn with(arguments: &[&str]) -> Self {
        Self::start_with(Topology::Plain, "", arguments).await
    }

    pub async fn start(kind: Topology) -> Self {
        Self::start_with(kind, "", &[]).await
    }

    /// `lines` go into each server's file. The harness logs in with a `requirepass` that it finds there.
    pub async fn start_with(kind: Topology, lines: &str, arguments: &[&str]) -> Self {
        let file = format!("save \"\"\nrepl-diskless-sync-delay 0\n{lines}\n");
        let (servers, sentinels) = match kind {
            Topology::Plain => (vec![Server::start(&file, arguments).await], Vec::new()),
            Topology::Sentinel => sentinel::start(&file, arguments).await,
            Topology::Cluster => (cluster::start(&file, arguments).await, Vec::new()),
        };
        Self { kind, servers, sentinels }
    }

    /// For the first server.
    pub fn address(&self) -> SocketAddr {
        self.servers[0].address
    }

    /// For the first server.
    pub fn url(&self) -> String {
        self.servers[0].url()
    }

    /// The `[redis]` table for either program. More keys can be appended.
    pub fn toml(&self) -> String {
        let urls = |servers: &[Server]| servers.iter().map(Server::url).collect::<Vec<_>>();
        let mut toml = match self.kind {
            Topology::Plain => format!("[redis]\nurl = {:?}\n", self.url()),
            Topology::Sentinel => {
                format!("[redis]\nsentinels = {:?}\nprimary = {:?}\n", urls(&self.sentinels), sentinel::PRIMARY)
            }
            Topology::Cluster => format!("[redis]\ncluster = {:?}\n", urls(&self.servers)),
        };
        for (key, setting) in [
            ("password", "requirepass"),
            ("sentinel_password", "requirepass"),
            ("ca_file", "tls-ca-cert-file"),
            ("cert_file", "tls-cert-file"),
            ("key_file", "tls-key-file"),
        ] {
            toml.extend(self.servers[0].setting(setting).map(|value| format!("{key} = {value:?}\n")));
        }
        toml
    }

    pub fn config(&self) -> RedisConfig {
        toml::from_str(&self.toml().replacen("[redis]", "", 1)).expect("the harness's configuration is valid")
    }

    /// Levee's own connection, with the default prefix and a long timeout.
    pub fn client(&self) -> Redis {
        Redis::new(&RedisConfig { timeout: WAIT_TIMEOUT, ..self.config() })
            .expect("the harness's configuration is valid")
    }

    /// Runs a command on the primary that owns its key.
    pub async fn run<T: FromRedisValue>(&self, words: &[&str]) -> T {
        let reply = Cmd::new().arg(words).query_async(&mut self.client()).await;
        reply.unwrap_or_else(|error| panic!("{words:?} failed: {error}"))
    }

    pub async fn primaries(&self) -> Vec<&Server> {
        let mut primaries = Vec::new();
        for server in &self.servers {
            if server.is_primary().await {
                primaries.push(server);
            }
        }
        primaries
    }

    /// The running primary that serves this key.
    pub async fn owner(&self, key: &str) -> Option<&Server> {
        match self.kind {
            Topology::Plain => self.servers.first(),
            Topology::Sentinel => Some(sentinel::primary(&self.servers, &self.sentinels).await),
            Topology::Cluster => cluster::owner(&self.servers, key).await,
        }
        .filter(|server| server.is_running())
    }

    pub async fn keys(&self, pattern: &str) -> Vec<String> {
        let mut keys = Vec::new();
        for primary in self.primaries().await {
            let found: Vec<Vec<u8>> = primary.run(&["KEYS", pattern]).await;
            keys.extend(found.iter().map(|key| String::from_utf8_lossy(key).into_owned()));
        }
        keys
    }

    /// Runs a command, such as `CONFIG SET` or `SCRIPT FLUSH`, on every primary.
    pub async fn run_everywhere(&self, words: &[&str]) {
        for primary in self.primaries().await {
            primary.run::<()>(words).await;
        }
    }

    /// The epoch of the gateways' purge log.
    pub async fn epoch(&self) -> Option<u64> {
        self.run(&["HGET", "levee:{gateways}:leases", "epoch"]).await
    }

    /// How often the first server has run this command, in scripts too.
    pub async fn calls(&self, command: &str) -> u64 {
        let stats: String = self.servers[0].run(&["INFO", "commandstats"]).await;
        let calls = stats.split_once(&format!("cmdstat_{command}:calls=")).and_then(|(_, rest)| rest.split_once(','));
        calls.map_or(0, |(count, _)| count.parse().expect("a count is a number"))
    }

    pub async fn flush(&self) {
        self.run_everywhere(&["FLUSHALL"]).await;
    }

    /// Freezes every server with its connections open.
    pub fn pause(&self) {
        self.servers.iter().for_each(|server| server.signal(Signal::SIGSTOP));
    }

    pub fn resume(&self) {
        self.servers.iter().for_each(|server| server.signal(Signal::SIGCONT));
    }

    pub fn kill(&self) {
        self.servers.iter().for_each(Server::kill);
    }

    /// Kills every server that still runs, and starts them all again.
    pub async fn restart(&self) {
        self.kill();
        self.restart_dead().await;
    }

    /// Starts the servers that are dead.
    pub async fn restart_dead(&self) {
        for server in self.servers.iter().filter(|server| !server.is_running()) {
            server.restart().await;
        }
        if self.kind == Topology::Cluster {
            cluster::wait_until_healthy(&self.servers).await;
        }
    }

    pub async fn wait_until_able_to_fail_over(&self) {
        match self.kind {
            Topology::Plain => panic!("a single server cannot fail over"),
            Topology::Sentinel => sentinel::wait_until_able_to_fail_over(&self.sentinels).await,
            Topology::Cluster => cluster::wait_until_able_to_fail_over(&self.servers).await,
        }
    }

    /// Kills the primary of this key, and returns when its replica has taken over. The old one stays dead.
    pub async fn fail_over(&self, key: &str) {
        self.wait_until_able_to_fail_over().await;
        self.owner(key).await.expect("the key has a primary").kill();
        self.wait_for_owner(key).await;
    }

    pub async fn wait_for_owner(&self, key: &str) {
        eventually("a replica takes over", async || self.owner(key).await.is_some()).await;
    }

    /// Moves this key's slot to another primary of the cluster.
    pub async fn migrate(&self, key: &str) {
        let (from, primaries) = (self.owner(key).await.expect("the key has a primary"), self.primaries().await);
        let to = primaries.iter().find(|primary| primary.address != from.address).expect("there is another primary");
        cluster::migrate(key, from, to, &primaries).await;
    }
}
