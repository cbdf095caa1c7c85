//! A stored response, and whether it can answer a request now.

use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::Bytes;
use levee_shared::{Group, Stamp};
use serde::{Deserialize, Serialize};

use super::directives::RequestCacheControl;
use super::storability::Freshness;
use crate::app::http::compress::Coding;
use crate::app::http::fields;
use crate::app::http::prepared::{PreparedResponse, ResponseHead};
use crate::app::http::request::Request;
use crate::app::http::response::{CacheStatus, Response};
use crate::app::observe::Source;

/// The structures and allocations around an entry's bytes, here and in moka.
const OVERHEAD: usize = 800;

/// What is under a key.
#[derive(Clone)]
pub enum Stored {
    Entry(Arc<Entry>),
    /// The entries are under the variants that these request headers select.
    Varies(Arc<Varies>),
}

pub struct Varies {
    pub names: Vec<String>,
    pub kept_for: Duration,
}

pub struct Entry {
    pub content: Content,
    /// The log's position before the fetch began.
    pub stamp: Stamp,
    pub received: Instant,
    pub age_when_received: Duration,
    /// Known only on the node that fetched it.
    pub fetch_began: Option<Instant>,
}

/// The part of an entry that is the same on every node.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Content {
    pub reply: Arc<PreparedResponse>,
    pub compressed: Vec<(Coding, Arc<PreparedResponse>)>,
    /// The `Levee-*` lines, which a 304 need not repeat.
    pub hidden: Bytes,
    pub vary: Vec<String>,
    pub groups: Vec<Group>,
    pub terms: Freshness,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Usability {
    Serve,
    ServeAndRefresh,
    Revalidate,
}

impl Entry {
    pub fn age(&self, now: Instant) -> Duration {
        self.age_when_received + now.saturating_duration_since(self.received)
    }

    /// RFC 9111 §4.2 and §5.2.1, RFC 5861 §3.
    pub fn judge(&self, wants: &RequestCacheControl, now: Instant) -> Usability {
        let (terms, age) = (&self.content.terms, self.age(now));
        let is_too_old = wants.max_age.is_some_and(|most| age > most || most.is_zero());
        if wants.no_cache || is_too_old || wants.min_fresh.is_some_and(|least| age + least > terms.lifetime) {
            Usability::Revalidate
        } else if age < terms.lifetime {
            Usability::Serve
        } else if age < terms.lifetime + terms.while_revalidating {
            Usability::ServeAndRefresh
        } else if wants.max_stale.is_some_and(|most| age - terms.lifetime <= most) && self.may_be_stale() {
            Usability::Serve
        } else {
            Usability::Revalidate
        }
    }

    /// Whether it may answer when the origin fails (RFC 5861 §4) or cannot be reached (RFC 9111 §4.2.4).
    pub fn stands_in(&self, wants: &RequestCacheControl, origin_answered: bool, now: Instant) -> bool {
        let terms = &self.content.terms;
        let own = if origin_answered { terms.if_error } else { terms.if_unreachable };
        let window = own.max(wants.stale_if_error.filter(|_| self.may_be_stale()).unwrap_or_default());
        !window.is_zero() && self.age(now) < terms.lifetime + window
    }

    fn may_be_stale(&self) -> bool {
        !self.content.terms.must_revalidate && self.content.terms.is_shareable()
    }

    /// Whole seconds of freshness left, negative once it is stale.
    pub fn ttl(&self, now: Instant) -> i64 {
        (self.content.terms.lifetime.as_millis() as i64 - self.age(now).as_millis() as i64).div_euclid(1000)
    }

    pub fn hit(&self, request: &Request<'_>, source: Source, now: Instant) -> Response {
        let detail = if source == Source::Redis { "redis" } else { "memory" };
        self.answer(request, source, now).with_status(CacheStatus::Hit { detail, ttl: Some(self.ttl(now)) })
    }

    pub fn answer(&self, request: &Request<'_>, source: Source, now: Instant) -> Response {
        let Content { reply, compressed, .. } = &self.content;
        // A range counts the plain bytes.
        let coding =
            (!compressed.is_empty() && request.header("range").is_none()).then(|| Coding::accepted_by(request));
        let chosen =
            compressed.iter().find(|(stored, _)| Some(Some(*stored)) == coding).map_or(reply, |(_, reply)| reply);
        Response { age: Some(self.age(now).as_secs()), ..Response::new(chosen.clone(), source) }.narrowed(request)
    }

    /// The same entry with its large bodies in files, if the plain one can be.
    pub fn sealed(&self) -> Option<Self> {
        let mut content = Content { reply: self.content.reply.sealed()?.into(), ..self.content.clone() };
        for (_, reply) in &mut content.compressed {
            if let Some(sealed) = reply.sealed() {
                *reply = sealed.into();
            }
        }
        Some(Self { content, stamp: self.stamp.clone(), ..*self })
    }

    /// The head as the origin sent it, less what was never stored.
    pub fn head(&self) -> ResponseHead<'_> {
        let mut head = self.content.reply.to_head();
        head.headers.extend(fields::read(&self.content.hidden));
        head
    }
}

impl Stored {
    /// How much longer it is of any use.
    pub fn kept_for(&self, now: Instant) -> Duration {
        match self {
            Self::Entry(entry) => entry.content.terms.kept.saturating_sub(entry.age(now)),
            Self::Varies(varies) => varies.kept_for,
        }
    }

    pub fn size(&self) -> usize {
        let names = |names: &[String]| names.iter().map(|name| name.len() + size_of::<String>()).sum::<usize>();
        OVERHEAD
            + match self {
                Self::Entry(entry) => {
                    let Content { reply, compressed, hidden, vary, groups, .. } = &entry.content;
                    let compressed: usize = compressed.iter().map(|(_, reply)| reply.size() + OVERHEAD / 4).sum();
                    reply.size() + compressed + hidden.len() + names(vary) + size_of_val(groups.as_slice())
                }
                Self::Varies(varies) => names(&varies.names),
            }
    }
}

#[cfg(test)]
impl Entry {
    pub fn example(body: Vec<u8>, group: &str, received: Instant) -> Arc<Self> {
        let content = Content {
            reply: Arc::new(PreparedResponse::new(&ResponseHead::new(200, &[("ETag", "\"a\"")]), body.into())),
            compressed: Vec::new(),
            hidden: "Levee-Cache-Control: max-age=9\r\n".into(),
            vary: vec!["accept".into()],
            groups: vec![Group::named(group)],
            terms: Freshness {
                lifetime: Duration::from_secs(9),
                kept: Duration::from_secs(600),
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
