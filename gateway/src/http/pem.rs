//! Certificates and private keys from PEM files, with errors that name the file.

use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use rustls::crypto::CryptoProvider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::sign::CertifiedKey;

/// From when and until when a certificate is valid.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub(crate) struct Validity {
    pub start: SystemTime,
    pub end: SystemTime,
}

impl Validity {
    pub(crate) fn length(&self) -> Duration {
        self.end.duration_since(self.start).unwrap_or_default()
    }

    pub(crate) fn of(certificate: &CertificateDer<'_>) -> Option<Self> {
        let (_, parsed) = x509_parser::parse_x509_certificate(certificate).ok()?;
        let time = |time: x509_parser::time::ASN1Time| UNIX_EPOCH + Duration::from_secs(time.timestamp().max(0) as u64);
        Some(Self { start: time(parsed.validity().not_before), end: time(parsed.validity().not_after) })
    }
}

/// The TLS crypto provider (ring). The first call installs it as the process's default, which libraries then use.
#[expect(deprecated, reason = "ring is the only provider that Levee builds with")]
pub(crate) fn provider() -> Arc<CryptoProvider> {
    // This fails only if a provider is already installed.
    let _ = rustls::crypto::ring::default_provider().install_default();
    CryptoProvider::get_default().expect("it was just installed").clone()
}

/// Reads the certificates in a file, which must hold at least one.
pub(crate) fn certificates(file: &Path) -> Result<Vec<CertificateDer<'static>>, String> {
    let found: Result<Vec<_>, _> = CertificateDer::pem_slice_iter(read(file)?.as_bytes()).collect();
    match found {
        Ok(found) if found.is_empty() => Err(format!("{} holds no PEM certificate", file.display())),
        found => found.map_err(|error| format!("{} is not valid PEM: {error}", file.display())),
    }
}

/// A certificate chain with its key, which is read from the chain's file if `key` is `None`.
pub(crate) fn identity(chain: &Path, key: Option<&Path>) -> Result<CertifiedKey, String> {
    let certificates = certificates(chain)?;
    let key = key.unwrap_or(chain);
    let secret = PrivateKeyDer::from_pem_slice(read(key)?.as_bytes())
        .map_err(|_| format!("{} holds no unencrypted PEM private key", key.display()))?;
    CertifiedKey::from_der(certificates, secret, &provider()).map_err(|error| match error {
        rustls::Error::InconsistentKeys(_) => {
            format!("the key in {} does not belong to the first certificate in {}", key.display(), chain.display())
        }
        error => format!("cannot use {} with the key in {}: {error}", chain.display(), key.display()),
    })
}

fn read(file: &Path) -> Result<String, String> {
    let text = std::fs::read_to_string(file).map_err(|error| format!("cannot read {}: {error}", file.display()))?;
    Ok(text.trim_start_matches('\u{feff}').to_owned())
}
