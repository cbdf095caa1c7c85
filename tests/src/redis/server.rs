//! One `redis-server` process, in whichever role.

use std::fs;
use std::net::SocketAddr;

use parking_lot::Mutex;
use redis::aio::MultiplexedConnection;
use redis::{AsyncConnectionConfig, Client, Cmd, FromRedisValue, RedisResult};
use tempfile::TempDir;

use super::tls;
use crate::{Process, Signal, WAIT_TIMEOUT, command, eventually, free_address};

pub struct Server {
    pub address: SocketAddr,
    process: Mutex<Process>,
    folder: TempDir,
    arguments: Vec<String>,
    file: String,
}

impl Server {
    /// `file` is the configuration, which a sentinel rewrites as it learns.
    pub async fn start(file: &str, arguments: &[&str]) -> Self {
        let (address, folder) = (free_address(), TempDir::with_prefix("levee-redis-").expect("a folder for Redis"));
        let port = if setting(file, "tls-cert-file").is_some() { "port 0\ntls-port" } else { "port" };
        let file = format!("bind 127.0.0.1\n{port} {}\n{file}", address.port());
        fs::write(folder.path().join("redis.conf"), &file).expect("the folder is writable");
        let arguments: Vec<_> = arguments.iter().map(|&argument| argument.to_owned()).collect();
        let process = Mutex::new(spawn(address, &folder, &arguments));
        let server = Self { address, process, folder, arguments, file };
        server.wait_until_ready().await;
        server
    }

    async fn wait_until_ready(&self) {
        eventually(&format!("Redis at {} answers", self.address), async || {
            assert!(self.is_running(), "Redis ended at its start");
            match self.try_run::<()>(&["PING"]).await {
                Ok(()) => true,
                Err(error) => error.code().is_some_and(|code| code != "LOADING"),
            }
        })
        .await;
    }

    pub fn url(&self) -> String {
        let scheme = if self.setting("tls-cert-file").is_some() { "rediss" } else { "redis" };
        format!("{scheme}://{}", self.address)
    }

    /// The value of a line of its configuration.
    pub fn setting(&self, name: &str) -> Option<&str> {
        setting(&self.file, name)
    }

    async fn connect(&self, timeouts: AsyncConnectionConfig) -> RedisResult<MultiplexedConnection> {
        let login = self.setting("requirepass").map(|password| format!(":{password}@")).unwrap_or_default();
        let client = Client::open(format!("redis://{login}{}", self.address))?;
        let Some((certificate, key)) = self.setting("tls-cert-file").zip(self.setting("tls-key-file")) else {
            return client.get_multiplexed_async_connection_with_config(&timeouts).await;
        };
        let (settings, stream) =
            (client.get_connection_info().redis_settings(), tls::connect(self.address, certificate, key).await?);
        let (connection, driver) = MultiplexedConnection::new_with_config(settings, stream, timeouts).await?;
        tokio::spawn(driver);
        Ok(connection)
    }

    /// Runs a command on this server alone, over a new connection.
    pub async fn try_send<T: FromRedisValue>(&self, command: &Cmd) -> RedisResult<T> {
        let timeouts = AsyncConnectionConfig::new()
            .set_connection_timeout(Some(WAIT_TIMEOUT))
            .set_response_timeout(Some(WAIT_TIMEOUT));
        let mut connection = self.connect(timeouts).await?;
        command.query_async(&mut connection).await
    }

    pub async fn try_run<T: FromRedisValue>(&self, words: &[&str]) -> RedisResult<T> {
        self.try_send(Cmd::new().arg(words)).await
    }

    pub async fn run<T: FromRedisValue>(&self, words: &[&str]) -> T {
        self.try_run(words).await.unwrap_or_else(|error| panic!("{words:?} failed at {}: {error}", self.address))
    }

    /// Whether the command's output contains `expected`.
    pub async fn output_contains(&self, words: &[&str], expected: &str) -> bool {
        self.try_run::<String>(words).await.is_ok_and(|text| text.contains(expected))
    }

    pub async fn is_primary(&self) -> bool {
        self.output_contains(&["INFO", "replication"], "role:master").await
    }

    pub async fn is_synced_replica(&self) -> bool {
        self.output_contains(&["INFO", "replication"], "master_link_status:up").await
    }

    pub fn pid(&self) -> u32 {
        self.process.lock().pid()
    }

    pub fn is_running(&self) -> bool {
        self.process.lock().is_running()
    }

    pub fn signal(&self, signal: Signal) {
        self.process.lock().signal(signal);
    }

    pub fn kill(&self) {
        self.process.lock().kill();
    }

    /// Kills it, and deletes its data.
    pub fn wipe(&self) {
        self.kill();
        // Either may be missing.
        let _ = (
            fs::remove_dir_all(self.folder.path().join("appendonlydir")),
            fs::remove_file(self.folder.path().join("dump.rdb")),
        );
    }

    /// Starts a replica of it. The first one changes a primary's replication id.
    pub async fn add_replica(&self) -> Self {
        let replica = Self::start(&format!("save \"\"\nreplicaof 127.0.0.1 {}\n", self.address.port()), &[]).await;
        eventually("the replica is in sync", async || replica.is_synced_replica().await).await;
        replica
    }

    /// Makes it a replica and promotes it again. To its clients that is a failover which takes no time.
    pub async fn promote_anew(&self) {
        self.run::<()>(&["REPLICAOF", "127.0.0.1", &free_address().port().to_string()]).await;
        self.run::<()>(&["REPLICAOF", "NO", "ONE"]).await;
    }

    /// Kills it if it still runs, and starts it on the same port and files.
    pub async fn restart(&self) {
        self.kill();
        *self.process.lock() = spawn(self.address, &self.folder, &self.arguments);
        self.wait_until_ready().await;
    }
}

fn spawn(address: SocketAddr, folder: &TempDir, arguments: &[String]) -> Process {
    let mut redis = command("redis-server");
    redis.current_dir(folder.path()).arg(folder.path().join("redis.conf")).args(arguments);
    Process::spawn(&format!("redis at {address}"), &mut redis)
}

pub fn setting<'a>(file: &'a str, name: &str) -> Option<&'a str> {
    file.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(' '))
}
