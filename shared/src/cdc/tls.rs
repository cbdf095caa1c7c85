//! TLS to a database, in the modes that its own clients have.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::Context;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::CryptoProvider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::{CertificateError, ClientConfig, DigitallySignedStruct, Error, SignatureScheme};

use crate::trust::{self, verifier_for};

/// From the least strict to the most.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum TlsMode {
    Disable,
    /// Encrypts if the server offers it.
    #[default]
    Prefer,
    /// Encrypts, and accepts any certificate.
    Require,
    /// Checks who signed the certificate, but not the name in it.
    VerifyCa,
    VerifyFull,
}

#[derive(Clone, Default, PartialEq)]
pub(super) struct TlsSettings {
    pub mode: TlsMode,
    /// Without it, the system's authorities are trusted.
    pub ca_file: Option<PathBuf>,
    pub certificate: Option<PathBuf>,
    pub key: Option<PathBuf>,
}

impl TlsMode {
    pub(super) fn parse(text: &str) -> Result<Self, String> {
        match &*text.to_ascii_lowercase().replace('_', "-") {
            "disable" | "disabled" => Ok(Self::Disable),
            "allow" | "prefer" | "preferred" => Ok(Self::Prefer),
            "require" | "required" => Ok(Self::Require),
            "verify-ca" => Ok(Self::VerifyCa),
            "verify-full" | "verify-identity" => Ok(Self::VerifyFull),
            _ => Err("sslmode must be disable, prefer, require, verify-ca or verify-full".into()),
        }
    }
}

impl TlsSettings {
    /// Reads the files. Each connection reads them again, and so gets renewed ones.
    pub(super) fn check(&self) -> Result<(), String> {
        if self.certificate.is_some() != self.key.is_some() {
            return Err("sslcert and sslkey go together".into());
        }
        self.client_config().map(drop).map_err(|error| format!("{error:#}"))
    }

    pub(super) fn authorities(&self) -> anyhow::Result<Vec<CertificateDer<'static>>> {
        self.ca_file.as_deref().map_or_else(|| Ok(rustls_native_certs::load_native_certs().certs), certificates)
    }

    pub(super) fn client_config(&self) -> anyhow::Result<ClientConfig> {
        let provider = Arc::new(trust::provider());
        let mut verifier: Arc<dyn ServerCertVerifier> = Arc::new(Lenient { signer: None, provider: provider.clone() });
        if self.mode >= TlsMode::VerifyCa {
            verifier = verifier_for(self.authorities()?, provider.clone())
                .map_err(anyhow::Error::msg)
                .context("sslrootcert")?;
        }
        if self.mode == TlsMode::VerifyCa {
            verifier = Arc::new(Lenient { signer: Some(verifier), provider });
        }
        let builder = trust::client(verifier)?;
        let (Some(certificate), Some(key)) = (&self.certificate, &self.key) else {
            return Ok(builder.with_no_client_auth());
        };
        let key = PrivateKeyDer::from_pem_slice(&read_pem(key)?).with_context(|| key.display().to_string())?;
        Ok(builder.with_client_auth_cert(certificates(certificate)?, key)?)
    }
}

pub(super) fn read_pem(file: &Path) -> anyhow::Result<Vec<u8>> {
    let pem = std::fs::read(file).with_context(|| format!("cannot read {}", file.display()))?;
    Ok(trust::without_bom(&pem).to_vec())
}

fn certificates(file: &Path) -> anyhow::Result<Vec<CertificateDer<'static>>> {
    trust::certificates(&read_pem(file)?).with_context(|| file.display().to_string())
}

/// Accepts a certificate with any name. Without `signer` it accepts every certificate.
#[derive(Debug)]
struct Lenient {
    signer: Option<Arc<dyn ServerCertVerifier>>,
    provider: Arc<CryptoProvider>,
}

impl ServerCertVerifier for Lenient {
    fn verify_server_cert(
        &self,
        leaf: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        ocsp_response: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        match self
            .signer
            .as_ref()
            .map(|signer| signer.verify_server_cert(leaf, intermediates, name, ocsp_response, now))
        {
            // The name is checked last, after the chain and the dates.
            None | Some(Err(Error::InvalidCertificate(CertificateError::NotValidForNameContext { .. }))) => {
                Ok(ServerCertVerified::assertion())
            }
            Some(verdict) => verdict,
        }
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        leaf: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        let Some(signer) = &self.signer else { return Ok(HandshakeSignatureValid::assertion()) };
        signer.verify_tls12_signature(message, leaf, signature)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        leaf: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        let Some(signer) = &self.signer else { return Ok(HandshakeSignatureValid::assertion()) };
        signer.verify_tls13_signature(message, leaf, signature)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.provider.signature_verification_algorithms.supported_schemes()
    }
}
