//! For each reason that a response is not cached: what it means, and which setting would change it.

use crate::app::route::RoutedRequest;

pub(super) const REVALIDATED: &str = "It is stored with no lifetime, so the origin is asked about it for every request. \
    Send max-age, or give the route a `ttl`, with `override_origin = true` if the origin says no-cache or max-age=0.";
pub(super) const RELOAD: &str = "There is a fresh entry, but the request's Cache-Control asks for the origin. \
    Set `ignore_request_directives = true` to serve it.";
pub(super) const UNKNOWN: &str = "There is no fresh entry, and this node knows of no response that it refused to store. \
    Request the URL from this node first, or run `levee explain --fetch`.";

pub(super) fn of(reason: &str, routed: &RoutedRequest<'_>) -> String {
    match reason {
        "no_store" => {
            "The origin said no-store, which no setting overrides. Change its Cache-Control, or have it send \
             Levee-Cache-Control."
        }
        "private" => {
            "The origin said private, which no setting overrides. If that is meant only for other caches, have \
             it send Levee-Cache-Control."
        }
        "set_cookie" => {
            "The response sets a cookie. If the page is the same for everybody, set `ignore_set_cookie = \
             true` or have the origin send public."
        }
        "key_cookie" => {
            "The response gives a cookie in `key_cookies` a new value. It is stored for a request that \
             already has that value."
        }
        "authorization" => {
            "The request has Authorization, or its route has `auth`. If the page is the same for everybody, have the origin send \
             public or s-maxage. No setting allows it."
        }
        "cookie" => return cookie(routed),
        "no_lifetime" => {
            "The origin gave no lifetime. Give the route a `ttl` (for a 404, `not_found_ttl`), or have the \
             origin send max-age."
        }
        "expired" => {
            "It was stale on arrival, by its Cache-Control, Expires, Age or Date. Best change that at the origin. \
             `override_origin = true` makes `ttl` (for a 404, `not_found_ttl`) count instead, on every page of the \
             route: use it only on a route whose pages may all be cached."
        }
        "status" => {
            "That status is stored only if the origin gives it a lifetime, and some never are. `ttl` covers 200, \
             203, 204, 300, 301 and 308, and `not_found_ttl` 404 and 410."
        }
        "vary" => {
            "Its Vary is *, has more than 16 names, or names a header that the route fills with {client_ip} or \
             {request_id}. Only the origin can change that."
        }
        "bad_groups" => {
            "Its Cache-Groups is malformed, or it names more than 16,384 groups. Only the origin can change that."
        }
        "too_large" => {
            "Its body is larger than `memory.max_object_size`. With a `[disk]` it is stored in slices, if it is a 200 \
             with Content-Length and a strong ETag or an old Last-Modified, has no Content-Encoding, and its \
             request is not signed."
        }
        "trailers" => "Its body ends in trailers, which an entry cannot hold. No setting changes that.",
        "no_room" => "Too many large bodies were on their way at once. A larger `memory.size` leaves more room.",
        "endless" => "It is a stream that may never end. No setting changes that.",
        "request" => {
            "The request said no-store, which `ignore_request_directives = true` overrides, or was a HEAD that \
             went to the origin as it came."
        }
        "purged" => "It was purged while it was being fetched. The next response will be stored.",
        _ => "",
    }
    .into()
}

fn cookie(routed: &RoutedRequest<'_>) -> String {
    let names = routed.route.cache_policy.cookies.personal(&routed.request).map(String::from_utf8_lossy);
    let names = Vec::from_iter(names).join(", ");
    let which = if names.is_empty() { "a cookie".into() } else { format!("cookies ({names})") };
    format!(
        "The request had {which} that may make the page personal, and the origin itself gave no lifetime. Remove such \
         cookies with `keep_cookies`, store a copy for each value with `key_cookies`, or list those that never change \
         the page in `harmless_cookies`."
    )
}

pub(super) fn bypass(routed: &RoutedRequest<'_>) -> String {
    let (request, policy) = (&routed.request, &routed.route.cache_policy);
    if !policy.enabled {
        "The route has `cache = false`.".into()
    } else if let Some(name) = policy.bypass_cookie(request) {
        format!("The cookie {} matches the route's `bypass_cookies`.", String::from_utf8_lossy(name))
    } else if let Some(name) = policy.bypass_header(request) {
        format!(
            "The header {name} bypasses the cache. Upgrade, If-Match, If-Unmodified-Since and X-HTTP-Method-Override \
             always do, and others if they are in the route's `bypass_headers`."
        )
    } else {
        "The request counts as a change, by the route's `purge_host.get_parameters`.".into()
    }
}
