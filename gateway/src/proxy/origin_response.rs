//! A request to the origin whose response has begun, and whether that may be stored.

use std::time::{Instant, SystemTime};

use levee_shared::{Group, Position};
use pingora::http::RequestHeader;

use super::origin::{self, RequestContext};
use crate::app::cache::lookup::Lookup;
use crate::app::cache::storability::{FetchContext, JITTER, Storable};
use crate::app::cache::{groups, storability as policy};
use crate::app::http::prepared::ResponseHead;
use crate::app::upstream::{Exchange, UpstreamError};

/// The moment before a request went to the origin. Only purges from after it can concern the response.
#[derive(Clone, Copy)]
pub struct FetchStart {
    pub(crate) position: Position,
    pub(crate) began: Instant,
}

pub struct OriginResponse {
    pub exchange: Box<Exchange>,
    attempt: FetchStart,
    answered: Instant,
}

/// All that an entry is made of, besides the response.
pub struct Approval {
    pub storable: Storable,
    pub groups: Vec<Group>,
    pub attempt: FetchStart,
    pub answered: Instant,
}

impl OriginResponse {
    pub async fn send(
        lookup: &Lookup<'_>,
        attempt: FetchStart,
        head: RequestHeader,
        caller: &RequestContext,
    ) -> Result<Self, UpstreamError> {
        Ok(Self { exchange: origin::ask(lookup.routed, head, caller).await?, attempt, answered: Instant::now() })
    }

    /// The error is the reason for not storing.
    pub fn approve(&self, lookup: &Lookup<'_>, head: &ResponseHead<'_>) -> Result<Approval, &'static str> {
        let storable = policy::decide(head, &lookup.routed.route.config, || FetchContext {
            credentials: lookup.credentials,
            delay: self.answered - self.attempt.began,
            at: SystemTime::now(),
            jitter: rand::random_range(0.0..JITTER),
        })?;
        if head.length().is_some_and(|length| length > lookup.cache.max_object_size as u64) {
            return Err("too_large");
        }
        let groups = groups::of_entry(lookup.routed, head)?;
        Ok(Approval { storable, groups, attempt: self.attempt, answered: self.answered })
    }
}
