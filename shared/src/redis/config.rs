//! The `[redis]` table of the configuration, which is the same in both programs.

use std::fmt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use bytesize::ByteSize;
use serde::Deserialize;

use super::topology::Topology;

#[derive(Clone, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct RedisConfig {
    /// One server: `redis://[user:password@]host[:port][/database]`, `rediss://…` for TLS, or `unix:///path`.
    pub url: Option<String>,
    /// Sentinels to ask for `primary`, as `host:port` or as URLs with their own password.
    pub sentinels: Vec<String>,
    /// The name under which the sentinels know the primary.
    pub primary: Option<String>,
    /// Some nodes of a Redis Cluster; the rest are discovered.
    pub cluster: Vec<String>,
    /// The ACL user, where the URL names none.
    pub username: Option<String>,
    /// The password, if the URL has none. It can also be given in `LEVEE_REDIS_PASSWORD`.
    pub password: Option<String>,
    /// The sentinels' password, if their URLs have none. It can also be given in `LEVEE_SENTINEL_PASSWORD`.
    pub sentinel_password: Option<String>,
    /// PEM certificates to trust for `rediss://`, in place of the system's.
    pub ca_file: Option<PathBuf>,
    /// A PEM client certificate, for a Redis with `tls-auth-clients yes`.
    pub cert_file: Option<PathBuf>,
    /// The key of `cert_file`.
    pub key_file: Option<PathBuf>,
    /// The prefix of every key, so that installations can share one Redis. Default `levee:`.
    pub prefix: String,
    /// How long a command may take. Default 500 ms.
    #[serde(with = "humantime_serde")]
    pub timeout: Duration,
    /// The greatest age of an entry that a gateway serves while it has no lease. Default 1 s.
    #[serde(with = "humantime_serde")]
    pub cut_off_ttl: Duration,
    /// The bytes that cached responses may take in Redis; `0` turns that tier off. Default 256 MiB.
    pub size: ByteSize,
    /// How many records the purge log keeps. Default 50,000.
    pub log_length: usize,
    /// Whether a purge waits until every node has applied it. `false` gives up freshness. Default `true`.
    pub acknowledge: bool,
}

impl Default for RedisConfig {
    fn default() -> Self {
        Self {
            url: None,
            sentinels: Vec::new(),
            primary: None,
            cluster: Vec::new(),
            username: None,
            password: None,
            sentinel_password: None,
            ca_file: None,
            cert_file: None,
            key_file: None,
            prefix: "levee:".to_owned(),
            timeout: Duration::from_millis(500),
            cut_off_ttl: Duration::from_secs(1),
            size: ByteSize::mib(256),
            log_length: 50_000,
            acknowledge: true,
        }
    }
}

impl RedisConfig {
    pub fn from_url(url: impl Into<String>) -> Self {
        Self { url: Some(url.into()), ..Self::default() }
    }

    /// Switches to a single server, replacing any Sentinel or Cluster settings. The other settings stay.
    pub fn set_url(&mut self, url: impl Into<String>) {
        self.url = Some(url.into());
        self.sentinels.clear();
        self.primary = None;
        self.cluster.clear();
    }

    /// Makes the paths of the TLS files relative to the folder of the configuration file.
    pub fn resolve_paths(&mut self, folder: &Path) {
        for path in [&mut self.ca_file, &mut self.cert_file, &mut self.key_file].into_iter().flatten() {
            *path = folder.join(&*path);
        }
    }

    pub fn validate(&self) -> Result<(), (&'static str, String)> {
        self.topology().map(drop)
    }

    pub(super) fn topology(&self) -> Result<Topology, (&'static str, String)> {
        if self.prefix.contains(['{', '}']) {
            return Err(("prefix", "must not hold braces, which choose a key's slot in Redis Cluster".to_owned()));
        }
        if !(Duration::from_millis(1)..=Duration::from_secs(60)).contains(&self.timeout) {
            return Err(("timeout", "must be between 1ms and 60s".to_owned()));
        }
        if !(100..=10_000_000).contains(&self.log_length) {
            return Err(("log_length", "must be between 100 and 10000000".to_owned()));
        }
        Topology::new(self)
    }
}

/// Shows only the prefix. Even the addresses are left out, since a URL may contain a password.
impl fmt::Debug for RedisConfig {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RedisConfig").field("prefix", &self.prefix).finish_non_exhaustive()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn error_in(text: &str) -> Option<(&'static str, String)> {
        toml::from_str::<RedisConfig>(text).unwrap().validate().err()
    }

    #[test]
    fn each_kind_of_redis_can_be_named() {
        for text in [
            "url = 'redis://user:secret@localhost:6379/2'",
            "url = 'unix:///run/redis.sock'",
            "sentinels = ['127.0.0.1:26379', 'redis://:secret@[::1]:26379']\nprimary = 'main'",
            "cluster = ['rediss://a:7000', 'rediss://b:7000']\npassword = 'secret'",
        ] {
            assert_eq!(error_in(text), None, "{text}");
        }
    }

    #[test]
    fn an_error_names_its_key_and_never_the_password() {
        for (text, key) in [
            ("", "url"),
            ("url = 'http://:secret@a'", "url"),
            ("url = 'redis://:secret@a:port'", "url"),
            ("url = 'a'\ncluster = ['b']", "url"),
            ("url = 'a'\nprimary = 'main'", "primary"),
            ("sentinels = ['a:26379']", "primary"),
            ("cluster = ['redis://:secret@a', 'redis://:other@b']", "cluster"),
            ("url = 'a'\nprefix = '{a}'", "prefix"),
            ("url = 'a'\ntimeout = '0s'", "timeout"),
            ("url = 'rediss://a'\nca_file = 'missing.pem'", "ca_file"),
            ("url = 'rediss://a'\ncert_file = 'Cargo.toml'", "key_file"),
            ("url = 'rediss://a'\nca_file = 'Cargo.toml'", "ca_file"),
            ("url = 'redis://a'\ncert_file = 'Cargo.toml'\nkey_file = 'Cargo.toml'", "url"),
        ] {
            let (found, cause) = error_in(text).expect(text);
            assert_eq!(found, key, "{text}: {cause}");
            assert!(!cause.contains("secret"), "{cause}");
        }
    }
}
