//! The Prometheus registry. Each feature registers its own metrics.

use parking_lot::Mutex;
use prometheus_client::{
    encoding::text::encode,
    registry::{Metric, Registry},
};

use crate::error::{Error, Result};

pub struct Metrics(Mutex<Registry>);

impl Default for Metrics {
    fn default() -> Self {
        Self(Mutex::new(Registry::with_prefix("levee_backend")))
    }
}

impl Metrics {
    /// Exposes a metric as `levee_backend_<name>` and hands it back. A counter gains `_total` by itself.
    pub fn register<M: Metric + Clone>(&self, name: &str, help: &str, metric: M) -> M {
        self.0.lock().register(name, help, metric.clone());
        metric
    }

    pub fn render(&self) -> Result<String> {
        let mut text = String::new();
        encode(&mut text, &self.0.lock()).map_err(Error::internal)?;
        // The library writes OpenMetrics, which describes a counter without its `_total`. Prometheus's own format, which
        // every scraper and `promtool` read, differs only in that.
        let counters = text.lines().filter_map(|line| line.strip_prefix("# TYPE ")?.strip_suffix(" counter"));
        Ok(counters.fold(text.clone(), |text, name| text.replace(&format!(" {name} "), &format!(" {name}_total "))))
    }
}
