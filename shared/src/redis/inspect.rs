//! Checks a server: its mode and role (`HELLO`), and whether its settings put data at risk (`INFO`).

use std::collections::HashMap;
use std::time::Duration;

use futures::future::join_all;
use redis::aio::MultiplexedConnection;
use redis::{ConnectionAddr, InfoDict, RedisResult, Value};

use super::RedisFailure;
use super::client::Client;
use super::topology::{Connection, open_connection};

/// A server's reply to `HELLO`.
pub(super) struct Hello {
    server: String,
    fields: HashMap<String, Value>,
}

pub(super) async fn with_timeout<T>(
    server: &ConnectionAddr,
    timeout: Duration,
    exchange: impl Future<Output = RedisResult<T>>,
) -> Result<T, RedisFailure> {
    match tokio::time::timeout(timeout, exchange).await {
        Ok(outcome) => outcome.map_err(|error| RedisFailure::at(server, &error)),
        Err(_) => Err(RedisFailure::Unreachable(format!("Redis at {server} did not answer within {timeout:?}"))),
    }
}

pub(super) async fn handshake(
    client: &Client,
    timeout: Duration,
) -> Result<(MultiplexedConnection, Hello), RedisFailure> {
    let server = client.address();
    let mut connection = with_timeout(server, timeout, open_connection(client)).await?;
    let fields = with_timeout(server, timeout, redis::cmd("HELLO").arg(2).query_async(&mut connection)).await?;
    Ok((connection, Hello { server: server.to_string(), fields }))
}

impl Hello {
    fn field(&self, name: &str) -> String {
        self.fields.get(name).and_then(|value| redis::from_redis_value_ref(value).ok()).unwrap_or_default()
    }

    pub(super) fn expect_mode(&self, mode: &str) -> Result<(), RedisFailure> {
        let advice = match self.field("mode").as_str() {
            found if found == mode => return Ok(()),
            "cluster" => "is a node of a Redis Cluster: list it under `redis.cluster`",
            "sentinel" => "is a sentinel: list it under `redis.sentinels`, with `redis.primary`",
            _ => "is a single server, neither a sentinel nor a cluster node: give it as `redis.url`",
        };
        Err(RedisFailure::Misconfigured(format!("Redis at {} {advice}", self.server)))
    }

    pub(super) fn expect_primary(&self) -> Result<(), RedisFailure> {
        self.expect_mode("standalone")?;
        if self.field("role") == "replica" {
            return Err(RedisFailure::Unreachable(format!(
                "Redis at {} is a replica, and takes no writes",
                self.server
            )));
        }
        Ok(())
    }
}

/// Finds out why connecting to a cluster failed. The cluster client gives the same error for every cause, so this tries
/// each seed node directly.
pub(super) async fn diagnose_cluster(seeds: &[Client], timeout: Duration) -> RedisFailure {
    let causes = seeds.iter().map(|seed| async move {
        let checked = handshake(seed, timeout).await.and_then(|(_, hello)| hello.expect_mode("cluster"));
        checked.err().unwrap_or_else(|| {
            RedisFailure::Unreachable(format!("the cluster node at {} gave no usable map of slots", seed.address()))
        })
    });
    RedisFailure::combine(join_all(causes).await)
}

#[derive(Clone, Default)]
pub(super) struct Settings {
    pub max_memory: Option<u64>,
    pub warnings: Vec<String>,
}

/// Reads the settings of every primary. It uses `INFO`, because hosted servers often forbid `CONFIG`.
pub(super) async fn settings(mut connection: Connection, timeout: Duration) -> Result<Settings, RedisFailure> {
    let reply = tokio::time::timeout(timeout, connection.send(&redis::cmd("INFO"))).await;
    let reply = reply.map_err(|_| RedisFailure::Unreachable(format!("Redis did not answer within {timeout:?}")))?;
    let reports = match reply.and_then(Value::extract_error) {
        Ok(Value::Map(by_node)) => by_node.into_iter().map(|(_, report)| report).collect(),
        Ok(report) => vec![report],
        Err(error) if error.code() == Some("NOPERM") => {
            return Err(RedisFailure::Misconfigured(
                "the Redis user may not run INFO: add `+info` to its ACL".to_owned(),
            ));
        }
        Err(error) => return Err(RedisFailure::Unreachable(format!("Redis did not answer INFO: {error}"))),
    };
    check_settings(&reports.into_iter().filter_map(|report| redis::from_redis_value(report).ok()).collect::<Vec<_>>())
}

fn check_settings(primaries: &[InfoDict]) -> Result<Settings, RedisFailure> {
    let mut warnings = Vec::new();
    for info in primaries {
        let text = |name| info.get::<String>(name).unwrap_or_default();
        let version = text("redis_version");
        if version.split('.').next().and_then(|major| major.parse::<u32>().ok()).is_some_and(|major| major < 7) {
            return Err(RedisFailure::Misconfigured(format!(
                "Redis is version {version}, and Levee needs 7.0 or later"
            )));
        }
        if text("aof_enabled") == "0" {
            warnings
                .push("Redis has no append-only file, so a restart can lose orders: set `appendonly yes`".to_owned());
        }
        let policy = text("maxmemory_policy");
        if policy.starts_with("allkeys") {
            warnings.push(format!(
                "Redis evicts by `{policy}`, so when full it can lose orders: set `maxmemory-policy volatile-lru`"
            ));
        }
    }
    warnings.sort();
    warnings.dedup();
    // Keys spread evenly, so the smallest primary fills first.
    let smallest = primaries.iter().filter_map(|info| info.get::<u64>("maxmemory")).filter(|bytes| *bytes > 0).min();
    Ok(Settings { max_memory: smallest.map(|bytes| bytes.saturating_mul(primaries.len() as u64)), warnings })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn info(version: &str, aof: u8, policy: &str, max_memory: u64) -> InfoDict {
        InfoDict::new(&format!(
            "redis_version:{version}\r\naof_enabled:{aof}\r\nmaxmemory_policy:{policy}\r\nmaxmemory:{max_memory}\r\n"
        ))
    }

    #[test]
    fn a_durable_server_draws_no_warning() {
        let settings = check_settings(&[info("7.0.15", 1, "volatile-lru", 0)]).unwrap();
        assert_eq!((settings.max_memory, settings.warnings), (None, vec![]));
    }

    #[test]
    fn each_way_to_lose_orders_is_named_once_for_a_cluster() {
        let settings =
            check_settings(&[info("8.0.0", 0, "allkeys-lru", 300), info("10.1.0", 0, "noeviction", 100)]).unwrap();
        assert_eq!((settings.max_memory, settings.warnings.len()), (Some(200), 2));
    }

    #[test]
    fn an_old_server_is_refused() {
        assert!(check_settings(&[info("6.2.14", 1, "noeviction", 0)]).is_err_and(|failure| failure.is_misconfigured()));
    }
}
