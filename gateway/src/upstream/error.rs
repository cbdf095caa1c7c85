//! The ways in which a request to an upstream can fail.

use pingora::ErrorType;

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

impl From<Box<pingora::Error>> for UpstreamError {
    fn from(error: Box<pingora::Error>) -> Self {
        match error.etype() {
            ErrorType::ReadTimedout | ErrorType::WriteTimedout => Self::TimedOut,
            _ => Self::Broken,
        }
    }
}

impl From<BodyError> for UpstreamError {
    fn from(error: BodyError) -> Self {
        match error {
            BodyError::TimedOut => Self::TimedOut,
            BodyError::Broken => Self::Broken,
        }
    }
}

impl From<UpstreamError> for BodyError {
    fn from(error: UpstreamError) -> Self {
        if error == UpstreamError::TimedOut { Self::TimedOut } else { Self::Broken }
    }
}

pub(super) fn is_disconnect(error: &pingora::Error) -> bool {
    matches!(error.etype(), ErrorType::ConnectionClosed | ErrorType::ReadError | ErrorType::WriteError)
}

/// Describes an error for the log. Pingora's own text is not used, because it can quote a whole response head, with its cookies.
pub(super) fn describe(error: &pingora::Error) -> String {
    let what = match error.etype() {
        ErrorType::ReadTimedout => "no response within read_timeout",
        ErrorType::WriteTimedout => "the request was not taken within write_timeout",
        _ if is_disconnect(error) => "the connection ended before a response",
        _ => "the response head is malformed",
    };
    error.cause.as_ref().map_or_else(|| what.to_owned(), |cause| format!("{what}: {cause}"))
}
