//! Upstreams: the servers behind the gateway, and how a request reaches one of them.
//!
//! [`Upstream::send`] takes a `permit`, picks a server and retries. Each `attempt` runs an `exchange` over the `h1` or
//! `h2` `transport`.

mod address;
mod attempt;
mod balance;
mod config;
mod connection_auth;
mod error;
mod exchange;
pub(crate) mod h1;
mod h2;
mod health;
mod limiter;
pub(crate) mod permit;
pub(crate) mod pool;
mod probe;
mod request;
mod response;
pub(crate) mod server;
mod server_set;
mod settings;
pub(crate) mod socket;
mod tls;
mod transport;

use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use http::HeaderValue;
use levee_shared::supervise;
use serde::{Deserialize, Serialize};
use smallvec::SmallVec;
use tokio::task::JoinSet;

pub use self::address::Address;
use self::attempt::Attempt;
pub use self::balance::Sticky;
use self::balance::{Balance, Balancer};
pub use self::config::{HealthCheck, UpstreamConfig};
use self::connection_auth::Sharing;
pub(crate) use self::connection_auth::{ConnectionId, is_connection_auth};
use self::error::AttemptError;
pub(crate) use self::error::ExchangeError;
pub use self::error::UpstreamError;
use self::exchange::Timeouts;
use self::limiter::ConcurrencyLimiter;
use self::permit::Permit;
pub(crate) use self::probe::Lifeless;
pub(crate) use self::request::OutboundRequest;
pub(crate) use self::response::OwnedHead;
pub use self::server::ServerStatus;
use self::server::{Active, Server};
use self::server_set::ServerSet;
pub(crate) use self::settings::{Protocol, UpstreamSettings};
pub use self::tls::UpstreamTls;
use crate::app::http::Body;

const STATS_TIMEOUT: Duration = Duration::from_secs(2);

pub struct Upstream {
    pub(crate) server_set: Arc<ServerSet>,
    balancer: Balancer,
    pub(crate) limiter: Arc<ConcurrencyLimiter>,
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
    /// How long its request's body may pause.
    pub body_timeout: Duration,
}

impl Upstream {
    /// Resolves the servers' names, and starts the background tasks: DNS refresh, health checks and closing idle
    /// connections. The tasks end when the upstream is dropped.
    ///
    /// `previous` is the upstream of the same name from before a reload. Its requests go on counting against the caps,
    /// which change at [`apply_limits`](Self::apply_limits).
    pub(crate) async fn new(
        name: &str,
        settings: &UpstreamSettings,
        previous: Option<&Self>,
    ) -> anyhow::Result<Arc<Self>> {
        let server_set = Arc::new(ServerSet::new(name, settings)?);
        server_set.resolve().await;
        let mut tasks = JoinSet::new();
        let [resolved, swept, checked] = [(); 3].map(|()| server_set.clone());
        tasks.spawn(supervise("DNS refresh", move || resolved.clone().resolve_periodically()));
        tasks.spawn(supervise("closing idle connections", move || swept.clone().sweep_pools_periodically()));
        tasks.spawn(supervise("health checks", move || health::monitor(checked.clone())));
        Ok(Arc::new(Self {
            server_set,
            balancer: Balancer::new(settings.balance),
            limiter: previous.map_or_else(|| ConcurrencyLimiter::new(settings), |previous| previous.limiter.clone()),
            _tasks: tasks,
        }))
    }

    pub fn name(&self) -> &str {
        &self.server_set.name
    }

    pub fn config(&self) -> &UpstreamConfig {
        &self.settings().base
    }

    pub(crate) fn settings(&self) -> &UpstreamSettings {
        &self.server_set.settings
    }

    pub(crate) fn apply_limits(&self) {
        self.limiter.resize(self.settings());
    }

    /// Whether more than half of `max_in_flight` is taken.
    pub(crate) fn is_busy(&self) -> bool {
        2 * self.limiter.in_flight() > self.config().max_in_flight
    }

    /// How many exchanges count against `max_streams`.
    pub(crate) fn streams(&self) -> usize {
        self.limiter.streams()
    }

    pub fn status(&self) -> UpstreamStatus {
        UpstreamStatus {
            name: self.name().to_owned(),
            in_flight: self.limiter.in_flight(),
            max_in_flight: self.config().max_in_flight,
            queued: self.limiter.queued(),
            refused: self.limiter.refused(),
            servers: self.server_set.all().iter().map(|server| server.status()).collect(),
        }
    }

    /// Fetches the `stats` path from each server that is up, and returns each address with its response body or error.
    /// The result is empty if `stats` is not configured.
    pub async fn fetch_stats(&self, authorization: Option<&HeaderValue>) -> Vec<(String, Result<Vec<u8>, String>)> {
        let Some(path) = &self.config().stats else { return Vec::new() };
        let fetches = self.server_set.all().into_iter().filter(|server| server.is_up()).map(|server| async move {
            let result =
                tokio::time::timeout(STATS_TIMEOUT, probe::get_body(&self.server_set, &server, path, authorization))
                    .await;
            (server.endpoint.to_string(), result.unwrap_or_else(|_| Err("no answer in time".into())))
        });
        futures::future::join_all(fetches).await
    }

    /// The addresses of the servers that count as up but show no sign of life. While every request is a hit, nothing else
    /// would notice. It changes no server's state, and leaves alone those that have answered since the last call.
    pub(crate) async fn find_lifeless(&self) -> Vec<(String, Lifeless)> {
        let is_unknown = |server: &Arc<Server>| {
            self.config().health_check.is_none() && server.is_up() && !server.take_has_answered()
        };
        let probes = self.server_set.all().into_iter().filter(is_unknown).map(|server| async move {
            let lifeless = probe::sign_of_life(&server).await.err()?;
            (!server.take_has_answered()).then(|| (server.endpoint.to_string(), lifeless))
        });
        futures::future::join_all(probes).await.into_iter().flatten().collect()
    }

    /// Reloads the files named in the `tls` table. Existing connections are not affected.
    pub fn reload_certificates(&self) -> anyhow::Result<()> {
        self.server_set.load_certificates()
    }

    /// Sends a request, and reads up to the head of the final response. Reading the body sends whatever is left of the
    /// request's. Dropping the future or the body cancels the request.
    pub(crate) async fn send(
        &self,
        request: &mut OutboundRequest,
        client: Client,
        on_interim: &(dyn Fn(&OwnedHead) + Sync),
    ) -> Result<(OwnedHead, Body), ExchangeError> {
        let config = self.config();
        let permit =
            Permit::acquire(&self.limiter, self.settings()).await.ok_or(ExchangeError::Origin(UpstreamError::Busy))?;
        let sharing = if request.uses_connection_auth {
            client.connection.map_or(Sharing::Nobody, Sharing::Handshake)
        } else {
            Sharing::Anybody
        };
        // Every step of an NTLM or Negotiate handshake has to reach the same server.
        let key = self.sticky_key(request, client.address).or(sharing.owner().map(ConnectionId::as_u64));
        let mut attempt = Attempt {
            server_set: &self.server_set,
            request,
            sharing,
            timeouts: Timeouts { read: config.read_timeout, write: config.write_timeout, body: client.body_timeout },
            permit,
            on_interim,
            was_pooled: false,
            has_consumed_body: false,
        };
        let mut tried = SmallVec::<[u64; 4]>::new();
        let mut failure = ExchangeError::Origin(UpstreamError::Unreachable);
        while let Some(server) = self.pick(key, &tried) {
            attempt.permit.at_server =
                (self.settings().balance == Balance::LeastConnections).then(|| Active::begin(&server));
            let (outcome, id) = (self.try_server(&server, &mut attempt).await, server.id);
            attempt.request.server = Some(server);
            match outcome {
                Ok(response) => return Ok(response),
                Err(error) if attempt.may_retry(&error) => failure = error.into(),
                Err(error) => return Err(error.into()),
            }
            tried.push(id);
        }
        Err(failure)
    }

    pub(crate) fn sticky_key(&self, request: &OutboundRequest, client: IpAddr) -> Option<u64> {
        self.config().sticky.as_ref()?.key(request, client)
    }

    /// The next server to try, by the ids of those that have failed. `None` once the retries are used up.
    pub(crate) fn pick(&self, key: Option<u64>, tried: &[u64]) -> Option<Arc<Server>> {
        (tried.len() <= self.config().retries)
            .then(|| self.balancer.pick(&self.server_set.servers.load(), key, tried))?
    }

    async fn try_server(
        &self,
        server: &Arc<Server>,
        attempt: &mut Attempt<'_>,
    ) -> Result<(OwnedHead, Body), AttemptError> {
        let mut is_first = true;
        loop {
            let error = match attempt.run(server, is_first).await {
                Ok(response) => {
                    server.record_response();
                    if self.config().health_check.is_none() && !attempt.was_pooled {
                        server.mark_up();
                    }
                    return Ok(response);
                }
                Err(error) => error,
            };
            let is_unprocessed = matches!(error, AttemptError::Unprocessed);
            match &error {
                AttemptError::Client(_) | AttemptError::TooManyStreams => {
                    attempt.request.is_outcome_unknown = true;
                    return Err(error);
                }
                AttemptError::Connect(cause) => {
                    server.record_connect_error(cause);
                    return Err(error);
                }
                _ => attempt.request.is_outcome_unknown |= !is_unprocessed,
            }
            // A server may close a pooled connection, or decline a stream, at any time. That is no failure, so try once
            // more on a new connection.
            if !(std::mem::take(&mut is_first) && (attempt.was_pooled || is_unprocessed) && attempt.may_retry(&error)) {
                // A health check decides by itself, and taking out the only server would gain nothing.
                if self.config().health_check.is_none() && self.server_set.servers.load().len() > 1 {
                    server.record_no_response(&error.to_string());
                } else {
                    server.record_failure(&error.to_string());
                }
                return Err(error);
            }
        }
    }
}
