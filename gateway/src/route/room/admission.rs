//! Decides who enters one room, and issues its tickets and passes.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use levee_shared::Redis;
use tokio_util::task::AbortOnDropHandle;

use super::config::Settings;
use super::notice::Notice;
use super::state::{Change, Mode};
use super::store::{TICKET_MS, Visit, Visited};
use super::ticker::Ticker;
use super::token::{Kind, Signer, Token};
use super::view::RoomStatus;
use super::view::View;
use crate::app::http::Request;
use crate::app::route::expiry_table::ExpiryTable;
use crate::app::route::limit::network;

/// For this long a new line may still be replaced by an older one, which another node remembers from before a flush.
const NEW_LINE_MS: u64 = 2_000;
/// For this long an address that is out of tickets is told so without asking the store.
const REFUSAL_MEMORY: Duration = Duration::from_secs(1);

pub(crate) struct Room {
    pub name: String,
    /// In Unix milliseconds.
    pub(super) opens_at: Option<u64>,
    signer: Signer,
    ticker: Arc<Ticker>,
    _ticking: AbortOnDropHandle<()>,
}

/// What a request's cookie entitles it to.
pub(crate) enum Standing {
    Inside(Token),
    /// Its ticket's turn has come.
    Called(Token),
    /// It gets this answer, and nothing changes.
    Told(Notice),
    Newcomer,
}

/// A request that may go on.
pub(crate) struct Admitted {
    pub pass: Token,
    /// The `Set-Cookie` value, if the pass is new or renewed.
    pub cookie: Option<String>,
}

impl Room {
    pub(super) fn start(
        name: String,
        opens_at: Option<u64>,
        secret: &str,
        settings: Settings,
        redis: Option<&Redis>,
        refused: Arc<ExpiryTable>,
    ) -> Self {
        // Another opening is another event, with a line and passes of its own.
        let identity = format!("{name}:{}", opens_at.unwrap_or(0));
        let signer = Signer::new(secret, &name, &identity);
        let ticker = Arc::new(Ticker::new(&identity, opens_at, signer.shuffle_key(), settings, redis, refused));
        let ticking = AbortOnDropHandle::new(tokio::spawn(ticker.clone().run()));
        Self { name, opens_at, signer, ticker, _ticking: ticking }
    }

    /// Needs no I/O. The token's user has yet to be checked.
    fn standing(&self, request: &Request<'_>, view: &View, now: Instant) -> Standing {
        let clock = view.clock(now);
        let token = self.signer.read(request).filter(|token| token.expires > clock);
        match token {
            Some(pass @ Token { kind: Kind::Pass, .. }) if !self.ticker.is_refused(pass.id, now) => {
                Standing::Inside(pass)
            }
            _ if matches!(view.mode, Mode::Closed | Mode::SoldOut) => Standing::Told(view.notice(None, clock)),
            Some(ticket @ Token { kind: Kind::Ticket, .. }) => self.standing_of_ticket(ticket, view, clock),
            _ => Standing::Newcomer,
        }
    }

    fn standing_of_ticket(&self, ticket: Token, view: &View, clock: u64) -> Standing {
        let state = &view.state;
        if ticket.line != state.line && state.is_provisional {
            // Redis issued this ticket before it went away, so it is ahead of all those that this node has issued since.
            return if view.is_admitting() {
                Standing::Called(ticket)
            } else {
                Standing::Told(view.notice(None, clock))
            };
        }
        if ticket.line != state.line {
            let may_return = ticket.line < state.line && clock < state.line + NEW_LINE_MS;
            return if may_return { Standing::Told(Notice::next_up()) } else { Standing::Newcomer };
        }
        if ticket.number >= state.issued {
            self.ticker.issued.fetch_max(ticket.number + 1, Relaxed);
        }
        match view.place(ticket.number) {
            Some(place) if place < state.pace.floor => Standing::Newcomer,
            Some(place) if view.mode == Mode::Open && place < state.pace.called() => Standing::Called(ticket),
            place => Standing::Told(view.notice(place, clock)),
        }
    }

    /// `None` until this node has a view of the room.
    pub(crate) fn look(&self, request: &Request<'_>, now: Instant) -> Option<Standing> {
        Some(self.standing(request, self.ticker.view.load().as_ref()?, now))
    }

    /// Whether a pass is good as it is, for a request that `user` has made.
    pub(crate) fn accepts(&self, pass: &Token, user: Option<&[u8]>, now: Instant) -> bool {
        let is_recent = |view: &Arc<View>| pass.expires > view.clock(now) + view.settings.stay_ms();
        pass.user == self.signer.hide(user) && self.ticker.view.load().as_ref().is_some_and(is_recent)
    }

    /// Lets the request in, or says what it is told, with the `Set-Cookie` value of a new ticket.
    pub(crate) async fn enter(
        &self,
        request: &Request<'_>,
        user: Option<&[u8]>,
    ) -> Result<Admitted, (Notice, Option<String>)> {
        let (view, now, user_hash) = (self.ticker.first_view().await, Instant::now(), self.signer.hide(user));
        match self.standing(request, &view, now) {
            Standing::Inside(pass) if self.accepts(&pass, user, now) => return Ok(Admitted { pass, cookie: None }),
            Standing::Inside(pass) if pass.user == user_hash => {
                let renewed = self.admit(pass.id, user_hash, request, &view);
                self.ticker.renew(pass.id, renewed.pass.expires);
                return Ok(renewed);
            }
            Standing::Called(ticket) if ticket.user == user_hash => match self.redeem(&ticket, &view).await {
                Visited::Admitted { id } => return Ok(self.admit(id, user_hash, request, &view)),
                Visited::DoorClosed { .. } => return Err((Notice::next_up(), None)),
                // Perhaps by another tab of the same browser, whose pass a new ticket would overwrite.
                Visited::JustUsed => return Err((view.notice(Some(view.state.issued), view.clock(now)), None)),
                _ => {}
            },
            Standing::Told(notice) => return Err((notice, None)),
            _ if matches!(view.mode, Mode::Closed | Mode::SoldOut) => return Err((view.notice(None, 0), None)),
            _ => {}
        }
        self.arrive(request, user_hash, &view).await
    }

    async fn redeem(&self, ticket: &Token, view: &View) -> Visited {
        let place = view.place(ticket.number).unwrap_or(ticket.number);
        self.ticker.visit(&Visit::redeeming(ticket.id, place, ticket.user, view), view).await
    }

    /// For a visitor without a good ticket or pass.
    async fn arrive(
        &self,
        request: &Request<'_>,
        user: u64,
        view: &View,
    ) -> Result<Admitted, (Notice, Option<String>)> {
        let (address, now) = (self.signer.hide(Some(&network(request.client).to_be_bytes())), Instant::now());
        if user == 0 && self.ticker.is_refused(address, now) {
            return Err((Notice::OUT_OF_TICKETS, None));
        }
        let mut visit = Visit::arriving(address, user, view);
        let mut visited = self.ticker.visit(&visit, view).await;
        // A user has one ticket, wherever they come from. The store cannot tell whether its turn has come or gone.
        if let Visited::Ticket { id, line, number } = visited {
            match self.standing_of_ticket(Token::ticket(id, line, number, user, u64::MAX), view, view.clock(now)) {
                Standing::Called(ticket) => {
                    visited = Some(self.redeem(&ticket, view).await).filter(Visited::is_admitted).unwrap_or(visited)
                }
                Standing::Newcomer if line == view.state.line => {
                    visit.expired_number = Some(number);
                    visited = self.ticker.visit(&visit, view).await;
                }
                _ => {}
            }
        }
        match visited {
            Visited::Admitted { id } => Ok(self.admit(id, user, request, view)),
            Visited::Ticket { id, line, number } => {
                let clock = view.clock(now);
                let expires = clock.max(self.opens_at.unwrap_or(0)) + TICKET_MS;
                let cookie = self.signer.cookie(&Token::ticket(id, line, number, user, expires), request, clock);
                Err((view.notice(view.place(number), clock), Some(cookie)))
            }
            Visited::OutOfTickets => {
                self.ticker.refuse(address, now, REFUSAL_MEMORY);
                Err((Notice::OUT_OF_TICKETS, None))
            }
            _ => Err((Notice::FULL, None)),
        }
    }

    fn admit(&self, id: u64, user: u64, request: &Request<'_>, view: &View) -> Admitted {
        let clock = view.clock(Instant::now());
        let pass = Token::pass(id, user, clock + view.settings.pass_ms());
        Admitted { cookie: Some(self.signer.cookie(&pass, request, clock)), pass }
    }

    /// Frees the pass's seat, and makes every node refuse it. Returns the `Set-Cookie` value that removes it.
    pub(crate) fn end(&self, pass: &Token) -> String {
        self.ticker.end(pass.id);
        self.signer.removal()
    }

    pub(super) fn configure(&self, settings: Settings) {
        self.ticker.settings.store(Arc::new(settings));
    }

    /// Takes effect at the next tick.
    pub(crate) fn change_soon(&self, change: Change) {
        self.ticker.queue(change);
    }

    /// Returns once every node has had time to see the change. The error says why only this node has it.
    pub(crate) async fn change(&self, change: Change) -> Result<(), String> {
        self.ticker.queue(change);
        self.ticker.tick_and_spread().await
    }

    pub(crate) fn status(&self) -> Option<RoomStatus> {
        Some(self.ticker.view.load().as_ref()?.status(&self.name))
    }
}
