//! The bearer token for the admin routes of both programs.

use std::env::{self, VarError};
use std::fmt;
use std::str::FromStr;

use subtle::ConstantTimeEq;

#[derive(Clone)]
pub struct AdminToken(String);

#[derive(Debug, thiserror::Error)]
pub enum TokenError {
    #[error("LEVEE_ADMIN_TOKEN is set but empty: give it a value, or unset it")]
    Empty,
    #[error("LEVEE_ADMIN_TOKEN may hold only visible ASCII characters, without spaces")]
    NotHeaderText,
}

impl AdminToken {
    pub const VARIABLE: &str = "LEVEE_ADMIN_TOKEN";

    pub fn from_env() -> Result<Option<Self>, TokenError> {
        match env::var(Self::VARIABLE) {
            Ok(text) => text.parse().map(Some),
            Err(VarError::NotPresent) => Ok(None),
            Err(VarError::NotUnicode(_)) => Err(TokenError::NotHeaderText),
        }
    }

    /// Whether the value of an `Authorization` header carries this token.
    pub fn accepts(&self, authorization: &[u8]) -> bool {
        authorization.trim_ascii().split_at_checked("Bearer ".len()).is_some_and(|(scheme, token)| {
            scheme.eq_ignore_ascii_case(b"Bearer ") && token.trim_ascii().ct_eq(self.0.as_bytes()).into()
        })
    }

    /// The `Authorization` value to send.
    pub fn header_value(&self) -> String {
        format!("Bearer {}", self.0)
    }
}

impl FromStr for AdminToken {
    type Err = TokenError;

    fn from_str(text: &str) -> Result<Self, TokenError> {
        match text.trim() {
            "" => Err(TokenError::Empty),
            token if token.bytes().all(|byte| byte.is_ascii_graphic()) => Ok(Self(token.to_owned())),
            _ => Err(TokenError::NotHeaderText),
        }
    }
}

impl fmt::Debug for AdminToken {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("AdminToken(..)")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_whole_token_under_the_bearer_scheme_is_accepted() {
        let token: AdminToken = "s3cret\r\n".parse().unwrap();
        for right in [token.header_value().as_str(), "bearer  s3cret "] {
            assert!(token.accepts(right.as_bytes()), "{right}");
        }
        for wrong in ["", "Bearer ", "s3cret", "Bearer s3cre", "Bearer s3crets", "Bearer S3CRET", "Digest s3cret"] {
            assert!(!token.accepts(wrong.as_bytes()), "{wrong}");
        }
    }

    #[test]
    fn a_token_that_no_header_can_carry_is_refused() {
        for text in ["", "  ", "two words", "naïve"] {
            assert!(text.parse::<AdminToken>().is_err(), "{text}");
        }
    }
}
