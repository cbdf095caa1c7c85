//! For how long an entry may be served, and to whom.

use std::time::Duration;

use serde::{Deserialize, Serialize};

/// The kinds of credentials in a request. Each could make the origin's response personal.
#[derive(Clone, Copy, Debug, Default, Deserialize, PartialEq, Serialize)]
pub struct Credentials {
    pub cookie: bool,
    pub authorization: bool,
}

impl Credentials {
    /// Whether every kind in `self` is also in `allowed`.
    pub fn are_within(self, allowed: Self) -> bool {
        (!self.cookie || allowed.cookie) && (!self.authorization || allowed.authorization)
    }
}

#[derive(Clone, Copy, Debug, Default, Deserialize, PartialEq, Serialize)]
pub(crate) struct Freshness {
    /// The age up to which the entry is fresh. The three stale windows below start where it ends.
    pub lifetime: Duration,
    pub stale_while_revalidate: Duration,
    /// Applies when the origin answers 500, 502, 503 or 504.
    pub stale_if_error: Duration,
    /// Applies when the origin gives no response at all.
    pub stale_if_unreachable: Duration,
    /// A request's `max-stale` and `stale-if-error` do not apply to this entry.
    pub must_revalidate: bool,
    /// The age at which the tiers drop the entry. Until then a stale one can still be revalidated.
    pub retention: Duration,
    /// A request may store or use the entry only if its credentials are within these.
    pub allowed_credentials: Credentials,
}

impl Freshness {
    /// False for an entry that must be revalidated for every request, such as one with `no-cache`.
    pub(crate) fn is_reusable(&self) -> bool {
        !(self.lifetime + self.stale_while_revalidate).is_zero()
    }
}
