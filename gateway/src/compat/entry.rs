//! `Stored`, and the types that are reachable through it.

use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::Bytes;
use levee_shared::{Group, Stamp};
use serde::{Deserialize, Serialize};

use super::answer::Answer;
use super::cache::policy::Terms;
use super::source::Source;
use crate::app::cache::{self, RequestCacheControl, Usability, VaryIndex};
use crate::app::http::compress::Coding;
use crate::app::http::{PreparedResponse, Request, ResponseHead, fields};

#[derive(Clone)]
pub enum Stored {
    Entry(Arc<Entry>),
    Varies(Arc<Varies>),
}

pub struct Varies {
    pub names: Vec<String>,
    pub kept_for: Duration,
}

pub struct Entry {
    pub content: Content,
    pub stamp: Stamp,
    pub received: Instant,
    pub age_when_received: Duration,
    pub fetch_began: Option<Instant>,
}

#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Content {
    pub reply: Arc<PreparedResponse>,
    pub compressed: Vec<(Coding, Arc<PreparedResponse>)>,
    pub hidden: Bytes,
    pub vary: Vec<String>,
    pub groups: Vec<Group>,
    pub terms: Terms,
}

impl Stored {
    pub(super) fn of(stored: cache::Stored) -> Self {
        match stored {
            cache::Stored::Entry(entry) => Self::Entry(Entry::of(&entry).into()),
            cache::Stored::VaryIndex(index) => {
                Self::Varies(Varies { names: index.names.clone(), kept_for: index.retention }.into())
            }
        }
    }

    pub(super) fn current(&self) -> cache::Stored {
        match self {
            Self::Entry(entry) => cache::Stored::Entry(entry.current().into()),
            Self::Varies(varies) => {
                cache::Stored::VaryIndex(VaryIndex { names: varies.names.clone(), retention: varies.kept_for }.into())
            }
        }
    }

    pub fn kept_for(&self, now: Instant) -> Duration {
        self.current().retention_left(now)
    }

    pub fn size(&self) -> usize {
        self.current().size()
    }
}

impl Entry {
    fn of(entry: &cache::Entry) -> Self {
        let cache::Content { response, compressed, levee_headers, vary, groups, freshness, .. } = entry.content.clone();
        let content =
            Content { reply: response, compressed, hidden: levee_headers, vary, groups, terms: Terms::of(freshness) };
        let cache::Entry { received, age_when_received, fetch_began, .. } = *entry;
        Self { content, stamp: entry.stamp.clone(), received, age_when_received, fetch_began }
    }

    fn current(&self) -> cache::Entry {
        let Content { reply, compressed, hidden, vary, groups, terms } = self.content.clone();
        let content = cache::Content {
            response: reply,
            compressed,
            levee_headers: hidden,
            vary,
            groups,
            freshness: terms.current(),
            template: None,
            slices: None,
        };
        let Self { received, age_when_received, fetch_began, .. } = *self;
        cache::Entry { content, stamp: self.stamp.clone(), received, age_when_received, fetch_began }
    }

    pub fn age(&self, now: Instant) -> Duration {
        self.current().age(now)
    }

    pub fn judge(&self, wants: &RequestCacheControl, now: Instant) -> Usability {
        self.current().usability(wants, now)
    }

    pub fn stands_in(&self, wants: &RequestCacheControl, origin_answered: bool, now: Instant) -> bool {
        self.current().allows_stale_if_error(wants, origin_answered, now)
    }

    pub fn ttl(&self, now: Instant) -> i64 {
        self.current().ttl(now)
    }

    pub fn hit(&self, request: &Request<'_>, source: Source, now: Instant) -> Answer {
        Answer::of(self.current().hit(request, source.current(), now))
    }

    pub fn answer(&self, request: &Request<'_>, source: Source, now: Instant) -> Answer {
        Answer::of(self.current().response(request, source.current(), now))
    }

    pub fn sealed(&self) -> Option<Self> {
        self.current().sealed().as_ref().map(Self::of)
    }

    pub fn head(&self) -> ResponseHead<'_> {
        let mut head = self.content.reply.to_head();
        head.headers.extend(fields::read(&self.content.hidden));
        head
    }
}
