//! Builds the request that the origin gets.
//!
//! `cache::Key` has to treat each header as it is sent here. Otherwise requests that the origin can tell apart would
//! share an entry.

use std::net::IpAddr;

use smallvec::SmallVec;

use super::context::RequestContext;
use crate::app::cache::CookiePolicy;
use crate::app::http::{conditions, esi, fields};
use crate::app::route::{RoutedRequest, headers, path};
use crate::app::upstream::OutboundRequest;

/// The headers that Levee writes itself, even for a request from a trusted proxy.
const REWRITTEN: [&str; 3] = ["x-forwarded-for", "x-forwarded-host", "x-forwarded-proto"];
/// Room for the lines that Levee adds.
const ADDED_SIZE: usize = 256;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Purpose {
    /// The request as the client sent it. Its response is never stored.
    PassThrough,
    /// The same, for a target that Levee has put in it. That is not rewritten.
    OwnTarget,
    /// The client's request, but with the URL and cookies of its cache key, because its response may be stored under that key.
    MayStore,
    /// A GET for the whole response under the cache key, without the client's conditions and range.
    Fill,
}

/// The caller adds the body, if there is one.
pub(crate) fn build_request(routed: &RoutedRequest<'_>, purpose: Purpose, context: &RequestContext) -> OutboundRequest {
    let RoutedRequest { request, route, .. } = routed;
    let (policy, is_verbatim) = (&route.cache_policy, matches!(purpose, Purpose::PassThrough | Purpose::OwnTarget));
    let target = if is_verbatim { request.target.into() } else { policy.key_target(request.target) };
    let (raw_path, query) = target.split_at(request.path().len());
    let (path, query) = match route.rewrite.as_ref().filter(|_| purpose != Purpose::OwnTarget) {
        Some(rewrite) => (rewrite.apply(&target, &routed.path).into(), ""),
        None => (path::strip(raw_path, &routed.path, route.config.prefix()), query),
    };
    let method = if purpose == Purpose::Fill { "GET" } else { request.method };
    let size: usize = request.headers.iter().map(|header| header.name.len() + header.value.len() + 4).sum();
    let mut outbound = OutboundRequest::new(method, &[&path, query], target.len() + size + ADDED_SIZE);

    // The cache key has the host in lower case, so the origin must see that spelling too.
    let mut host = SmallVec::<[u8; 64]>::from_slice(request.host.as_bytes());
    if !is_verbatim {
        host.make_ascii_lowercase();
    }
    outbound.append("Host", &host);
    let is_trusted = policy.trusted_proxies.contains(request.peer);
    for header in request.headers {
        let name = header.name;
        let is_omitted = fields::is_hop_by_hop(name)
            || fields::is_for_levee(name)
            || fields::is_one_of(name, &["host", "cookie", "content-length", "expect", "x-request-id"])
            || fields::is_forwarding(name)
                && (!is_trusted || REWRITTEN.iter().any(|own| fields::is_same_name(name, own)))
            || purpose == Purpose::Fill && fields::is_one_of(name, &conditions::HEADERS)
            || policy.needs_plain_bytes() && fields::is_same_name(name, "accept-encoding")
            || policy.esi && fields::is_same_name(name, esi::CAPABILITY.0)
            || route.reserved_headers.iter().any(|reserved| fields::is_same_name(name, reserved));
        if !is_omitted || policy.is_verified(name) {
            outbound.append(name, header.value);
        }
    }
    // HTTP/2 clients split their cookies over several lines, and HTTP/1.1 needs one (RFC 9113 §8.2.3).
    if request.header("cookie").is_some() {
        let cookies = if is_verbatim {
            join(CookiePolicy::default().forwarded(request), b"; ")
        } else {
            join(policy.cookies.forwarded(request), b"; ")
        };
        if !cookies.is_empty() || policy.cookies.keep.is_none() && policy.cookies.removed(request).next().is_none() {
            outbound.append("Cookie", cookies);
        }
    }

    let peer = address_text(request.peer);
    let hops = request.lines("x-forwarded-for").filter(|_| is_trusted).chain([peer.as_slice()]);
    outbound.append("X-Forwarded-For", join(hops, b", "));
    outbound.append("X-Forwarded-Host", request.forwarded_host(&policy.trusted_proxies).unwrap_or(&host));
    outbound.append("X-Forwarded-Proto", request.scheme);
    outbound.append("X-Request-Id", context.request_id());
    outbound.append("Via", "1.1 levee");
    if policy.esi {
        outbound.append(esi::CAPABILITY.0, esi::CAPABILITY.1);
    }
    if !route.request_headers.is_empty() {
        apply_route_headers(routed, &mut outbound, context);
    }
    outbound
}

fn apply_route_headers(routed: &RoutedRequest<'_>, outbound: &mut OutboundRequest, context: &RequestContext) {
    let fixed = routed.route.request_headers.iter().map(|(name, value)| (headers::split_name(name), value));
    fixed.clone().filter(|((_, is_added), _)| !is_added).for_each(|((name, _), _)| outbound.remove(name));
    fixed.filter(|(_, value)| !value.is_empty()).for_each(|((name, _), value)| outbound.append(name, value));
    for (name, value) in routed.route.variable_request_headers.expand(&routed.request, context.request_id()) {
        outbound.append(name, value);
    }
}

fn join<'a>(lines: impl Iterator<Item = &'a [u8]>, separator: &[u8]) -> SmallVec<[u8; 256]> {
    let mut joined = SmallVec::new();
    for (index, line) in lines.enumerate() {
        joined.extend_from_slice(if index == 0 { b"" } else { separator });
        joined.extend_from_slice(line);
    }
    joined
}

/// IPv4 is written with `itoa`, which is several times faster than `Display`.
fn address_text(address: IpAddr) -> SmallVec<[u8; 16]> {
    let IpAddr::V4(address) = address else { return address.to_string().into_bytes().into() };
    let mut text = SmallVec::new();
    for octet in address.octets() {
        text.extend_from_slice(itoa::Buffer::new().format(octet).as_bytes());
        text.push(b'.');
    }
    text.pop();
    text
}
