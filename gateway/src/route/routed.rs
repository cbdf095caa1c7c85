//! A request together with the route that it matched.

use std::borrow::Cow;
use std::sync::Arc;
use std::time::Instant;

use levee_shared::{Group, Language, PurgeLog, Record};

use super::purge_host::PurgeHostConfig;
use super::{Route, RouteGuard, folder};
use crate::app::cache::groups;
use crate::app::http::esi::{self, Template};
use crate::app::http::{CacheStatus, Request, Response, ResponseHead, Source};
use crate::app::observe::EsiEvent;

pub(crate) struct RoutedRequest<'a> {
    pub request: Request<'a>,
    pub route: &'a Arc<Route>,
    /// The normalised path.
    pub path: Cow<'a, str>,
    /// When the request's head was read.
    pub began: Instant,
}

impl RoutedRequest<'_> {
    /// The guard's response, if the route has a guard and the request names an id that does not exist.
    pub(crate) fn guard_refusal(&self, log: &PurgeLog) -> Option<Response> {
        let RouteGuard { guard, id, refusal, .. } = self.route.guard.as_ref()?;
        let refuses = self.route.config.guard_methods.iter().any(|method| method == self.request.method)
            // New ids arrive through the purge log, so a node without a lease may have missed one.
            && log.is_leased(self.began)
            && guard.refuses(id.value(&self.path));
        let status = CacheStatus::Hit { detail: "bloom", ttl: None };
        let in_english =
            || self.route.guard_refusal_en.as_ref().filter(|_| self.request.language() == Some(Language::English));
        refuses.then(|| Response::new(in_english().unwrap_or(refusal).clone(), Source::Bloom).with_cache_status(status))
    }

    /// The ESI tags in a body that answers this request, if it has any.
    pub(crate) fn parse_esi(&self, body: &[u8]) -> Option<Arc<Template>> {
        let parsed = esi::parse(body, &self.request);
        self.route.metrics.count_esi(EsiEvent::Malformed, parsed.malformed);
        parsed.template.map(Arc::new)
    }

    /// The route's `purge_host`, if it may apply to this request.
    pub(crate) fn purge_host(&self) -> Option<&PurgeHostConfig> {
        self.route.config.purge_host.as_ref().filter(|config| config.applies(&self.request, &self.path))
    }

    /// The groups of an entry made from this response. The error is the reason for not storing it.
    pub(crate) fn entry_groups(&self, head: &ResponseHead<'_>) -> Result<Vec<Group>, &'static str> {
        // Adding an id to the guard purges this group, which removes a cached 404 for that id.
        let guard_id = self.route.guard.as_ref().and_then(|RouteGuard { guard, id, .. }| {
            Some(Group::guard_id(guard.name(), guard.canonical(id.value(&self.path))?.as_bytes()))
        });
        let any_id = self.route.guard.as_ref().filter(|_| head.status != 200);
        let any_id = any_id.map(|RouteGuard { guard, .. }| Group::guard_id(guard.name(), Record::ANY_ID));
        let by_path = folder::groups_of(&self.request, &self.path).into_iter().chain(guard_id).chain(any_id);
        // An application purges the URL that it knows, which is the rewritten one.
        let rewritten = self.route.rewrite.iter().map(|rewrite| rewrite.apply(self.request.target, &self.path));
        let by_path = by_path
            .chain(rewritten.flat_map(|target| groups::of_url(&self.route.cache_policy, self.request.host, &target)));
        groups::of_entry(&self.route.cache_policy, &self.request, head, by_path)
    }
}
