//! The measurements of a run, their verdicts, and the tables that show them.

use std::fmt;

use indicatif::HumanCount;

use super::rounds::Series;

/// Speed varies between runs, so a ratio fails only if it misses by more than this share. Memory has no such allowance.
const RATIO_TOLERANCE: f64 = 0.05;

/// The value that a measurement must reach, and the one that it aims at.
#[derive(Clone, Copy)]
pub enum Goal {
    AtLeast { must: f64, aim: f64 },
    AtMost { must: f64, aim: Option<f64> },
}

pub struct Measurement {
    what: String,
    value: f64,
    unit: &'static str,
    goal: Option<Goal>,
    detail: String,
}

#[derive(Default)]
pub struct Report {
    measurements: Vec<Measurement>,
    pub comparisons: Vec<(&'static str, Vec<Series>)>,
}

impl Measurement {
    pub fn at_least(&mut self, must: f64, aim: f64) {
        self.goal = Some(Goal::AtLeast { must, aim });
    }

    pub fn at_most(&mut self, must: f64, aim: Option<f64>) {
        self.goal = Some(Goal::AtMost { must, aim });
    }

    /// How far the value is on the wrong side of what it must reach, as a share of that.
    fn shortfall(&self) -> f64 {
        match self.goal {
            Some(Goal::AtLeast { must, .. }) => 1.0 - self.value / must,
            Some(Goal::AtMost { must, .. }) => self.value / must - 1.0,
            None => 0.0,
        }
    }

    fn is_missed(&self) -> bool {
        self.shortfall() > if self.unit == "×" { RATIO_TOLERANCE } else { 0.0 }
    }

    fn verdict(&self) -> &'static str {
        match self.goal {
            None => "",
            Some(_) if self.is_missed() => "**missed**",
            Some(_) if self.shortfall() > 0.0 => "short, within 5%",
            Some(Goal::AtLeast { aim, .. }) if self.value >= aim => "aim reached",
            Some(Goal::AtMost { aim: Some(aim), .. }) if self.value <= aim => "aim reached",
            Some(_) => "holds",
        }
    }
}

impl Report {
    pub fn add(&mut self, what: impl Into<String>, value: f64, unit: &'static str, detail: String) -> &mut Measurement {
        let measurement = Measurement { what: what.into(), value, unit, goal: None, detail };
        eprintln!("  {}: {}{unit} ({})", measurement.what, rounded(value), measurement.detail);
        let place = self.measurements.len();
        self.measurements.push(measurement);
        &mut self.measurements[place]
    }

    pub fn compare(&mut self, what: &str, ours: &Series, theirs: &Series) -> &mut Measurement {
        let detail = format!("{} against {} for {}", rounded(ours.speed()), rounded(theirs.speed()), theirs.name);
        self.add(what, ours.ratio_to(theirs), "×", detail)
    }

    /// The measurement whose name begins like this.
    pub fn find(&mut self, start: &str) -> &mut Measurement {
        self.measurements.iter_mut().find(|it| it.what.starts_with(start)).expect("it has been measured")
    }

    pub fn missed(&self) -> usize {
        self.measurements.iter().filter(|measurement| measurement.is_missed()).count()
    }
}

/// Rounds to about three significant digits, since measurements on a shared machine are no more exact.
pub fn rounded(value: f64) -> String {
    match value {
        ..10.0 => format!("{value:.2}"),
        ..100.0 => format!("{value:.1}"),
        ..10_000.0 => HumanCount(value.round() as u64).to_string(),
        _ => HumanCount((value / 100.0).round() as u64 * 100).to_string(),
    }
}

impl fmt::Display for Report {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(out, "| work | result | must reach | aim | verdict | from |\n|---|--:|--:|--:|---|---|")?;
        for measurement @ Measurement { what, value, unit, goal, detail } in &self.measurements {
            let (must, aim) = match *goal {
                Some(Goal::AtLeast { must, aim }) => (format!("≥ {must}{unit}"), Some(aim)),
                Some(Goal::AtMost { must, aim }) => (format!("≤ {must}{unit}"), aim),
                None => (String::new(), None),
            };
            let aim = aim.map(|aim| format!("{aim}{unit}")).unwrap_or_default();
            writeln!(
                out,
                "| {what} | {}{unit} | {must} | {aim} | {} | {detail} |",
                rounded(*value),
                measurement.verdict()
            )?;
        }

        if !self.comparisons.is_empty() {
            writeln!(out, "\n| work | server | requests a CPU-second | requests a second | p99, ms | rounds |")?;
            writeln!(out, "|---|---|--:|--:|--:|--:|")?;
        }
        for (what, all_series) in &self.comparisons {
            for (place, series) in all_series.iter().enumerate() {
                let what = if place == 0 { what } else { "" };
                let [speed, rate, p99] = [
                    series.speed(),
                    series.median(|sample| sample.per_second),
                    series.median(|sample| sample.p99_millis),
                ]
                .map(rounded);
                writeln!(out, "| {what} | {} | {speed} | {rate} | {p99} | {} |", series.name, series.samples.len())?;
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_measurement_on_the_wrong_side_of_its_goal_is_missed() {
        let mut report = Report::default();
        report.add("slow", 1.0, "×", String::new()).at_least(1.15, 1.5);
        report.add("fast", 1.2, "×", String::new()).at_least(1.15, 1.5);
        report.add("large", 41.0, " MiB", String::new()).at_most(40.0, None);
        report.add("quick", 7.0, "×", String::new()).at_most(25.0, Some(8.0));
        let verdicts: Vec<_> = report.measurements.iter().map(Measurement::verdict).collect();
        assert_eq!(verdicts, ["**missed**", "holds", "**missed**", "aim reached"]);
        assert_eq!(report.missed(), 2);
    }

    #[test]
    fn a_ratio_within_five_percent_of_its_goal_passes_and_says_so() {
        let mut report = Report::default();
        report.add("near", 0.96, "×", String::new()).at_least(1.0, 1.3);
        report.add("far", 0.94, "×", String::new()).at_least(1.0, 1.3);
        report.add("near", 26.0, "×", String::new()).at_most(25.0, None);
        report.add("far", 26.5, "×", String::new()).at_most(25.0, None);
        let verdicts: Vec<_> = report.measurements.iter().map(Measurement::verdict).collect();
        assert_eq!(verdicts, ["short, within 5%", "**missed**", "short, within 5%", "**missed**"]);
        assert_eq!(report.missed(), 2);
    }
}
