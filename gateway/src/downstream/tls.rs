//! The `[tls]` table, and the choice of a certificate by the name that a client asks for (SNI).

use std::collections::HashMap;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use arc_swap::ArcSwapOption;
use rustls::ServerConfig;
use rustls::server::{ClientHello, ResolvesServerCert};
use rustls::sign::CertifiedKey;
use serde::{Deserialize, Deserializer};

use crate::app::http::pem::{self, Validity};

#[derive(Clone, Debug, Deserialize, PartialEq)]
#[serde(deny_unknown_fields)]
pub struct TlsConfig {
    /// One address or a list.
    #[serde(deserialize_with = "addresses")]
    pub listen: Vec<SocketAddr>,
    /// Each serves the names that it holds. The first also serves every other name.
    #[serde(default)]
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
        self.validate_with(false)
    }

    pub(crate) fn validate_with(&self, has_acme: bool) -> Result<(), (&'static str, String)> {
        if self.certificates.is_empty() && !has_acme {
            return Err(("certificates", "needs at least one certificate, unless there is an [acme] table".into()));
        }
        if self.listen.is_empty() {
            return Err(("listen", "needs at least one address".into()));
        }
        self.server_config(Arc::default()).map(drop).map_err(|cause| ("certificates", cause))
    }

    pub(crate) fn server_config(&self, automatic: Arc<ArcSwapOption<Certificates>>) -> Result<ServerConfig, String> {
        let identities = self.certificates.iter().map(|files| {
            let identity = pem::identity(&files.certificate, files.key.as_deref())?;
            Certificates::of(identity).map_err(|error| format!("cannot use {}: {error}", files.certificate.display()))
        });
        let files = identities.collect::<Result<Vec<_>, _>>()?.into_iter().reduce(Certificates::or);
        let certificates = Arc::new(Resolver { automatic, files });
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
pub(crate) struct Certificates {
    /// By name in lower case; a wildcard is under `*.example.com`.
    named: HashMap<String, Arc<CertifiedKey>>,
    first: Arc<CertifiedKey>,
    /// That of `first`.
    expiry: Option<SystemTime>,
}

impl Certificates {
    pub(crate) fn of(identity: CertifiedKey) -> Result<Self, webpki::Error> {
        let first = Arc::new(identity);
        let leaf = webpki::EndEntityCert::try_from(first.cert.first().ok_or(webpki::Error::BadDer)?)?;
        let named = leaf.valid_dns_names().map(|name| (name.to_ascii_lowercase(), first.clone())).collect();
        Ok(Self { named, expiry: Validity::of(&first.cert[0]).map(|validity| validity.end), first })
    }

    /// Adds the names of `other` that this one lacks.
    fn or(self, mut other: Self) -> Self {
        other.named.extend(self.named);
        Self { named: other.named, ..self }
    }

    pub(crate) fn find(&self, name: &str) -> Option<&Arc<CertifiedKey>> {
        self.named.get(name).or_else(|| self.named.get(&format!("*.{}", name.split_once('.')?.1)))
    }
}

#[derive(Debug)]
struct Resolver {
    /// That of `[acme]`, which changes without a reload. It comes first for its names, so that a site can move to it
    /// from a file without a gap.
    automatic: Arc<ArcSwapOption<Certificates>>,
    files: Option<Certificates>,
}

impl ResolvesServerCert for Resolver {
    fn resolve(&self, hello: ClientHello<'_>) -> Option<Arc<CertifiedKey>> {
        let automatic = self.automatic.load();
        let (automatic, files) = (automatic.as_deref(), self.files.as_ref());
        // A file is the operator's way out when orders fail.
        let is_valid = |set: &&Certificates| set.expiry.is_none_or(|expiry| expiry > SystemTime::now());
        let mut in_order = automatic.filter(is_valid).into_iter().chain(files).chain(automatic);
        let named = hello.server_name().and_then(|name| in_order.find_map(|set| set.find(name)));
        named.or(files.or(automatic).map(|set| &set.first)).cloned()
    }
}
