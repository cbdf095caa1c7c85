//! The route that a request matches, and what the cache holds for its key.

use std::sync::Arc;
use std::time::Instant;

use serde::Serialize;

use crate::app::cache::{Cache, Entry, Key, groups};
use crate::app::proxy::cache_request::CacheRequest;
use crate::app::proxy::read_through::ReadThroughCache;
use crate::app::route::{RouteGuard, RoutedRequest};

#[derive(Debug, Serialize)]
pub struct Explanation {
    pub route: String,
    pub upstream: Option<String>,
    /// `None` on a route that does not cache.
    pub key: Option<String>,
    /// The key is marked hit-for-miss: its last response was uncacheable.
    pub passed: bool,
    /// What each tier holds for the key, memory first.
    pub entries: Vec<ExplainedEntry>,
    pub guard: Option<GuardDecision>,
}

#[derive(Debug, Serialize)]
pub struct ExplainedEntry {
    pub tier: &'static str,
    /// `fresh`, `stale`, `purged`, or `unconfirmed` if the node cannot tell whether it was purged.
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

pub(crate) async fn explain_request(cache: &Arc<ReadThroughCache>, routed: &RoutedRequest<'_>) -> Explanation {
    let route = routed.route;
    let guard = route.guard.as_ref().map(|RouteGuard { guard, id, .. }| {
        let id = id.value(&routed.path);
        let is_open = !guard.status().in_force || !cache.tiers.log().is_leased(routed.began);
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
    if let Some(CacheRequest { mut lookup, .. }) =
        CacheRequest::new(cache, routed).ok().filter(|_| route.upstream.is_some())
    {
        let found = [
            ("memory", lookup.in_memory()),
            ("disk", lookup.on_disk().await.map(|found| found.entry)),
            ("redis", lookup.in_redis().await),
        ];
        let described = found.into_iter().filter_map(|(tier, entry)| Some(describe(&cache.tiers, &*entry?, tier)));
        explanation.entries.extend(described);
        explanation.passed = cache.hit_for_miss.is_marked(lookup.hit_for_miss_key().as_bytes(), routed.began);
        explanation.key = Some(String::from_utf8_lossy(lookup.key.as_bytes()).replace('\n', " "));
    }
    explanation
}

pub(super) fn describe(cache: &Cache, entry: &Entry, tier: &'static str) -> ExplainedEntry {
    let now = Instant::now();
    let state = match entry.ttl(now) {
        _ if !cache.is_unpurged(entry) && !cache.may_revalidate(entry) => "purged",
        _ if !cache.is_current(entry, now) => "unconfirmed",
        0.. => "fresh",
        _ => "stale",
    };
    ExplainedEntry {
        tier,
        state,
        status: entry.content.response.status,
        bytes: entry.content.response.length().unwrap_or(0) as usize,
        age: entry.age(now).as_secs(),
        ttl: entry.ttl(now),
        groups: groups::names(&entry.head()).unwrap_or_default(),
        vary: entry.content.vary.iter().map(|name| Key::header_of(name).into()).collect(),
    }
}
