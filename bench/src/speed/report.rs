//! The figures of a run, their verdicts, and the tables that show them.

use std::fmt;

use indicatif::HumanCount;

use super::race::Laps;

/// What a figure has to reach, and what it aims at.
#[derive(Clone, Copy)]
pub enum Goal {
    AtLeast { must: f64, aim: f64 },
    AtMost { must: f64, aim: Option<f64> },
}

pub struct Finding {
    what: String,
    value: f64,
    unit: &'static str,
    goal: Option<Goal>,
    detail: String,
}

#[derive(Default)]
pub struct Report {
    findings: Vec<Finding>,
    pub races: Vec<(&'static str, Vec<Laps>)>,
}

impl Finding {
    pub fn at_least(&mut self, must: f64, aim: f64) {
        self.goal = Some(Goal::AtLeast { must, aim });
    }

    pub fn at_most(&mut self, must: f64, aim: Option<f64>) {
        self.goal = Some(Goal::AtMost { must, aim });
    }

    fn is_missed(&self) -> bool {
        match self.goal {
            Some(Goal::AtLeast { must, .. }) => self.value < must,
            Some(Goal::AtMost { must, .. }) => self.value > must,
            None => false,
        }
    }

    fn verdict(&self) -> &'static str {
        match self.goal {
            None => "",
            Some(_) if self.is_missed() => "**missed**",
            Some(Goal::AtLeast { aim, .. }) if self.value >= aim => "aim reached",
            Some(Goal::AtMost { aim: Some(aim), .. }) if self.value <= aim => "aim reached",
            Some(_) => "holds",
        }
    }
}

impl Report {
    pub fn add(&mut self, what: impl Into<String>, value: f64, unit: &'static str, detail: String) -> &mut Finding {
        let finding = Finding { what: what.into(), value, unit, goal: None, detail };
        eprintln!("  {}: {}{unit} ({})", finding.what, rounded(value), finding.detail);
        let place = self.findings.len();
        self.findings.push(finding);
        &mut self.findings[place]
    }

    pub fn compare(&mut self, what: &str, ours: &Laps, theirs: &Laps) -> &mut Finding {
        let detail = format!("{} against {} for {}", rounded(ours.speed()), rounded(theirs.speed()), theirs.name);
        self.add(what, ours.ratio_to(theirs), "×", detail)
    }

    pub fn missed(&self) -> usize {
        self.findings.iter().filter(|finding| finding.is_missed()).count()
    }
}

/// No more digits than a noisy machine can stand behind.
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
        for finding @ Finding { what, value, unit, goal, detail } in &self.findings {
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
                finding.verdict()
            )?;
        }

        if !self.races.is_empty() {
            writeln!(out, "\n| work | server | requests a CPU-second | requests a second | p99, ms | rounds |")?;
            writeln!(out, "|---|---|--:|--:|--:|--:|")?;
        }
        for (what, race) in &self.races {
            for (place, laps) in race.iter().enumerate() {
                let what = if place == 0 { what } else { "" };
                let [speed, rate, p99] =
                    [laps.speed(), laps.median(|turn| turn.per_second), laps.median(|turn| turn.p99_millis)]
                        .map(rounded);
                writeln!(out, "| {what} | {} | {speed} | {rate} | {p99} | {} |", laps.name, laps.turns.len())?;
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_figure_on_the_wrong_side_of_its_goal_is_missed() {
        let mut report = Report::default();
        report.add("slow", 1.1, "×", String::new()).at_least(1.15, 1.5);
        report.add("fast", 1.2, "×", String::new()).at_least(1.15, 1.5);
        report.add("large", 41.0, " MiB", String::new()).at_most(40.0, None);
        report.add("quick", 7.0, "×", String::new()).at_most(25.0, Some(8.0));
        let verdicts: Vec<_> = report.findings.iter().map(Finding::verdict).collect();
        assert_eq!(verdicts, ["**missed**", "holds", "**missed**", "aim reached"]);
        assert_eq!(report.missed(), 2);
    }
}
