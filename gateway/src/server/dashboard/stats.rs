//! The answer to `GET /stats`: the nodes' reports, added up.

mod sections;

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use serde::Serialize;

use self::sections::{Guard, Memory, Node, PurgeFigures, Reason, Upstream};
use super::fleet::Member;
use super::history::Series;
use super::hot_keys::{HotKey, hottest};
use super::report::Report;
use super::traffic::{Counted, Traffic, WINDOW};
use super::upstream_stats::Offer;
use super::warnings::{Severity, Warning};

const HOT_KEYS: usize = 10;
/// How long a node that fell silent stays in the list.
const MISSED_FOR: Duration = Duration::from_secs(120);
const MAX_ERROR_SHARE: f64 = 0.05;

#[derive(Serialize)]
pub(crate) struct Stats {
    /// The id of the node that answers.
    node: String,
    /// The id of the one node that the figures are of, if they are not the fleet's.
    scope: Option<String>,
    window_seconds: u64,
    warnings: Vec<Notice>,
    traffic: Traffic,
    history: Series,
    routes: BTreeMap<String, Traffic>,
    hot_keys: Vec<HotKey>,
    not_stored: BTreeMap<String, Reason>,
    memory: Memory,
    purges: PurgeFigures,
    guards: BTreeMap<String, Guard>,
    upstreams: BTreeMap<String, Upstream>,
    offers: Vec<Offer>,
    /// Always the whole fleet.
    nodes: Vec<Node>,
}

#[derive(Serialize)]
struct Notice {
    #[serde(flatten)]
    warning: Warning,
    /// The names of the nodes that it is about.
    nodes: BTreeSet<String>,
}

impl Stats {
    /// `None` if the scope names no node.
    pub(crate) fn new(
        own: &Member,
        found: Result<Vec<Member>, String>,
        offers: Vec<Offer>,
        scope: Option<String>,
    ) -> Option<Self> {
        let others = found.iter().flatten().filter(|member| member.report.id != own.report.id);
        let mut members: Vec<_> = others.chain([own]).collect();
        members.sort_by_key(|member| (&member.report.name, member.report.started_ms));
        let is_replaced = |member: &Member| {
            members.iter().any(|other| other.report.name == member.report.name && other.age < member.age)
        };
        let is_missed = |member: &Member| !member.report.has_left && member.age < MISSED_FOR && !is_replaced(member);
        let listed: Vec<_> =
            members.iter().copied().filter(|member| member.is_running() || is_missed(member)).collect();

        let mut chosen = members.clone();
        if let Some(id) = &scope {
            listed.iter().find(|member| member.report.id == *id)?;
            chosen.retain(|member| member.report.id == *id);
        }
        let reports: Vec<&Report> =
            chosen.iter().filter(|member| member.is_running()).map(|member| &member.report).collect();

        let (mut all, mut routes) = (Counted::default(), BTreeMap::<&String, Counted>::new());
        for (name, route) in reports.iter().flat_map(|report| &report.routes) {
            all += &route.counted;
            *routes.entry(name).or_default() += &route.counted;
        }
        let traffic = Traffic::from(&all);
        let clock_ms = own.report.clock_ms;
        Some(Self {
            node: own.report.id.clone(),
            scope,
            window_seconds: WINDOW.as_secs(),
            warnings: notices(&listed, found.as_ref().err(), &offers, &traffic),
            traffic,
            history: Series::new(chosen.iter().map(|member| (&member.history, member.behind_ms(clock_ms))), clock_ms),
            routes: routes.into_iter().map(|(name, counted)| (name.clone(), Traffic::from(&counted))).collect(),
            hot_keys: hottest(reports.iter().flat_map(|report| report.hot_keys.iter().cloned()), HOT_KEYS),
            not_stored: Reason::all(&reports),
            memory: Memory::of(&reports),
            purges: PurgeFigures::of(&reports),
            guards: Guard::all(&reports),
            upstreams: Upstream::all(&reports),
            offers,
            nodes: listed.iter().map(|member| Node::of(member)).collect(),
        })
    }
}

/// Each warning once, the gravest first.
fn notices(members: &[&Member], unread: Option<&String>, offers: &[Offer], traffic: &Traffic) -> Vec<Notice> {
    let mut notices = BTreeMap::<Warning, BTreeSet<String>>::new();
    let silent = [Severity::Warning.of("A node has stopped reporting. It is down, or cut off from Redis.")];
    for member in members {
        for warning in if member.is_running() { &member.report.warnings[..] } else { &silent } {
            notices.entry(warning.clone()).or_default().insert(member.report.name.clone());
        }
    }
    let mut general = Vec::new();
    if let Some(cause) = unread {
        general.push(format!("Only this node is shown, since the others' figures are in Redis: {cause}."));
    }
    if traffic.server_errors.rate > MAX_ERROR_SHARE * traffic.requests.rate {
        general.push(format!("More than {:.0}% of requests are ending in a 5xx status.", MAX_ERROR_SHARE * 100.0));
    }
    for offer in offers {
        general.extend(offer.warnings.iter().map(|text| format!("Upstream {}: {text}", offer.upstream)));
    }
    notices.extend(general.into_iter().map(|text| (Severity::Warning.of(text), BTreeSet::new())));
    notices.into_iter().map(|(warning, nodes)| Notice { warning, nodes }).collect()
}
