//! An entry: a stored response, and the rules for whether it can answer a request now.

use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::Bytes;
use levee_shared::{Group, Stamp};
use serde::{Deserialize, Serialize};

use super::directives::RequestCacheControl;
use super::freshness::Freshness;
use crate::app::http::compress::Coding;
use crate::app::http::esi::Template;
use crate::app::http::slices::{self, Slices};
use crate::app::http::{
    Budget, CacheStatus, Esi, LARGE_BODY, PreparedResponse, Request, Response, ResponseHead, Source, fields,
};

/// The estimated memory that an entry takes beyond its bytes, here and in moka.
const OVERHEAD: usize = 800;

/// The value under a cache key.
#[derive(Clone)]
pub(crate) enum Stored {
    Entry(Arc<Entry>),
    VaryIndex(Arc<VaryIndex>),
}

/// Stored under the base key of a response that has `Vary`. It tells a lookup how to build the variant's key.
pub(crate) struct VaryIndex {
    /// The request headers that select a variant.
    pub names: Vec<String>,
    pub retention: Duration,
}

pub(crate) struct Entry {
    pub content: Content,
    /// The purge log's position just before the fetch began. A later purge of one of its groups invalidates the entry.
    pub stamp: Stamp,
    pub received: Instant,
    pub age_when_received: Duration,
    /// `None` for an entry that was read from the disk or Redis.
    pub fetch_began: Option<Instant>,
}

/// The part of an entry that is the same on every node.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub(crate) struct Content {
    pub response: Arc<PreparedResponse>,
    pub compressed: Vec<(Coding, Arc<PreparedResponse>)>,
    /// The `Levee-*` header lines. Clients never get them, but they still apply after a 304 that does not repeat them.
    pub levee_headers: Bytes,
    pub vary: Vec<String>,
    pub groups: Vec<Group>,
    pub freshness: Freshness,
    /// The ESI tags in the body, if it has any. Such an entry is never sent as it is.
    pub template: Option<Arc<Template>>,
    /// Set for a large object, whose body is on this node's disk instead. Such an entry never goes to Redis.
    #[serde(skip)]
    pub slices: Option<Arc<Slices>>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Usability {
    Serve,
    /// It is within `stale-while-revalidate`: serve it, and fetch a new version in the background.
    ServeAndRefresh,
    /// The origin has to be asked first.
    Revalidate,
}

impl Content {
    /// With one coding, no variants and no tags.
    pub(crate) fn new(response: Arc<PreparedResponse>, groups: Vec<Group>, freshness: Freshness) -> Self {
        let (compressed, levee_headers, vary, template, slices) = Default::default();
        Self { response, compressed, levee_headers, vary, groups, freshness, template, slices }
    }

    /// The uncompressed response, and then the others.
    pub(crate) fn responses(&self) -> impl Iterator<Item = &Arc<PreparedResponse>> {
        [&self.response].into_iter().chain(self.compressed.iter().map(|(_, variant)| variant))
    }

    /// Counts the large bodies in the budget, for as long as they exist. Their responses must not have been shared yet.
    pub(crate) fn track(&mut self, budget: &Arc<Budget>) {
        self.response.track(budget);
        self.compressed.iter_mut().for_each(|(_, variant)| variant.track(budget));
    }
}

impl Entry {
    pub(crate) fn age(&self, now: Instant) -> Duration {
        self.age_when_received + now.saturating_duration_since(self.received)
    }

    /// Compares the entry's age with its lifetime and the request's directives (RFC 9111 §4.2, §5.2.1; RFC 5861 §3).
    pub(crate) fn usability(&self, requested: &RequestCacheControl, now: Instant) -> Usability {
        let (Freshness { lifetime, stale_while_revalidate, .. }, age) = (self.content.freshness, self.age(now));
        let is_too_old = requested.max_age.is_some_and(|most| age > most || most.is_zero());
        if requested.no_cache || is_too_old || requested.min_fresh.is_some_and(|least| age + least > lifetime) {
            Usability::Revalidate
        } else if age < lifetime {
            Usability::Serve
        } else if age < lifetime + stale_while_revalidate {
            Usability::ServeAndRefresh
        } else if requested.max_stale.is_some_and(|most| age - lifetime <= most) && self.may_be_stale_on_request() {
            Usability::Serve
        } else {
            Usability::Revalidate
        }
    }

    /// Whether it may be served when the origin answers with an error (RFC 5861 §4) or not at all (RFC 9111 §4.2.4).
    pub(crate) fn allows_stale_if_error(
        &self,
        requested: &RequestCacheControl,
        origin_answered: bool,
        now: Instant,
    ) -> bool {
        let freshness = &self.content.freshness;
        let own = if origin_answered { freshness.stale_if_error } else { freshness.stale_if_unreachable };
        let window = own.max(requested.stale_if_error.filter(|_| self.may_be_stale_on_request()).unwrap_or_default());
        !window.is_zero() && self.age(now) < freshness.lifetime + window
    }

    fn may_be_stale_on_request(&self) -> bool {
        !self.content.freshness.must_revalidate && self.content.freshness.is_reusable()
    }

    /// Whole seconds of freshness left, negative once it is stale.
    pub(crate) fn ttl(&self, now: Instant) -> i64 {
        (self.content.freshness.lifetime.as_millis() as i64 - self.age(now).as_millis() as i64).div_euclid(1000)
    }

    /// Like [`response`](Self::response), with a `Cache-Status` that reports a hit in the tier `source`.
    pub(crate) fn hit(&self, request: &Request<'_>, source: Source, now: Instant) -> Response {
        let detail = if source.is_tier() { source.name() } else { "memory" };
        self.response(request, source, now).with_cache_status(CacheStatus::Hit { detail, ttl: Some(self.ttl(now)) })
    }

    /// The response to `request`, in the coding that it prefers and with its conditions and range applied.
    pub(crate) fn response(&self, request: &Request<'_>, source: Source, now: Instant) -> Response {
        let Content { response: plain, compressed, template, slices, .. } = &self.content;
        let age = Some(self.age(now).as_secs());
        if let Some(template) = template {
            return Response { age, esi: Esi::Parsed(template.clone()), ..Response::new(plain.clone(), source) };
        }
        // A range always refers to the uncompressed body.
        let coding =
            (!compressed.is_empty() && request.header("range").is_none()).then(|| Coding::accepted_by(request));
        let chosen =
            compressed.iter().find(|(stored, _)| Some(Some(*stored)) == coding).map_or(plain, |(_, variant)| variant);
        Response { age, slices: slices.clone(), ..Response::new(chosen.clone(), source) }.with_conditions(request)
    }

    /// A copy whose large bodies are in memory files, for `sendfile`. `None` if the uncompressed one cannot be moved.
    pub(crate) fn sealed(&self) -> Option<Self> {
        let mut content = Content { response: self.content.response.sealed()?.into(), ..self.content.clone() };
        for (_, variant) in &mut content.compressed {
            if let Some(sealed) = variant.sealed() {
                *variant = sealed.into();
            }
        }
        Some(Self { content, stamp: self.stamp.clone(), ..*self })
    }

    /// A copy with other bodies, in the order of [`Content::responses`].
    pub(crate) fn with_bodies(&self, bodies: impl IntoIterator<Item = Bytes>) -> Self {
        let mut content = self.content.clone();
        let variants = content.compressed.iter_mut().map(|(_, variant)| variant);
        for (response, body) in [&mut content.response].into_iter().chain(variants).zip(bodies) {
            *response = response.with_body(body).into();
        }
        Self { content, stamp: self.stamp.clone(), ..*self }
    }

    /// The `ETag`, if it vouches for every byte.
    pub(crate) fn strong_etag(&self) -> Option<&[u8]> {
        self.content.response.header("etag").filter(|etag| slices::is_strong(etag))
    }

    /// The stored head, including the `Levee-*` headers.
    pub(crate) fn head(&self) -> ResponseHead<'_> {
        let mut head = self.content.response.to_head();
        head.headers.extend(fields::read(&self.content.levee_headers));
        head
    }
}

impl Stored {
    /// How much longer a tier should keep it.
    pub(crate) fn retention_left(&self, now: Instant) -> Duration {
        match self {
            Self::Entry(entry) => entry.content.freshness.retention.saturating_sub(entry.age(now)),
            Self::VaryIndex(index) => index.retention,
        }
    }

    /// The length of its bodies that the [`Budget`] counts.
    pub(crate) fn counted(&self) -> u64 {
        let Self::Entry(entry) = self else { return 0 };
        entry
            .content
            .responses()
            .map(|response| response.body.len())
            .filter(|&length| length > LARGE_BODY)
            .sum::<usize>() as u64
    }

    /// Its estimated size in memory.
    pub(crate) fn size(&self) -> usize {
        let names = |names: &[String]| names.iter().map(|name| name.len() + size_of::<String>()).sum::<usize>();
        OVERHEAD
            + match self {
                Self::Entry(entry) => {
                    let Content { response, compressed, levee_headers, vary, groups, template, slices, .. } =
                        &entry.content;
                    let compressed: usize = compressed.iter().map(|(_, variant)| variant.size() + OVERHEAD / 4).sum();
                    let lists = names(vary) + size_of_val(groups.as_slice());
                    response.size()
                        + compressed
                        + levee_headers.len()
                        + lists
                        + template.as_deref().map_or(0, Template::size)
                        + slices.as_ref().map_or(0, |slices| slices.key.len() + OVERHEAD / 4)
                }
                Self::VaryIndex(index) => names(&index.names),
            }
    }
}

#[cfg(test)]
impl Entry {
    pub(crate) fn example(body: Vec<u8>, group: &str, received: Instant) -> Arc<Self> {
        let content = Content {
            response: Arc::new(PreparedResponse::new(&ResponseHead::new(200, &[("ETag", "\"a\"")]), body.into())),
            compressed: Vec::new(),
            template: None,
            slices: None,
            levee_headers: "Levee-Cache-Control: max-age=9\r\n".into(),
            vary: vec!["accept".into()],
            groups: vec![Group::named(group)],
            freshness: Freshness {
                lifetime: Duration::from_secs(9),
                retention: Duration::from_secs(600),
                ..Freshness::default()
            },
        };
        let stamp = Stamp::new(levee_shared::Position { epoch: 3, seq: 4 });
        Arc::new(Self {
            content,
            stamp,
            received,
            age_when_received: Duration::from_secs(2),
            fetch_began: Some(received),
        })
    }
}
