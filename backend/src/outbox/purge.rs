//! Describes what a write invalidates, and builds the response that tells a gateway.

use std::collections::BTreeSet;

use axum::response::{IntoResponse, Response};
use http::StatusCode;
use levee_shared::{Group, Record};
use serde::{Deserialize, Serialize};

use crate::{
    db::Id,
    error::{Error, Result},
    web::{ApiResponse, CacheableResponse},
};

/// An outbox row's text holds 64 KiB, and a response's headers less.
const IDS_IN_A_ROW: usize = 1000;
const IDS_IN_HEADERS: usize = 20;

/// What to purge after a write. An outbox row stores it as JSON.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Purge {
    groups: BTreeSet<String>,
    /// New ids, each with the name of its guard.
    added: BTreeSet<(String, Id)>,
    /// The steps to run first, each with its argument.
    steps: BTreeSet<(String, Id)>,
    all: bool,
    /// The guards that have to reload, because ids were added that cannot be named.
    #[serde(skip)]
    opened: BTreeSet<&'static str>,
    /// Vouchers whose shops' lists are to be purged, once it is looked up which shops those are.
    #[serde(skip)]
    pub listed_vouchers: BTreeSet<Id>,
}

impl Purge {
    pub(crate) fn groups(groups: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { groups: groups.into_iter().map(Into::into).collect(), ..Self::default() }
    }

    pub(crate) fn everything() -> Self {
        Self { all: true, ..Self::default() }
    }

    /// Also tells the gateways' guard of this name about a new id.
    pub(crate) fn with_guard_id(mut self, guard: &str, id: Id) -> Self {
        self.added.insert((guard.into(), id));
        self
    }

    /// Runs a step from [`super::Outbox::register_step`] before the purge, for a write that must reach Redis first.
    pub(crate) fn with_step(mut self, step: &str, id: Id) -> Self {
        self.steps.insert((step.into(), id));
        self
    }

    pub(crate) fn with_open_guard(mut self, guard: &'static str) -> Self {
        self.opened.insert(guard);
        self
    }

    pub(crate) fn merge(&mut self, other: Self) {
        self.opened.extend(other.opened);
        self.listed_vouchers.extend(other.listed_vouchers);
        self.groups.extend(other.groups);
        self.added.extend(other.added);
        self.steps.extend(other.steps);
        self.all |= other.all;
    }

    /// Purges that each fit into an outbox row, and together do the same.
    pub(super) fn parts(&self) -> Vec<Self> {
        let mut added = self.added.iter().cloned().peekable();
        let mut parts = Vec::new();
        while parts.is_empty() || added.peek().is_some() {
            parts.push(Self { added: added.by_ref().take(IDS_IN_A_ROW).collect(), ..self.clone() });
        }
        parts
    }

    pub(super) fn steps(&self) -> Vec<(&str, Id)> {
        self.steps.iter().map(|(name, id)| (name.as_str(), *id)).collect()
    }

    pub(super) fn for_backends(&self) -> Record {
        let groups = self.groups.iter().map(Group::named).chain(self.all.then_some(Group::ALL));
        Record { groups: groups.collect(), added: Vec::new() }
    }

    pub(super) fn for_gateways(&self) -> Record {
        let added = self.added.iter().map(|(guard, id)| (guard.clone(), id.to_string())).collect();
        let mut record = Record { added, ..self.for_backends() };
        self.opened.iter().for_each(|guard| record.open_guard(guard));
        record
    }
}

/// A committed write, and whether its purge has been acknowledged.
pub(crate) struct CommittedWrite {
    purge: Purge,
    purged: bool,
}

impl CommittedWrite {
    pub(super) fn new(purge: Purge, purged: bool) -> Self {
        Self { purge, purged }
    }

    /// Responds with 200, or with 202 if the purge is still pending. The headers repeat the purge, for a gateway that
    /// does not share this backend's Redis.
    pub(crate) fn respond(self, response: ApiResponse) -> Result<Response> {
        let mut response = response.into_response();
        if !self.purged {
            *response.status_mut() = StatusCode::ACCEPTED;
        }
        let headers = response.headers_mut();
        if !self.purge.groups.is_empty() {
            headers
                .insert("cache-group-invalidation", CacheableResponse::group_list(&Vec::from_iter(self.purge.groups))?);
        }
        for (guard, id) in self.purge.added.into_iter().take(IDS_IN_HEADERS) {
            headers.append("levee-guard-add", format!("{guard}=\"{id}\"").try_into().map_err(Error::internal)?);
        }
        Ok(response)
    }
}
