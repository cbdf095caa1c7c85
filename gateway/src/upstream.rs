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
    _upkeep: JoinSet<()>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct UpstreamStatus {
    pub name: String,
    pub in_flight: usize,
    pub max_in_flight: usize,
    pub queued: usize,
    /// Requests turned away because the queue was full or too slow.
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

/// How far an exchange is taken before the caller gets it.
#[derive(Clone, Copy, PartialEq)]
enum Until {
    HeadSent,
    Answered,
}

/// Why one try on one server failed.
struct AttemptError {
    failure: UpstreamError,
    may_retry: bool,
}

impl Upstream {
    /// Resolves the servers' names once, and keeps names, health and idle connections in order until dropped.
    pub async fn start(name: &str, config: &UpstreamConfig) -> anyhow::Result<Arc<Self>> {
        let server_set = Arc::new(ServerSet::new(name, config)?);
        server_set.resolve().await;
        let mut upkeep = JoinSet::new();
        upkeep.spawn(server_set.clone().follow_names());
        upkeep.spawn(server_set.clone().sweep_pools());
        upkeep.spawn(health::watch(server_set.clone()));
        Ok(Arc::new(Self {
            server_set,
            balancer: Balancer::default(),
            limiter: ConcurrencyLimiter::new(config),
            _upkeep: upkeep,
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

    /// Asks each server that is up for the `stats` path, and gives its address with its answer. Empty without that key.
    pub async fn fetch_stats(&self, authorization: Option<&HeaderValue>) -> Vec<(String, Result<Vec<u8>, String>)> {
        let Some(path) = &self.config().stats else { return Vec::new() };
        let asking = self.server_set.distinct().into_iter().filter(|server| server.is_up()).map(|server| async move {
            let answer =
                tokio::time::timeout(STATS_TIMEOUT, probe::read(&self.server_set, &server, path, authorization)).await;
            (server.endpoint.to_string(), answer.unwrap_or_else(|_| Err("no answer in time".into())))
        });
        futures::future::join_all(asking).await
    }

    /// Reads the files under `tls` again, for the connections made from now on.
    pub fn reload_certificates(&self) -> anyhow::Result<()> {
        self.server_set.load_certificates()
    }

    /// Sends a request that has no body and reads the first response head, which may be an interim one.
    pub(crate) async fn send(&self, request: OutboundRequest, client: Client) -> Result<Exchange, UpstreamError> {
        self.exchange(&request, client, Until::Answered).await
    }

    /// Sends only the head. The caller streams the body and reads the response.
    pub(crate) async fn send_head(&self, request: OutboundRequest, client: Client) -> Result<Exchange, UpstreamError> {
        self.exchange(&request, client, Until::HeadSent).await
    }

    async fn exchange(
        &self,
        request: &OutboundRequest,
        client: Client,
        until: Until,
    ) -> Result<Exchange, UpstreamError> {
        let permit = self.limiter.enter().await.ok_or(UpstreamError::Busy)?;
        let (head, logs_in) = (&request.0, request.uses_connection_auth());
        let sharing =
            if logs_in { client.connection.map_or(Sharing::Nobody, Sharing::Handshake) } else { Sharing::Anybody };
        let sticky_key = self.config().sticky.as_ref().and_then(|sticky| sticky.key(head, client.address));
        // Every step of a handshake has to reach the same server.
        let key = sticky_key.or(sharing.owner().map(ConnectionId::as_u64));
        let mut tried = SmallVec::<[u64; 4]>::new();
        let mut failure = UpstreamError::Unreachable;
        while tried.len() <= self.config().retries {
            let Some(server) = self.balancer.pick(&self.server_set.servers.load(), key, &tried) else { break };
            match self.try_server(&server, head, until, sharing).await {
                Ok(session) => return Ok(Exchange::new(session, server, permit, sharing)),
                Err(AttemptError { failure, may_retry: false }) => return Err(failure),
                Err(setback) => failure = setback.failure,
            }
            tried.push(server.id);
        }
        Err(failure)
    }

    async fn try_server(
        &self,
        server: &Server,
        head: &RequestHeader,
        until: Until,
        sharing: Sharing,
    ) -> Result<HttpSession, AttemptError> {
        let repeatable = until == Until::Answered && head.method.is_idempotent();
        let reserved = sharing.owner().and_then(|owner| server.pool.take(Reuse::Reserved(owner)));
        let mut pooled = reserved.or_else(|| server.pool.take(if repeatable { Reuse::Any } else { Reuse::Recent }));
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

            // A server cannot have acted on a head that was not written whole. After that, only an idempotent
            // request may be sent again (RFC 9110, section 9.2.2).
            let (error, harmless) = match session.write_request_header(Box::new(head.clone())).await {
                Err(error) => (error, true),
                Ok(_) if until == Until::HeadSent => return Ok(session),
                Ok(_) => match session.read_response().await {
                    Ok(_) => return Ok(session),
                    Err(error) => (error, repeatable),
                },
            };
            // After a timeout the server may still be at work, and a request that stalls one would stall the next.
            let may_retry = harmless && error::is_disconnect(&error);
            if !(reused && may_retry) {
                server.note_failure(&error::describe(&error));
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
