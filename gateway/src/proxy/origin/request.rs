//! The request as the origin gets it.

use bytes::Bytes;
use http::HeaderValue;
use http::header::{ACCEPT_ENCODING, CONNECTION, CONTENT_LENGTH, TRANSFER_ENCODING, UPGRADE};
use pingora::http::RequestHeader;

use super::RequestContext;
use crate::app::http::prepared::is_for_levee;
use crate::app::http::request::Request;
use crate::app::http::{conditions, fields};
use crate::app::route::{RoutedRequest, path};
use crate::app::upstream::UpstreamError;

#[derive(Clone, Copy, PartialEq)]
pub enum Purpose {
    /// As the client sent it.
    Pass,
    /// As the client sent it, but for the URL of its key, since the response may be stored under that.
    Keyed,
    /// For the whole of what is stored under its key, whatever part the client asked for.
    Fill,
}

/// The id that ties the gateway's log to the origin's: the client's own if it is harmless text, else a new one.
pub fn request_id(request: &Request<'_>) -> String {
    let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"-_.:=".contains(&byte);
    let given = request.header("x-request-id").and_then(|id| str::from_utf8(id).ok());
    let given = given.filter(|id| (1..=128).contains(&id.len()) && id.bytes().all(is_plain));
    given.map_or_else(|| format!("{:032x}", rand::random::<u128>()), str::to_owned)
}

pub fn head(
    routed: &RoutedRequest<'_>,
    purpose: Purpose,
    caller: &RequestContext,
) -> Result<RequestHeader, UpstreamError> {
    let RoutedRequest { request, route, .. } = routed;
    let target = if purpose == Purpose::Pass { request.target.into() } else { route.keyed(request.target) };
    let (raw_path, query) = target.split_at(request.path().len());
    let target = [&path::strip(raw_path, &routed.path, route.config.prefix()), query].concat();
    let method = if purpose == Purpose::Fill { "GET" } else { request.method };
    let mut head = RequestHeader::build(method, target.as_bytes(), Some(request.headers.len() + 8))?;

    // The key has the host in lower case, and an origin may answer another spelling differently.
    let host = if purpose == Purpose::Pass { request.host.into() } else { request.host.to_ascii_lowercase() };
    head.append_header("Host", &host)?;
    let is_trusted = route.trusted_proxies.contains(request.peer);
    for header in request.headers {
        let name = header.name;
        let is_left_out = fields::is_hop_by_hop(name)
            || is_for_levee(name)
            || fields::is_one_of(name, &["host", "cookie", "content-length", "expect", "x-request-id"])
            || fields::is_one_of(name, &["x-forwarded-for", "x-forwarded-host", "x-forwarded-proto"])
            || !is_trusted && fields::is_forwarding(name)
            || purpose == Purpose::Fill && fields::is_one_of(name, &conditions::HEADERS);
        if !is_left_out {
            head.append_header(Bytes::copy_from_slice(name.as_bytes()), header.value)?;
        }
    }
    // HTTP/2 clients split their cookies over several lines (RFC 9113 §8.2.3).
    if request.header("cookie").is_some() {
        head.append_header("Cookie", Vec::from_iter(request.lines("cookie")).join(b"; ".as_slice()))?;
    }
    if purpose != Purpose::Fill {
        frame(request, &mut head)?;
    }

    let peer = request.peer.to_string();
    let hops = request.lines("x-forwarded-for").filter(|_| is_trusted).chain([peer.as_bytes()]);
    head.append_header("X-Forwarded-For", Vec::from_iter(hops).join(b", ".as_slice()))?;
    head.append_header("X-Forwarded-Host", routed.forwarded_host().unwrap_or(host.as_bytes()))?;
    head.append_header("X-Forwarded-Proto", HeaderValue::from_static(request.scheme))?;
    head.append_header("X-Request-Id", &caller.request_id)?;
    head.append_header("Via", HeaderValue::from_static("1.1 levee"))?;
    if route.config.compress {
        // One plain copy serves every client.
        head.remove_header(&ACCEPT_ENCODING);
    }
    for (name, value) in &route.request_headers {
        head.remove_header(name.as_str());
        if !value.is_empty() {
            head.append_header(name.clone(), value)?;
        }
    }
    Ok(head)
}

/// Writes the framing anew, so that the origin can read it in one way only.
fn frame(request: &Request<'_>, head: &mut RequestHeader) -> Result<(), UpstreamError> {
    if request.header("transfer-encoding").is_some() {
        head.append_header(TRANSFER_ENCODING, "chunked")?;
    } else if let Some(length) = request.length() {
        head.append_header(CONTENT_LENGTH, length)?;
    }
    if request.header("upgrade").is_some() {
        head.append_header(CONNECTION, "Upgrade")?;
        head.append_header(UPGRADE, "websocket")?;
    }
    Ok(())
}
