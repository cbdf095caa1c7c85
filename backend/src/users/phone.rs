//! A mainland Chinese mobile number.

use std::fmt;

use crate::error::Refusal;

const BAD_PHONE: Refusal = Refusal { code: "bad_phone", message: "手机号格式错误" };

/// Eleven digits, starting with 13 to 19.
pub(super) struct Phone(String);

impl Phone {
    pub(super) fn parse(text: Option<&str>) -> Result<Self, Refusal> {
        let text = text.unwrap_or_default().trim();
        match text.as_bytes() {
            [b'1', b'3'..=b'9', rest @ ..] if rest.len() == 9 && rest.iter().all(u8::is_ascii_digit) => {
                Ok(Self(text.to_owned()))
            }
            _ => Err(BAD_PHONE),
        }
    }

    pub(super) fn as_str(&self) -> &str {
        &self.0
    }
}

impl fmt::Display for Phone {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&self.0)
    }
}
