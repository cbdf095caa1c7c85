//! The three ways to deploy Redis (a single server, Sentinel, Cluster), and how to connect to each.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;
use std::{env, fs};

use redis::aio::{ConnectionLike, MultiplexedConnection};
use redis::cluster::ClusterClient;
use redis::cluster_async::ClusterConnection;
use redis::io::tcp::TcpSettings;
use redis::{
    AsyncConnectionConfig, ClientTlsConfig, Cmd, ConnectionInfo, IntoConnectionInfo, Pipeline, ProtocolVersion,
    RedisResult, TlsCertificates, Value,
};

use super::client::{self, CLUSTER_TLS, Client, NodeConnection};
use super::sentinels::Sentinels;
use super::{RedisConfig, RedisFailure, inspect};

pub(super) enum Topology {
    Single(Client),
    Sentinel(Sentinels),
    Cluster { client: Box<ClusterClient>, seeds: Vec<Client> },
}

#[derive(Clone)]
pub(super) enum Connection {
    Single(MultiplexedConnection),
    Cluster(ClusterConnection),
    ClusterWithCaFile(ClusterConnection<NodeConnection>),
}

/// A key of the `[redis]` table, and what is wrong with it.
type InvalidSetting = (&'static str, String);

impl Topology {
    pub(super) fn new(config: &RedisConfig) -> Result<Self, InvalidSetting> {
        let credentials = Credentials::new(config)?;
        let clients = |key, credentials: &Credentials, urls: &[String]| {
            let clients = urls.iter().map(|url| credentials.client(parse_url(url)?));
            clients.collect::<RedisResult<Vec<_>>>().map_err(|error| (key, error.to_string()))
        };
        match (&config.url, &config.sentinels[..], &config.primary, &config.cluster[..]) {
            (Some(url), [], None, []) => {
                let client = parse_url(url).and_then(|server| credentials.client(server));
                client.map(Self::Single).map_err(|error| ("url", error.to_string()))
            }
            (None, urls @ [_, ..], Some(name), []) => {
                let password = secret(&config.sentinel_password, "LEVEE_SENTINEL_PASSWORD");
                let sentinels =
                    clients("sentinels", &Credentials { username: None, password, ..credentials.clone() }, urls)?;
                Ok(Self::Sentinel(Sentinels::new(sentinels, name.clone(), credentials)))
            }
            (None, [], None, urls @ [_, ..]) => {
                let seeds = clients("cluster", &credentials, urls)?;
                let client =
                    credentials.cluster(&seeds, config.timeout).map_err(|error| ("cluster", error.to_string()))?;
                Ok(Self::Cluster { client: Box::new(client), seeds })
            }
            (None, [_, ..], None, []) => Err(("primary", "is needed with `sentinels`: the name they watch".to_owned())),
            (_, [], Some(_), _) => Err(("primary", "has a meaning only with `sentinels`".to_owned())),
            _ => Err(("url", "give exactly one of `url`, `sentinels` and `cluster`".to_owned())),
        }
    }

    /// `timeout` applies to each server that is contacted, not to the whole call.
    pub(super) async fn connect(&self, timeout: Duration) -> Result<Connection, RedisFailure> {
        let client = match self {
            Self::Single(client) => client,
            Self::Sentinel(sentinels) => &sentinels.primary(timeout).await?,
            Self::Cluster { client, seeds } => {
                let connecting = async {
                    let Some(tls) = seeds.first().and_then(|seed| seed.tls.clone()) else {
                        return client.get_async_connection().await.map(Connection::Cluster);
                    };
                    CLUSTER_TLS.store(Some(Arc::new((tls, timeout))));
                    client.get_async_generic_connection().await.map(Connection::ClusterWithCaFile)
                };
                if let Ok(Ok(connection)) = tokio::time::timeout(3 * timeout, connecting).await {
                    return Ok(connection);
                }
                return Err(inspect::diagnose_cluster(seeds, timeout).await);
            }
        };
        let (connection, hello) = inspect::handshake(client, timeout).await?;
        hello.expect_primary()?;
        Ok(Connection::Single(connection))
    }
}

/// Opens a connection whose commands have no timeout of their own.
pub(super) async fn open_connection(client: &Client) -> RedisResult<MultiplexedConnection> {
    let config = AsyncConnectionConfig::new().set_connection_timeout(None).set_response_timeout(None);
    client.connect(config).await
}

impl Connection {
    pub(super) async fn send(&mut self, command: &Cmd) -> RedisResult<Value> {
        match self {
            Self::Single(connection) => connection.send_packed_command(command).await,
            Self::Cluster(connection) => connection.req_packed_command(command).await,
            Self::ClusterWithCaFile(connection) => connection.req_packed_command(command).await,
        }
    }

    pub(super) async fn send_all(
        &mut self,
        pipeline: &Pipeline,
        offset: usize,
        count: usize,
    ) -> RedisResult<Vec<Value>> {
        match self {
            Self::Single(connection) => connection.send_packed_commands(pipeline, offset, count).await,
            Self::Cluster(connection) => connection.req_packed_commands(pipeline, offset, count).await,
            Self::ClusterWithCaFile(connection) => connection.req_packed_commands(pipeline, offset, count).await,
        }
    }
}

/// The user, password and TLS certificates for connecting to a server.
#[derive(Clone)]
pub(super) struct Credentials {
    username: Option<String>,
    password: Option<String>,
    certificates: Option<TlsCertificates>,
    tls: Option<Arc<rustls::ClientConfig>>,
}

impl Credentials {
    fn new(config: &RedisConfig) -> Result<Self, InvalidSetting> {
        let read = |key, path: &Option<PathBuf>| {
            let read = |path: &PathBuf| fs::read(path).map_err(|error| (key, format!("{}: {error}", path.display())));
            path.as_ref().map(read).transpose()
        };
        let root_cert = read("ca_file", &config.ca_file)?;
        let client_tls = match (read("cert_file", &config.cert_file)?, read("key_file", &config.key_file)?) {
            (Some(client_cert), Some(client_key)) => Some(ClientTlsConfig { client_cert, client_key }),
            (None, None) => None,
            (Some(_), None) => return Err(("key_file", "is needed with `cert_file`".to_owned())),
            (None, Some(_)) => return Err(("cert_file", "is needed with `key_file`".to_owned())),
        };
        let certificates =
            (root_cert.is_some() || client_tls.is_some()).then_some(TlsCertificates { client_tls, root_cert });
        Ok(Self {
            username: config.username.clone(),
            password: secret(&config.password, "LEVEE_REDIS_PASSWORD"),
            tls: certificates.as_ref().map(client::tls_config).transpose()?.flatten(),
            certificates,
        })
    }

    pub(super) fn client(&self, server: ConnectionInfo) -> RedisResult<Client> {
        let mut settings = server.redis_settings().clone().set_protocol(ProtocolVersion::RESP2);
        if let (None, Some(username)) = (settings.username(), &self.username) {
            settings = settings.set_username(username);
        }
        if let (None, Some(password)) = (settings.password(), &self.password) {
            settings = settings.set_password(password);
        }
        let server = server.set_redis_settings(settings).set_tcp_settings(tcp_settings());
        let inner = match &self.certificates {
            Some(certificates) => redis::Client::build_with_tls(server, certificates.clone()),
            None => redis::Client::open(server),
        };
        Ok(Client { inner: inner?, tls: self.tls.clone() })
    }

    fn cluster(&self, seeds: &[Client], timeout: Duration) -> RedisResult<ClusterClient> {
        let mut builder = ClusterClient::builder(seeds.iter().map(|seed| seed.inner.get_connection_info().clone()))
            .tcp_settings(tcp_settings())
            .connection_timeout(timeout)
            .retries(4)
            .min_retry_wait(5)
            .max_retry_wait(40);
        if let Some(certificates) = &self.certificates {
            builder = builder.certs(certificates.clone());
        }
        builder.build()
    }
}

fn tcp_settings() -> TcpSettings {
    TcpSettings::default().set_nodelay(true)
}

fn secret(configured: &Option<String>, variable: &str) -> Option<String> {
    configured.clone().or_else(|| env::var(variable).ok()).filter(|secret| !secret.is_empty())
}

fn parse_url(url: &str) -> RedisResult<ConnectionInfo> {
    let url = url.trim();
    if url.contains("://") { url.into_connection_info() } else { format!("redis://{url}").into_connection_info() }
}
