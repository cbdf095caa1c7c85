//! Finding the entry for one request, in memory and then in Redis.

use std::sync::Arc;
use std::time::Instant;

use levee_shared::Position;

use super::Cache;
use super::directives::RequestCacheControl;
use super::entry::{Entry, Stored, Usability};
use super::key::Key;
use super::storability::Credentials;
use crate::app::http::fields;
use crate::app::http::response::{ForwardReason, Response};
use crate::app::observe::Source;
use crate::app::route::{RoutedRequest, is_listed};

/// The two preconditions are the origin's to evaluate (RFC 9111 §4.3.2), and frameworks read the last header as the method.
const BYPASSING: [&str; 4] = ["upgrade", "if-match", "if-unmodified-since", "x-http-method-override"];

pub struct Lookup<'a> {
    pub(crate) cache: &'a Arc<Cache>,
    pub(crate) routed: &'a RoutedRequest<'a>,
    pub(crate) credentials: Credentials,
    pub(crate) wants: RequestCacheControl,
    /// Narrowed to the request's variant once the response is known to vary.
    pub(crate) key: Key,
    /// The log's position when a request that has to wait arrived, if the node held a lease.
    pub(crate) arrived: Option<Position>,
    /// Whether [`at_once`](Self::at_once) found no entry at all.
    pub(crate) is_absent: bool,
}

/// An entry that this request's credentials may use and that is not known to be purged, and its tier.
pub(crate) type Sighting = Option<(Arc<Entry>, Source)>;

impl<'a> Lookup<'a> {
    /// The error says why the request has nothing to do with the cache.
    pub fn new(cache: &'a Arc<Cache>, routed: &'a RoutedRequest<'a>) -> Result<Self, ForwardReason> {
        let (request, config) = (&routed.request, &routed.route.config);
        if !request.is_read() {
            return Err(ForwardReason::Method);
        }
        let bypasses =
            |name: &str| fields::is_one_of(name, &BYPASSING) || fields::is_one_of(name, &config.bypass_headers);
        let cookies = &config.bypass_cookies;
        if !config.cache
            || request.headers.iter().any(|header| bypasses(header.name))
            || !cookies.is_empty() && request.cookies().any(|(name, _)| is_listed(name, cookies))
        {
            return Err(ForwardReason::Bypass);
        }
        Ok(Self::of_read(cache, routed))
    }

    pub(crate) fn of_read(cache: &'a Arc<Cache>, routed: &'a RoutedRequest<'a>) -> Self {
        let (request, config) = (&routed.request, &routed.route.config);
        let wants = if config.ignore_request_directives {
            RequestCacheControl::default()
        } else {
            RequestCacheControl::of(request)
        };
        Self {
            cache,
            routed,
            credentials: Credentials::of(request, config),
            wants,
            key: Key::new(routed),
            arrived: None,
            is_absent: false,
        }
    }

    /// A memory hit.
    pub fn try_ready(&mut self) -> Option<Response> {
        let entry = self.in_memory();
        self.is_absent = entry.is_none();
        self.hit(&entry?, Source::Memory, self.routed.began)
    }

    /// Answers from the entry if nothing has to be asked first.
    pub(crate) fn hit(&self, entry: &Arc<Entry>, source: Source, now: Instant) -> Option<Response> {
        match entry.judge(&self.wants, now) {
            Usability::Revalidate => return None,
            _ if !self.is_current(entry) => return None,
            Usability::ServeAndRefresh => self.refresh(entry),
            Usability::Serve => {}
        }
        Some(entry.hit(&self.routed.request, source, now))
    }

    /// Whether the entry reflects every purge that was acknowledged before this request began.
    pub(crate) fn is_current(&self, entry: &Entry) -> bool {
        // A purge that came after the request does not concern it. Were it otherwise, a key that is purged faster than
        // it is fetched would keep its waiters for ever.
        self.arrived.is_some_and(|arrived| entry.stamp.position().covers(arrived))
            || self.cache.is_current(entry, self.routed.began)
    }

    pub(crate) fn is_open(&self, entry: &Entry) -> bool {
        self.credentials.are_within(entry.content.terms.open_to)
    }

    pub(crate) fn is_fresh(&self, entry: &Entry) -> bool {
        entry.judge(&self.wants, Instant::now()) == Usability::Serve && self.is_current(entry)
    }

    pub(crate) fn in_memory(&mut self) -> Option<Arc<Entry>> {
        let mut stored = self.cache.memory.get(self.key.base())?;
        if let Stored::Varies(varies) = &stored {
            self.key.select(&varies.names, &self.routed.request);
            stored = self.cache.memory.get(self.key.as_bytes())?;
        }
        match stored {
            Stored::Entry(entry) if self.is_open(&entry) => Some(entry),
            _ => None,
        }
    }

    pub(crate) async fn in_redis(&mut self) -> Option<Arc<Entry>> {
        let redis = self.cache.shared_tier()?;
        let mut stored = redis.get(self.key.as_bytes()).await?;
        if let Stored::Varies(varies) = &stored {
            self.cache.memory.insert(self.key.base(), &stored);
            self.key.select(&varies.names, &self.routed.request);
            stored = redis.get(self.key.as_bytes()).await?;
        }
        match stored {
            Stored::Entry(entry) if self.is_open(&entry) => Some(entry),
            _ => None,
        }
    }

    /// The younger of memory's entry and Redis's. Redis is not asked if `near` is fresh.
    pub(crate) async fn youngest(&mut self, near: Option<Arc<Entry>>) -> Sighting {
        let near = near.filter(|entry| self.is_current(entry) || self.cache.is_unpurged(entry));
        if !near.as_ref().is_some_and(|entry| self.is_fresh(entry))
            && let Some(far) = self.in_redis().await.filter(|entry| self.is_current(entry))
        {
            let now = Instant::now();
            if near.as_ref().is_none_or(|near| far.age(now) < near.age(now)) {
                if self.cache.is_unpurged(&far) {
                    self.cache.memory.insert(self.key.as_bytes(), &Stored::Entry(far.clone()));
                }
                return Some((far, Source::Redis));
            }
        }
        near.map(|entry| (entry, Source::Memory))
    }
}
