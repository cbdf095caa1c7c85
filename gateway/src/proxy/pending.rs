//! The steps that need I/O: fleet-wide limits, static files, Redis and the origin.

use super::origin::{RequestContext, ResponseBuilder};
use super::pipeline::{Deferred, Pipeline};
use super::read::CacheRead;
use super::{pass_through, purge_request};
use crate::app::http::pages::{NOT_FOUND, Problem};
use crate::app::http::{FileBody, ForwardReason, RequestBody, Response, Source};
use crate::app::route::path;

/// Continues where [`Pipeline::try_ready`] stopped.
pub(super) async fn respond<'a>(
    pipeline: &'a Pipeline<'a>,
    deferred: Deferred<'a>,
    body: RequestBody,
    context: &RequestContext,
) -> Response {
    let deferred = match pipeline.check_fleet_limits(deferred).await {
        Ok(response) => return response,
        Err(deferred) => deferred,
    };
    if let Some(template) = deferred.template {
        return *template;
    }
    let Pipeline { snapshot, routed, .. } = pipeline;
    if let Some(config) = snapshot.config.purge_requests.as_ref().filter(|_| routed.request.is_purge()) {
        return Box::pin(purge_request::respond(snapshot, config, &routed.request)).await;
    }
    if snapshot.router.is_challenge(routed) {
        return Box::pin(snapshot.shared.challenges.respond(routed)).await;
    }
    let has_body = matches!(body, RequestBody::Whole(_) | RequestBody::Stream { .. });
    if routed.route.root.is_some()
        && !(has_body && routed.route.upstream.is_some())
        && let Some(response) = Box::pin(static_file(pipeline)).await
    {
        return response;
    }
    let read = deferred.read.map_or_else(|| CacheRead::new(&pipeline.snapshot.shared.cache, routed).map(Box::new), Ok);
    let reason = match read {
        // The response to a GET with a body is never stored, because the body is not part of the cache key.
        Ok(_) if has_body => match pipeline.guard_refusal() {
            Some(refusal) => return refusal,
            None => ForwardReason::Bypass,
        },
        Ok(mut read) => return Box::pin(read.finish(context)).await,
        Err(reason) => reason,
    };
    Box::pin(pass_through::forward(pipeline, body, reason, context)).await
}

/// Returns `None` if the request should go on to the route's upstream.
async fn static_file(pipeline: &Pipeline<'_>) -> Option<Response> {
    let (routed, route) = (&pipeline.routed, pipeline.routed.route);
    let root = route.root.as_ref().filter(|_| routed.request.is_read() || route.upstream.is_none())?;
    let rewritten = route.rewrite.as_ref().map(|rewrite| rewrite.apply(routed.request.path(), &routed.path));
    let rewritten = rewritten.as_deref().and_then(|target| target.split('?').next()).map(path::normalise);
    let path = rewritten.as_deref().unwrap_or_else(|| path::after(&routed.path, route.config.prefix()));
    let Some(mut file) = root.respond(&routed.request, path).await else {
        return route.upstream.is_none().then(|| Response::new(NOT_FOUND.prepare(), Source::File));
    };
    let part = file.body.take();
    let (builder, budget) =
        (ResponseBuilder::new(routed, file.head(), pipeline.budget(), Source::File), pipeline.budget());
    if let Some((part, coding)) = part.as_ref().zip(builder.coding())
        && let Some(body) = pipeline.snapshot.shared.compressed_files.get(part, coding, budget).await
    {
        return Some(builder.compressed(coding, body));
    }
    let response = builder.read(part.map(|part| FileBody::new(part.file, part.range).into()).unwrap_or_default()).await;
    let unreadable = Problem::new(500, "The file could not be read.");
    Some(response.unwrap_or_else(|_| Response::new(unreadable.prepare(), Source::Error)))
}
