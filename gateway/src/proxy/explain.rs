//! What the cache would do with a plain GET, for an operator who asks.

use std::sync::Arc;
use std::time::Instant;

use serde::Serialize;

use crate::app::cache::entry::Entry;
use crate::app::cache::lookup::Lookup;
use crate::app::cache::{Cache, groups};
use crate::app::route::RoutedRequest;

#[derive(Debug, Serialize)]
pub struct Explanation {
    pub route: String,
    pub upstream: Option<String>,
    /// `None` on a route that does not cache.
    pub key: Option<String>,
    /// The last response for this key could not be shared.
    pub passed: bool,
    /// What each tier holds for the key, memory first.
    pub entries: Vec<ExplainedEntry>,
    pub guard: Option<GuardDecision>,
}

#[derive(Debug, Serialize)]
pub struct ExplainedEntry {
    pub tier: &'static str,
    /// `fresh`, `stale`, `purged`, or `unconfirmed` on a node that is cut off.
    pub state: &'static str,
    pub status: u16,
    pub bytes: usize,
    pub age: u64,
    /// Seconds of freshness left, negative once it is stale.
    pub ttl: i64,
    pub groups: Vec<String>,
    pub vary: Vec<String>,
}

#[derive(Debug, Serialize)]
pub struct GuardDecision {
    pub name: String,
    pub id: String,
    /// `refused`, `passes`, or `open` while the guard lets everything through.
    pub verdict: &'static str,
}

impl Cache {
    pub async fn explain(self: &Arc<Self>, routed: &RoutedRequest<'_>) -> Explanation {
        let route = routed.route;
        let guard = route.guard.as_ref().map(|guarded| {
            let (guard, id) = (&guarded.guard, guarded.id.value(&routed.path));
            let is_open = !guard.status().in_force || !self.log.is_leased(routed.began);
            let verdict = if is_open {
                "open"
            } else if guard.lacks(id) {
                "refused"
            } else {
                "passes"
            };
            GuardDecision { name: guard.name().into(), id: id.into(), verdict }
        });
        let upstream = route.config.upstream.clone();
        let mut explanation =
            Explanation { route: route.config.label(), upstream, key: None, passed: false, entries: Vec::new(), guard };
        if let Some(mut lookup) = Lookup::new(self, routed).ok().filter(|_| route.upstream.is_some()) {
            let found = [("memory", lookup.in_memory()), ("redis", lookup.in_redis().await)];
            explanation
                .entries
                .extend(found.into_iter().filter_map(|(tier, entry)| Some(self.describe(&*entry?, tier))));
            explanation.passed = self.passes.has(lookup.key.of_pass(lookup.credentials).as_bytes(), routed.began);
            explanation.key = Some(String::from_utf8_lossy(lookup.key.as_bytes()).replace('\n', " "));
        }
        explanation
    }

    fn describe(&self, entry: &Entry, tier: &'static str) -> ExplainedEntry {
        let now = Instant::now();
        let state = match entry.ttl(now) {
            _ if !self.is_unpurged(entry) => "purged",
            _ if !self.is_current(entry, now) => "unconfirmed",
            0.. => "fresh",
            _ => "stale",
        };
        ExplainedEntry {
            tier,
            state,
            status: entry.content.reply.status,
            bytes: entry.content.reply.body.len(),
            age: entry.age(now).as_secs(),
            ttl: entry.ttl(now),
            groups: groups::names(&entry.head()).unwrap_or_default(),
            vary: entry.content.vary.clone(),
        }
    }
}
