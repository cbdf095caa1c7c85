//! Request counters and the access log.
//!
//! [`Observer::finished`] runs for every request. To avoid contention each thread writes to its own shard, and readers
//! sum the shards.

mod access_log;
mod certificates;
mod config;
mod counts;
mod histogram;
mod line;
mod mask;
mod route;
mod sampler;
mod shards;
mod throttle;

use std::collections::BTreeMap;
use std::fs::File;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;

use self::access_log::AccessLog;
pub(crate) use self::certificates::{AcmeStatus, Certificates};
pub(crate) use self::config::LogSettings;
pub(crate) use self::counts::{Counts, RequestOutcome, Trace};
pub(crate) use self::histogram::Histogram;
pub(crate) use self::mask::Masked;
pub(crate) use self::route::EsiEvent;
pub use self::route::RouteMetrics;
use self::sampler::Sampler;
use self::throttle::Throttle;
use crate::app::http::{Request, Source};

#[derive(Default)]
pub struct Observer {
    routes: Mutex<BTreeMap<String, Arc<RouteMetrics>>>,
    purges: Mutex<PurgeMetrics>,
    sampler: Sampler,
    /// Only the reads that went to the origin, which a sample of all requests would mostly miss.
    origin_sampler: Sampler,
    access_log: AccessLog,
    warnings: Throttle,
    pub(crate) certificates: Mutex<Certificates>,
}

#[derive(Clone, Default, serde::Serialize, serde::Deserialize)]
pub(crate) struct PurgeMetrics {
    /// How long each acknowledged purge took.
    pub acknowledged: Histogram,
    pub failed: u64,
}

impl Observer {
    pub fn new() -> Self {
        Self::default()
    }

    /// A route's counters. They are kept by route name across reloads, so a counter never decreases.
    pub fn route(&self, name: &str) -> Arc<RouteMetrics> {
        self.routes.lock().entry(name.to_owned()).or_insert_with(|| Arc::new(RouteMetrics::new(name))).clone()
    }

    /// `file` is from [`LogSettings::open`].
    pub(crate) fn use_access_log(&self, settings: &LogSettings, file: Option<File>) {
        self.access_log.configure(settings.base().access, settings.format, file);
    }

    pub(crate) fn has_access_log(&self) -> bool {
        self.access_log.is_enabled()
    }

    /// Counts one finished request.
    #[inline]
    pub(crate) fn finished(&self, route: &RouteMetrics, request: &Request<'_>, outcome: RequestOutcome<'_>) {
        route.count(&outcome);
        self.sampler.record(request, &outcome);
        if outcome.source == Source::Origin && outcome.status != 101 && request.is_read() {
            self.origin_sampler.record(request, &outcome);
        }
        if self.access_log.is_enabled() {
            self.access_log.append(route.name(), request, &outcome);
        }
    }

    /// Logs a warning that a flood of requests could repeat, unless there have just been many.
    pub(crate) fn warn(&self, message: std::fmt::Arguments<'_>) {
        self.warnings.warn(message);
    }

    /// Counts one attempt to purge.
    pub fn purged(&self, acknowledged: bool, elapsed: Duration) {
        let mut purges = self.purges.lock();
        if acknowledged {
            purges.acknowledged.observe(elapsed);
        } else {
            purges.failed += 1;
        }
    }

    /// Writes out the access log's buffered lines. Call it before the process exits.
    pub fn flush(&self) {
        self.access_log.flush();
    }

    pub(crate) fn routes(&self) -> Vec<Arc<RouteMetrics>> {
        self.routes.lock().values().cloned().collect()
    }

    pub(crate) fn purges(&self) -> PurgeMetrics {
        self.purges.lock().clone()
    }

    /// The keys that were sampled since the last call.
    pub(crate) fn take_samples(&self) -> Vec<sampler::Sample> {
        self.sampler.take()
    }

    pub(crate) fn take_origin_samples(&self) -> Vec<sampler::Sample> {
        self.origin_sampler.take()
    }

    pub(crate) fn dropped_log_lines(&self) -> u64 {
        self.access_log.dropped()
    }
}

#[cfg(test)]
mod tests;
