//! Masks credentials in query strings, so that they appear neither in the access log nor on the dashboard.

use std::fmt;

use percent_encoding::percent_decode_str;

/// A parameter is a secret if its name contains one of these.
const SECRET_SUBSTRINGS: [&str; 10] =
    ["token", "secret", "password", "passwd", "signature", "credential", "session", "authorization", "jwt", "phone"];
/// A parameter is also a secret if its name ends in one of these. Matching them anywhere would mask ordinary names such
/// as `keyword` and `author`.
const SECRET_SUFFIXES: [&str; 9] = ["key", "auth", "sig", "sign", "code", "pass", "pwd", "otp", "ticket"];
/// Ordinary words with those endings. They are listed, because an unknown word such as `resetkey` has to stay masked.
const ORDINARY: &str = "areacode colorcode countrycode currencycode decode encode errorcode geocode isocode \
    langcode languagecode postalcode postcode productcode regioncode shortcode statecode statuscode unicode zipcode \
    donkey hockey hotkey jockey monkey sortkey turkey turnkey whiskey assign design ensign redesign resign compass";

/// A URL or target that displays with the values of secret parameters as `***`.
pub(crate) struct Masked<'a>(pub &'a str);

impl fmt::Display for Masked<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Some((path, query)) = self.0.split_once('?') else { return formatter.write_str(self.0) };
        formatter.write_str(path)?;
        for (index, parameter) in query.split('&').enumerate() {
            formatter.write_str(if index == 0 { "?" } else { "&" })?;
            match parameter.split_once('=') {
                Some((name, _)) if is_secret(name) => write!(formatter, "{name}=***")?,
                _ => formatter.write_str(parameter)?,
            }
        }
        Ok(())
    }
}

impl serde::Serialize for Masked<'_> {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

fn is_secret(name: &str) -> bool {
    let name = percent_decode_str(name).decode_utf8_lossy().to_ascii_lowercase();
    SECRET_SUBSTRINGS.iter().any(|part| name.contains(part))
        || SECRET_SUFFIXES.iter().any(|suffix| name.ends_with(suffix)) && !is_ordinary(&name)
}

/// Whether the name's last word, or its last two as in `billing_zip_code`, are an ordinary word.
fn is_ordinary(name: &str) -> bool {
    let mut words = name.rsplit(['_', '-', '.']);
    let (last, before) = (words.next().unwrap_or_default(), words.next().unwrap_or_default());
    ORDINARY.split(' ').any(|word| word == last || word.strip_prefix(before) == Some(last))
}
