//! Refusals that are true for everybody, such as "sold out": kept in memory and repeated (`Levee-Repeat`).

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use levee_shared::{Group, Stamp};

use super::origin::SMALL_BODY;
use crate::app::cache::directives::seconds;
use crate::app::cache::entry::{Content, Entry, Stored};
use crate::app::cache::key::Key;
use crate::app::cache::storability::Freshness;
use crate::app::cache::{Cache, FetchStart, groups};
use crate::app::http::prepared::{PreparedResponse, ResponseHead};
use crate::app::http::response::{CacheStatus, Forward, ForwardReason, Response};
use crate::app::observe::Source;
use crate::app::route::RoutedRequest;
use crate::app::upstream::UpstreamError;

/// A response's wish to be repeated.
pub struct Repeat {
    attempt: FetchStart,
    lifetime: Duration,
    groups: Vec<Group>,
}

impl FetchStart {
    pub fn repeat(self, routed: &RoutedRequest<'_>, head: &ResponseHead<'_>) -> Option<Repeat> {
        let lifetime = seconds(head.header("levee-repeat").filter(|_| routed.route.config.repeat_refusals)?)?;
        Some(Repeat { attempt: self, lifetime, groups: groups::of_entry(routed, head).ok()? })
    }
}

impl Cache {
    pub fn repeated(&self, routed: &RoutedRequest<'_>) -> Option<Response> {
        let Stored::Entry(entry) = self.memory.get(Key::new(routed).as_bytes())? else { return None };
        (entry.age(routed.began) < entry.content.terms.lifetime && self.is_current(&entry, routed.began))
            .then(|| entry.hit(&routed.request, Source::Memory, routed.began))
    }

    /// Keeps a small answer for everybody who sends the same method to the same URL.
    pub async fn keep_repeat(
        &self,
        routed: &RoutedRequest<'_>,
        repeat: Repeat,
        answer: &mut Response,
    ) -> Result<(), UpstreamError> {
        if let Some(rest) = &mut answer.rest {
            let Some(body) = rest.gather(SMALL_BODY).await? else { return Ok(()) };
            (answer.reply, answer.rest) = (PreparedResponse::new(&answer.reply.to_head(), body).into(), None);
        }
        let mut head = answer.reply.to_head();
        // Only some of those who come next could read a compressed body.
        if head.header("content-encoding").is_some() {
            return Ok(());
        }
        for name in ["set-cookie", "date", "age"] {
            head.remove(name);
        }
        let Repeat { attempt: FetchStart { position, began }, lifetime, groups } = repeat;
        let content = Content {
            reply: Arc::new(PreparedResponse::new(&head, answer.reply.body.to_vec().into())),
            compressed: Vec::new(),
            hidden: Bytes::new(),
            vary: Vec::new(),
            groups,
            terms: Freshness { lifetime, kept: lifetime, ..Freshness::default() },
        };
        let stamp = Stamp::new(position);
        let entry =
            Entry { content, stamp, received: began, age_when_received: Duration::ZERO, fetch_began: Some(began) };
        if self.is_unpurged(&entry) {
            self.memory.insert(Key::new(routed).as_bytes(), &Stored::Entry(Arc::new(entry)));
            answer.cache_status = CacheStatus::Forward(Forward { stored: true, ..ForwardReason::Method.forward() });
        }
        Ok(())
    }
}
