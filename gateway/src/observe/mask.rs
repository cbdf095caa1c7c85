//! Keeps credentials that travel in a query out of the log and off the dashboard.

use std::fmt;

use percent_encoding::percent_decode_str;

/// A parameter whose name holds one of these is a secret.
const PARTS: [&str; 10] =
    ["token", "secret", "password", "passwd", "signature", "credential", "session", "authorization", "jwt", "phone"];
/// These are also parts of harmless names (`keyword`, `author`, `design`), so they must end the name.
const ENDINGS: [&str; 9] = ["key", "auth", "sig", "sign", "code", "pass", "pwd", "otp", "ticket"];

/// A URL or target that displays with the values of secret parameters as `***`.
pub(super) struct Masked<'a>(pub &'a str);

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
    PARTS.iter().any(|part| name.contains(part)) || ENDINGS.iter().any(|ending| name.ends_with(ending))
}
