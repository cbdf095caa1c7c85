//! Files for a Redis that speaks only TLS, and asks its clients for a certificate too.

use std::net::SocketAddr;
use std::sync::Arc;
use std::{fs, io};

use rustls::ClientConfig;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tempfile::TempDir;
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;
use tokio_rustls::client::TlsStream;

use crate::Certificate;
use crate::authority::provider;

/// One certificate by `openssl req -x509`, for servers and clients alike. The files last as long as this does.
pub struct TlsFiles(TempDir);

impl TlsFiles {
    pub fn write() -> io::Result<Self> {
        let (folder, certificate) =
            (TempDir::with_prefix("levee-certificates-")?, Certificate::by_openssl("IP:127.0.0.1"));
        fs::write(folder.path().join("cert.pem"), certificate.pem)?;
        fs::write(folder.path().join("key.pem"), certificate.key_pem)?;
        Ok(Self(folder))
    }

    /// For `TestRedis::start_with`.
    pub fn lines(&self) -> String {
        let folder = self.0.path().display();
        format!(
            "tls-ca-cert-file {folder}/cert.pem\ntls-cert-file {folder}/cert.pem\ntls-key-file {folder}/key.pem\n\
             tls-replication yes\ntls-cluster yes\n"
        )
    }
}

/// The `redis` crate would refuse that certificate. The arguments are the paths of it and its key.
pub(super) async fn connect(address: SocketAddr, certificate: &str, key: &str) -> io::Result<TlsStream<TcpStream>> {
    let chain = vec![CertificateDer::from_pem_file(certificate).unwrap()];
    let config = ClientConfig::builder_with_provider(provider()).with_safe_default_protocol_versions().unwrap();
    let verifier = levee_shared::verifier_for(chain.clone(), provider()).unwrap();
    let config = config.dangerous().with_custom_certificate_verifier(verifier);
    let config = config.with_client_auth_cert(chain, PrivateKeyDer::from_pem_file(key).unwrap()).unwrap();
    TlsConnector::from(Arc::new(config)).connect(address.ip().into(), TcpStream::connect(address).await?).await
}
