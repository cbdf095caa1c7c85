//! The state that all handles to one Redis share: the circuit breaker, and the monitor task that closes it again.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use arc_swap::ArcSwapOption;
use parking_lot::Mutex;
use tokio::task::JoinHandle;

use super::inspect::{self, Settings};
use super::topology::{Connection, Topology};
use super::{RedisConfig, RedisFailure};
use crate::restart_on_panic;

const MONITOR_EVERY: Duration = Duration::from_millis(100);
const READ_SETTINGS_EVERY: Duration = Duration::from_secs(30);

pub(super) struct Health {
    pub config: RedisConfig,
    pub topology: Topology,
    pub settings: Mutex<Settings>,
    /// While this is set the breaker is open.
    outage: ArcSwapOption<RedisFailure>,
    /// Incremented when the sentinels name a new primary. Connections from an older generation are then replaced.
    generation: AtomicU64,
    settings_outdated: AtomicBool,
    monitor: Mutex<Option<JoinHandle<()>>>,
}

impl Health {
    pub(super) fn new(config: RedisConfig, topology: Topology) -> Self {
        Self {
            config,
            topology,
            settings: Mutex::default(),
            outage: ArcSwapOption::empty(),
            generation: AtomicU64::new(0),
            settings_outdated: AtomicBool::new(true),
            monitor: Mutex::new(None),
        }
    }

    pub(super) fn outage(&self) -> Option<RedisFailure> {
        self.outage.load().as_deref().cloned()
    }

    pub(super) fn generation(&self) -> u64 {
        self.generation.load(Relaxed)
    }

    pub(super) fn open_breaker(&self, failure: RedisFailure) {
        let before = self.outage.swap(Some(Arc::new(failure.clone())));
        if before.is_none_or(|before| failure.is_misconfigured() && !before.is_misconfigured()) {
            tracing::warn!("{failure}");
        }
    }

    /// Opens a connection. Success closes the breaker, and failure opens it.
    pub(super) async fn connect(self: &Arc<Self>) -> Result<Connection, RedisFailure> {
        self.ensure_monitor();
        let connection = self.topology.connect(self.config.timeout).await;
        match &connection {
            Err(failure) => self.open_breaker(failure.clone()),
            Ok(_) if self.outage.swap(None).is_some() => {
                self.settings_outdated.store(true, Relaxed);
                tracing::info!("Redis answers again");
            }
            Ok(_) => {}
        }
        connection
    }

    pub(super) async fn probe(self: &Arc<Self>) -> Result<(), RedisFailure> {
        self.settings_outdated.store(false, Relaxed);
        let settings = inspect::settings(self.connect().await?, self.config.timeout).await?;
        *self.settings.lock() = settings;
        Ok(())
    }

    /// Starts the monitor task unless it is running. It may need a restart, because it ends with the runtime that
    /// spawned it, and this Redis may still be used from another.
    pub(super) fn ensure_monitor(self: &Arc<Self>) {
        let mut task = self.monitor.lock();
        if task.as_ref().is_none_or(JoinHandle::is_finished) {
            let health = Arc::downgrade(self);
            *task = Some(tokio::spawn(restart_on_panic("Redis monitor", move || monitor(health.clone()))));
        }
    }
}

/// Probes Redis while the breaker is open, so that no request has to, and refreshes the server's settings.
///
/// It also polls the sentinels. After a failover the old primary may keep replying for seconds, so its clients would
/// not notice by themselves.
async fn monitor(health: Weak<Health>) {
    let mut primary = None;
    let mut probed = Instant::now();
    while let Some(health) = health.upgrade() {
        if let Topology::Sentinel(sentinels) = &health.topology
            && let Ok(named) = sentinels.primary(health.config.timeout).await
            && let named = named.address().to_string()
            && primary.replace(named.clone()).is_some_and(|before| before != named)
        {
            tracing::info!("the sentinels name a new primary, {named}");
            health.generation.fetch_add(1, Relaxed);
        }
        if health.outage().is_some() || health.settings_outdated.load(Relaxed) || probed.elapsed() > READ_SETTINGS_EVERY
        {
            // The breaker reports a failure to connect. If only `INFO` fails, the previous settings are kept.
            let _ = health.probe().await;
            probed = Instant::now();
        }
        drop(health);
        tokio::time::sleep(MONITOR_EVERY).await;
    }
}
