//! A database's URL, with the TLS parameters as libpq and MySQL's clients spell them.

use std::fmt;
use std::path::{Path, PathBuf};

use percent_encoding::percent_decode_str;
use url::Url;

use super::tls::{TlsMode, TlsSettings};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Engine {
    Postgres,
    /// MariaDB too.
    MySql,
}

/// `Display` and `Debug` leave out the password.
#[derive(Clone, PartialEq)]
pub struct DatabaseUrl {
    pub engine: Engine,
    pub(super) host: String,
    pub(super) port: u16,
    /// A Unix socket, which replaces the host and the port.
    pub(super) socket: Option<PathBuf>,
    pub(super) user: String,
    pub(super) password: Option<String>,
    pub(super) database: String,
    pub(super) tls: TlsSettings,
}

/// The backend's own connections use these, and the follower has no need of them.
const IGNORED: [&str; 5] = ["charset", "collation", "statementcachecapacity", "timezone", "connecttimeout"];

impl DatabaseUrl {
    /// Files are relative to `folder`. No error quotes the URL, which may contain a password.
    pub fn parse(text: &str, folder: &Path) -> Result<Self, String> {
        let example = "such as postgres://USER:PASSWORD@HOST/NAME or mysql://USER:PASSWORD@HOST/NAME";
        let url = Url::parse(text.trim()).map_err(|error| {
            format!("is not a URL {example}: {error}. In a password, write / as %2F, ? as %3F and # as %23")
        })?;
        let (engine, port) = match url.scheme() {
            "postgres" | "postgresql" => (Engine::Postgres, 5432),
            "mysql" | "mariadb" => (Engine::MySql, 3306),
            _ => return Err(format!("must be a URL {example}")),
        };
        let decode = |text: &str| percent_decode_str(text).decode_utf8_lossy().into_owned();
        let mut parsed = Self {
            engine,
            host: decode(url.host_str().unwrap_or_default().trim_matches(['[', ']'])),
            port: url.port().unwrap_or(port),
            socket: None,
            user: decode(url.username()),
            password: url.password().map(decode),
            database: decode(url.path().trim_start_matches('/')),
            tls: TlsSettings::default(),
        };
        let mut mode = None;
        for (name, value) in url.query_pairs() {
            let file = || Some(folder.join(&*value));
            match &*name.to_ascii_lowercase().replace(['-', '_'], "") {
                "sslmode" => mode = Some(TlsMode::parse(&value)?),
                "sslrootcert" if value == "system" => mode = mode.or(Some(TlsMode::VerifyFull)),
                "sslrootcert" | "sslca" => parsed.tls.ca_file = file(),
                "sslcert" => parsed.tls.certificate = file(),
                "sslkey" => parsed.tls.key = file(),
                "socket" => parsed.socket = file(),
                "host" if value.starts_with('/') => {
                    parsed.socket = Some(Path::new(&*value).join(format!(".s.PGSQL.{}", parsed.port)));
                }
                name if IGNORED.contains(&name) => {}
                _ => {
                    let known = "sslmode, sslrootcert, sslcert, sslkey, socket and host=/FOLDER; the user and the port go before the path";
                    return Err(format!("has a parameter other than {known}"));
                }
            }
        }
        parsed.tls.mode = match (mode, &parsed.tls.ca_file) {
            _ if parsed.socket.is_some() => TlsMode::Disable,
            (None, None) => TlsMode::Prefer,
            (None, Some(_)) => TlsMode::VerifyFull,
            // As in both databases' own clients.
            (Some(TlsMode::Require), Some(_)) => TlsMode::VerifyCa,
            (Some(mode), _) => mode,
        };
        let parts = [(&parsed.host, "host"), (&parsed.user, "user"), (&parsed.database, "database")];
        if let Some((_, part)) = parts.into_iter().find(|(part, _)| part.is_empty()) {
            return Err(format!("names no {part}; write it {example}"));
        }
        parsed.tls.check().map(|()| parsed)
    }
}

impl fmt::Display for DatabaseUrl {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.socket {
            Some(socket) => write!(f, "{}:{}", socket.display(), self.database),
            None => write!(f, "{}:{}/{}", self.host, self.port, self.database),
        }
    }
}

impl fmt::Debug for DatabaseUrl {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(text: &str) -> Result<DatabaseUrl, String> {
        DatabaseUrl::parse(text, Path::new("/"))
    }

    #[test]
    fn both_spellings_of_the_tls_mode_are_read() {
        let url = parse("postgresql://a%40b:p%2Fw@[::1]/shop?sslmode=verify-full").unwrap();
        assert_eq!((&*url.user, url.password.as_deref(), &*url.host, url.port), ("a@b", Some("p/w"), "::1", 5432));
        assert_eq!(url.tls.mode, TlsMode::VerifyFull);
        assert_eq!(
            parse("mysql://a@db/shop?ssl-mode=VERIFY_IDENTITY&charset=utf8").unwrap().tls.mode,
            TlsMode::VerifyFull
        );
    }

    #[test]
    fn no_error_and_no_description_shows_the_password() {
        assert_eq!(format!("{:?}", parse("mysql://a:hunter2@db/shop").unwrap()), "db:3306/shop");
        for url in
            ["mysql://a:hunter2@db", "mysql://a:x/hunter2@db/b", "redis://a:hunter2@db/b", "mysql://a:1?hunter2@db/b"]
        {
            assert!(!parse(url).unwrap_err().contains("hunter2"), "{url}");
        }
    }
}
