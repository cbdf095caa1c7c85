//! The dashboard's warnings about one node.

use std::collections::BTreeMap;
use std::time::SystemTime;

use levee_shared::LogStatus;
use levee_shared::cdc::{self, Finding, FollowerStatus};
use serde::{Deserialize, Serialize};

use crate::app::cache::DiskStatus;
use crate::app::observe::Certificates;
use crate::app::proxy::Node;
use crate::app::route::guard::GuardStatus;
use crate::app::upstream::{Lifeless, ServerStatus, UpstreamStatus};

/// Ordered from most to least severe.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Severity {
    Critical,
    Warning,
    /// Nothing is failing, but a setting could be improved.
    Advice,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct Warning {
    pub severity: Severity,
    pub text: String,
}

impl Severity {
    pub(crate) fn of(self, text: impl Into<String>) -> Warning {
        Warning { severity: self, text: text.into() }
    }
}

pub(super) fn of_node(
    node: &Node,
    log: &LogStatus,
    upstreams: &[UpstreamStatus],
    guards: &[GuardStatus],
) -> Vec<Warning> {
    let mut warnings = Vec::new();
    if let Some(redis) = node.redis() {
        let effect = "Reads go on, but entries are kept only for cut_off_ttl and guards let everything through.";
        if let Some(cause) = redis.outage() {
            warnings.push(Severity::Critical.of(format!("Redis is down: {cause}. Purges fail. {effect}")));
        } else if !log.leased {
            let otherwise =
                if log.slow { "Redis answers too slowly" } else { "it is catching up, or holding a roll call" };
            let cause = log.error.as_deref().unwrap_or(otherwise);
            warnings.push(Severity::Critical.of(format!("No lease on the purge log: {cause}. {effect}")));
        }
        // Only Levee's backend reports `stats`. Without one, Redis holds no orders.
        let has_backend = node.upstreams().iter().any(|upstream| upstream.config().stats.is_some());
        let advice = if has_backend { redis.warnings() } else { Vec::from_iter(redis.freshness_warning()) };
        warnings.extend(advice.into_iter().map(|text| Severity::Advice.of(text)));
    }
    warnings.extend(upstreams.iter().flat_map(of_upstream));
    warnings.extend(guards.iter().filter_map(of_guard));
    for (name, cause) in node.snapshot.load().rooms.errors() {
        warnings.push(
            Severity::Warning
                .of(format!("The list of the rooms {name} cannot be loaded, so new ones are not in force: {cause}")),
        );
    }
    warnings.extend(of_certificates(&node.observer().certificates.lock()));
    if node.observer().dropped_log_lines() > 0 {
        warnings.push(Severity::Advice.of("Access log lines were dropped: its output is full, closed or too slow."));
    }
    if levee_shared::dropped_log_lines() > 0 {
        warnings.push(Severity::Advice.of("Log lines were dropped: standard error is closed, full or not being read."));
    }
    if levee_shared::task_restarts() > 0 {
        warnings.push(Severity::Warning.of("A background task has failed and was restarted. The log has the cause."));
    }
    warnings
}

pub(super) fn of_database(database: &FollowerStatus) -> Vec<Warning> {
    let name = &database.name;
    let of_finding = |finding: &Finding| {
        let severity = if finding.severity == cdc::Severity::Warning { Severity::Advice } else { Severity::Warning };
        let statement =
            finding.statement.as_ref().map(|it| format!(" Run `{}`", it.replace('`', ""))).unwrap_or_default();
        severity.of(format!("Database {name}: {}.{statement}", finding.text))
    };
    let severity = if database.error.is_some() { Severity::Critical } else { Severity::Warning };
    let trouble = database
        .trouble()
        .map(|cause| severity.of(format!("Changes in the database {name} may not be purged: {cause}")));
    trouble.into_iter().chain(database.findings.iter().map(of_finding)).collect()
}

pub(super) fn of_disk(disk: &DiskStatus) -> Vec<Warning> {
    let failing = disk.failure.iter().map(|cause| Severity::Warning.of(format!("The disk tier is failing: {cause}.")));
    let shared = "Another process uses the disk tier's folder. Outside an upgrade, give each node its own.";
    failing.chain(disk.is_shared.then(|| Severity::Advice.of(shared))).collect()
}

fn of_certificates(certificates: &Certificates) -> Vec<Warning> {
    let expiring = certificates.expiring(SystemTime::now()).map(|(name, left)| match left.as_secs() {
        0 => Severity::Critical.of(format!("The certificate of {name} has expired.")),
        seconds => {
            Severity::Warning.of(format!("The certificate of {name} expires within {} days.", seconds / 86_400 + 1))
        }
    });
    let of_acme = certificates.acme.as_ref().and_then(|acme| match (acme.is_complete, &acme.problem) {
        (true, None) => None,
        (true, Some(problem)) => {
            Some(Severity::Warning.of(format!("The automatic certificate is in use, but {problem}.")))
        }
        (false, None) => Some(Severity::Warning.of("The certificate for acme.domains is being ordered.")),
        (false, Some(problem)) => {
            Some(Severity::Critical.of(format!("Some of acme.domains have no certificate: {problem}.")))
        }
    });
    expiring.chain(of_acme).collect()
}

fn of_upstream(upstream: &UpstreamStatus) -> Vec<Warning> {
    let UpstreamStatus { name, servers, max_in_flight, .. } = upstream;
    let down = servers.iter().filter(|server| !server.up).map(|server| match &server.last_error {
        Some(cause) => format!("{} ({cause})", server.address),
        None => server.address.clone(),
    });
    let down: Vec<_> = down.collect();
    let mut warnings = Vec::new();
    if down.len() == servers.len() {
        let why = if down.is_empty() { "it has no server".into() } else { down.join(", ") };
        warnings.push(Severity::Critical.of(format!("Upstream {name} is down: {why}.")));
    } else if !down.is_empty() {
        warnings.push(Severity::Warning.of(format!("Upstream {name} has servers down: {}.", down.join(", "))));
    }
    if upstream.queued > 0 {
        let text =
            format!("Upstream {name} is at its cap of {max_in_flight} requests in flight, and more are queueing.");
        warnings.push(Severity::Warning.of(text));
    }
    warnings
}

pub(super) fn of_lifeless(upstream: &UpstreamStatus, found: &BTreeMap<(String, String), Lifeless>) -> Vec<Warning> {
    let why = |address: &String| found.get(&(upstream.name.clone(), address.clone()));
    let has_live_server = upstream.servers.iter().any(|server| server.up && why(&server.address).is_none());
    let (name, severity) = (&upstream.name, if has_live_server { Severity::Warning } else { Severity::Critical });
    let is = if has_live_server { "has a server that is" } else { "is" };
    let texts = upstream.servers.iter().filter(|server| server.up).filter_map(|ServerStatus { address, .. }| {
        Some(match why(address)? {
            Lifeless::Down(cause) => format!("Upstream {name} {is} down: {address} ({cause})."),
            Lifeless::Stalled => {
                format!("Upstream {name} {is} stalled: {address} takes connections, but does not react.")
            }
        })
    });
    texts.map(|text| severity.of(text)).collect()
}

fn of_guard(GuardStatus { name, in_force, error, .. }: &GuardStatus) -> Option<Warning> {
    Some(Severity::Warning.of(match (in_force, error) {
        (true, None) => return None,
        (true, Some(cause)) => format!("Guard {name} keeps its old filter, as the last download failed: {cause}."),
        (false, Some(cause)) => format!("Guard {name} lets everything through, as its download failed: {cause}."),
        (false, None) => format!("Guard {name} lets everything through until its ids are loaded."),
    }))
}
