//! Files for a Redis that speaks only TLS, and asks its clients for a certificate too.

use std::{fs, io};

use tempfile::TempDir;

use crate::Certificate;

/// One self-signed certificate for servers and clients alike. The files last as long as this does.
pub struct TlsFiles(TempDir);

impl TlsFiles {
    pub fn write() -> io::Result<Self> {
        let (folder, certificate) = (TempDir::with_prefix("levee-certificates-")?, Certificate::new(&["127.0.0.1"]));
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
