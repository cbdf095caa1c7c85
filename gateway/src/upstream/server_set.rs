//! The servers that an upstream's addresses stand for at the moment, and new connections to them.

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
    /// A server that is listed twice is here twice.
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
            match (&server.endpoint.listed, self.tls.load_full()) {
                (Address::Tcp { host, tls: true, .. }, Some(config)) => {
                    self.config.tls.handshake(config, host, stream).await
                }
                _ => Ok(Box::new(stream) as Stream),
            }
        };
        let too_slow = |_| io::Error::new(io::ErrorKind::TimedOut, "no connection within connect_timeout");
        timeout(self.config.connect_timeout, connecting).await.map_err(too_slow)?
    }

    pub(super) async fn follow_names(self: Arc<Self>) {
        loop {
            sleep(self.config.resolve_interval).await;
            self.resolve().await;
        }
    }

    pub(super) async fn sweep_pools(self: Arc<Self>) {
        loop {
            sleep(SWEEP_INTERVAL).await;
            self.distinct().iter().for_each(|server| server.pool.sweep(self.config.idle_timeout));
        }
    }

    pub(super) async fn resolve(&self) {
        let listed = self.config.servers.iter().chain(&self.config.backup);
        self.adopt(join_all(listed.map(|address| self.look_up(address))).await);
    }

    async fn look_up(&self, address: &Address) -> io::Result<Vec<Option<SocketAddr>>> {
        let Address::Tcp { host, port, .. } = address else { return Ok(vec![None]) };
        let found = timeout(self.config.connect_timeout, tokio::net::lookup_host((host.as_str(), *port))).await??;
        let mut found: Vec<_> = found.map(Some).collect();
        found.sort();
        found.dedup();
        Ok(found)
    }

    /// Takes one answer for each listed address. A server that stays keeps its health and connections, and a name
    /// that failed to resolve keeps its servers.
    fn adopt(&self, answers: Vec<io::Result<Vec<Option<SocketAddr>>>>) {
        let mut known = self.distinct();
        let mut servers = Vec::new();
        let listed = self.config.servers.iter().chain(&self.config.backup);
        for (index, (listed, answer)) in listed.zip(answers).enumerate() {
            let backup = index >= self.config.servers.len();
            let before = known.iter().filter(|server| server.endpoint.listed == *listed);
            let before: Vec<_> = before.map(|server| server.endpoint.resolved).collect();
            let sockets = match &answer {
                Ok(found) => found,
                Err(_) if before.is_empty() => &vec![None],
                Err(_) => &before,
            };
            for &resolved in sockets {
                let endpoint = Endpoint { listed: listed.clone(), resolved };
                let server = known.iter().find(|server| server.endpoint == endpoint).cloned().unwrap_or_else(|| {
                    let pool = Pool::new(self.config.idle_connections);
                    let server = Arc::new(Server::new(&self.name, endpoint, backup, pool));
                    if let Err(error) = &answer {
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
    fn a_name_is_followed_as_it_changes_and_survives_a_failed_lookup() {
        let server_set = ServerSet::new("app", &UpstreamConfig::from_url("app.test:81").unwrap()).unwrap();
        let answer = |hosts: &[u8]| vec![Ok(hosts.iter().map(|&host| Some(([127, 0, 0, host], 81).into())).collect())];
        let failure = || vec![Err(io::Error::other("no such name"))];
        let seen =
            || server_set.distinct().iter().map(|one| format!("{} {}", one.endpoint, one.is_up())).collect::<Vec<_>>();

        server_set.adopt(failure());
        assert_eq!(seen(), ["app.test:81 false"]);
        server_set.adopt(answer(&[1, 2]));
        assert_eq!(seen(), ["app.test:81 (127.0.0.1) true", "app.test:81 (127.0.0.2) true"]);

        server_set.distinct()[1].mark_down("refused");
        server_set.adopt(answer(&[2, 3]));
        let moved = ["app.test:81 (127.0.0.2) false", "app.test:81 (127.0.0.3) true"];
        assert_eq!(seen(), moved);
        server_set.adopt(failure());
        assert_eq!(seen(), moved);
    }
}
