//! The servers that an upstream's addresses currently resolve to, and opening connections to them.

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use anyhow::anyhow;
use arc_swap::{ArcSwap, ArcSwapOption};
use futures::future::join_all;
use tokio::time::{sleep, timeout};

use super::address::Address;
use super::pool::Pool;
use super::server::{Endpoint, Server};
use super::settings::{Protocol, UpstreamSettings};
use super::socket::Socket;

const SWEEP_INTERVAL: Duration = Duration::from_secs(1);

pub(crate) struct ServerSet {
    pub name: String,
    pub settings: UpstreamSettings,
    pub servers: ArcSwap<Vec<Arc<Server>>>,
    tls: ArcSwapOption<rustls::ClientConfig>,
}

impl ServerSet {
    pub(super) fn new(name: &str, settings: &UpstreamSettings) -> anyhow::Result<Self> {
        let server_set = Self {
            name: name.to_owned(),
            settings: settings.clone(),
            servers: ArcSwap::default(),
            tls: ArcSwapOption::empty(),
        };
        server_set.load_certificates()?;
        Ok(server_set)
    }

    pub(super) fn load_certificates(&self) -> anyhow::Result<()> {
        if self.settings.base.uses_tls() {
            let mut config = self
                .settings
                .base
                .tls
                .client_config()
                .map_err(|(key, cause)| anyhow!("upstreams.{}.{key}: {cause}", self.name))?;
            let protocol = if self.settings.protocol == Protocol::H2 { "h2" } else { "http/1.1" };
            config.alpn_protocols = vec![protocol.into()];
            self.tls.store(Some(Arc::new(config)));
        }
        Ok(())
    }

    pub(super) fn all(&self) -> Vec<Arc<Server>> {
        self.servers.load().to_vec()
    }

    /// Each address once, with whether it is a backup, and with the number of times that it is listed as its weight.
    fn configured(&self) -> Vec<(&Address, bool, usize)> {
        let mut distinct: Vec<(&Address, bool, usize)> = Vec::new();
        for (addresses, backup) in [(&self.settings.base.servers, false), (&self.settings.base.backup, true)] {
            for address in addresses {
                match distinct.iter_mut().find(|(known, ..)| *known == address) {
                    Some((_, is_backup, weight)) => *weight += usize::from(*is_backup == backup),
                    None => distinct.push((address, backup, 1)),
                }
            }
        }
        distinct
    }

    pub(crate) async fn connect(&self, server: &Server) -> io::Result<Socket> {
        let connecting = async {
            match (server.endpoint.dial().await?, &server.endpoint.configured, self.tls.load_full()) {
                (Socket::Left(stream), Address::Tcp { host, tls: true, .. }, Some(config)) => {
                    self.settings.base.tls.handshake(config, host, stream.into()).await.map(Socket::Right)
                }
                (socket, ..) => Ok(socket),
            }
        };
        self.within_connect_timeout(connecting).await
    }

    pub(super) async fn within_connect_timeout<T>(
        &self,
        connecting: impl Future<Output = io::Result<T>>,
    ) -> io::Result<T> {
        let timed_out = |_| io::Error::new(io::ErrorKind::TimedOut, "no connection within connect_timeout");
        timeout(self.settings.base.connect_timeout, connecting).await.map_err(timed_out)?
    }

    pub(super) async fn resolve_periodically(self: Arc<Self>) {
        loop {
            sleep(self.settings.base.resolve_interval).await;
            self.resolve().await;
        }
    }

    pub(super) async fn sweep_pools_periodically(self: Arc<Self>) {
        loop {
            sleep(SWEEP_INTERVAL).await;
            for server in self.all() {
                server.pool.sweep(self.settings.base.idle_timeout);
                server.h2_pool.sweep(self.settings.base.idle_timeout);
            }
        }
    }

    pub(super) async fn resolve(&self) {
        let lookups: Vec<_> = self.configured().into_iter().map(|(address, ..)| self.look_up(address)).collect();
        self.update_servers(join_all(lookups).await);
    }

    async fn look_up(&self, address: &Address) -> io::Result<Vec<Option<SocketAddr>>> {
        let Address::Tcp { host, port, .. } = address else { return Ok(vec![None]) };
        let found =
            timeout(self.settings.base.connect_timeout, tokio::net::lookup_host((host.as_str(), *port))).await??;
        let mut found: Vec<_> = found.map(Some).collect();
        found.sort();
        found.dedup();
        Ok(found)
    }

    /// Replaces the server list, given one DNS result for each configured address. A server that is still present keeps
    /// its health state and its pool. A name that failed to resolve keeps its previous servers.
    fn update_servers(&self, lookups: Vec<io::Result<Vec<Option<SocketAddr>>>>) {
        let (known, mut servers) = (self.all(), Vec::new());
        for ((configured, backup, weight), lookup) in self.configured().into_iter().zip(lookups) {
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
                    let pool = Pool::new(self.settings.base.idle_connections);
                    let server = Arc::new(Server::new(&self.name, endpoint, backup, weight, pool));
                    if let Err(error) = &lookup {
                        server.mark_down(&error.to_string());
                    }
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
    use crate::app::upstream::UpstreamConfig;

    #[test]
    fn servers_follow_dns_changes_and_survive_a_failed_lookup() {
        let server_set = ServerSet::new("app", &UpstreamConfig::from_url("app.test:81").unwrap().into()).unwrap();
        let lookup = |hosts: &[u8]| vec![Ok(hosts.iter().map(|&host| Some(([127, 0, 0, host], 81).into())).collect())];
        let failure = || vec![Err(io::Error::other("no such name"))];
        let seen = || {
            server_set.all().iter().map(|server| format!("{} {}", server.endpoint, server.is_up())).collect::<Vec<_>>()
        };

        server_set.update_servers(failure());
        assert_eq!(seen(), ["app.test:81 false"]);
        server_set.update_servers(lookup(&[1, 2]));
        assert_eq!(seen(), ["app.test:81 (127.0.0.1) true", "app.test:81 (127.0.0.2) true"]);

        server_set.all()[1].mark_down("refused");
        server_set.update_servers(lookup(&[2, 3]));
        let moved = ["app.test:81 (127.0.0.2) false", "app.test:81 (127.0.0.3) true"];
        assert_eq!(seen(), moved);
        server_set.update_servers(failure());
        assert_eq!(seen(), moved);
    }
}
