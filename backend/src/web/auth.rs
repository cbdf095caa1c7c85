//! Extractors for the admin token and the client's address. Both work in a router with any state.

use std::{
    net::{IpAddr, SocketAddr},
    sync::Arc,
};

use axum::extract::{ConnectInfo, FromRequestParts};
use http::{HeaderMap, HeaderValue, StatusCode, header, request::Parts};
use ipnet::Ipv6Net;
use levee_shared::{AdminToken, Networks};

use super::guesses::Guesses;
use crate::error::{Error, Refusal, Result, TOO_MANY};

const READ_ONLY: Refusal = Refusal::new("read_only", "This token can only read.", "此令牌只有读取权限");

/// The settings that these extractors need. The middleware puts it into every request's extensions, in an `Arc`.
pub(crate) struct AuthConfig {
    pub admin_token: Option<AdminToken>,
    /// Is accepted on the admin routes that change nothing.
    pub read_token: Option<AdminToken>,
    pub trusted_proxies: Networks,
    pub guesses: Guesses,
}

impl AuthConfig {
    /// Whether the request has the admin token or the read-only one.
    pub(crate) fn is_operator(&self, headers: &HeaderMap) -> bool {
        carries(headers, self.admin_token.as_ref()) || carries(headers, self.read_token.as_ref())
    }
}

fn carries(headers: &HeaderMap, token: Option<&AdminToken>) -> bool {
    token.zip(headers.get(header::AUTHORIZATION)).is_some_and(|(token, given)| token.accepts(given.as_bytes()))
}

/// Marks a request to a route that takes a login too. Buyers' expired logins then cannot lock out the other admin routes.
#[derive(Clone)]
pub(crate) struct AlsoForBuyers;

/// An extractor that rejects a request unless it carries the admin token, or is a read with the read-only token.
pub(crate) struct Admin;

impl<S: Sync> FromRequestParts<S> for Admin {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<Self> {
        let ClientAddress(address) = ClientAddress::from_request_parts(parts, state).await?;
        let (auth, headers) = (extension::<Arc<AuthConfig>>(parts)?, &parts.headers);
        if auth.admin_token.is_none() {
            return Err(Error::Unauthorized("admin routes are off: start the backend with LEVEE_ADMIN_TOKEN set"));
        }
        // A gateway's own requests are not forwarded ones, so its clients cannot lock it out even if it is not trusted.
        let is_shared = parts.extensions.get::<AlsoForBuyers>().is_some();
        let guesser = (subscriber(address), headers.contains_key("x-forwarded-for"), is_shared);
        let can_write = carries(headers, auth.admin_token.as_ref());
        if auth.guesses.is_locked_out(guesser) {
            Err(Error::Rejected(StatusCode::TOO_MANY_REQUESTS, TOO_MANY))
        } else if !auth.is_operator(headers) {
            headers.get(header::AUTHORIZATION).into_iter().for_each(|given| auth.guesses.count(guesser, given));
            Err(Error::Unauthorized("this route needs the admin token, as Authorization: Bearer <token>"))
        } else if can_write || parts.method.is_safe() {
            Ok(Self)
        } else {
            Err(Error::Rejected(StatusCode::FORBIDDEN, READ_ONLY))
        }
    }
}

/// The address to count under. One IPv6 subscriber has a whole /64, so all of it counts as one address.
pub(crate) fn subscriber(address: IpAddr) -> IpAddr {
    match address.to_canonical() {
        IpAddr::V6(address) => Ipv6Net::new_assert(address, 64).network().into(),
        address => address,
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
