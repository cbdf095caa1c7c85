//! Opens a connection to one server. With `ca_file` Levee does the TLS handshake itself, because the `redis` crate
//! cannot be given a [verifier](crate::trust).

use std::io;
use std::sync::Arc;
use std::time::Duration;

use arc_swap::ArcSwapOption;
use redis::aio::{ConnectionLike, MultiplexedConnection};
use redis::cluster_async::Connect;
use redis::{
    AsyncConnectionConfig, Cmd, ConnectionAddr, IntoConnectionInfo, Pipeline, RedisFuture, RedisResult,
    TlsCertificates, Value,
};
use rustls::ClientConfig;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{PrivateKeyDer, ServerName};
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;

use crate::trust::{self, verifier_for};

/// The TLS settings and the timeout for a cluster's nodes.
///
/// The cluster client opens its connections through a function that takes no state. A program has one cluster at most.
pub(super) static CLUSTER_TLS: ArcSwapOption<(Arc<ClientConfig>, Duration)> = ArcSwapOption::const_empty();

#[derive(Clone)]
pub(super) struct Client {
    pub inner: redis::Client,
    pub tls: Option<Arc<ClientConfig>>,
}

impl Client {
    pub(super) fn address(&self) -> &ConnectionAddr {
        self.inner.get_connection_info().addr()
    }

    pub(super) async fn connect(&self, config: AsyncConnectionConfig) -> RedisResult<MultiplexedConnection> {
        let (Some(tls), ConnectionAddr::TcpTls { host, port, .. }) = (&self.tls, self.address()) else {
            return self.inner.get_multiplexed_async_connection_with_config(&config).await;
        };
        let name = ServerName::try_from(host.clone()).map_err(io::Error::other)?;
        let stream = TcpStream::connect((host.as_str(), *port)).await?;
        stream.set_nodelay(true)?;
        let stream = TlsConnector::from(tls.clone()).connect(name, stream).await?;
        let settings = self.inner.get_connection_info().redis_settings();
        let (connection, driver) = MultiplexedConnection::new_with_config(settings, stream, config).await?;
        // It ends when the last clone of the connection is dropped.
        tokio::spawn(driver);
        Ok(connection)
    }
}

/// `None` without `ca_file`.
pub(super) fn tls_config(files: &TlsCertificates) -> Result<Option<Arc<ClientConfig>>, (&'static str, String)> {
    let Some(trusted) = &files.root_cert else { return Ok(None) };
    let certificates = |key, pem: &[u8]| trust::certificates(pem).map_err(|error| (key, error.to_string()));
    let verifier = verifier_for(certificates("ca_file", trusted)?, trust::provider().into())
        .map_err(|cause| ("ca_file", cause))?;
    let builder = trust::client(verifier).map_err(|error| ("ca_file", error.to_string()))?;
    let Some(own) = &files.client_tls else { return Ok(Some(builder.with_no_client_auth().into())) };
    let key = PrivateKeyDer::from_pem_slice(trust::without_bom(&own.client_key))
        .map_err(|error| ("key_file", error.to_string()))?;
    let config = builder.with_client_auth_cert(certificates("cert_file", &own.client_cert)?, key);
    Ok(Some(config.map_err(|error| ("key_file", error.to_string()))?.into()))
}

/// The cluster client's connection to one node.
#[derive(Clone)]
pub(super) struct NodeConnection(MultiplexedConnection);

impl Connect for NodeConnection {
    fn connect_with_config<'a, T>(node: T, config: AsyncConnectionConfig) -> RedisFuture<'a, Self>
    where
        T: IntoConnectionInfo + Send + 'a,
    {
        Box::pin(async move {
            let (tls, timeout) = CLUSTER_TLS.load().as_deref().cloned().ok_or(io::Error::other("no TLS settings"))?;
            let client = Client { inner: redis::Client::open(node)?, tls: Some(tls) };
            // The crate's own connection timeout does not cover Levee's handshake.
            tokio::time::timeout(timeout, client.connect(config)).await.map_err(io::Error::from)?.map(Self)
        })
    }
}

impl ConnectionLike for NodeConnection {
    fn req_packed_command<'a>(&'a mut self, command: &'a Cmd) -> RedisFuture<'a, Value> {
        self.0.req_packed_command(command)
    }

    fn req_packed_commands<'a>(
        &'a mut self,
        pipeline: &'a Pipeline,
        offset: usize,
        count: usize,
    ) -> RedisFuture<'a, Vec<Value>> {
        self.0.req_packed_commands(pipeline, offset, count)
    }

    fn get_db(&self) -> i64 {
        self.0.get_db()
    }
}
