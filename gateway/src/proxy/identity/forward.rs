//! Asks an auth service about a request, and keeps its consent in the memory tier for as long as it allows.

use std::sync::Arc;
use std::time::Instant;

use bytes::Bytes;
use levee_shared::{Group, Stamp};

use super::grant::Grant;
use crate::app::cache::CookiePolicy;
use crate::app::cache::{self, Cache, Content, Entry, FetchStart, Freshness, ResponseCacheControl, Stored, groups};
use crate::app::http::pages::Problem;
use crate::app::http::{PreparedResponse, Response, ResponseHead, Source, fields};
use crate::app::proxy::doubts;
use crate::app::proxy::origin::{RequestContext, ResponseBuilder};
use crate::app::proxy::pipeline::Pipeline;
use crate::app::route::auth::{AuthConfig, ForwardUrl};
use crate::app::route::{RoutedRequest, path};
use crate::app::upstream::{OutboundRequest, Upstream, UpstreamError};

/// They are about the request's body or its own response, or would give every request a key of its own.
const NOT_SENT: [&str; 6] = ["host", "cookie", "content-length", "expect", "range", "x-request-id"];
/// A service that was written for nginx believes headers such as `X-Original-URI`.
const NGINX_PREFIX: &str = "x-original-";

/// The error is the client's response.
pub(super) async fn ask(
    pipeline: &Pipeline<'_>,
    service: &Upstream,
    url: &ForwardUrl,
    config: &AuthConfig,
    context: &RequestContext,
) -> Result<Grant, Box<Response>> {
    let (routed, cache) = (&pipeline.routed, &pipeline.snapshot.shared.cache.tiers);
    let mut question = question(routed, url, config);
    let hash = blake3::Hasher::new().update(service.name().as_bytes()).update(question.head()).finalize();
    // No key of a URL starts with a line feed.
    let key = [b"\n:auth=", hash.as_bytes().as_slice()].concat();
    if let Some(entry) = find(cache, &key, routed.began) {
        return Ok(Grant::of(&entry.head(), config));
    }
    let start = cache.start_fetch();
    let sent = service.send(&mut question, context.client(&routed.request), &|_| {}).await;
    let (head, body) = sent.map_err(|error| failure(error.into()))?;
    let head = head.head();
    doubts::of_service(routed, &head);
    match head.status {
        200..300 => {
            body.discard().await;
            if let Some(entry) = entry(&head, start).filter(|entry| cache.is_unpurged(entry)) {
                cache.memory().insert(&key, &Stored::Entry(Arc::new(entry)));
            }
            Ok(Grant::of(&head, config))
        }
        300.. => {
            let refusal = ResponseBuilder::assembled(routed, head, pipeline.budget(), Source::Refused).read(body).await;
            Err(refusal.map_or_else(|_| failure(UpstreamError::Broken), Box::new))
        }
        _ => Err(failure(UpstreamError::Broken)),
    }
}

/// A GET with the client's headers, and with the names that Traefik and Caddy use for the rest of the request.
fn question(routed: &RoutedRequest<'_>, url: &ForwardUrl, config: &AuthConfig) -> OutboundRequest {
    let request = &routed.request;
    let mut question = OutboundRequest::new("GET", &[&url.target], 1024);
    question.append("Host", &url.host);
    let is_wanted = |name: &str| config.send_headers.as_ref().is_none_or(|names| fields::is_one_of(name, names));
    for header in request.headers.iter().filter(|header| is_wanted(header.name)) {
        let name = header.name;
        // The service reads `Authorization` even if it also sets a new one for the origin.
        let is_forged = !name.eq_ignore_ascii_case("authorization")
            && config.verified_headers().any(|own| fields::is_same_name(name, own));
        let is_omitted = fields::is_hop_by_hop(name)
            || fields::is_for_levee(name)
            || fields::is_forwarding(name)
            || fields::is_one_of(name, &NOT_SENT)
            || name.get(..NGINX_PREFIX.len()).is_some_and(|start| fields::is_same_name(start, NGINX_PREFIX))
            || fields::has_prefix(name, "if-");
        if !is_forged && !is_omitted {
            question.append(name, header.value);
        }
    }
    if is_wanted("cookie") && request.header("cookie").is_some() {
        question.append("Cookie", Vec::from_iter(CookiePolicy::default().forwarded(request)).join(b"; ".as_slice()));
    }
    // The service's rules must see the path that was routed, and not `/%61dmin`.
    let path = if routed.path == request.path() { request.path().into() } else { path::encode(&routed.path) };
    question.append("X-Forwarded-Uri", [&path, &request.target[request.path().len()..]].concat());
    question.append("X-Forwarded-Method", request.method);
    question.append("X-Forwarded-Proto", request.scheme);
    question.append("X-Forwarded-Host", request.host.to_ascii_lowercase());
    question.append("X-Forwarded-For", request.client.to_string());
    question
}

/// Unlike a page, a consent is never used by a node that could have missed a purge.
fn find(cache: &Cache, key: &[u8], began: Instant) -> Option<Arc<Entry>> {
    let Stored::Entry(entry) = cache.memory().get(key)? else { return None };
    let is_fresh = entry.age(Instant::now()) < entry.content.freshness.lifetime;
    (is_fresh && cache.log().is_leased(began) && cache.is_unpurged(&entry)).then_some(entry)
}

/// `None` unless the answer itself allows a shared cache to reuse it.
fn entry(head: &ResponseHead<'_>, FetchStart { position, began }: FetchStart) -> Option<Entry> {
    let ResponseCacheControl { no_store, no_cache, private, max_age, s_maxage, withheld, .. } =
        ResponseCacheControl::of(head);
    let varies_by_anything = head.members("vary").any(|name| name == b"*");
    let is_forbidden = no_store
        || no_cache
        || private
        || !withheld.is_empty()
        || varies_by_anything
        || head.header("set-cookie").is_some();
    let lifetime = s_maxage.or(max_age).filter(|lifetime| !is_forbidden && !lifetime.is_zero())?;
    let groups = groups::names(head)?.iter().map(Group::named).collect();
    let freshness = Freshness { lifetime, retention: lifetime, ..Freshness::default() };
    Some(Entry {
        content: Content::new(PreparedResponse::new(head, Bytes::new()).into(), groups, freshness),
        stamp: Stamp::new(position),
        received: began,
        age_when_received: head.members("age").next().and_then(cache::seconds).unwrap_or_default(),
        fetch_began: Some(began),
    })
}

fn failure(error: UpstreamError) -> Box<Response> {
    let problem = match error {
        UpstreamError::Busy => Problem::new(503, "The authentication service is busy."),
        UpstreamError::TimedOut => Problem::new(504, "The authentication service did not answer in time."),
        _ => Problem::new(502, "The authentication service gave no usable answer."),
    };
    Box::new(Response::new(problem.prepare(), Source::Error))
}
