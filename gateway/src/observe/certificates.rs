//! The state of this node's certificates, for the metrics and the dashboard.

use std::time::{Duration, SystemTime};

use crate::app::http::pem::Validity;

/// A certificate with more life left than this is no cause for a warning, however long it has already lived.
const LONGEST_NOTICE: Duration = Duration::from_secs(21 * 86_400);

#[derive(Clone, Default)]
pub(crate) struct Certificates {
    /// Those in files, each under its key in the configuration.
    pub files: Vec<(String, Validity)>,
    /// `None` without `[acme]`.
    pub acme: Option<AcmeStatus>,
    pub failed_orders: u64,
}

#[derive(Clone, Default)]
pub(crate) struct AcmeStatus {
    pub validity: Option<Validity>,
    /// Whether there is a certificate, and it has all the domains.
    pub is_complete: bool,
    /// Why the last order failed, on whichever node, or why this node has no copy on disk.
    pub problem: Option<String>,
}

impl Certificates {
    pub(crate) fn all(&self) -> impl Iterator<Item = (&str, Validity)> {
        let automatic = self.acme.as_ref().and_then(|acme| acme.validity).map(|validity| ("acme", validity));
        self.files.iter().map(|(key, validity)| (key.as_str(), *validity)).chain(automatic)
    }

    /// Those with less than a sixth of their life left, by which time a renewal is well overdue. Each has that time.
    pub(crate) fn expiring(&self, now: SystemTime) -> impl Iterator<Item = (&str, Duration)> {
        self.all().filter_map(move |(name, validity)| {
            let left = validity.end.duration_since(now).unwrap_or_default();
            (left <= LONGEST_NOTICE.min(validity.length() / 6)).then_some((name, left))
        })
    }
}
