//! The Prometheus registry. Each feature registers its own metrics.

use std::sync::atomic::Ordering::Relaxed;

use parking_lot::Mutex;
use prometheus_client::{
    encoding::text::encode,
    metrics::counter::Counter,
    registry::{Metric, Registry},
};

use crate::error::{Error, Result};

pub(crate) struct Metrics {
    registry: Mutex<Registry>,
    task_restarts: Counter,
    dropped_log_lines: Counter,
}

impl Default for Metrics {
    fn default() -> Self {
        let (mut registry, task_restarts, dropped_log_lines) =
            (Registry::with_prefix("levee_backend"), Counter::default(), Counter::default());
        registry.register("task_restarts", "Background tasks that panicked or ended", task_restarts.clone());
        registry.register("log_dropped_lines", "Log lines that could not be written", dropped_log_lines.clone());
        Self { registry: Mutex::new(registry), task_restarts, dropped_log_lines }
    }
}

impl Metrics {
    /// Registers a metric as `levee_backend_<name>`, and returns it. A counter's name gets `_total` appended.
    pub(crate) fn register<M: Metric + Clone>(&self, name: &str, help: &str, metric: M) -> M {
        self.registry.lock().register(name, help, metric.clone());
        metric
    }

    pub(crate) fn render(&self) -> Result<String> {
        self.task_restarts.inner().store(levee_shared::task_restarts(), Relaxed);
        self.dropped_log_lines.inner().store(levee_shared::dropped_log_lines(), Relaxed);
        let mut text = String::new();
        encode(&mut text, &self.registry.lock()).map_err(Error::internal)?;
        // The library writes OpenMetrics, whose `# TYPE` and `# HELP` lines name a counter without `_total`. Adding the
        // suffix turns it into Prometheus's text format, which every scraper and `promtool` can read.
        let counters = text.lines().filter_map(|line| line.strip_prefix("# TYPE ")?.strip_suffix(" counter"));
        Ok(counters.fold(text.clone(), |text, name| text.replace(&format!(" {name} "), &format!(" {name}_total "))))
    }
}
