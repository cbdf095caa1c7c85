//! Applies a route's `auth`, after its limits and before the cache.
//!
//! A request that is let in continues in a second [`Pipeline`], whose headers have the verified values in place of the
//! client's own. So the cache key, the limits and the origin all see the same ones.

use httparse::Header;

use super::origin::RequestContext;
use super::pipeline::{Deferred, Pipeline};
use super::{identity, room};
use crate::app::http::pages::Problem;
use crate::app::http::{Request, RequestBody, Response, fields};
use crate::app::route::RoutedRequest;
use crate::app::route::auth::{Auth, AuthConfig, USER_HEADER};

const AMBIGUOUS: Problem = Problem::new(400, "The origin could take this spelling of the path for a protected page.");

/// Continues where [`Pipeline::try_ready`] stopped.
pub(super) async fn respond<'a>(
    pipeline: &'a Pipeline<'a>,
    deferred: Deferred<'a>,
    body: RequestBody,
    context: &RequestContext,
) -> Response {
    let (router, route) = (&pipeline.snapshot.router, pipeline.routed.route);
    if router.is_ambiguous(&pipeline.routed) {
        return Response::refusal(AMBIGUOUS);
    }
    match route.auth.as_ref().zip(route.config.auth.as_ref()) {
        Some(auth) => Box::pin(protected(pipeline, auth, deferred, body, context)).await,
        None => room::respond(pipeline, deferred, body, context).await,
    }
}

async fn protected<'a>(
    pipeline: &'a Pipeline<'a>,
    (auth, config): (&Auth, &AuthConfig),
    deferred: Deferred<'a>,
    body: RequestBody,
    context: &RequestContext,
) -> Response {
    if let Ok(response) = pipeline.check_fleet_limits(deferred).await {
        return response;
    }
    let Pipeline { snapshot, routed, page_route, .. } = pipeline;
    let grant = match identity::identify(pipeline, (auth, config), context).await {
        Ok(grant) => grant,
        Err(refusal) => return *refusal,
    };
    let is_reserved =
        |name| fields::is_for_levee(name) || config.verified_headers().any(|own| fields::is_same_name(name, own));
    let kept = routed.request.headers.iter().filter(|header| !is_reserved(header.name)).copied();
    let mut headers: Vec<_> = kept.chain(fields::read(&grant.headers)).collect();
    if let Some(user) = &grant.user {
        headers.push(Header { name: USER_HEADER, value: user.as_bytes() });
        context.trace().user.get_or_init(|| user.clone());
    }
    let request = Request { headers: &headers, ..routed.request };
    let routed = RoutedRequest { request, path: (*routed.path).into(), ..*routed };
    let inner = Pipeline { snapshot, routed, page_route: *page_route, is_authenticated: true };
    let mut response = match inner.try_ready() {
        Ok(response) => response,
        Err(deferred) => room::respond(&inner, deferred, body, context).await,
    };
    inner.count_not_found(&response);
    response.extra_headers.extend_from_slice(&grant.for_client);
    // The origin's `public` lets Levee share a page among those whom it lets in. A CDN would give it to anybody.
    response.make_private();
    response
}
