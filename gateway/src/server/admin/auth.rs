//! Access control for the admin API. A caller needs the admin token or, if none is set, must be a program on this
//! machine.

use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;

use axum::extract::{Request, State};
use axum::http::uri::Authority;
use axum::http::{HeaderMap, HeaderValue, StatusCode, header};
use axum::middleware::Next;
use axum::response::Response;
use levee_shared::AdminToken;

use super::error::ApiError;
use crate::app::proxy::Node;

/// Refuses to run an admin listener that has no token on anything but a loopback address.
pub fn check_exposure(address: SocketAddr, token: Option<&AdminToken>) -> anyhow::Result<()> {
    anyhow::ensure!(
        token.is_some() || address.ip().to_canonical().is_loopback(),
        "the admin API on {address} would let anybody purge the cache: set LEVEE_ADMIN_TOKEN, or keep it on loopback"
    );
    Ok(())
}

pub(super) async fn authorize(
    State(node): State<Arc<Node>>,
    request: Request,
    next: Next,
) -> Result<Response, ApiError> {
    let headers = request.headers();
    match node.token() {
        Some(token) if headers.get(header::AUTHORIZATION).is_some_and(|value| token.accepts(value.as_bytes())) => {}
        Some(_) => {
            return Err(ApiError::new(
                StatusCode::UNAUTHORIZED,
                "send the admin token as `Authorization: Bearer <token>`",
            ));
        }
        None => check_local(headers).map_err(|cause| ApiError::new(StatusCode::FORBIDDEN, cause))?,
    }
    let mut response = next.run(request).await;
    response.headers_mut().entry(header::CACHE_CONTROL).or_insert(HeaderValue::from_static("no-store"));
    Ok(response)
}

/// Rejects cross-site requests, because any web page can make a browser on this machine call loopback. `Origin` and
/// `Sec-Fetch-Site` reveal such a request. If the site has pointed its own name at loopback (DNS rebinding), `Host`
/// does.
fn check_local(headers: &HeaderMap) -> Result<(), &'static str> {
    let host = headers.get(header::HOST).map_or(&b"localhost"[..], HeaderValue::as_bytes);
    if !Authority::try_from(host).is_ok_and(|authority| is_loopback(authority.host())) {
        return Err(
            "without LEVEE_ADMIN_TOKEN, the admin API must be called by the name localhost or a loopback address",
        );
    }
    let is_same_origin =
        headers.get(header::ORIGIN).is_none_or(|origin| origin.as_bytes().strip_prefix(b"http://") == Some(host));
    let is_own_page = headers.get("sec-fetch-site").is_none_or(|site| site == "same-origin" || site == "none");
    if is_same_origin && is_own_page { Ok(()) } else { Err("a page on another site cannot use the admin API") }
}

fn is_loopback(host: &str) -> bool {
    host.eq_ignore_ascii_case("localhost")
        || host.trim_matches(['[', ']']).parse::<IpAddr>().is_ok_and(|ip| ip.to_canonical().is_loopback())
}
