//! A certificate that the authority has issued, with its key.

use std::sync::Arc;
use std::time::SystemTime;

use anyhow::Context;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::sign::CertifiedKey;

use crate::app::downstream::tls::Certificates;
use crate::app::http::pem::{self, Validity};

pub(super) struct Issued {
    /// The private key and then the chain. This is the form on disk and in Redis.
    pub pem: String,
    pub leaf: CertificateDer<'static>,
    pub validity: Validity,
    pub served: Arc<Certificates>,
    /// Whether it has every one of the configured domains.
    pub is_complete: bool,
}

impl Issued {
    pub(super) fn parse(pem: String, domains: &[String]) -> anyhow::Result<Self> {
        let chain =
            CertificateDer::pem_slice_iter(pem.as_bytes()).collect::<Result<Vec<_>, _>>().ok().unwrap_or_default();
        let leaf = chain.first().context("it has no certificate")?.clone();
        let key = PrivateKeyDer::from_pem_slice(pem.as_bytes()).ok().context("it has no key")?;
        let served = Certificates::of(CertifiedKey::from_der(chain, key, &pem::provider())?)?;
        let is_complete = domains.iter().all(|domain| served.find(domain).is_some());
        Ok(Self {
            validity: Validity::of(&leaf).context("it has no dates")?,
            pem,
            leaf,
            served: served.into(),
            is_complete,
        })
    }

    /// The greater one is better. The text comes last so that all nodes agree, even on two of the same second.
    pub(super) fn rank(&self) -> (bool, Validity, &str) {
        (self.is_complete, self.validity, &self.pem)
    }

    /// The moment at which only this part of its life is left.
    pub(super) fn last_part(&self, parts: u32) -> SystemTime {
        self.validity.end - self.validity.length() / parts
    }
}
