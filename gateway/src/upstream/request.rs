//! The head of a request to an upstream server.

use bytes::Bytes;
use http::header::AUTHORIZATION;
use pingora::http::RequestHeader;

use super::connection_auth::is_connection_auth;
use super::error::UpstreamError;

/// Header names keep the letter case in which they are added.
pub(crate) struct OutboundRequest(pub(crate) RequestHeader);

impl OutboundRequest {
    pub(crate) fn new(method: &str, target: &str, header_capacity: usize) -> Result<Self, UpstreamError> {
        Ok(Self(RequestHeader::build(method, target.as_bytes(), Some(header_capacity))?))
    }

    pub(crate) fn append(&mut self, name: impl Into<Bytes>, value: impl AsRef<[u8]>) -> Result<(), UpstreamError> {
        self.0.append_header(name.into(), value.as_ref())?;
        Ok(())
    }

    pub(crate) fn remove(&mut self, name: &str) {
        self.0.remove_header(name);
    }

    pub(super) fn uses_connection_auth(&self) -> bool {
        self.0.headers.get_all(AUTHORIZATION).iter().any(|value| is_connection_auth(value.as_bytes()))
    }
}
