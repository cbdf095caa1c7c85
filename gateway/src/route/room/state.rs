//! What the nodes share about one room. All times are Unix milliseconds, by the store's clock.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::pace::Pace;
use crate::app::route::limit::Rate;

#[derive(Clone, Debug, Default, Deserialize)]
pub(super) struct State {
    /// Identifies this run of the counter, by when it began. It changes only if every node and Redis have forgotten it.
    pub line: u64,
    /// A node that could not reach Redis has begun this line by itself, so it must not replace the fleet's.
    #[serde(skip)]
    pub is_provisional: bool,
    /// The next ticket's number.
    pub issued: u64,
    /// How many tickets were issued before the opening. `None` until then.
    pub shuffled: Option<u64>,
    /// All admissions, and those of them that had a ticket.
    pub admitted: u64,
    pub redeemed: u64,
    pub inside: u64,
    /// The admissions that the rate allows right now.
    pub tokens: f64,
    /// When a ticket that had been called last found no token or no seat.
    pub blocked_at: u64,
    pub nodes: u64,
    pub now: u64,
    pub pace: Pace,
    pub controls: Controls,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Mode {
    #[default]
    Open,
    /// Tickets are issued, and nobody is admitted.
    Paused,
    /// Neither happens. Tickets keep their places, and passes go on working.
    Closed,
    #[serde(alias = "sold-out")]
    SoldOut,
}

/// What an operator or the origin has changed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(default)]
pub(super) struct Controls {
    /// The higher one wins where two copies differ.
    pub version: u64,
    pub mode: Mode,
    /// It was opened before its `opens_at`.
    pub is_opened: bool,
    /// The configured rate, and what replaces it. It lapses when the configured one changes.
    pub rate: Option<(Rate, Rate)>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Change {
    Mode(Mode),
    /// Also if `opens_at` is still ahead.
    OpenNow,
    Rate(Rate),
}

/// For the log.
impl fmt::Display for Change {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(match self {
            Self::Mode(Mode::Open) => "resume",
            Self::Mode(Mode::Paused) => "pause",
            Self::Mode(Mode::Closed) => "close",
            Self::Mode(Mode::SoldOut) => "close as sold out",
            Self::OpenNow => "open now",
            Self::Rate(rate) => return write!(formatter, "admit {}", String::from(*rate)),
        })
    }
}

impl Controls {
    pub(super) fn apply(&mut self, change: Change, configured: Rate, now: u64) {
        let before = *self;
        match change {
            Change::Mode(mode) => self.mode = mode,
            Change::OpenNow => (self.mode, self.is_opened) = (Mode::Open, true),
            Change::Rate(rate) => self.rate = Some((configured, rate)),
        }
        if *self != before {
            self.version = now.max(self.version + 1);
        }
    }

    pub(super) fn rate(&self, configured: Rate) -> Rate {
        self.rate.filter(|(replaced, _)| *replaced == configured).map_or(configured, |(_, rate)| rate)
    }
}
