//! The loop that keeps this node's certificate equal to the fleet's, and orders a new one when it is due.

use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use anyhow::anyhow;
use arc_swap::ArcSwapOption;
use levee_shared::Lock;
use redis::RedisResult;
use serde::{Deserialize, Serialize};
use tokio::sync::Notify;
use tokio::time::timeout;

use super::authority::Authority;
use super::config::AcmeConfig;
use super::issued::Issued;
use super::renewal::{self, USUAL_INTERVAL};
use super::storage::{CERTIFICATE, Storage};
use crate::app::cache::SecretStore;
use crate::app::downstream::tls::Certificates;
use crate::app::observe::AcmeStatus;
use crate::app::proxy::Node;

const INTERVAL: Duration = Duration::from_secs(1);
const ORDER_TIMEOUT: Duration = Duration::from_secs(300);
/// The pause after a failed order grows fourfold from the first to the second. That keeps within the five failures an
/// hour that Let's Encrypt allows.
const PAUSES: [Duration; 2] = [Duration::from_secs(15), Duration::from_secs(3600)];
/// How long the others wait for an order whose node may have died.
const HEAD_START: Duration = Duration::from_secs(60);
/// A node that cannot reach Redis waits between one and five times this long before it orders without the lock.
const WAIT_FOR_REDIS: Duration = Duration::from_secs(60);

pub(super) struct Parts {
    pub config: AcmeConfig,
    pub storage: Storage,
    pub authority: Authority,
    pub fleet: Option<SecretStore>,
    pub node: Arc<Node>,
    pub served: Arc<ArcSwapOption<Certificates>>,
    /// Ends the pause after a failure, or after an order that a reload has cut short.
    pub retry: Notify,
}

/// How the last order went, on whichever node.
#[derive(Clone, Deserialize, Serialize)]
struct Attempt {
    at: SystemTime,
    /// How long no node orders afterwards.
    pause: Duration,
    error: Option<String>,
    /// A further order began at `at`. This holds the others back if its node stalls, and so loses the lock.
    is_running: bool,
}

impl Attempt {
    /// Later than `last` even if the nodes' clocks differ.
    fn time_after(last: Option<&Self>) -> SystemTime {
        last.map_or(SystemTime::UNIX_EPOCH, |last| last.at + Duration::from_millis(1)).max(SystemTime::now())
    }
}

pub(super) struct Keeper {
    parts: Arc<Parts>,
    /// What this certificate's keys in Redis start with.
    prefix: String,
    lock: String,
    current: Option<Issued>,
    /// Why `current` is not on disk.
    unsaved: Option<String>,
    attempt: Option<Attempt>,
    /// When the authority wants `current` renewed, and when to ask it again.
    advised: Option<SystemTime>,
    next_question: Instant,
    /// Set while Redis fails: from when this node may order without it, and the cause.
    without_redis: Option<(Instant, String)>,
}

impl Keeper {
    /// Serves the certificate on disk at once.
    pub(super) fn new(parts: Arc<Parts>) -> Self {
        let prefix_for = |text: &str| {
            format!("acme:{}:", parts.fleet.as_ref().map(|fleet| fleet.name_for(text)).unwrap_or_default())
        };
        // While a change of `domains` is rolled out, the nodes still have the lock and the challenges in common.
        let (prefix, common) = (prefix_for(&parts.config.identity()), prefix_for(&parts.config.directory));
        parts.node.challenges().share_through(parts.fleet.clone().map(|fleet| (fleet, format!("{common}challenges"))));
        let lock = format!("{common}lock");
        let stored = parts
            .storage
            .read(CERTIFICATE)
            .and_then(|pem| pem.map(|pem| Issued::parse(pem, &parts.config.domains)).transpose());
        let current = stored
            .inspect_err(|error| tracing::warn!("the certificate in acme.storage is left aside: {error:#}"))
            .ok()
            .flatten();
        current.iter().for_each(|issued| parts.served.store(Some(issued.served.clone())));
        let (unsaved, attempt, advised, without_redis) = Default::default();
        let keeper = Self {
            parts,
            prefix,
            lock,
            current,
            unsaved,
            attempt,
            advised,
            next_question: Instant::now(),
            without_redis,
        };
        keeper.report();
        keeper
    }

    pub(super) async fn run(mut self) {
        loop {
            self.step().await;
            self.report();
            if timeout(INTERVAL, self.parts.retry.notified()).await.is_ok()
                && let Some(failed) =
                    self.attempt.as_mut().filter(|attempt| attempt.error.is_some() || attempt.is_running)
            {
                (failed.at, failed.pause, failed.is_running) =
                    (Attempt::time_after(Some(failed)), Duration::ZERO, false);
            }
        }
    }

    async fn step(&mut self) {
        let shared = self.share().await;
        if self.unsaved.is_some() {
            self.save().await;
        }
        self.ask_when_to_renew().await;
        let Err(error) = (if shared.is_ok() && self.is_due() { self.order_in_turn().await } else { shared }) else {
            self.without_redis = None;
            return;
        };
        let from = self.without_redis.as_ref().map(|(from, _)| *from).unwrap_or_else(|| {
            tracing::warn!("certificates can be neither shared nor ordered through Redis: {error}");
            Instant::now() + WAIT_FOR_REDIS.mul_f64(rand::random_range(1.0..5.0))
        });
        self.without_redis = Some((from, error.to_string()));
        // Every node would order its own, so do that only if clients are about to be affected.
        if from <= Instant::now() && self.is_due() && self.is_in_last_part(6) {
            self.order().await;
        }
    }

    async fn order_in_turn(&mut self) -> RedisResult<()> {
        let Some(redis) = self.parts.fleet.as_ref().map(|fleet| fleet.redis.clone()) else {
            self.order().await;
            return Ok(());
        };
        let Some(_lock) = Lock::try_acquire(&redis, redis.key(&self.lock)).await? else { return Ok(()) };
        // The lock's last holder may have just done the work.
        self.share().await?;
        if self.is_due() {
            let (at, last) = (Attempt::time_after(self.attempt.as_ref()), self.attempt.take());
            let (pause, error) = last.map(|last| (last.pause, last.error)).unwrap_or_default();
            self.attempt = Some(Attempt { at, pause, error, is_running: true });
            self.share().await?;
            self.order().await;
            self.share().await?;
        }
        Ok(())
    }

    fn is_in_last_part(&self, parts: u32) -> bool {
        self.current.as_ref().is_none_or(|issued| !issued.is_complete || issued.last_part(parts) <= SystemTime::now())
    }

    fn is_due(&self) -> bool {
        let now = SystemTime::now();
        let is_complete = self.current.as_ref().is_some_and(|issued| issued.is_complete);
        let is_paused = self.attempt.as_ref().is_some_and(|attempt| match attempt {
            Attempt { is_running: true, at, .. } => now < *at + HEAD_START,
            // The pause after a success does not hold if its certificate has been lost everywhere.
            Attempt { error: None, .. } if !is_complete => false,
            Attempt { at, pause, .. } => !pause.is_zero() && now < *at + *pause,
        });
        !is_paused && (self.is_in_last_part(3) || self.advised.is_some_and(|time| time <= now))
    }

    fn key(&self, name: &str) -> String {
        format!("{}{name}", self.prefix)
    }

    /// Takes from Redis what is newer there, and puts there what is newer here. So an empty Redis is filled again.
    async fn share(&mut self) -> RedisResult<()> {
        let Some(fleet) = self.parts.fleet.clone() else { return Ok(()) };
        let theirs = fleet.get::<String>(&self.key("certificate")).await?;
        if theirs.as_ref() != self.current.as_ref().map(|ours| &ours.pem) {
            let theirs = theirs.and_then(|pem| Issued::parse(pem, &self.parts.config.domains).ok());
            match (theirs, &self.current) {
                (Some(theirs), ours) if ours.as_ref().is_none_or(|ours| theirs.rank() > ours.rank()) => {
                    self.adopt(theirs).await
                }
                (_, Some(ours)) => fleet.set(&self.key("certificate"), &ours.pem, ours.validity.length()).await?,
                (_, None) => {}
            }
        }
        let theirs = fleet.get::<Attempt>(&self.key("attempt")).await?;
        match (theirs.as_ref().map(|theirs| theirs.at), &self.attempt) {
            (at, Some(ours)) if at < Some(ours.at) => fleet.set(&self.key("attempt"), ours, 2 * PAUSES[1]).await?,
            _ => self.attempt = theirs,
        }
        Ok(())
    }

    async fn adopt(&mut self, issued: Issued) {
        let until = humantime_serde::re::humantime::format_rfc3339_seconds(issued.validity.end);
        self.parts.served.store(Some(issued.served.clone()));
        (self.current, self.advised, self.next_question) = (Some(issued), None, Instant::now());
        self.save().await;
        self.report();
        tracing::info!(domains = ?self.parts.config.domains, %until, "a new certificate is in use");
    }

    async fn save(&mut self) {
        let Some(issued) = &self.current else { return };
        let problem =
            self.parts.storage.write(CERTIFICATE, issued.pem.clone()).await.err().map(|error| format!("{error:#}"));
        if let (Some(problem), None) = (&problem, &self.unsaved) {
            tracing::warn!("the certificate is only in memory: {problem}");
        }
        self.unsaved = problem;
    }

    async fn ask_when_to_renew(&mut self) {
        let Some(issued) = self.current.as_ref().filter(|_| self.next_question <= Instant::now()) else { return };
        let advice = renewal::ask(&self.parts.authority.client(), &self.parts.config.directory, &issued.leaf).await;
        let advice = advice
            .inspect_err(|error| tracing::info!("no advice on when to renew the certificate: {error:#}"))
            .ok()
            .flatten();
        self.next_question = Instant::now() + advice.as_ref().map_or(USUAL_INTERVAL, |advice| advice.ask_again_in);
        if let Some(window) = advice.map(|advice| advice.window) {
            let length = window.end.duration_since(window.start).unwrap_or_default();
            self.advised = Some(window.start + length.mul_f64(rand::random()));
        }
    }

    async fn order(&mut self) {
        let parts = self.parts.clone();
        tracing::info!(domains = ?parts.config.domains, "ordering a certificate");
        let ordering = parts.authority.order(&parts.storage, parts.node.challenges(), self.current.as_ref());
        let ordered = timeout(ORDER_TIMEOUT, ordering).await.unwrap_or_else(|_| Err(anyhow!("it took too long")));
        let last = self.attempt.take();
        let (pause, error) = match ordered {
            Ok(issued) => {
                // A wrong clock, or an authority that always says "now", must not cause one order after another.
                let pause = PAUSES[1].min(issued.validity.length() / 4);
                self.adopt(issued).await;
                (pause, None)
            }
            Err(error) => {
                let before = last.as_ref().filter(|last| last.error.is_some()).map(|last| last.pause);
                let pause = (4 * before.unwrap_or_default()).clamp(PAUSES[0], PAUSES[1]);
                // The authority's words may have line breaks.
                let error = format!("{error:#}").replace(char::is_control, " ");
                parts.node.observer().certificates.lock().failed_orders += 1;
                tracing::warn!(
                    "the order for a certificate failed, and is tried again in {} s: {error:.500}",
                    pause.as_secs()
                );
                (pause, Some(format!("the last order failed: {error:.500}")))
            }
        };
        self.attempt = Some(Attempt { at: Attempt::time_after(last.as_ref()), pause, error, is_running: false });
    }

    fn report(&self) {
        let failure = self.attempt.as_ref().and_then(|attempt| attempt.error.clone());
        let waiting = self.without_redis.as_ref().filter(|_| self.is_due());
        let failure = failure.or(waiting.map(|(_, cause)| format!("the order waits for Redis, which fails: {cause}")));
        self.parts.node.observer().certificates.lock().acme = Some(AcmeStatus {
            validity: self.current.as_ref().map(|issued| issued.validity),
            is_complete: self.current.as_ref().is_some_and(|issued| issued.is_complete),
            problem: failure.or_else(|| self.unsaved.clone()),
        });
    }
}
