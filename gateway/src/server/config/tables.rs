//! The small tables of the configuration file.

use std::net::SocketAddr;
use std::time::Duration;

use bytesize::ByteSize;
use serde::Deserialize;

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct AdminConfig {
    pub listen: SocketAddr,
}

impl Default for AdminConfig {
    fn default() -> Self {
        Self { listen: SocketAddr::from(([127, 0, 0, 1], 8090)) }
    }
}

#[derive(Clone, Debug, Deserialize, PartialEq)]
#[serde(default, deny_unknown_fields)]
pub struct MemoryConfig {
    /// What the memory tier may hold. Zero turns it off.
    pub size: ByteSize,
    /// A larger body streams through, and is stored in neither tier.
    pub max_object_size: ByteSize,
}

impl Default for MemoryConfig {
    fn default() -> Self {
        Self { size: ByteSize::mib(256), max_object_size: ByteSize::mib(8) }
    }
}

impl MemoryConfig {
    pub fn validate(&self) -> Result<(), (&'static str, String)> {
        if self.max_object_size > ByteSize::gib(1) {
            return Err(("max_object_size", "must be at most 1 GiB".into()));
        }
        Ok(())
    }
}

/// What a client may send, and how long it may take.
#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ClientConfig {
    /// The request line and all headers together; past it, 431.
    pub max_header_size: ByteSize,
    /// The path and query; past it, 414.
    pub max_url_size: ByteSize,
    /// Past it, 413.
    pub max_body_size: ByteSize,
    /// For a whole request head, from its first byte or from connecting.
    #[serde(with = "humantime_serde")]
    pub header_timeout: Duration,
    /// Between two pieces of a request body or a WebSocket.
    #[serde(with = "humantime_serde")]
    pub body_timeout: Duration,
    /// For a client to take the next piece of a response.
    #[serde(with = "humantime_serde")]
    pub send_timeout: Duration,
    /// Between two requests on a connection.
    #[serde(with = "humantime_serde")]
    pub idle_timeout: Duration,
}

impl Default for ClientConfig {
    fn default() -> Self {
        Self {
            max_header_size: ByteSize::kib(32),
            max_url_size: ByteSize::kib(8),
            max_body_size: ByteSize::gib(4),
            header_timeout: Duration::from_secs(20),
            body_timeout: Duration::from_secs(60),
            send_timeout: Duration::from_secs(60),
            idle_timeout: Duration::from_secs(75),
        }
    }
}

impl ClientConfig {
    pub fn validate(&self) -> Result<(), (&'static str, String)> {
        if !(ByteSize::kib(1)..=ByteSize::kib(512)).contains(&self.max_header_size) {
            return Err(("max_header_size", "must be from 1 KiB to 512 KiB".into()));
        }
        if !(ByteSize::b(64)..=ByteSize::kib(60)).contains(&self.max_url_size) {
            return Err(("max_url_size", "must be from 64 B to 60 KiB".into()));
        }
        let timeouts = [
            ("header_timeout", self.header_timeout),
            ("body_timeout", self.body_timeout),
            ("send_timeout", self.send_timeout),
            ("idle_timeout", self.idle_timeout),
        ];
        match timeouts.into_iter().find(|(_, timeout)| timeout.is_zero() || timeout.as_secs() > 7 * 86_400) {
            Some((key, _)) => Err((key, "must be more than zero and at most a week".into())),
            None => Ok(()),
        }
    }
}
