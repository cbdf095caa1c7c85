//! Asks Redis Sentinel where the primary is.

use std::time::Duration;

use parking_lot::Mutex;
use redis::aio::MultiplexedConnection;
use redis::{ConnectionAddr, IntoConnectionInfo};

use super::client::Client;
use super::topology::Credentials;
use super::{RedisFailure, inspect};

pub(super) struct Sentinels {
    sentinels: Vec<Client>,
    name: String,
    credentials: Credentials,
    /// The sentinel that replied last, with its connection. It is asked first, so that a hung sentinel delays only one
    /// query.
    preferred: Mutex<Option<(usize, MultiplexedConnection)>>,
}

impl Sentinels {
    pub(super) fn new(sentinels: Vec<Client>, name: String, credentials: Credentials) -> Self {
        Self { sentinels, name, credentials, preferred: Mutex::new(None) }
    }

    pub(super) async fn primary(&self, timeout: Duration) -> Result<Client, RedisFailure> {
        let preferred = self.preferred.lock().clone();
        let mut first = 0;
        if let Some((index, mut connection)) = preferred {
            match self.query(index, &mut connection, timeout).await {
                Ok(primary) => return Ok(primary),
                Err(_) => first = index + 1,
            }
            self.preferred.lock().take();
        }
        let mut failures = Vec::new();
        for index in (0..self.sentinels.len()).cycle().skip(first).take(self.sentinels.len()) {
            match self.connect_and_query(index, timeout).await {
                Ok(primary) => return Ok(primary),
                Err(failure) => failures.push(failure),
            }
        }
        Err(RedisFailure::combine(failures))
    }

    async fn connect_and_query(&self, index: usize, timeout: Duration) -> Result<Client, RedisFailure> {
        let (mut connection, hello) = inspect::handshake(&self.sentinels[index], timeout).await?;
        hello.expect_mode("sentinel")?;
        let primary = self.query(index, &mut connection, timeout).await?;
        *self.preferred.lock() = Some((index, connection));
        Ok(primary)
    }

    async fn query(
        &self,
        index: usize,
        connection: &mut MultiplexedConnection,
        timeout: Duration,
    ) -> Result<Client, RedisFailure> {
        let sentinel = self.sentinels[index].address();
        let mut command = redis::cmd("SENTINEL");
        command.arg("GET-MASTER-ADDR-BY-NAME").arg(&self.name);
        let reply: Option<(String, u16)> =
            inspect::with_timeout(sentinel, timeout, command.query_async(connection)).await?;
        let (host, port) = reply.ok_or_else(|| {
            RedisFailure::Misconfigured(format!(
                "the sentinel at {sentinel} knows no primary named {:?}: set `redis.primary` to the name in its \
                 `sentinel monitor` line",
                self.name
            ))
        })?;
        // If the sentinel uses TLS, assume that the primary does too.
        let primary = match *sentinel {
            ConnectionAddr::TcpTls { insecure, .. } => {
                ConnectionAddr::TcpTls { host, port, insecure, tls_params: None }
            }
            _ => ConnectionAddr::Tcp(host, port),
        };
        let client = primary.into_connection_info().and_then(|primary| self.credentials.client(primary));
        client.map_err(|error| RedisFailure::at(sentinel, &error))
    }
}
