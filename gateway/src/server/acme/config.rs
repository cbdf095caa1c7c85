//! The `[acme]` table.

use std::fmt;
use std::path::{Path, PathBuf};

use levee_shared::AdminToken;
use rustls::pki_types::DnsName;
use serde::Deserialize;

use crate::app::http::secret;
use crate::app::http::{client, pem};

/// Let's Encrypt's limit for one certificate.
const MAX_DOMAINS: usize = 100;

#[derive(Clone, Deserialize, PartialEq)]
#[serde(deny_unknown_fields)]
pub(crate) struct AcmeConfig {
    pub domains: Vec<String>,
    pub email: Option<String>,
    /// A folder for this node's account and its copy of the certificate.
    pub storage: PathBuf,
    #[serde(default = "lets_encrypt")]
    pub directory: String,
    /// The authorities to trust for the connection to `directory`, in place of the system's.
    pub ca_file: Option<PathBuf>,
    /// Encrypts what is kept in Redis. By default the admin token does.
    secret: Option<String>,
}

fn lets_encrypt() -> String {
    instant_acme::LetsEncrypt::Production.url().into()
}

impl AcmeConfig {
    /// Also puts the domains in lower case.
    pub(crate) fn resolve_paths(&mut self, folder: &Path) {
        self.ca_file.iter_mut().chain([&mut self.storage]).for_each(|path| *path = folder.join(&path));
        self.domains.iter_mut().for_each(|domain| domain.make_ascii_lowercase());
    }

    pub(crate) fn secret(&self, token: Option<&AdminToken>) -> Option<String> {
        self.secret.clone().or_else(|| token.map(AdminToken::header_value))
    }

    /// The same text on every node that wants the same certificate.
    pub(super) fn identity(&self) -> String {
        format!("{} {:?}", self.directory, std::collections::BTreeSet::from_iter(&self.domains))
    }

    pub(crate) fn validate(&self) -> Result<(), (&'static str, String)> {
        if !(1..=MAX_DOMAINS).contains(&self.domains.len()) {
            return Err(("domains", format!("needs from 1 to {MAX_DOMAINS} names")));
        }
        for domain in &self.domains {
            if domain.contains('*') {
                return Err((
                    "domains",
                    format!("{domain:?}: an HTTP challenge cannot prove a wildcard, so list each name"),
                ));
            } else if DnsName::try_from(domain.as_str()).is_err() || domain.ends_with('.') {
                return Err((
                    "domains",
                    format!("{domain:?} is not a name such as shop.example, in ASCII and without a port"),
                ));
            }
        }
        if self.email.as_ref().is_some_and(|email| email.matches('@').count() != 1 || email.contains([' ', ',', ':'])) {
            return Err(("email", "expected one address such as ops@shop.example".into()));
        }
        let directory = client::parse_url(&self.directory).map_err(|cause| ("directory", cause))?;
        if directory.scheme() != "https" {
            return Err(("directory", "must start with https://".into()));
        }
        if self.storage.exists() && !self.storage.is_dir() {
            return Err(("storage", format!("{} is not a folder", self.storage.display())));
        }
        secret::check(self.secret.as_deref()).map_err(|cause| ("secret", cause))?;
        self.ca_file.iter().try_for_each(|file| pem::certificates(file).map(drop)).map_err(|cause| ("ca_file", cause))
    }
}

/// Leaves out the secret.
impl fmt::Debug for AcmeConfig {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("AcmeConfig").field("domains", &self.domains).finish_non_exhaustive()
    }
}
