//! A `[rooms.NAME]` table.

use std::fmt;
use std::path::PathBuf;
use std::time::{Duration, UNIX_EPOCH};

use serde::{Deserialize, Deserializer};
use time::OffsetDateTime;
use time::format_description::well_known::Rfc3339;

use super::page::Page;
use super::state::Mode;
use crate::app::http::client;
use crate::app::http::secret;
use crate::app::route::auth::AuthConfig;
use crate::app::route::limit::Rate;

/// The most visitors inside a room, whether or not it has `active`.
pub(super) const MAX_ACTIVE: u64 = 1_000_000;
const MAX_TICKETS_PER_ADDRESS: u32 = 10_000_000;

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct RoomConfig {
    /// Admissions, for the whole fleet.
    pub(super) rate: Rate,
    /// The most visitors inside.
    pub(super) active: Option<u64>,
    /// How long an unused pass lasts.
    #[serde(default = "default_stay", with = "humantime_serde")]
    stay: Duration,
    pub(super) opens_at: Option<OpeningTime>,
    /// The most tickets that wait for one address.
    #[serde(default = "default_tickets")]
    tickets_per_address: u32,
    /// The requests that one pass may make on one node, unless it is bound to a user.
    #[serde(default = "default_pass_rate")]
    pub(super) pass_rate: Rate,
    pub secret: Option<String>,
    /// An HTML file that replaces the built-in page.
    pub page: Option<PathBuf>,
    /// The URL of a list of rooms, one for each value of the route's `room_parameter`.
    pub source: Option<String>,
    #[serde(default)]
    pub(super) send_admin_token: bool,
    /// Like a route's `auth`, but asked only about those who are not waiting, and only to learn who they are.
    pub auth: Option<AuthConfig>,
}

/// In Unix milliseconds.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct OpeningTime(pub u64);

/// What can change while a room has a line.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Settings {
    pub rate: Rate,
    pub active: Option<u64>,
    pub stay: Duration,
    pub tickets_per_address: u32,
    /// What the room's entry in `source` says.
    pub mode: Mode,
}

fn default_stay() -> Duration {
    Duration::from_secs(600)
}

/// An office or a mobile network puts many people behind one address.
fn default_tickets() -> u32 {
    100
}

fn default_pass_rate() -> Rate {
    Rate::new(200, Duration::from_secs(20))
}

impl RoomConfig {
    pub(crate) fn validate(&self, name: &str) -> Result<(), (&'static str, String)> {
        if !is_plain_name(name) {
            return Err(("rate", "a room's name has up to 64 letters, digits, _ and -".into()));
        }
        if self.active.is_some_and(|active| !(1..=MAX_ACTIVE).contains(&active)) {
            return Err(("active", format!("must be from 1 to {MAX_ACTIVE}")));
        }
        if !(Duration::from_secs(1)..=Duration::from_secs(12 * 3600)).contains(&self.stay) {
            return Err(("stay", "must be from a second to 12 hours".into()));
        }
        if !(1..=MAX_TICKETS_PER_ADDRESS).contains(&self.tickets_per_address) {
            return Err(("tickets_per_address", format!("must be from 1 to {MAX_TICKETS_PER_ADDRESS}")));
        }
        secret::check(self.secret.as_deref()).map_err(|cause| ("secret", cause))?;
        self.source.iter().try_for_each(|url| client::parse_url(url).map(drop)).map_err(|cause| ("source", cause))?;
        if self.source.is_some() && self.opens_at.is_some() {
            return Err(("opens_at", "with `source`, each listed room has its own".into()));
        }
        if let Some(auth) = &self.auth {
            auth.validate().map_err(|cause| ("auth", cause))?;
            if auth.forward.is_none() || auth.user_header.is_none() || !auth.copy_headers.is_empty() {
                return Err(("auth", "needs `forward` and `user_header`, and takes no `copy_headers`".into()));
            }
        }
        Page::read(self.page.as_deref()).map(drop).map_err(|cause| ("page", cause))
    }

    pub(super) fn settings(&self) -> Settings {
        let Self { rate, active, stay, tickets_per_address, .. } = *self;
        Settings { rate, active, stay, tickets_per_address, mode: Mode::Open }
    }
}

/// Whether it can be part of a cookie's name and of a path.
pub(super) fn is_plain_name(name: &str) -> bool {
    (1..=64).contains(&name.len()) && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-".contains(&byte))
}

impl Settings {
    pub(super) fn stay_ms(&self) -> u64 {
        self.stay.as_millis() as u64
    }

    /// How long a new or renewed pass lasts. It is a little over `stay`, so that a pass in use needs renewing only now
    /// and then.
    pub(super) fn pass_ms(&self) -> u64 {
        self.stay_ms() + self.stay_ms() / 8
    }

    pub(super) fn seats(&self) -> u64 {
        self.active.unwrap_or(MAX_ACTIVE)
    }
}

/// A string, or TOML's own date and time.
impl<'de> Deserialize<'de> for OpeningTime {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let text = match toml::Value::deserialize(deserializer)? {
            toml::Value::String(text) => text,
            other => other.to_string(),
        };
        let time = OffsetDateTime::parse(text.trim(), &Rfc3339)
            .ok()
            .and_then(|time| std::time::SystemTime::from(time).duration_since(UNIX_EPOCH).ok());
        let wrong = || {
            serde::de::Error::custom(format!(
                "{text:?} is not a time with its zone, such as \"2027-01-01T10:00:00Z\" or \"2027-01-01T18:00:00+08:00\""
            ))
        };
        time.map(|since| Self(since.as_millis() as u64)).ok_or_else(wrong)
    }
}

/// Leaves out the secret.
impl fmt::Debug for RoomConfig {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("RoomConfig").field("rate", &self.rate).finish_non_exhaustive()
    }
}
