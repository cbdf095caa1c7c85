//! The ways in which a request to an upstream can fail.

use crate::app::http::BodyError;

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

/// Why a request got no response head.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum ExchangeError {
    Origin(UpstreamError),
    /// The client's own request body failed.
    Client(BodyError),
}

/// Why one attempt on one server failed. The text is for the log, so it never quotes a header.
#[derive(Debug, thiserror::Error)]
pub(crate) enum AttemptError {
    #[error("{0}")]
    Connect(std::io::Error),
    /// The server has certainly not acted on the request.
    #[error("the server did not take the request")]
    Unprocessed,
    #[error("the connection ended before a response")]
    Disconnected,
    #[error("the response head is malformed: {0}")]
    Malformed(&'static str),
    #[error("{0}")]
    TimedOut(&'static str),
    #[error("the upstream has max_streams slow or endless exchanges")]
    TooManyStreams,
    #[error("the request's body failed")]
    Client(BodyError),
}

impl From<AttemptError> for ExchangeError {
    fn from(error: AttemptError) -> Self {
        Self::Origin(match error {
            AttemptError::Client(error) => return Self::Client(error),
            AttemptError::Connect(error) if error.kind() == std::io::ErrorKind::TimedOut => UpstreamError::TimedOut,
            AttemptError::Connect(_) => UpstreamError::Unreachable,
            AttemptError::TimedOut(_) => UpstreamError::TimedOut,
            AttemptError::TooManyStreams => UpstreamError::Busy,
            AttemptError::Unprocessed | AttemptError::Disconnected | AttemptError::Malformed(_) => {
                UpstreamError::Broken
            }
        })
    }
}

/// For a request without a body, which its client cannot make fail.
impl From<ExchangeError> for UpstreamError {
    fn from(error: ExchangeError) -> Self {
        if let ExchangeError::Origin(error) = error { error } else { Self::Broken }
    }
}

/// For the body of a response.
impl From<BodyError> for UpstreamError {
    fn from(error: BodyError) -> Self {
        if error == BodyError::TimedOut { Self::TimedOut } else { Self::Broken }
    }
}
