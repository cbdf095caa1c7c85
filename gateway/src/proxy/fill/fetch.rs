//! A fill's steps: wait for its turn, ask, and then renew the stale entry or receive a new one.

use std::sync::Arc;
use std::time::Instant;

use super::buffer::{BodyBuffer, Gathered};
use super::fill_lock as turn;
use super::fill_lock::Turn;
use super::state::{FillState, Filled};
use crate::app::cache::entry::Entry;
use crate::app::cache::lookup::Lookup;
use crate::app::http::prepared::{PreparedResponse, ResponseHead};
use crate::app::http::response::{CacheStatus, Forward, Response};
use crate::app::observe::Source;
use crate::app::proxy::coalescing::FillOutcome;
use crate::app::proxy::origin::{self, Purpose};
use crate::app::proxy::origin_response::OriginResponse;
use crate::app::upstream::UpstreamError;

impl FillState {
    pub async fn fetch(&mut self, lookup: &mut Lookup<'_>, asked: Option<OriginResponse>) -> Result<(), UpstreamError> {
        if self.flight.is_some() {
            match turn::take(lookup).await {
                Turn::Fetch(lock) => self.lock = lock,
                Turn::Found(entry, source) => {
                    self.tell(Ok(Filled::Response(entry.hit(&lookup.routed.request, source, Instant::now()))));
                    self.release(FillOutcome::Stored { entry, key: Box::new(lookup.key.clone()), source });
                    return Ok(());
                }
            }
        }
        let (asked, validated) = match asked {
            Some(asked) => (asked, None),
            None => self.ask(lookup).await?,
        };
        let response = asked.exchange.session.resp_header().ok_or(UpstreamError::Broken)?.clone();
        let sent = ResponseHead::of(&response);
        let Some(stale) = validated.filter(|_| sent.status == 304) else {
            return self.receive(lookup, asked, sent).await;
        };
        let mut head = stale.head();
        head.update(&sent);
        self.renew(lookup, asked, head, &stale).await;
        Ok(())
    }

    /// Also gives the entry whose validator was sent.
    async fn ask(&self, lookup: &Lookup<'_>) -> Result<(OriginResponse, Option<Arc<Entry>>), UpstreamError> {
        let mut head = origin::head(lookup.routed, Purpose::Fill, &self.caller)?;
        // Before the check below, so that no purge falls between the old entry's position and the new one's.
        let attempt = lookup.cache.attempt();
        let mut validated = None;
        if let Some(stale) = self.stale.as_ref().filter(|stale| lookup.cache.is_unpurged(stale)) {
            for (validator, condition) in [("etag", "If-None-Match"), ("last-modified", "If-Modified-Since")] {
                if let Some(value) = stale.content.reply.header(validator) {
                    head.insert_header(condition, value)?;
                    validated = Some(stale.clone());
                }
            }
        }
        Ok((OriginResponse::send(lookup, attempt, head, &self.caller).await?, validated))
    }

    /// The origin has confirmed the stale entry's body (RFC 9111 §4.3.4).
    async fn renew(&mut self, lookup: &mut Lookup<'_>, asked: OriginResponse, head: ResponseHead<'_>, stale: &Entry) {
        let body = stale.content.reply.body.clone();
        let forward = Forward { status: Some(304), ..self.miss.forward() };
        let approval = asked.approve(lookup, &head);
        origin::leave(asked.exchange).await;
        match approval {
            Ok(approval) => self.keep(lookup, head, body, approval, forward).await,
            Err(reason) => {
                self.give_up(lookup, head.status, reason).await;
                let answer = Response::new(PreparedResponse::new(&head, body).into(), Source::Origin)
                    .narrowed(&lookup.routed.request);
                self.tell(Ok(Filled::Response(answer.with_status(CacheStatus::Forward(forward)))));
            }
        }
    }

    async fn receive(
        &mut self,
        lookup: &mut Lookup<'_>,
        asked: OriginResponse,
        head: ResponseHead<'_>,
    ) -> Result<(), UpstreamError> {
        let stands_in = |stale: &Arc<Entry>| stale.stands_in(&lookup.wants, true, Instant::now());
        let would_replace_stand_in = head.status >= 500 && self.stale.as_ref().is_some_and(stands_in);
        match if would_replace_stand_in { Err("status") } else { asked.approve(lookup, &head) } {
            Ok(approval) => {
                if let Some(Gathered { body, tee }) = BodyBuffer::new(self, lookup, &head).read(asked.exchange).await? {
                    self.keep(lookup, head, body, approval, self.miss.forward()).await;
                    tee.end();
                }
            }
            Err(reason) => {
                self.give_up(lookup, head.status, reason).await;
                self.tell(Ok(Filled::Unstored(asked.exchange)));
            }
        }
        Ok(())
    }
}
