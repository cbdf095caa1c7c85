//! The two requests that a room makes of its store. Redis gets them as JSON, with ids as text.

use std::time::Instant;

use serde::{Serialize, Serializer};

use super::state::State;
use super::view::View;

/// The most tickets that wait in one room.
const MAX_WAITING: u64 = 5_000_000;
/// For how long a ticket is good after the opening, or after it was issued if that is later.
pub(super) const TICKET_MS: u64 = 24 * HOUR_MS;
const HOUR_MS: u64 = 3_600_000;
/// A ticket that comes again within this time of being exchanged is not given a new one.
pub(super) const JUST_USED_MS: u64 = 3_000;

/// The room's limits, which come with every request.
#[derive(Clone, Copy, Serialize)]
pub(super) struct Limits {
    /// 0 if it is open from the start.
    pub opens_at: u64,
    /// The time that one token takes to refill, and the tokens in a full bucket.
    pub interval_ms: f64,
    pub burst: f64,
    pub seats: u64,
    pub pass_ms: u64,
}

/// A visitor who asks to be admitted.
#[derive(Serialize)]
pub(super) struct Visit {
    #[serde(flatten)]
    pub limits: Limits,
    /// The id of the ticket to exchange. For a newcomer, the id that their ticket or pass will get.
    #[serde(serialize_with = "as_text")]
    pub id: u64,
    /// The place of the ticket to exchange. `None` for a newcomer.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub place: Option<u64>,
    /// 0 if there is none.
    #[serde(serialize_with = "as_text")]
    pub user: u64,
    #[serde(skip)]
    pub address: u64,
    /// A newcomer walks in without a ticket if no more than this many have been issued. `None` if nobody may.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub walk_in_up_to: Option<u64>,
    /// How many tokens and seats a newcomer has to leave for those who have been called.
    pub kept_tokens: f64,
    pub kept_seats: u64,
    pub tickets_per_address: u32,
    /// An address's tickets below this number are no longer waiting.
    pub waiting_from: u64,
    pub max_issued: u64,
    /// For how long it is remembered whose a ticket is, and whose a pass.
    pub holder_ms: u64,
    pub admitted_ms: u64,
    /// The user's ticket with this number has expired, and is to be replaced.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub expired_number: Option<u64>,
    pub just_used_ms: u64,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Visited {
    Admitted {
        id: u64,
    },
    Ticket {
        id: u64,
        line: u64,
        number: u64,
    },
    /// There is no token or no seat.
    DoorClosed {
        for_ms: u64,
    },
    Used,
    JustUsed,
    OutOfTickets,
    Full,
}

/// What a node tells the store at a tick. It includes all that the store needs if it has lost its data.
#[derive(Serialize)]
pub(super) struct Report<'a> {
    #[serde(flatten)]
    pub limits: Limits,
    /// `None` on a node that has just started.
    #[serde(skip)]
    pub known: Option<&'a State>,
    /// One more than the highest number that this node has seen on a ticket.
    pub issued: u64,
    /// By how much the node's pace must be later than the stored one to replace it.
    pub lead_ms: u64,
    pub is_blocked: bool,
    /// Passes with their new expiry, and passes that have ended.
    #[serde(skip)]
    pub renewed: &'a [(u64, u64)],
    #[serde(skip)]
    pub ended: &'a [u64],
}

fn as_text<S: Serializer>(id: &u64, out: S) -> Result<S::Ok, S::Error> {
    out.collect_str(id)
}

impl Limits {
    pub(super) fn new(settings: &super::config::Settings, opens_at: Option<u64>) -> Self {
        let (interval_ms, burst) = (1000.0 / settings.rate.each_second(), settings.rate.count().into());
        Self {
            opens_at: opens_at.unwrap_or(0),
            interval_ms,
            burst,
            seats: settings.seats(),
            pass_ms: settings.pass_ms(),
        }
    }
}

impl Visit {
    pub(super) fn arriving(address: u64, user: u64, view: &View) -> Self {
        let (state, limits) = (&view.state, Limits::new(&view.settings, view.opens_at));
        let (called, expected) = (state.pace.called(), state.pace.expected.round());
        let until_open = limits.opens_at.saturating_sub(view.clock(Instant::now()));
        Self {
            id: rand::random(),
            place: None,
            walk_in_up_to: (view.is_admitting() && !view.is_blocked()).then_some(called),
            kept_tokens: expected.min((limits.burst / 2.0).ceil()),
            kept_seats: expected as u64,
            tickets_per_address: view.settings.tickets_per_address,
            // A shuffled ticket may have any place among the shuffled ones.
            waiting_from: if state.shuffled.is_some_and(|shuffled| called >= shuffled) { called } else { 0 },
            max_issued: called + MAX_WAITING,
            holder_ms: until_open + TICKET_MS,
            admitted_ms: HOUR_MS + limits.pass_ms,
            expired_number: None,
            just_used_ms: JUST_USED_MS,
            limits,
            user,
            address,
        }
    }

    pub(super) fn redeeming(id: u64, place: u64, user: u64, view: &View) -> Self {
        Self { id, place: Some(place), kept_tokens: 0.0, kept_seats: 0, ..Self::arriving(0, user, view) }
    }
}

impl Visited {
    pub(super) fn is_admitted(&self) -> bool {
        matches!(self, Self::Admitted { .. })
    }
}
