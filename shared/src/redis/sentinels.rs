//! Asks Redis Sentinel where the primary is.

use std::time::Duration;

use parking_lot::Mutex;
use redis::aio::MultiplexedConnection;
use redis::{Client, ConnectionAddr, IntoConnectionInfo};

use super::topology::{Access, address};
use super::{RedisFailure, inspect};

pub struct Sentinels {
    sentinels: Vec<Client>,
    name: String,
    access: Access,
    /// The sentinel that answered last. It is asked first, so that a hung one is waited for only once.
    preferred: Mutex<Option<(usize, MultiplexedConnection)>>,
}

impl Sentinels {
    pub fn new(sentinels: Vec<Client>, name: String, access: Access) -> Self {
        Self { sentinels, name, access, preferred: Mutex::new(None) }
    }

    pub async fn primary(&self, patience: Duration) -> Result<Client, RedisFailure> {
        let preferred = self.preferred.lock().clone();
        let mut first = 0;
        if let Some((index, mut connection)) = preferred {
            match self.ask(index, &mut connection, patience).await {
                Ok(primary) => return Ok(primary),
                Err(_) => first = index + 1,
            }
            self.preferred.lock().take();
        }
        let mut failures = Vec::new();
        for index in (0..self.sentinels.len()).cycle().skip(first).take(self.sentinels.len()) {
            match self.connect_and_ask(index, patience).await {
                Ok(primary) => return Ok(primary),
                Err(failure) => failures.push(failure),
            }
        }
        Err(RedisFailure::most_telling(failures))
    }

    async fn connect_and_ask(&self, index: usize, patience: Duration) -> Result<Client, RedisFailure> {
        let (mut connection, greeting) = inspect::greet(&self.sentinels[index], patience).await?;
        greeting.expect_mode("sentinel")?;
        let primary = self.ask(index, &mut connection, patience).await?;
        *self.preferred.lock() = Some((index, connection));
        Ok(primary)
    }

    async fn ask(
        &self,
        index: usize,
        connection: &mut MultiplexedConnection,
        patience: Duration,
    ) -> Result<Client, RedisFailure> {
        let sentinel = address(&self.sentinels[index]);
        let mut question = redis::cmd("SENTINEL");
        question.arg("GET-MASTER-ADDR-BY-NAME").arg(&self.name);
        let answer: Option<(String, u16)> =
            inspect::within(sentinel, patience, question.query_async(connection)).await?;
        let (host, port) = answer.ok_or_else(|| {
            RedisFailure::Misconfigured(format!(
                "the sentinel at {sentinel} knows no primary named {:?}: set `redis.primary` to the name in its \
                 `sentinel monitor` line",
                self.name
            ))
        })?;
        // Sentinels that speak TLS watch a primary that does.
        let primary = match *sentinel {
            ConnectionAddr::TcpTls { insecure, .. } => {
                ConnectionAddr::TcpTls { host, port, insecure, tls_params: None }
            }
            _ => ConnectionAddr::Tcp(host, port),
        };
        let client = primary.into_connection_info().and_then(|primary| self.access.client(primary));
        client.map_err(|error| RedisFailure::at(sentinel, &error))
    }
}
