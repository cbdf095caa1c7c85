//! The `[tls]` table, and the choice of a certificate by the name that a client asks for (SNI).

use std::collections::HashMap;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustls::ServerConfig;
use rustls::server::{ClientHello, ResolvesServerCert};
use rustls::sign::CertifiedKey;
use serde::{Deserialize, Deserializer};

use crate::app::http::pem;

#[derive(Clone, Debug, Deserialize, PartialEq)]
#[serde(deny_unknown_fields)]
pub struct TlsConfig {
    /// One address or a list.
    #[serde(deserialize_with = "addresses")]
    pub listen: Vec<SocketAddr>,
    /// Each serves the names that it holds. The first also serves every other name.
    pub certificates: Vec<CertificateFiles>,
    /// Whether HTTP/2 is offered. Default true.
    #[serde(default = "enabled")]
    pub http2: bool,
}

#[derive(Clone, Debug, Deserialize, PartialEq)]
#[serde(deny_unknown_fields)]
pub struct CertificateFiles {
    /// A PEM chain, the site's own certificate first.
    pub certificate: PathBuf,
    /// Its private key. Default: in the same file.
    pub key: Option<PathBuf>,
}

fn enabled() -> bool {
    true
}

/// Reads a `listen` key: one address, or a list of them.
pub(crate) fn addresses<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<SocketAddr>, D::Error> {
    #[derive(Deserialize)]
    #[serde(untagged, expecting = "expected an address such as \"0.0.0.0:443\" or \"[::]:443\", or a list of them")]
    enum Addresses {
        One(SocketAddr),
        Many(Vec<SocketAddr>),
    }
    Ok(match Addresses::deserialize(deserializer)? {
        Addresses::One(address) => vec![address],
        Addresses::Many(addresses) => addresses,
    })
}

impl TlsConfig {
    /// Makes relative paths start at the configuration file's folder.
    pub fn resolve_paths(&mut self, folder: &Path) {
        for path in self.certificates.iter_mut().flat_map(|files| files.key.iter_mut().chain([&mut files.certificate]))
        {
            *path = folder.join(&*path);
        }
    }

    /// Also reads the certificates.
    pub fn validate(&self) -> Result<(), (&'static str, String)> {
        if self.listen.is_empty() {
            return Err(("listen", "needs at least one address".into()));
        }
        self.server_config().map(drop).map_err(|cause| ("certificates", cause))
    }

    pub(crate) fn server_config(&self) -> Result<ServerConfig, String> {
        let certificates = Arc::new(Certificates::read(&self.certificates)?);
        let mut config = ServerConfig::builder_with_provider(pem::provider())
            .with_safe_default_protocol_versions()
            .map_err(|error| error.to_string())?
            .with_no_client_auth()
            .with_cert_resolver(certificates);
        config.ticketer = rustls::crypto::ring::Ticketer::new().map_err(|error| error.to_string())?;
        config.alpn_protocols =
            self.http2.then_some("h2").into_iter().chain(["http/1.1", "http/1.0"]).map(Vec::from).collect();
        Ok(config)
    }
}

#[derive(Debug)]
struct Certificates {
    /// By name in lower case; a wildcard is under `*.example.com`.
    named: HashMap<String, Arc<CertifiedKey>>,
    first: Arc<CertifiedKey>,
}

impl Certificates {
    fn read(all: &[CertificateFiles]) -> Result<Self, String> {
        let mut named = HashMap::new();
        let mut first = None;
        for files in all {
            let identity = Arc::new(pem::identity(&files.certificate, files.key.as_deref())?);
            let leaf = webpki::EndEntityCert::try_from(&identity.cert[0])
                .map_err(|error| format!("cannot use {}: {error}", files.certificate.display()))?;
            for name in leaf.valid_dns_names() {
                named.entry(name.to_ascii_lowercase()).or_insert_with(|| identity.clone());
            }
            first.get_or_insert(identity);
        }
        Ok(Self { named, first: first.ok_or("needs at least one certificate")? })
    }

    fn find(&self, name: &str) -> Option<&Arc<CertifiedKey>> {
        self.named.get(name).or_else(|| self.named.get(&format!("*.{}", name.split_once('.')?.1)))
    }
}

impl ResolvesServerCert for Certificates {
    fn resolve(&self, hello: ClientHello<'_>) -> Option<Arc<CertifiedKey>> {
        Some(hello.server_name().and_then(|name| self.find(name)).unwrap_or(&self.first).clone())
    }
}
