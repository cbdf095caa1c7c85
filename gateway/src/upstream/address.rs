//! A server's address, as written in the configuration.

use std::fmt;
use std::path::PathBuf;
use std::str::FromStr;

use http::uri::Authority;
use serde::Deserialize;

#[derive(Clone, Debug, Deserialize, PartialEq, Eq, Hash)]
#[serde(try_from = "String")]
pub enum Address {
    /// `host` is a name or an IP address, without brackets.
    Tcp {
        host: String,
        port: u16,
        tls: bool,
    },
    Unix(PathBuf),
}

impl Address {
    pub fn is_tls(&self) -> bool {
        matches!(self, Self::Tcp { tls: true, .. })
    }

    /// The `Host` header value for this server.
    pub(super) fn authority(&self) -> String {
        match self {
            Self::Tcp { host, port, .. } if host.contains(':') => format!("[{host}]:{port}"),
            Self::Tcp { host, port, .. } => format!("{host}:{port}"),
            Self::Unix(_) => "localhost".to_owned(),
        }
    }
}

impl FromStr for Address {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let text = text.trim();
        if let Some(path) = text.strip_prefix("unix:") {
            return if path.is_empty() {
                Err("`unix:` needs the socket's path".into())
            } else {
                Ok(Self::Unix(path.into()))
            };
        }
        // Checked first, because the other errors quote the address, and would print the password.
        if text.contains('@') {
            return Err("a server's address cannot hold a user or password".into());
        }
        let (scheme, rest) = text.split_once("://").unwrap_or(("http", text));
        let tls = match scheme.to_ascii_lowercase().as_str() {
            "http" => false,
            "https" => true,
            _ => return Err(format!("{text:?} has the scheme {scheme:?}; use http or https")),
        };
        let rest = rest.strip_suffix('/').unwrap_or(rest);
        if rest.contains(['/', '?', '#']) {
            return Err(format!("{text:?} has a path; give only the host and port"));
        }
        let malformed =
            || format!("{text:?} is not an address such as 127.0.0.1:8081, https://app.example or unix:/run/app.sock");
        let authority: Authority = rest.parse().map_err(|_| malformed())?;
        let host = authority.host().trim_matches(['[', ']']).to_ascii_lowercase();
        if host.is_empty() || host.bytes().all(|byte| byte.is_ascii_digit()) {
            return Err(malformed());
        }
        let port = match authority.port_u16() {
            None if authority.as_str() == authority.host() => [80, 443][usize::from(tls)],
            None | Some(0) => return Err(format!("{text:?} needs a port from 1 to 65535")),
            Some(port) => port,
        };
        Ok(Self::Tcp { host, port, tls })
    }
}

impl TryFrom<String> for Address {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Unix(path) => write!(f, "unix:{}", path.display()),
            Self::Tcp { tls: true, .. } => write!(f, "https://{}", self.authority()),
            Self::Tcp { .. } => f.write_str(&self.authority()),
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn parses_every_address_form() {
        for (text, plain) in [
            ("127.0.0.1:8081", "127.0.0.1:8081"),
            (" http://App.example/ ", "app.example:80"),
            ("HTTPS://app.example", "https://app.example:443"),
            ("[::1]:81", "[::1]:81"),
            ("unix:/run/app.sock", "unix:/run/app.sock"),
        ] {
            assert_eq!(text.parse::<Address>().unwrap().to_string(), plain);
        }
    }

    #[test]
    fn errors_name_the_cause_and_never_print_a_password() {
        for (text, cause) in [
            ("http://app.example/api", "has a path"),
            ("ftp://app.example", "scheme"),
            ("app.example:99999", "port"),
            ("app.example:0", "port"),
            ("8081", "not an address"),
            (":8081", "not an address"),
            ("", "not an address"),
            ("http://me:hunter2@app.example", "password"),
        ] {
            let message = text.parse::<Address>().unwrap_err();
            assert!(message.contains(cause) && !message.contains("hunter2"), "{text}: {message}");
        }
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn an_address_round_trips_through_display(text in r"(https?://|unix:)?([a-c1.:/]{0,8}|\[::1\])(:[0-9]{0,5})?") {
            if let Ok(address) = text.parse::<Address>() {
                prop_assert_eq!(address.to_string().parse(), Ok(address));
            }
        }
    }
}
