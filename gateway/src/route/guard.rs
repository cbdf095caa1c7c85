//! Guards: bloom filters of the ids that exist, used to refuse requests for other ids without asking the origin.

mod bloom;
mod config;
mod filter_builder;
mod id_set;
mod ids;
mod loader;

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::hash::BuildHasher;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

use foldhash::quality::RandomState;
use levee_shared::{AdminToken, Event, Record, supervise};
use parking_lot::{Mutex, RwLock};
use serde::{Deserialize, Serialize};
use tokio::sync::Notify;
use tokio_util::task::AbortOnDropHandle;

pub use self::config::GuardConfig;
use self::id_set::{AddOutcome, IdSet};
pub use self::ids::Ids;

/// Every guard of a node, by name.
pub struct Guards {
    token: Option<AdminToken>,
    running: RwLock<BTreeMap<String, RunningGuard>>,
    configured: AtomicBool,
}

struct RunningGuard {
    guard: Arc<Guard>,
    /// `None` in a [staged](Guards::stage) set.
    loader: Option<AbortOnDropHandle<()>>,
}

impl Drop for RunningGuard {
    /// Requests may still hold the guard. It no longer receives new ids, so it must stop refusing.
    fn drop(&mut self) {
        if self.loader.is_some() {
            self.guard.id_set.write().invalidate();
        }
    }
}

impl Guards {
    pub fn new(token: Option<AdminToken>) -> Arc<Guards> {
        Arc::new(Guards { token, running: RwLock::default(), configured: AtomicBool::new(false) })
    }

    /// The guards that `configs` describes, for building routes. Nothing changes until they are [adopted](Self::adopt).
    pub(crate) fn stage(&self, configs: &BTreeMap<String, GuardConfig>) -> Guards {
        let is_reload = self.configured.load(Ordering::Relaxed);
        let staged = configs.iter().map(|(name, config)| {
            let unchanged = self.get(name).filter(|old| old.config == *config);
            let guard = unchanged.unwrap_or_else(|| Arc::new(Guard::new(name, config, is_reload)));
            (name.clone(), RunningGuard { guard, loader: None })
        });
        Guards { token: None, running: RwLock::new(staged.collect()), configured: AtomicBool::new(false) }
    }

    /// Starts the guards that are new or changed, and stops those that were removed. The rest keep their filters.
    ///
    /// Call this only after the purge log has begun delivering to [`Guards::apply`]. Otherwise an id added during the
    /// first download could be missed.
    pub(crate) fn adopt(&self, staged: &Guards) {
        self.configured.store(true, Ordering::Relaxed);
        let (mut running, staged) = (self.running.write(), staged.running.read());
        running.retain(|name, old| staged.get(name).is_some_and(|new| Arc::ptr_eq(&new.guard, &old.guard)));
        for (name, RunningGuard { guard, .. }) in staged.iter() {
            running.entry(name.clone()).or_insert_with(|| {
                let (loaded, token) = (guard.clone(), self.token.clone());
                let loader = supervise("guard loader", move || loader::keep_loaded(loaded.clone(), token.clone()));
                RunningGuard { guard: guard.clone(), loader: Some(AbortOnDropHandle::new(tokio::spawn(loader))) }
            });
        }
    }

    /// Stages and adopts in one step.
    pub fn configure(&self, configs: &BTreeMap<String, GuardConfig>) {
        self.adopt(&self.stage(configs));
    }

    pub fn get(&self, name: &str) -> Option<Arc<Guard>> {
        self.running.read().get(name).map(|running| running.guard.clone())
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.running.read().is_empty()
    }

    /// Applies an event from the purge log. A gap in the log may hide added ids, so it opens every guard until its next
    /// download.
    pub fn apply(&self, event: &Event) {
        let running = self.running.read();
        match event {
            Event::Added { guard, id } => running.get(guard.as_str()).into_iter().for_each(|it| it.guard.add(id)),
            Event::Gap => running.values().for_each(|it| it.guard.invalidate()),
        }
    }

    /// Whether every guard that the node started with has attempted its first download, successfully or not. Once true
    /// it stays true, so that neither a reload nor a Redis failover takes a whole fleet out of its load balancer.
    pub(crate) fn is_ready(&self) -> bool {
        self.running.read().values().all(|running| running.guard.ready.load(Ordering::Acquire))
    }

    /// Makes these guards let every id through, and all others work as usual.
    pub(crate) fn suspend_only(&self, names: &[String]) {
        for (name, running) in self.running.read().iter() {
            running.guard.is_suspended.store(names.contains(name), Ordering::Relaxed);
        }
    }

    pub fn status(&self) -> Vec<GuardStatus> {
        self.running.read().values().map(|running| running.guard.status()).collect()
    }
}

/// A guard's state and counters.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct GuardStatus {
    pub name: String,
    /// False while the guard is open: it has no valid filter, and lets every id through.
    pub in_force: bool,
    /// The number of ids in the filter.
    pub ids: u64,
    /// The number of ids added since the filter's download began.
    pub added: u64,
    /// The memory used by the filter and the added ids.
    pub bytes: u64,
    /// The time since the filter was built.
    pub age_seconds: Option<u64>,
    pub refusals: u64,
    pub failed_downloads: u64,
    /// Why the last download failed, if it did.
    pub error: Option<String>,
}

pub struct Guard {
    name: String,
    config: GuardConfig,
    /// Hashes an id to its 64-bit fingerprint. A collision can only let an absent id through, never refuse one that
    /// exists.
    hasher: RandomState,
    id_set: RwLock<IdSet>,
    /// Tells the loader to rebuild early, because many ids have been added.
    rebuild_early: Notify,
    /// Tells the loader that the filter was dropped, so it must abandon any running download and start again.
    invalidated: Notify,
    /// See [`Guards::is_ready`].
    ready: AtomicBool,
    /// Set while new ids may be written that the guard is not told of.
    is_suspended: AtomicBool,
    refusals: AtomicU64,
    failed_downloads: AtomicU64,
    error: Mutex<Option<String>>,
}

impl Guard {
    fn new(name: &str, config: &GuardConfig, ready: bool) -> Guard {
        Guard {
            name: name.into(),
            config: config.clone(),
            hasher: RandomState::default(),
            id_set: RwLock::default(),
            rebuild_early: Notify::new(),
            invalidated: Notify::new(),
            ready: AtomicBool::new(ready),
            is_suspended: AtomicBool::new(false),
            refusals: AtomicU64::new(0),
            failed_downloads: AtomicU64::new(0),
            error: Mutex::default(),
        }
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn config(&self) -> &GuardConfig {
        &self.config
    }

    /// The canonical form of an id, or `None` if `raw` is not a valid id for this guard.
    pub fn canonical<'a>(&self, raw: &'a str) -> Option<Cow<'a, str>> {
        self.config.ids.canonical(raw)
    }

    /// Whether the id definitely does not exist. A malformed id gives `false`, because the origin may still accept it.
    pub fn lacks(&self, raw: &str) -> bool {
        !self.is_suspended.load(Ordering::Relaxed)
            && self.fingerprint(raw).is_some_and(|id| self.id_set.read().is_absent(id))
    }

    /// Like [`Guard::lacks`], and counts a refusal if the id is absent.
    pub fn refuses(&self, raw: &str) -> bool {
        let refused = self.lacks(raw);
        if refused {
            self.refusals.fetch_add(1, Ordering::Relaxed);
        }
        refused
    }

    pub fn status(&self) -> GuardStatus {
        let id_set = self.id_set.read();
        let filter = id_set.filter();
        GuardStatus {
            name: self.name.clone(),
            in_force: filter.is_some() && !self.is_suspended.load(Ordering::Relaxed),
            ids: filter.map_or(0, |filter| filter.ids),
            added: id_set.added() as u64,
            bytes: id_set.bytes() as u64,
            age_seconds: filter.map(|filter| filter.built.elapsed().as_secs()),
            refusals: self.refusals.load(Ordering::Relaxed),
            failed_downloads: self.failed_downloads.load(Ordering::Relaxed),
            error: self.error.lock().clone(),
        }
    }

    fn fingerprint(&self, raw: &str) -> Option<u64> {
        self.canonical(raw).map(|id| self.hasher.hash_one(&*id))
    }

    fn add(&self, raw: &str) {
        if raw == Record::ANY_ID {
            return self.invalidate();
        }
        let Some(id) = self.fingerprint(raw) else { return };
        let outcome = self.id_set.write().add(id);
        match outcome {
            AddOutcome::Added => {}
            AddOutcome::HalfFull => self.rebuild_early.notify_one(),
            AddOutcome::Overflowed => {
                tracing::warn!(guard = self.name, "too many ids were added; letting all through until the next load");
                self.invalidated.notify_one();
            }
        }
    }

    fn invalidate(&self) {
        self.id_set.write().invalidate();
        self.invalidated.notify_one();
    }
}
