//! Upstreams: the servers behind the gateway, and how a request reaches one of them.

mod address;
mod balance;
mod body;
mod config;
mod connection_auth;
mod error;
mod exchange;
mod health;
mod limiter;
mod pool;
mod probe;
mod request;
mod server;
mod server_set;
mod tls;

use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use http::HeaderValue;
use pingora::http::RequestHeader;
use pingora::protocols::http::v1::client::HttpSession;
use serde::{Deserialize, Serialize};
use smallvec::SmallVec;
use tokio::task::JoinSet;

pub use self::address::Address;
use self::balance::Balancer;
pub use self::balance::Sticky;
pub(crate) use self::body::{duplex_body, response_body};
pub use self::config::{HealthCheck, UpstreamConfig};
use self::connection_auth::Sharing;
pub(crate) use self::connection_auth::{ConnectionId, is_connection_auth};
pub use self::error::UpstreamError;
pub use self::exchange::Exchange;
pub(crate) use self::exchange::end_to_end_head;
use self::limiter::ConcurrencyLimiter;
use self::pool::Reuse;
pub(crate) use self::request::OutboundRequest;
use self::server::Server;
pub use self::server::ServerStatus;
use self::server_set::ServerSet;
pub use self::tls::UpstreamTls;

const STATS_TIMEOUT: Duration = Duration::from_secs(2);

pub struct Upstream {
    server_set: Arc<ServerSet>,
    balancer: Balancer,
    limiter: ConcurrencyLimiter,
    _tasks: JoinSet<()>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct UpstreamStatus {
    pub name: String,
    pub in_flight: usize,
    pub max_in_flight: usize,
    pub queued: usize,
    /// Requests rejected because the queue was full, or because they waited longer than `queue_timeout`.
    pub refused: u64,
    pub servers: Vec<ServerStatus>,
}

/// The client on whose behalf a request is sent.
#[derive(Clone, Copy)]
pub(crate) struct Client {
    pub address: IpAddr,
    /// `None` for a background refresh.
    pub connection: Option<ConnectionId>,
}

/// The point at which an exchange is returned to the caller.
#[derive(Clone, Copy, PartialEq)]
enum ReturnAfter {
    HeadSent,
    HeadReceived,
}

/// Why one attempt on one server failed, and whether the request may be sent again.
struct AttemptError {
    failure: UpstreamError,
    may_retry: bool,
}

impl Upstream {
    /// Resolves the servers' names, and starts the background tasks: DNS refresh, health checks and closing idle
    /// connections. The tasks end when the upstream is dropped.
    pub async fn start(name: &str, config: &UpstreamConfig) -> anyhow::Result<Arc<Self>> {
        let server_set = Arc::new(ServerSet::new(name, config)?);
        server_set.resolve().await;
        let mut tasks = JoinSet::new();
        tasks.spawn(server_set.clone().resolve_periodically());
        tasks.spawn(server_set.clone().sweep_pools_periodically());
        tasks.spawn(health::monitor(server_set.clone()));
        Ok(Arc::new(Self {
            server_set,
            balancer: Balancer::default(),
            limiter: ConcurrencyLimiter::new(config),
            _tasks: tasks,
        }))
    }

    pub fn name(&self) -> &str {
        &self.server_set.name
    }

    pub fn config(&self) -> &UpstreamConfig {
        &self.server_set.config
    }

    pub fn status(&self) -> UpstreamStatus {
        UpstreamStatus {
            name: self.name().to_owned(),
            in_flight: self.limiter.in_flight(),
            max_in_flight: self.config().max_in_flight,
            queued: self.limiter.queued(),
            refused: self.limiter.refused(),
            servers: self.server_set.distinct().iter().map(|server| server.status()).collect(),
        }
    }

    /// Fetches the `stats` path from each server that is up, and returns each address with its response body or error.
    /// The result is empty if `stats` is not configured.
    pub async fn fetch_stats(&self, authorization: Option<&HeaderValue>) -> Vec<(String, Result<Vec<u8>, String>)> {
        let Some(path) = &self.config().stats else { return Vec::new() };
        let fetches = self.server_set.distinct().into_iter().filter(|server| server.is_up()).map(|server| async move {
            let result =
                tokio::time::timeout(STATS_TIMEOUT, probe::get_body(&self.server_set, &server, path, authorization))
                    .await;
            (server.endpoint.to_string(), result.unwrap_or_else(|_| Err("no answer in time".into())))
        });
        futures::future::join_all(fetches).await
    }

    /// Reloads the files named in the `tls` table. Existing connections are not affected.
    pub fn reload_certificates(&self) -> anyhow::Result<()> {
        self.server_set.load_certificates()
    }

    /// Sends a request that has no body and reads the first response head, which may be an interim one.
    pub(crate) async fn send(&self, request: OutboundRequest, client: Client) -> Result<Exchange, UpstreamError> {
        self.exchange(&request, client, ReturnAfter::HeadReceived).await
    }

    /// Sends only the head. The caller streams the body and reads the response.
    pub(crate) async fn send_head(&self, request: OutboundRequest, client: Client) -> Result<Exchange, UpstreamError> {
        self.exchange(&request, client, ReturnAfter::HeadSent).await
    }

    async fn exchange(
        &self,
        request: &OutboundRequest,
        client: Client,
        return_after: ReturnAfter,
    ) -> Result<Exchange, UpstreamError> {
        let permit = self.limiter.acquire().await.ok_or(UpstreamError::Busy)?;
        let (head, uses_connection_auth) = (&request.0, request.uses_connection_auth());
        let sharing = if uses_connection_auth {
            client.connection.map_or(Sharing::Nobody, Sharing::Handshake)
        } else {
            Sharing::Anybody
        };
        let sticky_key = self.config().sticky.as_ref().and_then(|sticky| sticky.key(head, client.address));
        // Every step of an NTLM or Negotiate handshake has to reach the same server.
        let key = sticky_key.or(sharing.owner().map(ConnectionId::as_u64));
        let mut tried = SmallVec::<[u64; 4]>::new();
        let mut failure = UpstreamError::Unreachable;
        while tried.len() <= self.config().retries {
            let Some(server) = self.balancer.pick(&self.server_set.servers.load(), key, &tried) else { break };
            match self.try_server(&server, head, return_after, sharing).await {
                Ok(session) => return Ok(Exchange::new(session, server, permit, sharing)),
                Err(AttemptError { failure, may_retry: false }) => return Err(failure),
                Err(attempt) => failure = attempt.failure,
            }
            tried.push(server.id);
        }
        Err(failure)
    }

    async fn try_server(
        &self,
        server: &Server,
        head: &RequestHeader,
        return_after: ReturnAfter,
        sharing: Sharing,
    ) -> Result<HttpSession, AttemptError> {
        let is_retryable = return_after == ReturnAfter::HeadReceived && head.method.is_idempotent();
        let reserved = sharing.owner().and_then(|owner| server.pool.take(Reuse::Reserved(owner)));
        let mut pooled = reserved.or_else(|| server.pool.take(if is_retryable { Reuse::Any } else { Reuse::Recent }));
        loop {
            let reused = pooled.is_some();
            let stream = match pooled.take() {
                Some(stream) => stream,
                // Boxed, because a TLS handshake would make every request's future kilobytes larger.
                None => Box::pin(self.connect(server)).await?,
            };
            let mut session = HttpSession::new(stream);
            session.read_timeout = Some(self.config().read_timeout);
            session.write_timeout = Some(self.config().write_timeout);

            // A server cannot have acted on a request whose head was not fully written, so that is safe to retry. After
            // that point only an idempotent request may be sent again (RFC 9110 §9.2.2).
            let (error, is_safe_to_retry) = match session.write_request_header(Box::new(head.clone())).await {
                Err(error) => (error, true),
                Ok(_) if return_after == ReturnAfter::HeadSent => return Ok(session),
                Ok(_) => match session.read_response().await {
                    Ok(_) => return Ok(session),
                    Err(error) => (error, is_retryable),
                },
            };
            // A timeout is never retried: the server may still be working on the request, and a request that stalls one
            // server would stall the next.
            let may_retry = is_safe_to_retry && error::is_disconnect(&error);
            // A server may close a pooled connection at any time. That is no failure, so loop and open a new one.
            if !(reused && may_retry) {
                server.record_failure(&error::describe(&error));
                return Err(AttemptError { failure: error.into(), may_retry });
            }
        }
    }

    async fn connect(&self, server: &Server) -> Result<pingora::protocols::Stream, AttemptError> {
        match self.server_set.connect(server).await {
            Ok(stream) => {
                if self.config().health_check.is_none() {
                    server.mark_up();
                }
                Ok(stream)
            }
            Err(error) => {
                server.mark_down(&error.to_string());
                let timed_out = error.kind() == std::io::ErrorKind::TimedOut;
                Err(AttemptError {
                    failure: if timed_out { UpstreamError::TimedOut } else { UpstreamError::Unreachable },
                    may_retry: true,
                })
            }
        }
    }
}
