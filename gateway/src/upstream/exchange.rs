//! One request at one server, and the ways it can fail.

use std::sync::Arc;

use http::StatusCode;
use pingora::ErrorType;
use pingora::protocols::http::v1::client::HttpSession;
use tokio::sync::OwnedSemaphorePermit;

use super::connection_auth::Sharing;
use super::server::Server;

/// Dropping it closes the connection.
pub struct Exchange {
    pub session: HttpSession,
    server: Arc<Server>,
    permit: Option<OwnedSemaphorePermit>,
    sharing: Sharing,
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

    /// Stops counting as in flight, for a response that may stream for hours.
    pub fn release_permit(&mut self) {
        self.permit = None;
    }

    /// Keeps the connection for another request, if the response was read to its end and both sides allow it.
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
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum UpstreamError {
    #[error("the upstream has too many requests in flight")]
    Busy,
    #[error("no server of the upstream could be reached")]
    Unreachable,
    #[error("the upstream did not answer in time")]
    TimedOut,
    #[error("the upstream hung up or sent a malformed response")]
    Broken,
}

impl From<Box<pingora::Error>> for UpstreamError {
    fn from(error: Box<pingora::Error>) -> Self {
        match error.etype() {
            ErrorType::ReadTimedout | ErrorType::WriteTimedout => Self::TimedOut,
            _ => Self::Broken,
        }
    }
}

pub(super) fn is_hang_up(error: &pingora::Error) -> bool {
    matches!(error.etype(), ErrorType::ConnectionClosed | ErrorType::ReadError | ErrorType::WriteError)
}

/// For the log. Pingora's own text can quote a whole response head, with its cookies.
pub(super) fn describe(error: &pingora::Error) -> String {
    let what = match error.etype() {
        ErrorType::ReadTimedout => "no response within read_timeout",
        ErrorType::WriteTimedout => "the request was not taken within write_timeout",
        _ if is_hang_up(error) => "the connection ended before a response",
        _ => "the response head is malformed",
    };
    error.cause.as_ref().map_or_else(|| what.to_owned(), |cause| format!("{what}: {cause}"))
}
