//! The Prometheus registry. Each feature registers its own metrics.

use parking_lot::Mutex;
use prometheus_client::{
    encoding::text::encode,
    registry::{Metric, Registry},
};

use crate::error::{Error, Result};

pub(crate) struct Metrics(Mutex<Registry>);

impl Default for Metrics {
    fn default() -> Self {
        Self(Mutex::new(Registry::with_prefix("levee_backend")))
    }
}

impl Metrics {
    /// Registers a metric as `levee_backend_<name>`, and returns it. A counter's name gets `_total` appended.
    pub(crate) fn register<M: Metric + Clone>(&self, name: &str, help: &str, metric: M) -> M {
        self.0.lock().register(name, help, metric.clone());
        metric
    }

    pub(crate) fn render(&self) -> Result<String> {
        let mut text = String::new();
        encode(&mut text, &self.0.lock()).map_err(Error::internal)?;
        // The library writes OpenMetrics, whose `# TYPE` and `# HELP` lines name a counter without `_total`. Adding the
        // suffix turns it into Prometheus's text format, which every scraper and `promtool` can read.
        let counters = text.lines().filter_map(|line| line.strip_prefix("# TYPE ")?.strip_suffix(" counter"));
        Ok(counters.fold(text.clone(), |text, name| text.replace(&format!(" {name} "), &format!(" {name}_total "))))
    }
}
