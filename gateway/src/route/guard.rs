//! Guards: bloom filters of the ids that exist, which stop requests for all other ids at the edge.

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
use levee_shared::{AdminToken, Event};
use parking_lot::{Mutex, RwLock};
use serde::{Deserialize, Serialize};
use tokio::sync::Notify;
use tokio_util::task::AbortOnDropHandle;

pub use self::config::GuardConfig;
use self::id_set::{Members, Room};
pub use self::ids::Ids;

/// Every guard of a node, by name.
pub struct Guards {
    token: Option<AdminToken>,
    running: RwLock<BTreeMap<String, Running>>,
    configured: AtomicBool,
}

struct Running {
    guard: Arc<Guard>,
    _loader: AbortOnDropHandle<()>,
}

impl Drop for Running {
    /// Requests may still hold the guard, but it hears of no more ids, so it must stop refusing.
    fn drop(&mut self) {
        self.guard.members.write().forget();
    }
}

impl Guards {
    pub fn new(token: Option<AdminToken>) -> Arc<Guards> {
        Arc::new(Guards { token, running: RwLock::default(), configured: AtomicBool::new(false) })
    }

    /// Starts the guards that are new or changed and stops those that are gone; the rest keep their filters.
    ///
    /// Call it only once the purge log delivers to [`Guards::apply`]: a download must not begin before that.
    pub fn configure(&self, configs: &BTreeMap<String, GuardConfig>) {
        let is_reload = self.configured.swap(true, Ordering::Relaxed);
        let mut running = self.running.write();
        running.retain(|name, old| configs.get(name) == Some(&old.guard.config));
        for (name, config) in configs {
            running.entry(name.clone()).or_insert_with(|| {
                let guard = Arc::new(Guard::new(name, config, is_reload));
                let loader = tokio::spawn(loader::keep_loaded(guard.clone(), self.token.clone()));
                Running { guard, _loader: AbortOnDropHandle::new(loader) }
            });
        }
    }

    pub fn get(&self, name: &str) -> Option<Arc<Guard>> {
        self.running.read().get(name).map(|running| running.guard.clone())
    }

    /// Takes in what the purge log says.
    pub fn apply(&self, event: &Event) {
        let running = self.running.read();
        match event {
            Event::Added { guard, id } => running.get(guard.as_str()).into_iter().for_each(|it| it.guard.add(id)),
            Event::Gap => running.values().for_each(|it| it.guard.reopen()),
        }
    }

    /// Whether each guard that the node started with has tried its source. It stays true, so that neither a reload
    /// nor a Redis failover takes a whole fleet out of its load balancer.
    pub fn is_settled(&self) -> bool {
        self.running.read().values().all(|running| running.guard.settled.load(Ordering::Acquire))
    }

    pub fn status(&self) -> Vec<GuardStatus> {
        self.running.read().values().map(|running| running.guard.status()).collect()
    }
}

/// A guard's figures.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct GuardStatus {
    pub name: String,
    /// False while it has no filter to trust, and lets everything through.
    pub in_force: bool,
    /// The ids in the filter.
    pub ids: u64,
    /// The ids added since the filter's download began.
    pub added: u64,
    /// The memory that both take.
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
    /// Turns an id into the 64 bits that stand for it. A collision can only let an absent id through.
    hasher: RandomState,
    members: RwLock<Members>,
    /// Asks for a rebuild ahead of time.
    crowded: Notify,
    /// Says that the filter was dropped, and any download under way is worthless.
    reopened: Notify,
    settled: AtomicBool,
    refusals: AtomicU64,
    failed_downloads: AtomicU64,
    error: Mutex<Option<String>>,
}

impl Guard {
    fn new(name: &str, config: &GuardConfig, settled: bool) -> Guard {
        Guard {
            name: name.into(),
            config: config.clone(),
            hasher: RandomState::default(),
            members: RwLock::default(),
            crowded: Notify::new(),
            reopened: Notify::new(),
            settled: AtomicBool::new(settled),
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

    /// The one spelling of an id, or `None` if `raw` is not an id of this guard's kind.
    pub fn canonical<'a>(&self, raw: &'a str) -> Option<Cow<'a, str>> {
        self.config.ids.canonical(raw)
    }

    /// Whether the id is certain not to exist. What is not an id is left to the origin, which may read it as one.
    pub fn lacks(&self, raw: &str) -> bool {
        self.fingerprint(raw).is_some_and(|id| self.members.read().lacks(id))
    }

    /// [`Guard::lacks`], counted as a refusal.
    pub fn refuses(&self, raw: &str) -> bool {
        let refused = self.lacks(raw);
        if refused {
            self.refusals.fetch_add(1, Ordering::Relaxed);
        }
        refused
    }

    pub fn status(&self) -> GuardStatus {
        let members = self.members.read();
        let filter = members.filter();
        GuardStatus {
            name: self.name.clone(),
            in_force: filter.is_some(),
            ids: filter.map_or(0, |filter| filter.ids),
            added: members.added() as u64,
            bytes: members.bytes() as u64,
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
        let Some(id) = self.fingerprint(raw) else { return };
        let room = self.members.write().add(id);
        match room {
            Room::Enough => {}
            Room::HalfGone => self.crowded.notify_one(),
            Room::Overflowed => {
                tracing::warn!(guard = self.name, "too many ids were added; letting all through until the next load");
                self.reopened.notify_one();
            }
        }
    }

    fn reopen(&self) {
        self.members.write().forget();
        self.reopened.notify_one();
    }
}
