//! Purges from the databases' own logs. `levee_shared::cdc` follows them; this module says what their rows purge.

mod config;
mod rules;
mod template;

use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock, Weak};
use std::time::Duration;

use anyhow::Context;
use arc_swap::ArcSwapOption;
use futures::future::join_all;
use levee_shared::Redis;
use levee_shared::cdc::{Engine, Follower, FollowerStatus, Source};
use parking_lot::RwLock;
use tokio::runtime::Handle;

pub(crate) use self::config::DatabaseConfig;
use self::rules::TableRules;
use super::threads;
use crate::app::cache::Purger;
use crate::app::route::Router;
use crate::app::route::guard::Guards;

/// How often a node looks whether its guards still hear of new rows.
const GUARD_CHECK: Duration = Duration::from_millis(500);

/// Every database that a node follows, by name.
pub(crate) struct Databases {
    redis: Option<Redis>,
    purging: Arc<Purging>,
    /// Decoding a huge transaction must delay neither requests nor the admin API, so it has a thread of its own.
    thread: OnceLock<Handle>,
    running: RwLock<BTreeMap<String, Running>>,
}

struct Purging {
    purger: Arc<Purger>,
    guards: Arc<Guards>,
    /// The current configuration's router. A URL's route decides which groups purge it.
    router: ArcSwapOption<Router>,
}

struct Running {
    source: Source,
    sync_timeout: Duration,
    follower: Arc<Follower>,
    /// The guards that its rows add ids to.
    guards: Vec<String>,
}

/// The databases of a configuration that is not in force yet.
pub(super) struct Staged(Vec<(Source, Vec<TableRules>, Duration)>);

impl Databases {
    pub(super) fn new(redis: Option<Redis>, purger: Arc<Purger>, guards: Arc<Guards>) -> Arc<Self> {
        let purging = Arc::new(Purging { purger, guards, router: ArcSwapOption::empty() });
        Arc::new(Self { redis, purging, thread: OnceLock::new(), running: RwLock::default() })
    }

    /// Does all that can fail. Nothing changes until the result is [adopted](Self::adopt).
    pub(super) fn stage(self: &Arc<Self>, configs: &BTreeMap<String, DatabaseConfig>) -> anyhow::Result<Staged> {
        if !configs.is_empty() && self.thread.get().is_none() {
            let thread = threads::start("databases".into())?;
            thread.spawn(Self::suspend_uninformed_guards(Arc::downgrade(self)));
            let _ = self.thread.set(thread);
        }
        let stage = |(name, config): (&String, &DatabaseConfig)| {
            let (source, rules) =
                config.compile(name).map_err(|(key, cause)| anyhow::anyhow!("databases.{name}.{key}: {cause}"))?;
            Ok((source, rules, config.sync_timeout))
        };
        configs.iter().map(stage).collect::<anyhow::Result<_>>().map(Staged)
    }

    /// Starts following the databases that are new or changed, and stops following those that were removed.
    pub(super) fn adopt(&self, staged: Staged, router: Arc<Router>) {
        self.purging.router.store(Some(router));
        let Some(thread) = self.thread.get() else { return };
        let mut running = self.running.write();
        let mut old = std::mem::take(&mut *running);
        for (source, rules, sync_timeout) in staged.0 {
            let guards = rules.iter().filter_map(|rules| Some(rules.guard.as_ref()?.0.clone())).collect();
            let follower = match old.remove(&source.name) {
                Some(old) if old.source == source => old.follower,
                old => self.follow(&source, rules, old.as_ref().map(|old| &*old.follower), thread),
            };
            running.insert(source.name.clone(), Running { source, sync_timeout, follower, guards });
        }
        for Running { source, .. } in old.values().filter(|old| old.source.url.engine == Engine::Postgres) {
            let statement = format!("SELECT pg_drop_replication_slot('{}');", source.slot);
            tracing::warn!(
                database = source.name,
                "no longer followed. Its slot keeps the server's log until you run {statement}"
            );
        }
    }

    /// While a database takes writes and is not followed, its guards would refuse the new rows.
    async fn suspend_uninformed_guards(databases: Weak<Self>) {
        let is_uninformed = |status: FollowerStatus| status.is_reachable && status.trouble().is_some();
        while let Some(databases) = databases.upgrade() {
            let names = Vec::from_iter(
                (databases.running.read().values())
                    .filter(|it| is_uninformed(it.follower.status()))
                    .flat_map(|it| it.guards.clone()),
            );
            databases.purging.guards.suspend_only(&names);
            drop(databases);
            tokio::time::sleep(GUARD_CHECK).await;
        }
    }

    fn follow(
        &self,
        source: &Source,
        rules: Vec<TableRules>,
        previous: Option<&Follower>,
        thread: &Handle,
    ) -> Arc<Follower> {
        let (purging, rules) = (self.purging.clone(), Arc::new(rules));
        let purge = move |changes| {
            let (purging, rules) = (purging.clone(), rules.clone());
            futures::FutureExt::boxed(async move {
                let router = purging.router.load_full().context("no configuration is loaded")?;
                Ok(purging.purger.purge(&rules::to_record(&rules, &changes, &router, &purging.guards)).await?)
            })
        };
        let key = format!("database:{}", source.name);
        Arc::new(Follower::start(source.clone(), self.redis.clone(), &key, Box::new(purge), previous, thread))
    }

    /// Returns once everything that the database had committed is purged. `None` if there is no such database.
    pub(crate) async fn sync(&self, name: &str) -> Option<Result<(), String>> {
        let (follower, limit) = self.running.read().get(name).map(|it| (it.follower.clone(), it.sync_timeout))?;
        Some(follower.sync(limit).await)
    }

    /// Whether all of them could be synced in time.
    pub(super) async fn sync_all(&self, names: &[String]) -> bool {
        let synced = join_all(names.iter().map(|name| self.sync(name))).await;
        synced.iter().all(|synced| matches!(synced, Some(Ok(()))))
    }

    pub(super) fn have_tried(&self) -> bool {
        self.running.read().values().all(|it| it.follower.has_tried())
    }

    pub(crate) fn status(&self) -> Vec<FollowerStatus> {
        self.running.read().values().map(|it| it.follower.status()).collect()
    }

    /// Lets another process take over at once.
    pub(crate) async fn resign(&self) {
        let followers = Vec::from_iter(self.running.read().values().map(|it| it.follower.clone()));
        join_all(followers.iter().map(|follower| follower.resign())).await;
    }
}
