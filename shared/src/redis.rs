//! One connection type for a single server, Sentinel and Cluster, with a timeout and a circuit breaker.

mod client;
mod config;
mod failure;
mod health;
mod inspect;
mod reconnect;
mod script;
mod sentinels;
mod settings;
mod topology;

use std::sync::Arc;
use std::time::Duration;
use std::{fmt, io};

use redis::aio::ConnectionLike;
use redis::{Cmd, Pipeline, RedisError, RedisFuture, RedisResult, Value};
use thread_local::ThreadLocal;
use tokio::time::{Instant, timeout, timeout_at};

pub use self::config::RedisConfig;
pub use self::failure::RedisFailure;
use self::health::Health;
use self::reconnect::{Reconnector, SharedConnection};
pub use self::script::{Script, ScriptInvocation};
pub use self::settings::RedisSettings;
use self::topology::{Connection, Topology};

/// A handle to Redis. Cheap to clone.
///
/// If a command finds its connection closed, or reaches a primary that has become a replica, it is retried once on a
/// new connection. So every command must be safe to run twice.
#[derive(Clone)]
pub struct Redis {
    health: Arc<Health>,
    pool: Pool,
    timeout: Duration,
}

#[derive(Clone)]
enum Pool {
    /// One connection for each thread, so that a command never waits for another thread to wake up.
    PerThread(Arc<ThreadLocal<Reconnector>>),
    Dedicated(Arc<Reconnector>),
}

impl Redis {
    /// Does not connect: the first command does.
    pub fn new(config: &RedisConfig) -> Result<Self, RedisFailure> {
        let topology =
            config.topology().map_err(|(key, cause)| RedisFailure::Misconfigured(format!("redis.{key}: {cause}")))?;
        let health = Arc::new(Health::new(config.clone(), topology));
        Ok(Self { health, pool: Pool::PerThread(Arc::default()), timeout: config.timeout })
    }

    pub fn config(&self) -> &RedisConfig {
        &self.health.config
    }

    pub fn prefix(&self) -> &str {
        &self.config().prefix
    }

    pub fn key(&self, name: &str) -> String {
        [self.prefix(), name].concat()
    }

    /// A handle with a connection of its own, for a background loop or a blocking read (whose `BLOCK` must be shorter
    /// than the handle's timeout). It tries Redis even while the breaker is open.
    pub fn dedicated(&self) -> Self {
        Self { pool: Pool::Dedicated(Arc::default()), ..self.clone() }
    }

    /// A handle with another timeout. If that is shorter than the configured one, exceeding it never opens the breaker.
    pub fn with_timeout(&self, timeout: Duration) -> Self {
        Self { timeout, ..self.clone() }
    }

    /// False while the circuit breaker is open. Commands then fail at once.
    pub fn is_up(&self) -> bool {
        self.outage().is_none()
    }

    /// Why the breaker is open.
    pub fn outage(&self) -> Option<RedisFailure> {
        self.health.outage()
    }

    /// Connects now, and reads the server settings that `max_memory` and `warnings` report. A background task then
    /// keeps them up to date.
    pub async fn probe(&self) -> Result<(), RedisFailure> {
        self.health.probe().await
    }

    /// Redis's `maxmemory` over all primaries, if it has one.
    pub fn max_memory(&self) -> Option<u64> {
        self.health.settings.lock().max_memory
    }

    /// Settings that put orders or freshness at risk.
    pub fn warnings(&self) -> Vec<String> {
        let mut warnings = self.health.settings.lock().warnings.clone();
        warnings.extend(self.freshness_warning());
        warnings
    }

    /// The one of those that matters to a Redis which holds no orders.
    #[doc(hidden)]
    pub fn freshness_warning(&self) -> Option<String> {
        (!self.config().acknowledge).then(|| "`redis.acknowledge` is off, so a read after a write can be stale".into())
    }

    fn connection(&self) -> Result<Arc<SharedConnection>, RedisFailure> {
        match &self.pool {
            Pool::Dedicated(reconnector) => Ok(reconnector.current(&self.health)),
            Pool::PerThread(pool) => match self.outage() {
                None => Ok(pool.get_or_default().current(&self.health)),
                Some(outage) => {
                    self.health.ensure_monitor();
                    Err(outage)
                }
            },
        }
    }

    /// Sends a command or a pipeline within the timeout, and retries once if the connection has to be replaced.
    async fn call<T: Reply, F>(&self, send: impl Fn(Connection) -> F) -> RedisResult<T>
    where
        F: Future<Output = RedisResult<T>>,
    {
        let mut deadline = Instant::now() + self.timeout;
        let mut may_retry = true;
        loop {
            let shared = self.connection()?;
            let replies = shared.replies();
            if !shared.is_connected() {
                // Connecting takes two round trips. If they counted against the command's time, a slow Redis would fail
                // the first command on each connection, and so have that connection replaced too.
                if timeout(2 * self.timeout, shared.connected()).await.is_err() {
                    return Err(self.timed_out(&shared, true));
                }
                deadline = Instant::now() + self.timeout;
            }
            let Ok(reply) = timeout_at(deadline, async { send(shared.connected().await?).await }).await else {
                return Err(self.timed_out(&shared, shared.replies() == replies));
            };
            let must_reconnect = match &reply {
                Ok(reply) => reply.is_from_replica(),
                Err(error) => error.is_unrecoverable_error() || error.is_io_error(),
            };
            if !must_reconnect {
                shared.count_reply();
                return reply;
            }
            shared.retire();
            if !std::mem::take(&mut may_retry) {
                return reply;
            }
        }
    }

    /// Handles a timeout, and returns its error. The breaker opens only if the connection `was_silent` throughout: a
    /// server that replied to other commands meanwhile is busy, not down.
    fn timed_out(&self, shared: &SharedConnection, was_silent: bool) -> RedisError {
        let message = format!("Redis did not answer within {:?}", self.timeout);
        if self.timeout >= self.config().timeout {
            if shared.is_connected() {
                shared.retire();
            }
            if was_silent {
                self.health.open_breaker(RedisFailure::Unreachable(message.clone()));
            }
        }
        io::Error::new(io::ErrorKind::TimedOut, message).into()
    }
}

impl ConnectionLike for Redis {
    fn req_packed_command<'a>(&'a mut self, command: &'a Cmd) -> RedisFuture<'a, Value> {
        Box::pin(self.call(move |mut connection| async move { connection.send(command).await }))
    }

    fn req_packed_commands<'a>(
        &'a mut self,
        pipeline: &'a Pipeline,
        offset: usize,
        count: usize,
    ) -> RedisFuture<'a, Vec<Value>> {
        Box::pin(self.call(move |mut connection| async move { connection.send_all(pipeline, offset, count).await }))
    }

    fn get_db(&self) -> i64 {
        match &self.health.topology {
            Topology::Single(client) => client.inner.get_connection_info().redis_settings().db(),
            _ => 0,
        }
    }
}

impl fmt::Debug for Redis {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Redis").field(self.config()).finish()
    }
}

trait Reply {
    fn is_from_replica(&self) -> bool;
}

impl Reply for Value {
    fn is_from_replica(&self) -> bool {
        matches!(self, Value::ServerError(error) if error.code() == "READONLY")
    }
}

impl Reply for Vec<Value> {
    fn is_from_replica(&self) -> bool {
        self.iter().any(Value::is_from_replica)
    }
}
