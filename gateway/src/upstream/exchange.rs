//! One request and its response on a connection to an upstream server.

use std::sync::Arc;

use futures::FutureExt;
use http::StatusCode;
use pingora::http::ResponseHeader;
use pingora::protocols::http::v1::client::HttpSession;
use tokio::sync::OwnedSemaphorePermit;

use super::connection_auth::Sharing;
use super::error::UpstreamError;
use super::server::Server;
use crate::app::http::{ResponseHead, Upgraded, fields};

/// Dropping it closes the connection. Call [`finish`](Self::finish) to return the connection to the pool instead.
pub struct Exchange {
    pub session: HttpSession,
    server: Arc<Server>,
    /// Counts the request against the upstream's `max_in_flight`.
    permit: Option<OwnedSemaphorePermit>,
    sharing: Sharing,
}

/// A copy of a response head, for use while the exchange goes on to read the body.
pub(crate) struct OwnedHead(ResponseHeader);

impl OwnedHead {
    pub(crate) fn head(&self) -> ResponseHead<'_> {
        end_to_end_head(&self.0)
    }
}

pub(crate) fn end_to_end_head(response: &ResponseHeader) -> ResponseHead<'_> {
    let headers = fields::of_map(&response.headers, response.case_header_iter().map(|(name, _)| name.as_slice()));
    let reason = response.get_reason_phrase().unwrap_or_default();
    ResponseHead { status: response.status.as_u16(), reason, headers }.end_to_end()
}

impl Exchange {
    pub(super) fn new(
        session: HttpSession,
        server: Arc<Server>,
        permit: OwnedSemaphorePermit,
        sharing: Sharing,
    ) -> Self {
        Self { session, server, permit: Some(permit), sharing }
    }

    pub(crate) async fn write_body(&mut self, chunk: &[u8]) -> Result<(), UpstreamError> {
        Ok(self.session.write_body(chunk).await.map(drop)?)
    }

    pub(crate) async fn finish_body(&mut self) -> Result<(), UpstreamError> {
        Ok(self.session.finish_body().await.map(drop)?)
    }

    /// Reads the next response head, which may be an interim (1xx) one.
    pub(crate) async fn read_head(&mut self) -> Result<(), UpstreamError> {
        Ok(self.session.read_response().await.map(drop)?)
    }

    /// The status of the head that was read last. A 101 that the request did not ask for is an error.
    pub(crate) fn status(&self) -> Result<u16, UpstreamError> {
        let status = self.session.get_status().map(|status| status.as_u16());
        status.filter(|&status| status != 101 || self.session.is_upgrade_req()).ok_or(UpstreamError::Broken)
    }

    /// The head that was read last, without its hop-by-hop headers.
    pub(crate) fn head(&self) -> Result<ResponseHead<'_>, UpstreamError> {
        self.session.resp_header().map(end_to_end_head).ok_or(UpstreamError::Broken)
    }

    pub(crate) fn owned_head(&self) -> Result<OwnedHead, UpstreamError> {
        self.session.resp_header().cloned().map(OwnedHead).ok_or(UpstreamError::Broken)
    }

    /// The next chunk of the response body, or `None` at its end.
    pub(crate) async fn read_body(&mut self) -> Result<Option<&[u8]>, UpstreamError> {
        Ok(self.session.read_body_ref().await?)
    }

    pub(crate) fn is_upgraded(&self) -> bool {
        self.session.was_upgraded()
    }

    /// The raw connection, after a `101 Switching Protocols`.
    pub(super) fn upgrade(mut self) -> Upgraded {
        // Bytes that came with the head are in the session's buffer, and one read returns them without waiting.
        let buffered = self.session.read_body_bytes().now_or_never().and_then(Result::ok).flatten();
        let read_timeout = self.session.read_timeout;
        Upgraded { io: Box::new(self.session.into_inner()), buffered: buffered.unwrap_or_default(), read_timeout }
    }

    /// Stops counting against `max_in_flight`, for a response that may stream for hours.
    pub fn release_permit(&mut self) {
        self.permit = None;
    }

    /// Returns the connection to the pool, if the response was read to its end and both sides allow keep-alive.
    /// An exchange whose request body was not sent whole must be dropped instead.
    pub async fn finish(mut self) {
        let is_challenge = self.session.get_status() == Some(StatusCode::UNAUTHORIZED);
        let owner = match self.sharing {
            Sharing::Anybody => None,
            Sharing::Handshake(owner) if is_challenge => Some(owner),
            Sharing::Handshake(_) | Sharing::Nobody => return,
        };
        self.session.respect_keepalive();
        if let Some(stream) = self.session.reuse().await {
            self.server.pool.put(stream, owner);
        }
    }

    /// For a response whose body is not wanted. The connection is kept only if no body is left on it.
    pub(crate) async fn discard_body(mut self: Box<Self>) {
        if self.session.is_body_done() {
            self.finish().await;
        }
    }
}
