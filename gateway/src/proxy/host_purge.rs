//! Decides whether a request purges its whole host, under its route's `purge_host`.

use httparse::Header;

use super::origin::{self, Purpose, RequestContext};
use crate::app::http::{Request, RequestBody, fields};
use crate::app::route::{RoutedRequest, path};

/// Call this before the request goes to the origin, because it may end the login, as a new password does.
pub(super) async fn is_due(routed: &RoutedRequest<'_>, body: &RequestBody, context: &RequestContext) -> bool {
    let Some(config) = routed.purge_host().filter(|config| !config.excepts_form(&routed.request, body)) else {
        return false;
    };
    for target in &config.verify {
        if !is_refused(routed, target, context).await {
            return true;
        }
    }
    config.verify.is_empty()
}

/// Whether the origin clearly says that the client is not logged in. In doubt, a purge is safer than a stale page.
async fn is_refused(routed: &RoutedRequest<'_>, target: &str, context: &RequestContext) -> bool {
    // Other headers could make the origin fail instead of refusing.
    let is_kept =
        |name| fields::is_one_of(name, &["authorization", "cookie", "user-agent"]) || fields::is_forwarding(name);
    let headers: Vec<_> = routed.request.headers.iter().filter(|header| is_kept(header.name)).copied().collect();
    if let Some(is_logged_in) = ask(routed, target, &headers, context).await {
        return !is_logged_in;
    }
    // So can an invented cookie. If the origin works without the client's headers and fails with them again, they are
    // the cause, and are no login.
    ask(routed, target, &[], context).await.is_some() && ask(routed, target, &headers, context).await != Some(true)
}

/// Whether these headers are a login. `None` if the origin's answer says neither.
async fn ask(
    routed: &RoutedRequest<'_>,
    target: &str,
    headers: &[Header<'_>],
    context: &RequestContext,
) -> Option<bool> {
    let request = Request { method: "GET", target, headers, ..routed.request };
    let routed = RoutedRequest { request, path: path::normalise(request.path()), ..*routed };
    let context = context.for_subrequest();
    let mut outbound = origin::build_request(&routed, Purpose::OwnTarget, &context);
    let (head, body) = origin::send(&routed, &mut outbound, &context).await.ok()?;
    body.discard().await;
    (head.status <= 403).then_some(head.status < 300)
}
