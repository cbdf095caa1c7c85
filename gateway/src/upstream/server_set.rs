//! The servers that an upstream's addresses currently resolve to, and opening connections to them.

use std::collections::HashSet;
use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use anyhow::anyhow;
use arc_swap::{ArcSwap, ArcSwapOption};
use futures::future::join_all;
use pingora::protocols::Stream;
use tokio::time::{sleep, timeout};

use super::address::Address;
use super::config::UpstreamConfig;
use super::pool::Pool;
use super::server::{Endpoint, Server};

const SWEEP_INTERVAL: Duration = Duration::from_secs(1);

pub(super) struct ServerSet {
    pub name: String,
    pub config: UpstreamConfig,
    /// A server that is configured twice appears twice, which doubles its round-robin weight.
    pub servers: ArcSwap<Vec<Arc<Server>>>,
    tls: ArcSwapOption<rustls::ClientConfig>,
}

impl ServerSet {
    pub(super) fn new(name: &str, config: &UpstreamConfig) -> anyhow::Result<Self> {
        let server_set = Self {
            name: name.to_owned(),
            config: config.clone(),
            servers: ArcSwap::default(),
            tls: ArcSwapOption::empty(),
        };
        server_set.load_certificates()?;
        Ok(server_set)
    }

    pub(super) fn load_certificates(&self) -> anyhow::Result<()> {
        if self.config.uses_tls() {
            let config = self
                .config
                .tls
                .client_config()
                .map_err(|(key, cause)| anyhow!("upstreams.{}.{key}: {cause}", self.name))?;
            self.tls.store(Some(Arc::new(config)));
        }
        Ok(())
    }

    pub(super) fn distinct(&self) -> Vec<Arc<Server>> {
        let mut seen = HashSet::new();
        self.servers.load().iter().filter(|server| seen.insert(server.id)).cloned().collect()
    }

    pub(super) async fn connect(&self, server: &Server) -> io::Result<Stream> {
        let connecting = async {
            let stream = server.endpoint.dial().await?;
            match (&server.endpoint.configured, self.tls.load_full()) {
                (Address::Tcp { host, tls: true, .. }, Some(config)) => {
                    self.config.tls.handshake(config, host, stream).await
                }
                _ => Ok(Box::new(stream) as Stream),
            }
        };
        let timed_out = |_| io::Error::new(io::ErrorKind::TimedOut, "no connection within connect_timeout");
        timeout(self.config.connect_timeout, connecting).await.map_err(timed_out)?
    }

    pub(super) async fn resolve_periodically(self: Arc<Self>) {
        loop {
            sleep(self.config.resolve_interval).await;
            self.resolve().await;
        }
    }

    pub(super) async fn sweep_pools_periodically(self: Arc<Self>) {
        loop {
            sleep(SWEEP_INTERVAL).await;
            self.distinct().iter().for_each(|server| server.pool.sweep(self.config.idle_timeout));
        }
    }

    pub(super) async fn resolve(&self) {
        let configured = self.config.servers.iter().chain(&self.config.backup);
        self.update_servers(join_all(configured.map(|address| self.look_up(address))).await);
    }

    async fn look_up(&self, address: &Address) -> io::Result<Vec<Option<SocketAddr>>> {
        let Address::Tcp { host, port, .. } = address else { return Ok(vec![None]) };
        let found = timeout(self.config.connect_timeout, tokio::net::lookup_host((host.as_str(), *port))).await??;
        let mut found: Vec<_> = found.map(Some).collect();
        found.sort();
        found.dedup();
        Ok(found)
    }

    /// Replaces the server list, given one DNS result for each configured address. A server that is still present keeps
    /// its health state and its pool. A name that failed to resolve keeps its previous servers.
    fn update_servers(&self, lookups: Vec<io::Result<Vec<Option<SocketAddr>>>>) {
        let mut known = self.distinct();
        let mut servers = Vec::new();
        let configured = self.config.servers.iter().chain(&self.config.backup);
        for (index, (configured, lookup)) in configured.zip(lookups).enumerate() {
            let backup = index >= self.config.servers.len();
            let previous = known.iter().filter(|server| server.endpoint.configured == *configured);
            let previous: Vec<_> = previous.map(|server| server.endpoint.resolved).collect();
            let sockets = match &lookup {
                Ok(found) => found,
                Err(_) if previous.is_empty() => &vec![None],
                Err(_) => &previous,
            };
            for &resolved in sockets {
                let endpoint = Endpoint { configured: configured.clone(), resolved };
                let server = known.iter().find(|server| server.endpoint == endpoint).cloned().unwrap_or_else(|| {
                    let pool = Pool::new(self.config.idle_connections);
                    let server = Arc::new(Server::new(&self.name, endpoint, backup, pool));
                    if let Err(error) = &lookup {
                        server.mark_down(&error.to_string());
                    }
                    known.push(server.clone());
                    server
                });
                servers.push(server);
            }
        }
        self.servers.store(Arc::new(servers));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn servers_follow_dns_changes_and_survive_a_failed_lookup() {
        let server_set = ServerSet::new("app", &UpstreamConfig::from_url("app.test:81").unwrap()).unwrap();
        let lookup = |hosts: &[u8]| vec![Ok(hosts.iter().map(|&host| Some(([127, 0, 0, host], 81).into())).collect())];
        let failure = || vec![Err(io::Error::other("no such name"))];
        let seen = || {
            server_set
                .distinct()
                .iter()
                .map(|server| format!("{} {}", server.endpoint, server.is_up()))
                .collect::<Vec<_>>()
        };

        server_set.update_servers(failure());
        assert_eq!(seen(), ["app.test:81 false"]);
        server_set.update_servers(lookup(&[1, 2]));
        assert_eq!(seen(), ["app.test:81 (127.0.0.1) true", "app.test:81 (127.0.0.2) true"]);

        server_set.distinct()[1].mark_down("refused");
        server_set.update_servers(lookup(&[2, 3]));
        let moved = ["app.test:81 (127.0.0.2) false", "app.test:81 (127.0.0.3) true"];
        assert_eq!(seen(), moved);
        server_set.update_servers(failure());
        assert_eq!(seen(), moved);
    }
}
