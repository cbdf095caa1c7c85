//! Who may use the admin API: whoever has the token or, when there is none, a program on this machine.

use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;

use axum::extract::{Request, State};
use axum::http::uri::Authority;
use axum::http::{HeaderMap, HeaderValue, StatusCode, header};
use axum::middleware::Next;
use axum::response::Response;
use levee_shared::AdminToken;

use super::error::Refusal;
use crate::app::proxy::Node;

pub fn check_exposure(address: SocketAddr, token: Option<&AdminToken>) -> anyhow::Result<()> {
    anyhow::ensure!(
        token.is_some() || address.ip().to_canonical().is_loopback(),
        "the admin API on {address} would let anybody purge the cache: set LEVEE_ADMIN_TOKEN, or keep it on loopback"
    );
    Ok(())
}

pub(super) async fn admit(State(node): State<Arc<Node>>, request: Request, next: Next) -> Result<Response, Refusal> {
    let headers = request.headers();
    match node.token() {
        Some(token) if headers.get(header::AUTHORIZATION).is_some_and(|value| token.accepts(value.as_bytes())) => {}
        Some(_) => {
            return Err(Refusal::new(
                StatusCode::UNAUTHORIZED,
                "send the admin token as `Authorization: Bearer <token>`",
            ));
        }
        None => check_local(headers).map_err(|cause| Refusal::new(StatusCode::FORBIDDEN, cause))?,
    }
    let mut response = next.run(request).await;
    response.headers_mut().entry(header::CACHE_CONTROL).or_insert(HeaderValue::from_static("no-store"));
    Ok(response)
}

/// A browser on this machine can reach loopback on behalf of any site. It tells by `Origin` and `Sec-Fetch-Site`, or,
/// if the site has pointed its own name at loopback (DNS rebinding), by `Host`.
fn check_local(headers: &HeaderMap) -> Result<(), &'static str> {
    let host = headers.get(header::HOST).map_or(&b"localhost"[..], HeaderValue::as_bytes);
    if !Authority::try_from(host).is_ok_and(|authority| is_loopback(authority.host())) {
        return Err(
            "without LEVEE_ADMIN_TOKEN, the admin API must be called by the name localhost or a loopback address",
        );
    }
    let own_origin =
        headers.get(header::ORIGIN).is_none_or(|origin| origin.as_bytes().strip_prefix(b"http://") == Some(host));
    let own_site = headers.get("sec-fetch-site").is_none_or(|site| site == "same-origin" || site == "none");
    if own_origin && own_site { Ok(()) } else { Err("a page on another site cannot use the admin API") }
}

fn is_loopback(host: &str) -> bool {
    host.eq_ignore_ascii_case("localhost")
        || host.trim_matches(['[', ']']).parse::<IpAddr>().is_ok_and(|ip| ip.to_canonical().is_loopback())
}
