//! Prometheus's text format, version 0.0.4.

use std::fmt::Display;

use crate::app::observe::Histogram;

type Labels<'a> = &'a [(&'a str, &'a str)];

/// A metric's series must follow its description, so each is written as part of the last one begun.
#[derive(Default)]
pub(super) struct Page {
    pub text: String,
    metric: &'static str,
}

impl Page {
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

    /// One series for each item, told apart by one label.
    pub(super) fn each<'a, V: Display>(&mut self, label: &str, items: impl Iterator<Item = (&'a String, V)>) {
        items.for_each(|(name, value)| self.value(&[(label, name)], value));
    }

    pub(super) fn durations(&mut self, labels: Labels<'_>, histogram: &Histogram) {
        let bounds = Histogram::BOUNDS.iter().map(|&micros| (micros as f64 / 1e6).to_string()).chain(["+Inf".into()]);
        let mut count = 0;
        for (bound, within) in bounds.zip(histogram.buckets) {
            count += within;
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
