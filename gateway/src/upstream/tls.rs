//! TLS to an upstream's servers. Their certificates are always verified.

use std::io;
use std::path::PathBuf;
use std::sync::Arc;

use pingora::protocols::tls::client::handshake;
use pingora::protocols::{Stream, l4};
use rustls::pki_types::ServerName;
use rustls::sign::SingleCertAndKey;
use rustls::{ClientConfig, RootCertStore};
use serde::Deserialize;

use crate::app::http::pem;

#[derive(Clone, Debug, Default, Deserialize, PartialEq)]
#[serde(default, deny_unknown_fields)]
pub struct UpstreamTls {
    /// The name that is sent as SNI and verified against the certificate. Default: the server's configured host.
    pub server_name: Option<String>,
    /// A PEM file of the certificate authorities to trust. Default: the system's.
    pub ca: Option<PathBuf>,
    /// A PEM client certificate chain, for mutual TLS.
    pub certificate: Option<PathBuf>,
    /// Its private key. Default: in the same file.
    pub key: Option<PathBuf>,
}

impl UpstreamTls {
    pub(super) fn client_config(&self) -> Result<ClientConfig, (&'static str, String)> {
        if let Some(name) = self.server_name.as_deref().filter(|name| ServerName::try_from(*name).is_err()) {
            return Err(("tls.server_name", format!("{name:?} is not a host name or IP address")));
        }
        let builder = ClientConfig::builder_with_provider(pem::provider())
            .with_safe_default_protocol_versions()
            .map_err(|error| ("tls", error.to_string()))?;
        let builder = match &self.ca {
            Some(file) => pem::certificates(file)
                .and_then(|listed| levee_shared::verifier_for(listed, pem::provider()))
                .map(|verifier| builder.dangerous().with_custom_certificate_verifier(verifier)),
            None => system_roots().map(|roots| builder.with_root_certificates(roots)),
        };
        let builder = builder.map_err(|cause| ("tls.ca", cause))?;
        Ok(match (&self.certificate, &self.key) {
            (None, None) => builder.with_no_client_auth(),
            (None, Some(_)) => return Err(("tls.key", "needs a `certificate` beside it".into())),
            (Some(certificate), key) => {
                let identity =
                    pem::identity(certificate, key.as_deref()).map_err(|cause| ("tls.certificate", cause))?;
                builder.with_client_cert_resolver(Arc::new(SingleCertAndKey::from(identity)))
            }
        })
    }

    pub(super) async fn handshake(
        &self,
        config: Arc<ClientConfig>,
        host: &str,
        stream: l4::stream::Stream,
    ) -> io::Result<Stream> {
        match handshake(&config.into(), self.server_name.as_deref().unwrap_or(host), stream).await {
            Ok(stream) => Ok(Box::new(stream)),
            Err(error) => Err(io::Error::other(format!("TLS: {}", error.root_cause()))),
        }
    }
}

fn system_roots() -> Result<RootCertStore, String> {
    let certificates =
        pingora::tls::load_native_certs().map_err(|error| format!("cannot read the system's authorities: {error}"))?;
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(certificates);
    if roots.is_empty() {
        return Err("no authority to trust: name a PEM file here, or install ca-certificates".into());
    }
    Ok(roots)
}
