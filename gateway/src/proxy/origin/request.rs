//! Builds the request that the origin gets.
//!
//! `cache::Key` has to treat each header as it is sent here. Otherwise requests that the origin can tell apart would
//! share an entry.

use bytes::Bytes;

use super::context::RequestContext;
use crate::app::http::{Request, conditions, fields};
use crate::app::route::{RoutedRequest, path};
use crate::app::upstream::{OutboundRequest, UpstreamError};

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Purpose {
    /// The request as the client sent it. Its response is never stored.
    PassThrough,
    /// The client's request, but with the URL of its cache key, because its response may be stored under that key.
    MayStore,
    /// A GET for the whole response under the cache key, without the client's conditions and range.
    Fill,
}

pub(crate) fn build_request(
    routed: &RoutedRequest<'_>,
    purpose: Purpose,
    context: &RequestContext,
) -> Result<OutboundRequest, UpstreamError> {
    let RoutedRequest { request, route, .. } = routed;
    let (policy, is_verbatim) = (&route.cache_policy, purpose == Purpose::PassThrough);
    let target = if is_verbatim { request.target.into() } else { policy.key_target(request.target) };
    let (raw_path, query) = target.split_at(request.path().len());
    let target = [&path::strip(raw_path, &routed.path, route.config.prefix()), query].concat();
    let method = if purpose == Purpose::Fill { "GET" } else { request.method };
    let mut outbound = OutboundRequest::new(method, &target, request.headers.len() + 8)?;

    // The cache key has the host in lower case, so the origin must see that spelling too.
    let host = if is_verbatim { request.host.into() } else { request.host.to_ascii_lowercase() };
    outbound.append("Host", &host)?;
    let is_trusted = policy.trusted_proxies.contains(request.peer);
    for header in request.headers {
        let name = header.name;
        let is_omitted = fields::is_hop_by_hop(name)
            || fields::is_for_levee(name)
            || fields::is_one_of(name, &["host", "cookie", "content-length", "expect", "x-request-id"])
            || fields::is_one_of(name, &["x-forwarded-for", "x-forwarded-host", "x-forwarded-proto"])
            || !is_trusted && fields::is_forwarding(name)
            || purpose == Purpose::Fill && fields::is_one_of(name, &conditions::HEADERS);
        if !is_omitted {
            outbound.append(Bytes::copy_from_slice(name.as_bytes()), header.value)?;
        }
    }
    // HTTP/2 clients split their cookies over several lines, and HTTP/1.1 needs one (RFC 9113 §8.2.3).
    if request.header("cookie").is_some() {
        outbound.append("Cookie", Vec::from_iter(request.lines("cookie")).join(b"; ".as_slice()))?;
    }
    if purpose != Purpose::Fill {
        add_framing(request, &mut outbound)?;
    }

    let peer = request.peer.to_string();
    let hops = request.lines("x-forwarded-for").filter(|_| is_trusted).chain([peer.as_bytes()]);
    outbound.append("X-Forwarded-For", Vec::from_iter(hops).join(b", ".as_slice()))?;
    outbound.append("X-Forwarded-Host", request.forwarded_host(&policy.trusted_proxies).unwrap_or(host.as_bytes()))?;
    outbound.append("X-Forwarded-Proto", request.scheme)?;
    outbound.append("X-Request-Id", &context.request_id)?;
    outbound.append("Via", "1.1 levee")?;
    if route.config.compress {
        // Ask for uncompressed bytes. Levee makes every coding from that one copy.
        outbound.remove("accept-encoding");
    }
    for (name, value) in &route.request_headers {
        outbound.remove(name);
        if !value.is_empty() {
            outbound.append(name.clone(), value)?;
        }
    }
    Ok(outbound)
}

/// Writes new framing headers instead of copying the client's, so that an ambiguous request cannot be smuggled.
fn add_framing(request: &Request<'_>, outbound: &mut OutboundRequest) -> Result<(), UpstreamError> {
    if request.header("transfer-encoding").is_some() {
        outbound.append("Transfer-Encoding", "chunked")?;
    } else if let Some(length) = request.length() {
        outbound.append("Content-Length", itoa::Buffer::new().format(length))?;
    }
    if request.header("upgrade").is_some() {
        outbound.append("Connection", "Upgrade")?;
        outbound.append("Upgrade", "websocket")?;
    }
    Ok(())
}
