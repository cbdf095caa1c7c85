//! A room's store in one node's memory. It follows the rules of `visit.lua` and `tick.lua`. No I/O.
//!
//! It is the whole store of a node without Redis. While Redis is away, it stands in for this node's share of the room.

use std::collections::{BTreeSet, HashMap};
use std::time::{Instant, UNIX_EPOCH};

use super::state::State;
use super::store::{Limits, Report, Visit, Visited};

/// Beyond this many, further tickets are not counted against their address, and further users are not remembered.
const MAX_HOLDERS: usize = 250_000;
const TIDY_EVERY_MS: u64 = 10_000;

pub(super) struct LocalStore {
    state: State,
    /// The store's clock runs on from `state.now`, as it was at this moment.
    began: (u64, Instant),
    /// This store is one of so many equal parts of the room.
    parts: u64,
    /// When the bucket is full again.
    full_at: f64,
    expiries: HashMap<u64, u64>,
    /// The same passes, by expiry.
    inside: BTreeSet<(u64, u64)>,
    /// How many passes were in use before Redis went away, and when the last of them expires. Their ids are unknown.
    ghosts: (u64, u64),
    /// The places of the tickets that were exchanged, by id.
    used: HashMap<u64, u64>,
    /// The numbers of each address's tickets.
    addresses: HashMap<u64, Vec<u64>>,
    tickets: usize,
    /// Each user's id, the number if that is still a ticket's, and until when it is remembered.
    users: HashMap<u64, (u64, Option<u64>, u64)>,
    tidied_at: u64,
}

impl LocalStore {
    /// `known` is the state that Redis last gave, with its clock brought up to date.
    pub(super) fn new(known: Option<State>, limits: &Limits, has_fleet: bool) -> Self {
        let full_at = if known.is_some() { f64::MAX } else { 0.0 };
        let state = known.unwrap_or_else(|| {
            let now = UNIX_EPOCH.elapsed().unwrap_or_default().as_millis() as u64;
            State { line: now, is_provisional: has_fleet, now, nodes: 1, ..State::default() }
        });
        let (parts, (expiries, inside, used, addresses, tickets, users)) = (state.nodes.max(1), Default::default());
        let (began, ghosts) = ((state.now, Instant::now()), (state.inside / parts, state.now + limits.pass_ms));
        let mut store = Self {
            tidied_at: state.now,
            state,
            began,
            parts,
            full_at,
            expiries,
            inside,
            ghosts,
            used,
            addresses,
            tickets,
            users,
        };
        store.full_at = store.state.now as f64 + store.refill_time(&store.share(limits));
        store
    }

    fn share(&self, limits: &Limits) -> Limits {
        let parts = self.parts as f64;
        Limits {
            interval_ms: limits.interval_ms * parts,
            burst: (limits.burst / parts).max(1.0),
            seats: limits.seats.div_ceil(self.parts),
            ..*limits
        }
    }

    /// Brings the clock and all that depends on it up to date, and returns this store's share of the limits.
    fn begin(&mut self, limits: &Limits) -> Limits {
        let now = self.began.0 + self.began.1.elapsed().as_millis() as u64;
        self.state.now = now;
        while let Some(&(_, id)) = self.inside.first().filter(|(expires, _)| *expires <= now) {
            self.remove(id);
        }
        if now >= self.ghosts.1 {
            self.ghosts.0 = 0;
        }
        if now >= limits.opens_at {
            self.state.shuffled.get_or_insert(self.state.issued);
        }
        self.share(limits)
    }

    fn refill_time(&self, limits: &Limits) -> f64 {
        (self.full_at - self.state.now as f64).clamp(0.0, limits.burst * limits.interval_ms)
    }

    fn tokens(&self, limits: &Limits) -> f64 {
        limits.burst - self.refill_time(limits) / limits.interval_ms
    }

    fn count_inside(&self) -> u64 {
        self.inside.len() as u64 + self.ghosts.0
    }

    /// Returns whether the pass was inside.
    fn remove(&mut self, id: u64) -> bool {
        self.expiries.remove(&id).is_some_and(|expires| self.inside.remove(&(expires, id)))
    }

    /// Returns whether the pass was inside.
    fn seat(&mut self, id: u64, expires: u64) -> bool {
        let was_inside = self.remove(id);
        self.expiries.insert(id, expires);
        self.inside.insert((expires, id));
        was_inside
    }

    pub(super) fn visit(&mut self, visit: &Visit) -> Visited {
        let limits = self.begin(&visit.limits);
        let (line, now) = (self.state.line, self.state.now);
        match self.users.get(&visit.user) {
            Some(&(id, ..)) if self.expiries.contains_key(&id) => {
                self.seat(id, now + limits.pass_ms);
                return Visited::Admitted { id };
            }
            Some(&(id, Some(number), _)) if visit.place.is_none() && visit.expired_number != Some(number) => {
                return Visited::Ticket { id, line, number };
            }
            _ => {}
        }
        let lacking = 1.0 + visit.kept_tokens / self.parts as f64 - self.tokens(&limits);
        let is_full = self.count_inside() + visit.kept_seats / self.parts >= limits.seats;
        let wait = if lacking > 1e-6 { (lacking * limits.interval_ms).ceil() as u64 } else { is_full.into() };
        match visit.place {
            Some(_) if self.used.contains_key(&visit.id) => {
                let is_recent = self
                    .expiries
                    .get(&visit.id)
                    .is_some_and(|expires| expires + visit.just_used_ms > now + limits.pass_ms);
                return if is_recent { Visited::JustUsed } else { Visited::Used };
            }
            Some(_) if wait > 0 => return Visited::DoorClosed { for_ms: wait },
            Some(place) => {
                self.used.insert(visit.id, place);
                self.state.redeemed += self.parts;
            }
            None if wait == 0 && visit.walk_in_up_to.is_some_and(|up_to| self.state.issued <= up_to) => {}
            None => return self.issue(visit),
        }
        self.full_at = now as f64 + self.refill_time(&limits) + limits.interval_ms;
        self.state.admitted += self.parts;
        self.seat(visit.id, now + limits.pass_ms);
        self.remember_user(visit, None);
        Visited::Admitted { id: visit.id }
    }

    fn issue(&mut self, visit: &Visit) -> Visited {
        let number = self.state.issued;
        if number >= visit.max_issued {
            return Visited::Full;
        }
        let waiting =
            |numbers: &Vec<u64>| numbers.len() - numbers.partition_point(|&number| number < visit.waiting_from);
        if self.addresses.get(&visit.address).map_or(0, waiting) >= visit.tickets_per_address as usize {
            return Visited::OutOfTickets;
        }
        if self.tickets < MAX_HOLDERS {
            self.addresses.entry(visit.address).or_default().push(number);
            self.tickets += 1;
        }
        // The other nodes are issuing tickets too.
        self.state.issued += self.parts;
        self.remember_user(visit, Some(number));
        Visited::Ticket { id: visit.id, line: self.state.line, number }
    }

    fn remember_user(&mut self, visit: &Visit, number: Option<u64>) {
        if visit.user != 0 && (self.users.len() < MAX_HOLDERS || self.users.contains_key(&visit.user)) {
            let lifetime = if number.is_some() { visit.holder_ms } else { visit.admitted_ms };
            self.users.insert(visit.user, (visit.id, number, self.state.now + lifetime));
        }
    }

    pub(super) fn tick(&mut self, report: &Report<'_>) -> State {
        self.state.issued = self.state.issued.max(report.issued);
        if let Some(known) = report.known {
            (self.state.pace, self.state.controls) = (known.pace, known.controls);
        }
        let limits = self.begin(&report.limits);
        // After a rise of the rate, the bucket must not take as long to fill as it would have at the old one.
        self.full_at = self.state.now as f64 + self.refill_time(&limits);
        if report.is_blocked {
            self.state.blocked_at = self.state.now;
        }
        for &(id, expires) in report.renewed {
            self.ghosts.0 = self.ghosts.0.saturating_sub((!self.seat(id, expires)).into());
        }
        for &id in report.ended {
            self.ghosts.0 = self.ghosts.0.saturating_sub((!self.remove(id)).into());
        }
        if self.state.now >= self.tidied_at + TIDY_EVERY_MS {
            self.tidy();
        }
        State { inside: self.count_inside() * self.parts, tokens: self.tokens(&limits), ..self.state.clone() }
    }

    fn tidy(&mut self) {
        let State { now, pace, shuffled, .. } = self.state;
        self.tidied_at = now;
        self.used.retain(|_, place| *place >= pace.floor);
        self.users.retain(|_, (.., until)| *until > now);
        if shuffled.is_some_and(|shuffled| pace.called() >= shuffled) {
            self.addresses.retain(|_, numbers| {
                numbers.retain(|&number| number >= pace.called());
                !numbers.is_empty()
            });
            self.tickets = self.addresses.values().map(Vec::len).sum();
        }
    }
}
