//! What a visitor who may not enter is told.

use serde::Serialize;

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Situation {
    Waiting,
    NotOpen,
    Paused,
    OutOfTickets,
    /// The line has reached its greatest length.
    Full,
    Closed,
    SoldOut,
}

/// This is also the JSON that an app gets.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub(crate) struct Notice {
    #[serde(rename = "state")]
    pub(super) situation: Situation,
    /// 1 is next.
    pub(super) position: Option<u64>,
    /// Until the opening, or else an estimate of the time until its turn.
    pub(super) wait_seconds: Option<u64>,
    #[serde(skip)]
    pub(super) retry_seconds: u64,
}

impl Notice {
    pub(super) const OUT_OF_TICKETS: Self =
        Self { situation: Situation::OutOfTickets, position: None, wait_seconds: None, retry_seconds: 10 };
    pub(super) const FULL: Self = Self { situation: Situation::Full, ..Self::OUT_OF_TICKETS };

    /// For a ticket that has been called, and waits only for a token or a seat.
    pub(super) fn next_up() -> Self {
        Self { situation: Situation::Waiting, position: Some(1), wait_seconds: Some(1), retry_seconds: 1 }
    }

    pub(super) fn status(&self) -> u16 {
        if matches!(self.situation, Situation::Closed | Situation::SoldOut) { 403 } else { 429 }
    }
}
