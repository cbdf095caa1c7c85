//! One `redis-server` process, in whichever role.

use std::fs;
use std::net::SocketAddr;

use parking_lot::Mutex;
use redis::{AsyncConnectionConfig, Client, Cmd, FromRedisValue, RedisResult};
use tempfile::TempDir;

use crate::{PATIENCE, Process, Signal, command, eventually, free_address};

pub struct Server {
    pub address: SocketAddr,
    process: Mutex<Process>,
    folder: TempDir,
    arguments: Vec<String>,
    password: Option<String>,
}

impl Server {
    /// `file` is the configuration, which a sentinel rewrites as it learns.
    pub async fn start(file: &str, arguments: &[&str]) -> Self {
        let (address, folder) = (free_address(), TempDir::with_prefix("levee-redis-").expect("a folder for Redis"));
        let file = format!("bind 127.0.0.1\nport {}\n{file}", address.port());
        fs::write(folder.path().join("redis.conf"), &file).expect("the folder is writable");
        let password = file.lines().find_map(|line| line.strip_prefix("requirepass ")).map(str::to_owned);
        let arguments: Vec<_> = arguments.iter().map(|&argument| argument.to_owned()).collect();
        let process = Mutex::new(spawn(address, &folder, &arguments));
        let server = Self { address, process, folder, arguments, password };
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

    /// Runs a command on this very server, over a new connection.
    pub async fn try_send<T: FromRedisValue>(&self, command: &Cmd) -> RedisResult<T> {
        let login = self.password.as_ref().map(|password| format!(":{password}@")).unwrap_or_default();
        let patient =
            AsyncConnectionConfig::new().set_connection_timeout(Some(PATIENCE)).set_response_timeout(Some(PATIENCE));
        let client = Client::open(format!("redis://{login}{}", self.address))?;
        let mut connection = client.get_multiplexed_async_connection_with_config(&patient).await?;
        command.query_async(&mut connection).await
    }

    pub async fn try_run<T: FromRedisValue>(&self, words: &[&str]) -> RedisResult<T> {
        self.try_send(Cmd::new().arg(words)).await
    }

    pub async fn run<T: FromRedisValue>(&self, words: &[&str]) -> T {
        self.try_run(words).await.unwrap_or_else(|error| panic!("{words:?} failed at {}: {error}", self.address))
    }

    /// Whether it answers this command with a text that holds `expected`.
    pub async fn says(&self, words: &[&str], expected: &str) -> bool {
        self.try_run::<String>(words).await.is_ok_and(|text| text.contains(expected))
    }

    pub async fn is_primary(&self) -> bool {
        self.says(&["INFO", "replication"], "role:master").await
    }

    pub async fn is_synced_replica(&self) -> bool {
        self.says(&["INFO", "replication"], "master_link_status:up").await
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
