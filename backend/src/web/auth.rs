//! Extractors for the admin token and the client's address. Both work in a router with any state.

use std::{
    net::{IpAddr, SocketAddr},
    sync::Arc,
};

use axum::extract::{ConnectInfo, FromRequestParts};
use http::{HeaderValue, header, request::Parts};
use levee_shared::{AdminToken, Networks};

use crate::error::{Error, Result};

/// The settings that these extractors need. The middleware puts it into every request's extensions, in an `Arc`.
pub(crate) struct AuthConfig {
    pub admin_token: Option<AdminToken>,
    pub trusted_proxies: Networks,
}

/// An extractor that rejects a request unless it carries the admin token.
pub(crate) struct Admin;

impl<S: Sync> FromRequestParts<S> for Admin {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self> {
        let Some(token) = &extension::<Arc<AuthConfig>>(parts)?.admin_token else {
            return Err(Error::Unauthorized("admin routes are off: start the backend with LEVEE_ADMIN_TOKEN set"));
        };
        match parts.headers.get(header::AUTHORIZATION) {
            Some(given) if token.accepts(given.as_bytes()) => Ok(Self),
            _ => Err(Error::Unauthorized("this route needs the admin token, as Authorization: Bearer <token>")),
        }
    }
}

/// The client's address: the peer's, or what a trusted proxy says in `X-Forwarded-For`.
pub(crate) struct ClientAddress(pub IpAddr);

impl<S: Sync> FromRequestParts<S> for ClientAddress {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self> {
        let peer = extension::<ConnectInfo<SocketAddr>>(parts)?.ip();
        let forwarded = parts.headers.get_all("x-forwarded-for").iter().map(HeaderValue::as_bytes);
        Ok(Self(extension::<Arc<AuthConfig>>(parts)?.trusted_proxies.client(peer, forwarded)))
    }
}

fn extension<T: Send + Sync + 'static>(parts: &Parts) -> Result<&T> {
    parts.extensions.get().ok_or_else(|| Error::internal("the route is mounted outside the server's layers"))
}
