//! A request that bypasses the cache.
//!
//! For a write, this is where Levee keeps its promise of freshness: the response is held back until every node has
//! acknowledged the purges that it asks for.

use super::invalidation;
use super::origin::{self, Purpose, RequestContext, ResponseBuilder};
use super::pipeline::Pipeline;
use super::repeat::Repeat;
use crate::app::cache::FetchStart;
use crate::app::http::{Forward, ForwardReason, Response};
use crate::app::upstream::{Exchange, UpstreamError};

pub(crate) struct PassThrough<'a> {
    pipeline: &'a Pipeline<'a>,
    reason: ForwardReason,
    start: FetchStart,
}

impl<'a> PassThrough<'a> {
    /// Call this before the request is sent to the origin.
    pub(crate) fn new(pipeline: &'a Pipeline<'a>, reason: ForwardReason) -> Self {
        Self { pipeline, reason, start: pipeline.snapshot.shared.cache.tiers.start_fetch() }
    }

    /// Forwards a request that has no body.
    pub(crate) async fn send(self, context: &RequestContext) -> Response {
        let routed = &self.pipeline.routed;
        let forwarding = async {
            let outbound = origin::build_request(routed, Purpose::PassThrough, context)?;
            self.finish(origin::send(routed, outbound, context).await?, false).await
        };
        forwarding.await.unwrap_or_else(|error| origin::error_response(&routed.request, error, self.reason))
    }

    /// Makes the response from an exchange that has read its final head. `is_still_sending` says that the origin
    /// answered before the end of the request's body.
    pub(crate) async fn finish(
        &self,
        exchange: Box<Exchange>,
        is_still_sending: bool,
    ) -> Result<Response, UpstreamError> {
        let Pipeline { snapshot, routed } = self.pipeline;
        let head = exchange.head()?;
        if !routed.request.is_write() {
            routed.route.metrics.not_stored("bypass");
            let response = ResponseBuilder::new(routed, head).read(exchange, is_still_sending).await?;
            return Ok(response.with_cache_status(self.reason));
        }
        let repeat = Repeat::requested(self.start, routed, &head);
        let mut record =
            invalidation::requested_purges(&head, &routed.route.cache_policy.upstream, &snapshot.shared.guards);
        // A repeated refusal changed nothing, and purging its URL would remove the entry that repeats it.
        if repeat.is_none() {
            record.groups.extend(invalidation::implied_purges(&snapshot.router, routed, &head));
        }
        let purging = async { record.is_empty() || Box::pin(snapshot.shared.purger.purge_or_retry(record)).await };
        // The purge completes even if reading the body fails, because the write has already happened.
        let (response, acknowledged) =
            tokio::join!(ResponseBuilder::new(routed, head).read(exchange, is_still_sending), purging);
        let forward = Forward { detail: (!acknowledged).then_some("purge-pending"), ..self.reason.forward() };
        let mut response = response?.with_cache_status(forward);
        if let Some(repeat) = repeat.filter(|_| acknowledged && !is_still_sending) {
            repeat.store(&snapshot.shared.cache.tiers, routed, &mut response).await?;
        }
        Ok(response)
    }
}
