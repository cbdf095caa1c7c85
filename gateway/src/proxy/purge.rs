//! What somebody asked to purge, by whichever way: the admin API, a purge request or the response to a write.

use std::fmt;
use std::net::IpAddr;

use levee_shared::{Group, Record};
use serde::Deserialize;

use super::url::{split_url, split_verbatim};
use crate::app::http::Request;
use crate::app::observe::Masked;
use crate::app::route::{Folder, Router};

/// A description lists this many items of each kind, and this many characters of each item.
const MAX_LISTED: usize = 20;
const MAX_LISTED_LENGTH: usize = 200;

/// This is also the body of `POST /purge`.
#[derive(Debug, Default, Deserialize, PartialEq)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Purge {
    pub urls: Vec<String>,
    pub prefixes: Vec<String>,
    pub hosts: Vec<String>,
    pub groups: Vec<String>,
    pub all: bool,
}

impl Purge {
    pub(crate) fn everything() -> Self {
        Self { all: true, ..Self::default() }
    }

    /// The error names the first item that is invalid.
    pub(super) fn to_record(&self, router: &Router) -> Result<Record, String> {
        let names = self.groups.iter().flat_map(|typed| meanings(typed));
        let mut groups: Vec<_> = names.map(Group::named).chain(self.all.then_some(Group::ALL)).collect();
        // A group may be named like a URL, but more likely the URL was meant.
        for url in self.urls.iter().chain(self.groups.iter().filter(|name| split_url(name).is_ok())) {
            let (_, host, target) = split_url(url)?;
            groups.extend(router.groups_of_url(&host, &target));
            if !url.is_ascii() {
                groups.extend(router.groups_of_url(&host, &split_verbatim(url)?.2));
            }
        }
        groups.extend(self.folders()?.iter().flat_map(Folder::groups));
        groups.sort_unstable();
        groups.dedup();
        Ok(Record { groups, added: Vec::new() })
    }

    /// What the prefixes and then the hosts stand for, in their order.
    pub(crate) fn folders(&self) -> Result<Vec<Folder>, String> {
        let of_url = |url: &str| {
            let (scheme, host, target) = split_url(url)?;
            if host.contains('*') {
                return Err(format!("{host:?} has a wildcard: name each host, or purge everything"));
            }
            Ok(Folder::around(&Request::plain(scheme, &host, &target)))
        };
        let of_host = |host: &String| {
            if host.contains(['/', '?', '#', ',']) || host.split_whitespace().count() != 1 {
                return Err(format!("{host:?} is not one host such as shop.test; for a URL, purge a prefix"));
            }
            of_url(&format!("http://{}/", host.trim()))
        };
        self.prefixes.iter().map(|prefix| of_url(prefix)).chain(self.hosts.iter().map(of_host)).collect()
    }

    /// `via` is the way by which `client` asked.
    pub(super) fn log(&self, client: IpAddr, via: &str, acknowledged: bool) {
        tracing::info!(%client, via, acknowledged, "purge of {self}");
    }
}

/// A group's name as it was given, and the names that it lists if it was copied from a header, such as `"a", "b"`.
fn meanings(typed: &str) -> impl Iterator<Item = &str> {
    let listed = typed.split(',').map(|name| name.trim().trim_matches(['"', '\'']));
    [typed, typed.trim().trim_matches('"')].into_iter().chain(listed).filter(|name| !name.is_empty())
}

/// One bounded line, with each item quoted and the secrets in URLs masked.
impl fmt::Display for Purge {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.all {
            return formatter.write_str("everything");
        }
        let kinds = [("URL", &self.urls), ("prefix", &self.prefixes), ("host", &self.hosts), ("group", &self.groups)];
        for (index, (kind, items)) in kinds.into_iter().filter(|(_, items)| !items.is_empty()).enumerate() {
            write!(formatter, "{}{kind}", if index == 0 { "" } else { "; " })?;
            for item in items.iter().take(MAX_LISTED) {
                write!(formatter, " {:?}", format!("{:.MAX_LISTED_LENGTH$}", Masked(item).to_string()))?;
            }
            if items.len() > MAX_LISTED {
                write!(formatter, " and {} more", items.len() - MAX_LISTED)?;
            }
        }
        Ok(())
    }
}
