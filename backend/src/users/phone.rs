//! A phone number.

use std::fmt;

use crate::error::Refusal;

const BAD_PHONE: Refusal =
    Refusal::new("bad_phone", "That is not a mobile number. Begin with + and the country code.", "手机号格式错误");
const CHINA: &str = "86";

/// A mainland Chinese mobile number as hmdp has it: eleven digits, starting with 13 to 19. Any other has the form of
/// E.164: `+` and up to 15 digits.
#[derive(Debug, PartialEq)]
pub(crate) struct Phone(String);

impl Phone {
    pub(crate) fn parse(text: Option<&str>) -> Result<Self, Refusal> {
        // "(0)" marks a digit that is dialled only within the country.
        let text = text.unwrap_or_default().replace("(0)", "");
        let text = text.replace(|letter: char| letter.is_whitespace() || "-.()".contains(letter), "");
        let international = text.strip_prefix('+').or(text.strip_prefix("00"));
        let national = international.map_or(Some(&*text), |digits| digits.strip_prefix(CHINA));
        match (national.map(str::as_bytes), international.unwrap_or(&text)) {
            (_, digits) if !digits.bytes().all(|byte| byte.is_ascii_digit()) => Err(BAD_PHONE),
            (Some([b'1', b'3'..=b'9', rest @ ..]), _) if rest.len() == 9 => {
                Ok(Self(national.unwrap_or_default().into()))
            }
            (None, digits) if (7..=15).contains(&digits.len()) && !digits.starts_with('0') => {
                Ok(Self(format!("+{digits}")))
            }
            _ => Err(BAD_PHONE),
        }
    }

    pub(super) fn as_str(&self) -> &str {
        &self.0
    }

    pub(super) fn is_chinese(&self) -> bool {
        !self.0.starts_with('+')
    }

    pub(super) fn has_country_code(&self, code: u16) -> bool {
        self.0.strip_prefix('+').unwrap_or(CHINA).starts_with(&code.to_string())
    }
}

impl fmt::Display for Phone {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&self.0)
    }
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    #[test]
    fn every_spelling_of_a_number_gives_one_form() {
        for (spellings, form) in [
            (&["13800000000", "+8613800000000", "0086 138-0000-0000"][..], "13800000000"),
            (&["+44 (0)7700 900123", "00447700900123"], "+447700900123"),
            (&["+1 (415) 555.0100"], "+14155550100"),
        ] {
            spellings.iter().for_each(|text| assert_eq!(Phone::parse(Some(text)).unwrap().as_str(), form));
        }
        for text in ["", "+", "07700900123", "+861234", "+8612800000000", "+0123456789", "+1234567890123456", "+44７"]
        {
            assert_eq!(Phone::parse(Some(text)), Err(BAD_PHONE), "{text}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn a_parsed_number_parses_to_itself(text in r"(\+|00|\+86)?1?[0-9 (.)-]{5,16}") {
            if let Ok(phone) = Phone::parse(Some(&text)) {
                prop_assert_eq!(Phone::parse(Some(phone.as_str())), Ok(phone));
            }
        }
    }
}
