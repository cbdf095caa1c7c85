//! Applies a route's `auth`, after its limits and before the cache.
//!
//! A request that is let in continues in a second [`Pipeline`], whose headers have the verified values in place of the
//! client's own. So the cache key, the limits and the origin all see the same ones.

mod forward;
mod grant;

use std::time::Duration;

use httparse::Header;

use self::grant::Grant;
use super::origin::RequestContext;
use super::pending;
use super::pipeline::{Deferred, Pipeline};
use crate::app::http::pages::{self, Problem};
use crate::app::http::{Request, RequestBody, Response, Source, fields};
use crate::app::route::RoutedRequest;
use crate::app::route::auth::{Auth, AuthConfig, Htpasswd, USER_HEADER, Verdict};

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
        None => pending::respond(pipeline, deferred, body, context).await,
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
    let granted = match auth {
        Auth::Basic(file) => basic(file, config, &routed.request).await,
        Auth::Forward(upstream, url) => forward::ask(pipeline, upstream, url, config, context).await,
    };
    let grant = match granted {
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
        Err(deferred) => pending::respond(&inner, deferred, body, context).await,
    };
    inner.count_not_found(&response);
    response.extra_headers.extend_from_slice(&grant.for_client);
    make_private(&mut response);
    response
}

async fn basic(file: &Htpasswd, config: &AuthConfig, request: &Request<'_>) -> Result<Grant, Box<Response>> {
    // With two lines, the origin might believe the one that was not checked.
    let authorization = request.header("authorization").filter(|_| request.lines("authorization").count() == 1);
    Err(Box::new(match file.check(authorization).await {
        Verdict::User(name) => return Ok(Grant::for_user(name, config)),
        Verdict::Busy => Response::new(pages::busy(request), Source::Limited).with_retry_after(Duration::from_secs(3)),
        Verdict::Refused => {
            let mut response = Response::refusal(Problem::new(401, "This page needs a user name and a password."));
            let challenge =
                format!(r#"Basic realm="{}", charset="UTF-8""#, config.realm.as_deref().unwrap_or("Restricted"));
            fields::write(&mut response.extra_headers, "WWW-Authenticate", challenge.as_bytes());
            response
        }
    }))
}

/// The origin's `public` lets Levee share a page among those whom it lets in. A CDN would give it to anybody.
fn make_private(response: &mut Response) {
    let head = response.prepared.to_head();
    let is_for_shared_caches = |directive: &&[u8]| {
        let name = fields::split_cookie(directive).0;
        ["public", "private", "s-maxage", "proxy-revalidate"]
            .iter()
            .any(|other| name.eq_ignore_ascii_case(other.as_bytes()))
    };
    let kept = head.members("cache-control").filter(|directive| !is_for_shared_caches(directive));
    let value = Vec::from_iter([b"private".as_slice()].into_iter().chain(kept)).join(b", ".as_slice());
    response.replace_header("Cache-Control", &value, |name| {
        fields::is_cache_control(name) && !name.eq_ignore_ascii_case("expires")
    });
}
