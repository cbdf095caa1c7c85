//! Keeps a node's view of one room up to date, moves its cursor, and chooses between Redis and the node's own store.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use arc_swap::{ArcSwap, ArcSwapOption};
use levee_shared::{Redis, supervise};
use parking_lot::Mutex;
use tokio::time::sleep;

use super::config::Settings;
use super::fleet_store::FleetStore;
use super::local_store::LocalStore;
use super::pace::Conditions;
use super::state::{Change, State};
use super::store::{Limits, Report, Visit, Visited};
use super::view::View;
use crate::app::route::expiry_table::{ExpiryTable, nanos};

const TICK: Duration = Duration::from_millis(250);
/// The most renewed passes, and ended ones, that one tick reports.
const MAX_NEWS: usize = 10_000;
/// A node that was cut off must not move the cursor of a fleet that has gone on without it.
const LEAD_AFTER_ABSENCE_MS: u64 = 1_000;

pub(super) struct Ticker {
    pub view: ArcSwapOption<View>,
    pub settings: ArcSwap<Settings>,
    /// One more than the highest number that this node has seen on a ticket of the present line.
    pub issued: AtomicU64,
    identity: String,
    opens_at: Option<u64>,
    shuffle_key: [u8; 32],
    fleet: Option<FleetStore>,
    /// Made when it is first needed, and dropped when Redis is back.
    local: Mutex<Option<LocalStore>>,
    news: Mutex<News>,
    is_blocked: AtomicBool,
    /// Until then, by the store's clock, exchanging a ticket would only find the door closed.
    closed_until: AtomicU64,
    /// Ended passes, and addresses that are out of tickets.
    refused: Arc<ExpiryTable>,
    /// Held during a tick. It has the reason for which the last one could not use Redis.
    ticking: tokio::sync::Mutex<Option<String>>,
}

/// What has happened on this node since the last tick.
#[derive(Default)]
struct News {
    renewed: HashMap<u64, u64>,
    ended: HashSet<u64>,
    changes: Vec<Change>,
}

impl Ticker {
    pub(super) fn new(
        identity: &str,
        opens_at: Option<u64>,
        shuffle_key: [u8; 32],
        settings: Settings,
        redis: Option<&Redis>,
        refused: Arc<ExpiryTable>,
    ) -> Self {
        let (view, issued, local, news, is_blocked, closed_until, ticking) = Default::default();
        let (settings, fleet) = (ArcSwap::from_pointee(settings), redis.map(|redis| FleetStore::new(redis, identity)));
        Self {
            identity: identity.into(),
            view,
            settings,
            issued,
            opens_at,
            shuffle_key,
            fleet,
            local,
            news,
            is_blocked,
            closed_until,
            refused,
            ticking,
        }
    }

    pub(super) async fn run(self: Arc<Self>) {
        let tick_for_ever = || async {
            loop {
                self.tick(|| true).await;
                sleep(TICK).await;
            }
        };
        supervise("waiting room", tick_for_ever).await;
    }

    pub(super) async fn first_view(&self) -> Arc<View> {
        loop {
            if let Some(view) = self.view.load_full() {
                return view;
            }
            self.tick(|| self.view.load().is_none()).await;
        }
    }

    pub(super) async fn tick_and_spread(&self) -> Result<(), String> {
        if let Some(cause) = self.tick(|| true).await {
            return Err(cause);
        }
        if self.fleet.is_some() {
            sleep(2 * TICK).await;
        }
        Ok(())
    }

    /// Does nothing unless it `is_needed` still once it is this caller's turn. Returns why Redis could not be used.
    async fn tick(&self, is_needed: impl FnOnce() -> bool) -> Option<String> {
        let mut failure = self.ticking.lock().await;
        if !is_needed() {
            return failure.clone();
        }
        let (known, configured, news) =
            (self.view.load_full(), **self.settings.load(), std::mem::take(&mut *self.news.lock()));
        let view_of = |state, failure: &Option<String>| {
            View::new(state, &configured, self.opens_at, &self.shuffle_key, failure.is_none())
        };
        let report = Report {
            limits: known
                .as_ref()
                .map_or_else(|| Limits::new(&configured, self.opens_at), |it| Limits::new(&it.settings, it.opens_at)),
            known: known.as_ref().map(|view| &view.state),
            issued: self.issued.swap(0, Relaxed),
            lead_ms: LEAD_AFTER_ABSENCE_MS,
            is_blocked: self.is_blocked.swap(false, Relaxed),
            renewed: &Vec::from_iter(news.renewed.into_iter().filter(|(id, _)| !news.ended.contains(id))),
            ended: &Vec::from_iter(news.ended.iter().copied()),
        };
        let mut state = self.exchange(&report, &mut failure).await;
        let (stored_pace, stored_controls) = (state.pace, state.controls);
        news.changes.iter().for_each(|&change| state.controls.apply(change, configured.rate, state.now));
        let mut view = view_of(state, &failure);
        view.state.pace = stored_pace.advance(&conditions(&view));
        if view.state.controls != stored_controls || !(stored_pace.is_at_rest() && view.state.pace.is_at_rest()) {
            let (limits, known) = (Limits::new(&view.settings, view.opens_at), Some(&view.state));
            let report = Report { limits, known, issued: 0, lead_ms: 0, is_blocked: false, renewed: &[], ended: &[] };
            let state = self.exchange(&report, &mut failure).await;
            view = view_of(state, &failure);
        }
        if known.is_some_and(|known| known.settings.rate != view.settings.rate) {
            self.closed_until.store(0, Relaxed);
        }
        self.view.store(Some(Arc::new(view)));
        failure.clone()
    }

    async fn exchange(&self, report: &Report<'_>, failure: &mut Option<String>) -> State {
        if let Some(fleet) = &self.fleet {
            match fleet.tick(report).await {
                Ok((state, ended)) => {
                    ended.into_iter().for_each(|id| self.refuse_pass(id));
                    (*self.local.lock(), *failure) = (None, None);
                    return state;
                }
                Err(error) if failure.replace(error.to_string()).is_none() => {
                    tracing::warn!(
                        room = self.identity,
                        "admitting only this node's share until Redis is back: {error}"
                    );
                }
                Err(_) => {}
            }
        }
        self.with_local(&report.limits, |store| store.tick(report))
    }

    fn with_local<T>(&self, limits: &Limits, action: impl FnOnce(&mut LocalStore) -> T) -> T {
        let known =
            || self.view.load().as_ref().map(|view| State { now: view.clock(Instant::now()), ..view.state.clone() });
        action(self.local.lock().get_or_insert_with(|| LocalStore::new(known(), limits, self.fleet.is_some())))
    }

    pub(super) async fn visit(&self, visit: &Visit, view: &View) -> Visited {
        let clock = view.clock(Instant::now());
        let is_closed = clock < self.closed_until.load(Relaxed) || view.state.inside >= view.settings.seats();
        // A user who is inside already needs neither a token nor a seat.
        let visited = if visit.place.is_some() && visit.user == 0 && is_closed {
            Visited::DoorClosed { for_ms: 0 }
        } else {
            self.ask_store(visit, view).await
        };
        match visited {
            Visited::DoorClosed { for_ms } => {
                self.is_blocked.store(true, Relaxed);
                self.closed_until.fetch_max(clock + for_ms, Relaxed);
            }
            Visited::Ticket { line, number, .. } if line == view.state.line => {
                self.issued.fetch_max(number + 1, Relaxed);
            }
            _ => {}
        }
        visited
    }

    async fn ask_store(&self, visit: &Visit, view: &View) -> Visited {
        if let Some(fleet) = self.fleet.as_ref().filter(|_| view.is_whole) {
            let mut answer = fleet.visit(visit).await;
            if matches!(answer, Ok(None)) {
                let asked = view.clock(Instant::now());
                self.tick(|| self.view.load().as_ref().is_none_or(|newest| newest.state.now <= asked)).await;
                answer = fleet.visit(visit).await;
            }
            if let Ok(Some(visited)) = answer {
                return visited;
            }
        }
        self.with_local(&visit.limits, |store| store.visit(visit))
    }

    pub(super) fn renew(&self, id: u64, expires: u64) {
        let renewed = &mut self.news.lock().renewed;
        if renewed.len() < MAX_NEWS {
            renewed.insert(id, expires);
        }
    }

    pub(super) fn end(&self, id: u64) {
        self.refuse_pass(id);
        let ended = &mut self.news.lock().ended;
        ended.extend((ended.len() < MAX_NEWS).then_some(id));
    }

    pub(super) fn queue(&self, change: Change) {
        let changes = &mut self.news.lock().changes;
        changes.retain(|earlier| std::mem::discriminant(earlier) != std::mem::discriminant(&change));
        changes.push(change);
    }

    fn refuse_pass(&self, id: u64) {
        self.refuse(id, Instant::now(), Duration::from_millis(self.settings.load().pass_ms()) + 4 * TICK);
    }

    /// `subject` is a pass's id or a hidden address. Both are random, so they can share a table.
    pub(super) fn refuse(&self, subject: u64, now: Instant, time: Duration) {
        self.refused.update(self.refused.key(subject), now, |_| (Some(nanos(time)), ()));
    }

    pub(super) fn is_refused(&self, subject: u64, now: Instant) -> bool {
        self.refused.update(self.refused.key(subject), now, |left| (None, left > 0))
    }
}

fn conditions(view: &View) -> Conditions {
    let State { now, issued, redeemed, tokens, inside, .. } = view.state;
    let (rate, seats, stay_ms) = (view.settings.rate.each_second(), view.settings.seats(), view.settings.stay_ms());
    Conditions {
        now,
        is_calling: view.is_admitting(),
        issued,
        redeemed,
        rate,
        tokens,
        seats,
        inside,
        is_blocked: view.is_blocked(),
        stay_ms,
    }
}
