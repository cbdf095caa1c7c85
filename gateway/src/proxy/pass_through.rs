//! A request that bypasses the cache.
//!
//! For a write, this is where Levee keeps its promise of freshness: the response is held back until every node has
//! acknowledged the purges that it asks for, and those that follow from the route's `sync_databases`.

use std::sync::Arc;

use levee_shared::{Group, Record};

use super::origin::{self, Purpose, RequestContext, ResponseBuilder};
use super::pipeline::Pipeline;
use super::purge::Purge;
use super::repeat::Repeat;
use super::{doubts, host_purge, invalidation, upload};
use crate::app::cache::Purger;
use crate::app::http::{Forward, ForwardReason, Request, RequestBody, Response, Source, fields};
use crate::app::route::Folder;
use crate::app::upstream::{ExchangeError, OutboundRequest, UpstreamError};

pub(super) async fn forward(
    pipeline: &Pipeline<'_>,
    body: RequestBody,
    reason: ForwardReason,
    context: &RequestContext,
) -> Response {
    let routed = &pipeline.routed;
    let mut outbound = origin::build_request(routed, Purpose::PassThrough, context);
    outbound.body = match upload::prepare(pipeline, body, context).await {
        Ok(body) => body,
        Err(error) => return Response::refusal(upload::problem(error)),
    };
    if context.awaits_continue() && matches!(outbound.body, RequestBody::Stream { .. }) {
        outbound.expect_continue();
    }
    let purges_host =
        routed.route.config.purge_host.is_some() && Box::pin(host_purge::is_due(routed, &outbound.body, context)).await;
    let forwarded = if routed.request.is_write() || purges_host {
        write(pipeline, &mut outbound, purges_host, reason, context).await
    } else {
        read(pipeline, &mut outbound, context).await.map(|response| response.with_cache_status(status(reason)))
    };
    forwarded.unwrap_or_else(|error| match error {
        ExchangeError::Origin(error) => origin::error_response(&routed.request, error, reason),
        ExchangeError::Client(error) => Response::refusal(upload::problem(error)),
    })
}

async fn read(
    pipeline: &Pipeline<'_>,
    outbound: &mut OutboundRequest,
    context: &RequestContext,
) -> Result<Response, ExchangeError> {
    let routed = &pipeline.routed;
    let (head, body) = origin::send(routed, outbound, context).await?;
    routed.route.metrics.not_stored("bypass");
    let head = head.head();
    doubts::of_read(routed, &head);
    let builder = ResponseBuilder::new(routed, head, pipeline.budget(), Source::Origin);
    builder.read(body).await.map_err(origin_error)
}

async fn write(
    pipeline: &Pipeline<'_>,
    outbound: &mut OutboundRequest,
    purges_host: bool,
    reason: ForwardReason,
    context: &RequestContext,
) -> Result<Response, ExchangeError> {
    let Pipeline { snapshot, routed, .. } = pipeline;
    let tiers = &snapshot.shared.cache.tiers;
    let start = routed.route.config.repeat_refusals.then(|| tiers.start_fetch());
    let own_url = || Record { groups: snapshot.router.groups_of_write(routed), added: Vec::new() };
    let mut if_cancelled = PurgeOnDrop { purger: &snapshot.shared.purger, record: pipeline.is_grpc().then(own_url) };
    let sent = origin::send(routed, outbound, context).await;
    // If an attempt got no response, the origin may still have made the change.
    let mut in_doubt = if outbound.is_outcome_unknown { own_url() } else { Record::default() };
    let mut asked = Purge::default();
    // After a 5xx too, because an application can fail after it has saved.
    if purges_host && (outbound.is_outcome_unknown || sent.as_ref().is_ok_and(|(head, _)| head.status / 100 != 4)) {
        in_doubt.groups.extend(Folder::around(&Request { target: "/", ..routed.request }).groups());
        asked.hosts.push(routed.request.host_name().into());
    }
    let (head, body) = match sent {
        Ok(response) => response,
        Err(error) => {
            let has_purge = !in_doubt.is_empty();
            log_purge(&routed.request, &asked, has_purge, if_cancelled.purge(in_doubt).await);
            return Err(error);
        }
    };
    let head = head.head();
    doubts::of_write(routed, &head, &snapshot.shared.guards);
    let repeat = start.and_then(|start| Repeat::requested(start, routed, &head));
    let mut record =
        invalidation::requested_purges(&head, &routed.route.cache_policy.upstream, &snapshot.shared.guards);
    record.groups.extend(in_doubt.groups);
    // A repeated refusal changed nothing, and purging its URL would remove the entry that repeats it. The URL of a
    // gRPC call names a method rather than a page.
    if repeat.is_none() && !head.header("content-type").is_some_and(fields::is_grpc) {
        record.groups.extend(invalidation::implied_purges(&snapshot.router, routed, &head));
    }
    asked.groups = invalidation::named_groups(&head);
    record.groups.extend(asked.groups.iter().filter(|_| snapshot.router.shares_groups()).map(Group::named));
    let has_purge = !record.is_empty();
    // The purge completes even if reading the body fails, because the write has already happened.
    let reading = ResponseBuilder::new(routed, head, pipeline.budget(), Source::Origin).read(body);
    let (response, acknowledged) = tokio::join!(reading, if_cancelled.purge(record));
    log_purge(&routed.request, &asked, has_purge, acknowledged);
    // After the body's first part has been read, in case the origin commits between its head and its body.
    let databases = &routed.route.config.sync_databases;
    let needs_sync = !databases.is_empty() && repeat.is_none();
    let acknowledged = (!needs_sync || Box::pin(snapshot.shared.databases.sync_all(databases)).await) && acknowledged;
    let forward = if acknowledged { status(reason) } else { reason.unstored("purge-pending") };
    let mut response = response.map_err(origin_error)?.with_cache_status(forward);
    if let Some(repeat) = repeat.filter(|_| acknowledged) {
        Box::pin(repeat.store(tiers, routed, &mut response)).await.map_err(origin_error)?;
    }
    Ok(response)
}

/// `fwd=method` needs no detail, because only a GET or a HEAD could have been stored.
fn status(reason: ForwardReason) -> Forward {
    if reason == ForwardReason::Bypass { reason.unstored("bypass") } else { reason.forward() }
}

fn log_purge(request: &Request<'_>, asked: &Purge, has_purge: bool, acknowledged: bool) {
    let (client, via) = (request.client, request.method);
    if *asked != Purge::default() {
        asked.log(client, via, acknowledged);
    } else if has_purge {
        // Only the write's own URLs, which any visitor's POST purges.
        tracing::debug!(%client, via, acknowledged, "purge by the write to {:?}", request.path());
    }
}

/// A gRPC call can be cancelled at any point. This then makes, in the background, the purge that it would have made.
struct PurgeOnDrop<'a> {
    purger: &'a Arc<Purger>,
    /// `None` for a write that cannot be cancelled.
    record: Option<Record>,
}

impl PurgeOnDrop<'_> {
    /// Returns whether every node has acknowledged `record`, which replaces the earlier one.
    async fn purge(&mut self, record: Record) -> bool {
        self.record = self.record.take().map(|_| record.clone());
        let is_acknowledged = record.is_empty() || Box::pin(self.purger.purge_or_retry(record)).await;
        self.record = None;
        is_acknowledged
    }
}

impl Drop for PurgeOnDrop<'_> {
    fn drop(&mut self) {
        if let Some(record) = self.record.take().filter(|record| !record.is_empty()) {
            let purger = self.purger.clone();
            tokio::spawn(async move { purger.purge_or_retry(record).await });
        }
    }
}

fn origin_error(error: impl Into<UpstreamError>) -> ExchangeError {
    ExchangeError::Origin(error.into())
}
