//! A fetch for the cache. It is a task of its own, so it outlives the client that started it.

use std::borrow::Cow;
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use bytes::Bytes;
use levee_shared::{Group, Lock, Position, Stamp};
use pingora::http::RequestHeader;
use pingora::protocols::http::date::get_cached_date;
use tokio::sync::oneshot;

use super::body::{Gathered, Gathering};
use super::entry::{Content, Entry};
use super::flights::{Flight, Outcome};
use super::key::Key;
use super::lookup::Lookup;
use super::policy::{self, JITTER, Receipt, Storable};
use super::turn::Turn;
use super::{Cache, groups};
use crate::answer::{Answer, CacheStatus, Forward, Miss};
use crate::fields;
use crate::observe::Source;
use crate::origin::{self, Caller, Purpose};
use crate::reply::{Head, Reply, compress, is_for_levee};
use crate::request::OwnedRequest;
use crate::route::{Route, Routed};
use crate::upstream::{Exchange, Failure};

/// How long other nodes' waiters can see that a response was not for sharing.
const PASS_NOTICE: Duration = Duration::from_secs(2);

pub struct Fill {
    cache: Arc<Cache>,
    route: Arc<Route>,
    request: OwnedRequest,
    path: String,
    began: Instant,
    key: Key,
    arrived: Option<Position>,
    asked: Option<Asked>,
    work: Work,
}

/// Who is waiting for a fill, and what it holds on their behalf.
pub struct Work {
    stale: Option<Arc<Entry>>,
    pub miss: Miss,
    caller: Caller,
    flight: Option<Flight>,
    lock: Option<Lock>,
    pub requester: Option<oneshot::Sender<Result<Filled, Failure>>>,
}

/// What the request that started a fill gets.
pub enum Filled {
    Answer(Answer),
    /// A whole response that is not for the cache, with its body still to be read.
    Unstored(Box<Exchange>),
    /// The body was too large to store, and the request wants only a part of it.
    AskYourself,
}

/// A request whose response has begun.
pub struct Asked {
    pub exchange: Box<Exchange>,
    /// Both from before the request was sent.
    position: Position,
    began: Instant,
    answered: Instant,
}

impl Asked {
    pub async fn send(lookup: &Lookup<'_>, head: RequestHeader, caller: &Caller) -> Result<Self, Failure> {
        let (position, began) = (lookup.cache.log.position(), Instant::now());
        Ok(Self {
            exchange: origin::ask(lookup.routed, head, caller).await?,
            position,
            began,
            answered: Instant::now(),
        })
    }

    pub fn decide(&self, lookup: &Lookup<'_>, head: &Head<'_>) -> Result<(Storable, Vec<Group>), &'static str> {
        let (delay, jitter) = (self.answered - self.began, rand::random_range(0.0..JITTER));
        let receipt = Receipt { credentials: lookup.credentials, delay, at: SystemTime::now(), jitter };
        let storable = policy::decide(head, &lookup.routed.route.config, &receipt)?;
        if head.length().is_some_and(|length| length > lookup.cache.max_object_size as u64) {
            return Err("too_large");
        }
        Ok((storable, groups::of_entry(lookup.routed, head)?))
    }
}

impl Fill {
    pub fn new(lookup: &Lookup<'_>, stale: Option<Arc<Entry>>, miss: Miss, caller: Caller) -> Box<Self> {
        let Routed { request, route, path, began } = lookup.routed;
        Box::new(Self {
            cache: lookup.cache.clone(),
            route: Arc::clone(route),
            request: OwnedRequest::new(request),
            path: path.to_string(),
            began: *began,
            key: lookup.key.clone(),
            arrived: lookup.arrived,
            asked: None,
            work: Work { stale, miss, caller, flight: None, lock: None, requester: None },
        })
    }

    /// Fetches on behalf of everybody who wants the key.
    pub fn leading(mut self: Box<Self>, flight: Flight) -> Box<Self> {
        self.work.flight = Some(flight);
        self
    }

    /// Stores a response that has already begun.
    pub fn continuing(mut self: Box<Self>, asked: Asked) -> Box<Self> {
        self.asked = Some(asked);
        self
    }

    pub fn start(self: Box<Self>) {
        tokio::spawn(self.run());
    }

    pub async fn wait(mut self: Box<Self>) -> Result<Filled, Failure> {
        let (requester, filled) = oneshot::channel();
        self.work.requester = Some(requester);
        self.start();
        filled.await.unwrap_or(Err(Failure::Broken))
    }

    async fn run(self: Box<Self>) {
        let Self { cache, route, request, path, began, key, arrived, asked, mut work } = *self;
        let headers = request.headers();
        let routed = Routed { request: request.with(&headers), route: &route, path: Cow::Borrowed(&path), began };
        let mut lookup = Lookup { key, arrived, ..Lookup::of_read(&cache, &routed) };
        if let Err(failure) = work.fetch(&mut lookup, asked).await {
            work.release(Outcome::Failed(failure));
            work.tell(Err(failure));
        }
    }
}

impl Work {
    async fn fetch(&mut self, lookup: &mut Lookup<'_>, asked: Option<Asked>) -> Result<(), Failure> {
        if self.flight.is_some() {
            match lookup.take_turn().await {
                Turn::Fetch(lock) => self.lock = lock,
                Turn::Found(entry, source) => {
                    self.tell(Ok(Filled::Answer(entry.hit(&lookup.routed.request, source, Instant::now()))));
                    self.release(Outcome::Stored { entry, key: Box::new(lookup.key.clone()), source });
                    return Ok(());
                }
            }
        }
        let (asked, validated) = match asked {
            Some(asked) => (asked, None),
            None => self.ask(lookup).await?,
        };
        let response = asked.exchange.session.resp_header().ok_or(Failure::Broken)?.clone();
        let sent = Head::of(&response);
        match validated.filter(|_| sent.status == 304) {
            Some(stale) => {
                let mut head = stale.head();
                head.update(&sent);
                self.renew(lookup, asked, head, &stale).await
            }
            None => self.receive(lookup, asked, sent).await,
        }
    }

    /// Also gives the entry whose validator was sent.
    async fn ask(&self, lookup: &Lookup<'_>) -> Result<(Asked, Option<Arc<Entry>>), Failure> {
        let mut head = origin::head(lookup.routed, Purpose::Fill, &self.caller)?;
        // Read before the check below, so that no purge falls between the old entry's position and the new one's.
        let position = lookup.cache.log.position();
        let mut validated = None;
        if let Some(stale) = self.stale.as_ref().filter(|stale| lookup.cache.is_unpurged(stale)) {
            for (validator, condition) in [("etag", "If-None-Match"), ("last-modified", "If-Modified-Since")] {
                if let Some(value) = stale.content.reply.header(validator) {
                    head.insert_header(condition, value)?;
                    validated = Some(stale.clone());
                }
            }
        }
        Ok((Asked { position, ..Asked::send(lookup, head, &self.caller).await? }, validated))
    }

    /// The origin has confirmed the stale entry's body (RFC 9111 §4.3.4).
    async fn renew(
        &mut self,
        lookup: &mut Lookup<'_>,
        asked: Asked,
        head: Head<'_>,
        stale: &Entry,
    ) -> Result<(), Failure> {
        let body = stale.content.reply.body.clone();
        let forward = Forward { status: Some(304), ..self.miss.forward() };
        let decision = asked.decide(lookup, &head);
        let Asked { exchange, position, began, answered } = asked;
        finish(exchange).await;
        match decision {
            Ok(decision) => self.keep(lookup, head, body, decision, (position, began, answered), forward).await,
            Err(reason) => {
                self.give_up(lookup, head.status, reason).await;
                let answer =
                    Answer::new(Reply::new(&head, body).into(), Source::Origin).narrowed(&lookup.routed.request);
                self.tell(Ok(Filled::Answer(answer.with_status(CacheStatus::Forward(forward)))));
            }
        }
        Ok(())
    }

    async fn receive(&mut self, lookup: &mut Lookup<'_>, asked: Asked, head: Head<'_>) -> Result<(), Failure> {
        let spoils_stand_in = head.status >= 500
            && self.stale.as_ref().is_some_and(|stale| stale.stands_in(&lookup.wants, true, Instant::now()));
        let decision = if spoils_stand_in { Err("status") } else { asked.decide(lookup, &head) };
        let Asked { exchange, position, began, answered } = asked;
        let decision = match decision {
            Ok(decision) => decision,
            Err(reason) => {
                self.give_up(lookup, head.status, reason).await;
                self.tell(Ok(Filled::Unstored(exchange)));
                return Ok(());
            }
        };
        if let Some(Gathered { body, copy }) = Gathering::new(self, lookup, &head).read(exchange).await? {
            let forward = self.miss.forward();
            self.keep(lookup, head, body, decision, (position, began, answered), forward).await;
            copy.end();
        }
        Ok(())
    }

    async fn keep(
        &mut self,
        lookup: &mut Lookup<'_>,
        head: Head<'_>,
        body: Bytes,
        (storable, groups): (Storable, Vec<Group>),
        (position, began, answered): (Position, Instant, Instant),
        forward: Forward,
    ) {
        let Storable { terms, age, vary, withheld } = storable;
        let (request, today) = (&lookup.routed.request, get_cached_date());
        let mut head = head;
        let had_age = head.header("age").is_some();
        head.remove("age");
        if head.header("date").is_none() {
            head.set("Date", today.as_bytes());
        }
        let own_lines = head.take(|name| {
            name.eq_ignore_ascii_case("set-cookie")
                || fields::is_one_of(name, &withheld) && !name.eq_ignore_ascii_case("content-length")
        });
        let hidden = head.take(is_for_levee).into();
        let compresses = lookup.routed.route.config.compress && compress::offer(&mut head, Some(body.len() as u64));
        let reply = Arc::new(Reply::new(&head, body));
        let compressed = match &self.stale {
            _ if !compresses => Vec::new(),
            Some(stale) if forward.status == Some(304) => compress::relabelled(&head, &stale.content.compressed),
            _ => compress::variants(reply.clone()).await,
        };

        lookup.cache.passes.invalidate(lookup.key.of_pass(lookup.credentials).as_bytes());
        lookup.key.select(&vary, request);
        let content = Content { reply, compressed, hidden, vary, groups, terms };
        let stamp = Stamp::new(position);
        let entry =
            Arc::new(Entry { content, stamp, received: answered, age_when_received: age, fetch_began: Some(began) });
        // Purged on its way, it still answers those who asked before the purge, but must not replace a newer entry.
        let stored = lookup.cache.is_unpurged(&entry);
        if stored {
            lookup.cache.store(&lookup.key, &entry).await;
        }
        let answer = entry.answer(request, Source::Origin, answered);
        // `Age` tells a client that the origin was not asked (RFC 9111 §5.1).
        let answer = Answer { own_lines, age: answer.age.filter(|_| had_age), ..answer };
        self.release(Outcome::Stored { entry, key: Box::new(lookup.key.clone()), source: Source::Origin });
        self.tell(Ok(Filled::Answer(answer.with_status(CacheStatus::Forward(Forward { stored, ..forward })))));
    }

    /// Sends the waiters to their own fetches. Unless the origin is merely failing, nobody queues here for a while.
    pub async fn give_up(&mut self, lookup: &Lookup<'_>, status: u16, reason: &'static str) {
        let (cache, pass) = (lookup.cache, lookup.key.of_pass(lookup.credentials));
        lookup.routed.route.figures.not_stored(reason);
        let is_lasting = status < 500 && status != 429;
        if is_lasting {
            cache.passes.insert(pass.as_bytes().into(), ());
            if self.stale.take().is_some() {
                cache.remove(&lookup.key).await;
            }
        }
        if let Some(lock) = self.lock.take().filter(|_| is_lasting) {
            let cache = cache.clone();
            tokio::spawn(async move {
                if let Some(redis) = cache.shared_tier() {
                    redis.mark(pass.as_bytes(), PASS_NOTICE).await;
                }
                lock.release().await;
            });
        }
        self.release(Outcome::Unshared { credentials: lookup.credentials, status });
    }

    fn release(&mut self, outcome: Outcome) {
        self.lock = None;
        if let Some(flight) = self.flight.take() {
            flight.land(outcome);
        }
    }

    pub fn tell(&mut self, filled: Result<Filled, Failure>) {
        // The client may be long gone.
        let _ = self.requester.take().map(|requester| requester.send(filled));
    }
}

/// Gives back the connection of a response that has no body.
async fn finish(mut exchange: Box<Exchange>) {
    if exchange.session.is_body_done() {
        exchange.finish().await;
    }
}
