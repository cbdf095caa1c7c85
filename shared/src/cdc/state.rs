//! What a follower's tasks share, and the part of it that the leader publishes in Redis.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use anyhow::Context;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::sync::{Notify, mpsc, oneshot, watch};

use super::checkpoint::{Checkpoint, Target};
use super::finding::Finding;
use super::lag::Lag;
use super::source::Source;
use super::url::Engine;
use super::{Changes, FollowerStatus, MAX_LAG, PurgeFn, mysql};
use crate::Redis;

/// The most syncs that can wait for the database's answer.
const MAX_QUESTIONS: usize = 16_384;

/// The leader's state. It is stored in Redis as JSON.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Progress {
    pub checkpoint: Option<Checkpoint>,
    pub is_following: bool,
    /// Why the last session failed, until one succeeds.
    pub error: Option<String>,
    pub findings: Vec<Finding>,
}

/// A request for the end of the log.
pub(super) struct Question {
    /// See [`Connection::head`](super::database::Connection::head).
    pub is_exact: bool,
    pub answer: oneshot::Sender<Result<Target, String>>,
}

pub(super) struct Shared {
    pub source: Source,
    pub redis: Option<Redis>,
    key: String,
    purge: PurgeFn,
    pub is_leader: AtomicBool,
    /// On other nodes than the leader, a copy of what it last published. The copy outlives a flush of Redis.
    pub progress: watch::Sender<Progress>,
    /// The database's latest answer to this node.
    pub head: watch::Sender<Option<Result<Target, String>>>,
    pub questions: mpsc::Sender<Question>,
    pub unanswered: tokio::sync::Mutex<mpsc::Receiver<Question>>,
    /// Each sync that waits for the checkpoint holds a receiver.
    pub waiters: watch::Sender<()>,
    pub new_waiter: Notify,
    pub lag: Mutex<Lag>,
    /// Why Redis could not be asked who leads.
    pub election_error: Mutex<Option<String>>,
    rows: AtomicU64,
    table_purges: AtomicU64,
    syncs: AtomicU64,
    failed_syncs: AtomicU64,
}

impl Shared {
    pub(super) fn new(source: Source, redis: Option<Redis>, key: &str, purge: PurgeFn) -> Self {
        let (questions, unanswered) = mpsc::channel(MAX_QUESTIONS);
        let (is_leader, progress, head, waiters, new_waiter, lag, election_error) = Default::default();
        let (rows, table_purges, syncs, failed_syncs) = Default::default();
        Self {
            key: redis.as_ref().map(|redis| redis.key(key)).unwrap_or_default(),
            unanswered: unanswered.into(),
            source,
            redis,
            purge,
            is_leader,
            progress,
            head,
            questions,
            waiters,
            new_waiter,
            lag,
            election_error,
            rows,
            table_purges,
            syncs,
            failed_syncs,
        }
    }

    pub(super) fn lock_key(&self) -> String {
        format!("{}:leader", self.key)
    }

    pub(super) fn checkpoint(&self) -> Option<Checkpoint> {
        self.progress.borrow().checkpoint.clone()
    }

    pub(super) async fn purge(&self, changes: Changes) -> anyhow::Result<()> {
        let (rows, tables) = (changes.rows.len(), changes.tables.clone());
        (self.purge)(changes).await?;
        self.rows.fetch_add(rows as u64, Relaxed);
        self.table_purges.fetch_add(tables.len() as u64, Relaxed);
        if !tables.is_empty() {
            let tables = Vec::from_iter(tables.into_iter().map(|table| &self.source.tables[table].name));
            tracing::info!(
                database = self.source.name,
                ?tables,
                "purged whole tables, which can mean the entire cache: their changed rows cannot be named"
            );
        }
        Ok(())
    }

    /// Writes the progress to Redis.
    pub(super) async fn publish(&self) -> anyhow::Result<()> {
        let Some(redis) = &self.redis else { return Ok(()) };
        let json = serde_json::to_vec(&*self.progress.borrow())?;
        let saved = redis::cmd("SET").arg(&self.key).arg(json).query_async(&mut redis.clone()).await;
        saved.context("cannot save the position in Redis")
    }

    /// Reads the leader's progress from Redis.
    pub(super) async fn refresh(&self) -> anyhow::Result<()> {
        let Some(redis) = &self.redis else { return Ok(()) };
        let json: Option<Vec<u8>> = redis::cmd("GET").arg(&self.key).query_async(&mut redis.clone()).await?;
        let Some(mut read) = json.and_then(|json| serde_json::from_slice::<Progress>(&json).ok()) else {
            return Ok(());
        };
        self.progress.send_if_modified(|known| {
            let is_kept = |known: &Checkpoint| read.checkpoint.as_ref().is_none_or(|read| known.is_ahead_of(read));
            if known.checkpoint.as_ref().is_some_and(is_kept) {
                read.checkpoint.clone_from(&known.checkpoint);
            }
            let is_news = !self.is_leader.load(Relaxed) && *known != read;
            if is_news {
                *known = read;
            }
            is_news
        });
        Ok(())
    }

    pub(super) fn has_tried(&self) -> bool {
        let progress = self.progress.borrow();
        progress.is_following || progress.error.is_some() || self.election_error.lock().is_some()
    }

    pub(super) fn count_sync(&self, has_succeeded: bool) {
        if has_succeeded { &self.syncs } else { &self.failed_syncs }.fetch_add(1, Relaxed);
    }

    /// Why a sync would only wait in vain.
    pub(super) fn outage_longer_than(&self, limit: Duration) -> Option<String> {
        if let Some(outage) = self.redis.as_ref().and_then(Redis::outage) {
            return Some(format!("Redis is down: {outage}"));
        }
        let error = self.progress.borrow().error.clone()?;
        (self.current_lag() > limit).then_some(error)
    }

    pub(super) fn current_lag(&self) -> Duration {
        let checkpoint = self.checkpoint();
        self.lag.lock().at(Instant::now(), checkpoint.as_ref())
    }

    pub(super) fn status(&self) -> FollowerStatus {
        let Progress { checkpoint, is_following, error, findings } = self.progress.borrow().clone();
        let (head, lag) = (self.head.borrow().clone(), self.current_lag());
        let places = head.as_ref().and_then(|head| head.as_ref().ok()).zip(checkpoint.as_ref());
        let lag_bytes = places.filter(|(target, checkpoint)| target.head.log == checkpoint.place.log).and_then(
            |(target, checkpoint)| {
                let (from, to) = (checkpoint.place.position, target.head.position);
                let is_comparable =
                    self.source.url.engine == Engine::Postgres || to <= from || mysql::is_same_file(from, to);
                is_comparable.then(|| to.saturating_sub(from))
            },
        );
        let other_tables =
            places.filter(|(target, checkpoint)| lag > MAX_LAG && !target.is_reachable_from(checkpoint)).map(|_| {
                "the leader follows another server or other tables: give every node the same configuration".to_owned()
            });
        let is_reachable = matches!(head, Some(Ok(_)));
        let error = self.election_error.lock().clone().or(error).or(head.and_then(Result::err)).or(other_tables);
        FollowerStatus {
            name: self.source.name.clone(),
            is_leader: self.is_leader.load(Relaxed),
            is_following: is_following && error.is_none(),
            is_reachable,
            lag_seconds: lag.as_secs_f64(),
            lag_bytes,
            rows: self.rows.load(Relaxed),
            table_purges: self.table_purges.load(Relaxed),
            syncs: self.syncs.load(Relaxed),
            failed_syncs: self.failed_syncs.load(Relaxed),
            error,
            findings,
        }
    }
}
