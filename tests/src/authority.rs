//! A certificate authority made for one test.

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use rustls::crypto::CryptoProvider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::server::WebPkiClientVerifier;
use rustls::{ClientConfig, RootCertStore, ServerConfig};
use tokio::net::{TcpListener, TcpStream};
use tokio_rustls::client::TlsStream;
use tokio_rustls::{TlsAcceptor, TlsConnector};

use crate::{Client, free_address};

pub struct CertificateAuthority(CertifiedIssuer<'static, KeyPair>);

impl CertificateAuthority {
    #[expect(clippy::new_without_default, reason = "each one has a new key")]
    pub fn new() -> Self {
        let mut parameters = CertificateParams::default();
        parameters.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        parameters.distinguished_name.push(DnType::CommonName, format!("authority {}", rand::random::<u64>()));
        Self(CertifiedIssuer::self_signed(parameters, KeyPair::generate().unwrap()).unwrap())
    }

    pub fn pem(&self) -> String {
        self.0.pem()
    }

    /// A certificate for this name and its key, as PEM.
    pub fn issue(&self, name: &str) -> [String; 2] {
        let key = KeyPair::generate().unwrap();
        let certificate = CertificateParams::new([name.to_owned()]).unwrap().signed_by(&key, &self.0).unwrap();
        [certificate.pem(), key.serialize_pem()]
    }

    /// A client that trusts only this authority, and finds `name` at `address`.
    pub fn client(&self, name: &str, address: SocketAddr) -> reqwest::ClientBuilder {
        let root = reqwest::Certificate::from_pem(self.pem().as_bytes()).unwrap();
        Client::builder().add_root_certificate(root).resolve(name, address)
    }

    /// Does the TLS handshake and chooses HTTP/2 by ALPN. It sends no HTTP/2 frame yet.
    pub async fn connect_for_http2(&self, name: &'static str, stream: TcpStream) -> io::Result<TlsStream<TcpStream>> {
        self.connect_for("h2", name, stream).await
    }

    /// Does the TLS handshake, and offers only `protocol` by ALPN.
    pub async fn connect_for(
        &self,
        protocol: &str,
        name: &'static str,
        stream: TcpStream,
    ) -> io::Result<TlsStream<TcpStream>> {
        let config = ClientConfig::builder_with_provider(provider()).with_safe_default_protocol_versions().unwrap();
        let mut config = config.with_root_certificates(self.roots()).with_no_client_auth();
        config.alpn_protocols = vec![protocol.into()];
        stream.set_nodelay(true)?;
        TlsConnector::from(Arc::new(config)).connect(name.try_into().unwrap(), stream).await
    }

    /// A server's side of TLS for `name`, which offers only HTTP/2 by ALPN.
    pub fn http2_acceptor(&self, name: &str) -> TlsAcceptor {
        let (chain, key) = self.issue_der(name);
        let config = ServerConfig::builder_with_provider(provider()).with_safe_default_protocol_versions().unwrap();
        let mut config = config.with_no_client_auth().with_single_cert(chain, key).unwrap();
        config.alpn_protocols = vec![b"h2".to_vec()];
        TlsAcceptor::from(Arc::new(config))
    }

    fn issue_der(&self, name: &str) -> (Vec<CertificateDer<'static>>, PrivateKeyDer<'static>) {
        let [certificate, key] = self.issue(name);
        let chain = vec![CertificateDer::from_pem_slice(certificate.as_bytes()).unwrap()];
        (chain, PrivateKeyDer::from_pem_slice(key.as_bytes()).unwrap())
    }

    fn roots(&self) -> Arc<RootCertStore> {
        let mut roots = RootCertStore::empty();
        roots.add(self.0.der().clone()).unwrap();
        roots.into()
    }

    /// Puts TLS for `name` in front of a plain server, for as long as the test runs.
    pub async fn tls_proxy(&self, name: &str, plain: SocketAddr, wants_client_certificate: bool) -> SocketAddr {
        let clients = WebPkiClientVerifier::builder_with_provider(self.roots(), provider());
        let clients = if wants_client_certificate { clients } else { clients.allow_unauthenticated() };
        let (chain, key) = self.issue_der(name);
        let config = ServerConfig::builder_with_provider(provider())
            .with_safe_default_protocol_versions()
            .unwrap()
            .with_client_cert_verifier(clients.build().unwrap())
            .with_single_cert(chain, key);
        let acceptor = TlsAcceptor::from(Arc::new(config.unwrap()));
        let address = free_address();
        let listener = TcpListener::bind(address).await.unwrap();
        tokio::spawn(async move {
            while let Ok((stream, _)) = listener.accept().await {
                let handshake = acceptor.accept(stream);
                tokio::spawn(async move {
                    tokio::io::copy_bidirectional(&mut handshake.await?, &mut TcpStream::connect(plain).await?).await
                });
            }
        });
        address
    }
}

#[expect(deprecated, reason = "ring is the workspace's only provider")]
pub(crate) fn provider() -> Arc<CryptoProvider> {
    Arc::new(rustls::crypto::ring::default_provider())
}
