//! Prometheus's text format, version 0.0.4.

use std::fmt::Display;

use crate::app::observe::Histogram;

type Labels<'a> = &'a [(&'a str, &'a str)];

/// `counter`, `gauge` and `histogram` begin a metric by writing its `HELP` and `TYPE` lines. The other methods add
/// series to the metric that was begun last.
#[derive(Default)]
pub(super) struct TextEncoder {
    pub text: String,
    metric: &'static str,
}

impl TextEncoder {
    pub(super) fn counter(&mut self, name: &'static str, help: &str) -> &mut Self {
        self.begin(name, "counter", help)
    }

    pub(super) fn gauge(&mut self, name: &'static str, help: &str) -> &mut Self {
        self.begin(name, "gauge", help)
    }

    pub(super) fn histogram(&mut self, name: &'static str, help: &str) -> &mut Self {
        self.begin(name, "histogram", help)
    }

    pub(super) fn value(&mut self, labels: Labels<'_>, value: impl Display) {
        self.line("", labels, value);
    }

    /// Writes one series for each item, with the item's name as the value of `label`.
    pub(super) fn each<'a, V: Display>(&mut self, label: &str, items: impl Iterator<Item = (&'a String, V)>) {
        items.for_each(|(name, value)| self.value(&[(label, name)], value));
    }

    pub(super) fn durations(&mut self, labels: Labels<'_>, histogram: &Histogram) {
        let bounds = Histogram::BOUNDS.iter().map(|&micros| (micros as f64 / 1e6).to_string()).chain(["+Inf".into()]);
        let mut count = 0;
        for (bound, in_bucket) in bounds.zip(histogram.buckets) {
            count += in_bucket;
            self.line("_bucket", &[labels, &[("le", &bound)]].concat(), count);
        }
        self.line("_sum", labels, histogram.micros as f64 / 1e6);
        self.line("_count", labels, count);
    }

    fn begin(&mut self, name: &'static str, kind: &str, help: &str) -> &mut Self {
        self.metric = name;
        self.text += &format!("# HELP {name} {help}\n# TYPE {name} {kind}\n");
        self
    }

    fn line(&mut self, suffix: &str, labels: Labels<'_>, value: impl Display) {
        let escape = |text: &str| text.replace('\\', r"\\").replace('"', "\\\"").replace('\n', r"\n");
        let labels: Vec<_> = labels.iter().map(|(name, text)| format!("{name}=\"{}\"", escape(text))).collect();
        let set = if labels.is_empty() { String::new() } else { format!("{{{}}}", labels.join(",")) };
        self.text += &format!("{}{suffix}{set} {value}\n", self.metric);
    }
}
