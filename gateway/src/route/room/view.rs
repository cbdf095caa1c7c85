//! One node's copy of a room's state, at most a tick old, and what follows from it. No I/O.

use std::time::Instant;

use serde::Serialize;

use super::config::Settings;
use super::notice::{Notice, Situation};
use super::shuffle::Shuffle;
use super::state::{Mode, State};
use crate::app::route::limit::Rate;

/// The longest time between two polls, in seconds: in line, and before the opening, which an operator may bring forward.
const MAX_RETRY: u64 = 20;
const MAX_RETRY_BEFORE_OPENING: u64 = 5;
/// A little longer than a blocked visitor takes to poll again.
const BLOCKED_FOR_MS: u64 = 1_200;

pub(super) struct View {
    pub state: State,
    /// With the operator's changes applied.
    pub settings: Settings,
    pub mode: Mode,
    /// `None` once an operator has opened the room.
    pub opens_at: Option<u64>,
    /// Whether it came from Redis, or else whether the node has none.
    pub is_whole: bool,
    shuffle: Option<Shuffle>,
    read_at: Instant,
}

/// For the admin API and the dashboard.
#[derive(Serialize)]
pub(crate) struct RoomStatus {
    pub name: String,
    /// `not_open`, or a [`Mode`].
    pub state: &'static str,
    pub rate: Rate,
    pub active: Option<u64>,
    /// The tickets that have not been called, abandoned ones too.
    pub waiting: u64,
    pub inside: u64,
    pub admitted: u64,
    /// For somebody who comes now. `None` while the line stands still.
    pub wait_seconds: Option<u64>,
    /// False while this node cannot reach Redis, and so admits only its share.
    #[serde(rename = "whole_fleet")]
    pub is_whole: bool,
}

impl View {
    pub(super) fn new(
        state: State,
        configured: &Settings,
        opens_at: Option<u64>,
        key: &[u8; 32],
        is_whole: bool,
    ) -> Self {
        let controls = &state.controls;
        Self {
            settings: Settings { rate: controls.rate(configured.rate), ..*configured },
            mode: if controls.mode == Mode::Open { configured.mode } else { controls.mode },
            opens_at: opens_at.filter(|_| !controls.is_opened),
            shuffle: state.shuffled.map(|count| Shuffle::new(key, state.line, count)),
            read_at: Instant::now(),
            is_whole,
            state,
        }
    }

    /// The store's clock, so that the nodes' own need not agree.
    pub(super) fn clock(&self, now: Instant) -> u64 {
        self.state.now + now.saturating_duration_since(self.read_at).as_millis() as u64
    }

    /// A ticket's place in line. `None` before the opening.
    pub(super) fn place(&self, number: u64) -> Option<u64> {
        Some(self.shuffle.as_ref()?.place(number))
    }

    pub(super) fn is_admitting(&self) -> bool {
        self.mode == Mode::Open && self.shuffle.is_some()
    }

    pub(super) fn is_blocked(&self) -> bool {
        self.state.now < self.state.blocked_at + BLOCKED_FOR_MS
    }

    /// What the holder of this place is told.
    pub(super) fn notice(&self, place: Option<u64>, clock: u64) -> Notice {
        let pace = &self.state.pace;
        let position = place.map(|place| place.saturating_sub(pace.called()) + 1);
        let least_time = |position| pace.least_time_for(position, self.settings.rate.each_second());
        let retry_seconds =
            position.map_or(MAX_RETRY_BEFORE_OPENING, |it| (least_time(it) / 2.0) as u64).clamp(1, MAX_RETRY);
        let notice = |situation| Notice { situation, position, wait_seconds: None, retry_seconds };
        match (self.mode, position) {
            (Mode::Closed, _) => Notice { position: None, ..notice(Situation::Closed) },
            (Mode::SoldOut, _) => Notice { position: None, ..notice(Situation::SoldOut) },
            (_, None) => {
                let seconds = self.opens_at.unwrap_or(0).saturating_sub(clock).div_ceil(1000).max(1);
                Notice {
                    wait_seconds: Some(seconds),
                    retry_seconds: seconds.min(retry_seconds),
                    ..notice(Situation::NotOpen)
                }
            }
            (Mode::Paused, _) => notice(Situation::Paused),
            (Mode::Open, Some(position)) => {
                Notice { wait_seconds: Some(self.seconds_for(position).max(1)), ..notice(Situation::Waiting) }
            }
        }
    }

    fn seconds_for(&self, places: u64) -> u64 {
        let speed =
            Some(self.state.pace.speed).filter(|&speed| speed > 0.0).unwrap_or(self.settings.rate.each_second());
        (places as f64 / speed).ceil() as u64
    }

    pub(super) fn status(&self, name: &str) -> RoomStatus {
        let waiting = self.state.issued.saturating_sub(self.state.pace.called());
        let state = match self.mode {
            Mode::Open if self.shuffle.is_none() => "not_open",
            Mode::Open => "open",
            Mode::Paused => "paused",
            Mode::Closed => "closed",
            Mode::SoldOut => "sold_out",
        };
        let until_open =
            self.opens_at.filter(|_| self.shuffle.is_none()).map_or(0, |at| at.saturating_sub(self.state.now) / 1000);
        RoomStatus {
            name: name.into(),
            state,
            rate: self.settings.rate,
            active: self.settings.active,
            waiting,
            inside: self.state.inside,
            admitted: self.state.admitted,
            wait_seconds: (self.mode == Mode::Open).then(|| until_open + self.seconds_for(waiting)),
            is_whole: self.is_whole,
        }
    }
}
