//! This node's own files: its account with the authority, and its copy of the certificate.

use std::fs::{self, DirBuilder};
use std::io::{self, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::PathBuf;

use anyhow::Context;
use tempfile::NamedTempFile;

use super::config::AcmeConfig;
use crate::app::http::client;

pub(super) const ACCOUNT: &str = "account.json";
pub(super) const CERTIFICATE: &str = "certificate.pem";

/// Each authority has a folder of its own, so that a certificate from a trial with a staging one is left behind.
pub(super) struct Storage(PathBuf);

impl Storage {
    /// Fails if the folder cannot be written to, since every restart would then place an order.
    pub(super) fn open(config: &AcmeConfig) -> anyhow::Result<Self> {
        let directory = client::parse_url(&config.directory).map_err(anyhow::Error::msg)?;
        let hash = blake3::hash(directory.as_str().as_bytes()).to_hex();
        let folder = config.storage.join(format!("{}-{}", directory.host_str().unwrap_or_default(), &hash[..8]));
        let made =
            DirBuilder::new().recursive(true).mode(0o700).create(&folder).and_then(|()| NamedTempFile::new_in(&folder));
        made.with_context(|| format!("acme.storage: cannot write to {}", config.storage.display()))?;
        Ok(Self(folder))
    }

    /// `None` if there is no such file.
    pub(super) fn read(&self, name: &str) -> anyhow::Result<Option<String>> {
        match fs::read_to_string(self.0.join(name)) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
            text => text.map(Some).with_context(|| format!("cannot read {}", self.0.join(name).display())),
        }
    }

    /// Replaces the file in one step. Only its owner can read it.
    pub(super) async fn write(&self, name: &str, text: String) -> anyhow::Result<()> {
        let (folder, path) = (self.0.clone(), self.0.join(name));
        let failure = format!("{} cannot be written", path.display());
        let written = tokio::task::spawn_blocking(move || {
            let mut draft = NamedTempFile::new_in(folder)?;
            draft.write_all(text.as_bytes())?;
            draft.as_file().sync_all()?;
            draft.persist(path).map(drop).map_err(io::Error::from)
        });
        written.await?.context(failure)
    }

    pub(super) fn remove(&self, name: &str) -> io::Result<()> {
        fs::remove_file(self.0.join(name))
    }
}
