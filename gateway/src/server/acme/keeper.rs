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
/// A node that cannot reach Redis waits between one and five times this long before it orders without the lock.
const WAIT_FOR_REDIS: Duration = Duration::from_secs(60);

pub(super) struct Parts {
    pub config: AcmeConfig,
    pub storage: Storage,
    pub authority: Authority,
    pub fleet: Option<SecretStore>,
    pub node: Arc<Node>,
    pub served: Arc<ArcSwapOption<Certificates>>,
    /// Ends the pause after a failure.
    pub retry: Notify,
}

/// How the last order went, on whichever node.
#[derive(Clone, Deserialize, Serialize)]
struct Attempt {
    at: SystemTime,
    /// How long no node orders afterwards.
    pause: Duration,
    error: Option<String>,
}

pub(super) struct Keeper {
    parts: Arc<Parts>,
    /// What this certificate's keys in Redis start with.
    prefix: String,
    current: Option<Issued>,
    /// Why `current` is not on disk.
    unsaved: Option<String>,
    attempt: Option<Attempt>,
    /// When the authority wants `current` renewed, and when to ask it again.
    advised: Option<SystemTime>,
    next_question: Instant,
    /// Set while Redis is unreachable.
    alone_from: Option<Instant>,
}

impl Keeper {
    /// Serves the certificate on disk at once.
    pub(super) fn new(parts: Arc<Parts>) -> Self {
        let name = parts.fleet.as_ref().map(|fleet| fleet.name_for(&parts.config.identity()));
        let prefix = format!("acme:{}:", name.unwrap_or_default());
        parts.node.challenges().share_through(parts.fleet.clone().map(|fleet| (fleet, format!("{prefix}challenges"))));
        let stored = parts
            .storage
            .read(CERTIFICATE)
            .and_then(|pem| pem.map(|pem| Issued::parse(pem, &parts.config.domains)).transpose());
        let current = stored
            .inspect_err(|error| tracing::warn!("the certificate in acme.storage is left aside: {error:#}"))
            .ok()
            .flatten();
        current.iter().for_each(|issued| parts.served.store(Some(issued.served.clone())));
        let (unsaved, attempt, advised, alone_from) = Default::default();
        let keeper =
            Self { parts, prefix, current, unsaved, attempt, advised, next_question: Instant::now(), alone_from };
        keeper.report();
        keeper
    }

    pub(super) async fn run(mut self) {
        loop {
            self.step().await;
            self.report();
            if timeout(INTERVAL, self.parts.retry.notified()).await.is_ok()
                && let Some(failed) = self.attempt.as_mut().filter(|attempt| attempt.error.is_some())
            {
                (failed.at, failed.pause) =
                    (failed.at.max(SystemTime::now()) + Duration::from_millis(1), Duration::ZERO);
            }
        }
    }

    async fn step(&mut self) {
        let has_redis = self.share().await.is_ok();
        let wait = || Instant::now() + WAIT_FOR_REDIS.mul_f64(rand::random_range(1.0..5.0));
        self.alone_from = (!has_redis).then(|| self.alone_from.unwrap_or_else(wait));
        if self.unsaved.is_some() {
            self.save().await;
        }
        self.ask_when_to_renew().await;
        if !self.is_due() {
            return;
        }
        match (self.parts.fleet.clone(), self.alone_from) {
            (None, _) => self.order().await,
            (Some(fleet), None) => {
                let Ok(Some(lock)) = Lock::try_acquire(&fleet.redis, fleet.redis.key(&self.key("lock"))).await else {
                    return;
                };
                // The lock's last holder may have just done the work.
                if self.share().await.is_ok() && self.is_due() {
                    self.order().await;
                    // If this fails, the next step tries again.
                    let _ = self.share().await;
                }
                lock.release().await;
            }
            // Every node would order its own, so do that only if clients are about to be affected.
            (Some(_), Some(from)) if from <= Instant::now() && self.is_in_last_part(6) => self.order().await,
            (Some(_), Some(_)) => {}
        }
    }

    fn is_in_last_part(&self, parts: u32) -> bool {
        self.current.as_ref().is_none_or(|issued| !issued.is_complete || issued.last_part(parts) <= SystemTime::now())
    }

    fn is_due(&self) -> bool {
        let now = SystemTime::now();
        let is_complete = self.current.as_ref().is_some_and(|issued| issued.is_complete);
        // The pause after a success does not hold if its certificate has been lost everywhere.
        let attempt = self.attempt.as_ref().filter(|attempt| attempt.error.is_some() || is_complete);
        let is_paused = attempt.is_some_and(|attempt| !attempt.pause.is_zero() && now < attempt.at + attempt.pause);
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
        let advice = renewal::ask(&self.parts.authority.client, &self.parts.config.directory, &issued.leaf).await;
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
        // Later than the last one even if the nodes' clocks differ.
        let at = last.map_or(SystemTime::UNIX_EPOCH, |last| last.at + Duration::from_millis(1)).max(SystemTime::now());
        self.attempt = Some(Attempt { at, pause, error });
    }

    fn report(&self) {
        let failure = self.attempt.as_ref().and_then(|attempt| attempt.error.clone());
        self.parts.node.observer().certificates.lock().acme = Some(AcmeStatus {
            validity: self.current.as_ref().map(|issued| issued.validity),
            is_complete: self.current.as_ref().is_some_and(|issued| issued.is_complete),
            problem: failure.or_else(|| self.unsaved.clone()),
        });
    }
}
