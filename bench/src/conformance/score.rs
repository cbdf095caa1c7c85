//! Counts one cache's results.

use std::fmt;

use serde::Deserialize;

/// Tests that demand what RFC 9111 rules out. docs/conformance.md gives the reasons.
const CONTRADICTED: &[&str] = &[
    // 5.1: an invalid Age is ignored.
    "age-parse-nonnumeric",
    "age-parse-negative",
    "age-parse-float",
    "age-parse-parameter",
    "age-parse-numeric-parameter",
    // 5.1: of several ages, the first counts.
    "age-parse-prefix-twoline",
    "age-parse-dup-0",
    "age-parse-dup-0-twoline",
    "age-parse-dup-old",
    // 4.2.4 and 5.2.2.2: with the origin gone and stale forbidden, the answer is an error. These expect a 200.
    "stale-close-must-revalidate",
    "stale-close-proxy-revalidate",
    "stale-close-no-cache",
    "stale-close-s-maxage=2",
];

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    Required,
    Optimal,
    /// A question with no right answer, though other tests may depend on it.
    Check,
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.pad(match self {
            Self::Required => "required",
            Self::Optimal => "optimal",
            Self::Check => "check",
        })
    }
}

#[derive(Deserialize)]
pub struct Outcome {
    id: String,
    kind: Kind,
    depends_on: Vec<String>,
    failure: Option<String>,
}

impl Outcome {
    fn is_contradicted(&self) -> bool {
        CONTRADICTED.contains(&self.id.as_str())
    }
}

pub struct Tally {
    passed: usize,
    total: usize,
}

impl Tally {
    pub fn share(&self) -> f64 {
        self.passed as f64 / self.total as f64
    }
}

impl fmt::Display for Tally {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{} of {} ({:.1}%)", self.passed, self.total, self.share() * 100.0)
    }
}

pub struct Score {
    pub cache: &'static str,
    outcomes: Vec<Outcome>,
}

impl Score {
    pub fn new(cache: &'static str, outcomes: Vec<Outcome>) -> Self {
        Self { cache, outcomes }
    }

    /// Leaves the contradicted tests aside.
    pub fn tally(&self, kind: Kind) -> Tally {
        self.count(|outcome| outcome.kind == kind && !outcome.is_contradicted())
    }

    pub fn raw_tally(&self, kind: Kind) -> Tally {
        self.count(|outcome| outcome.kind == kind)
    }

    pub fn print_failures(&self, with_checks: bool) {
        println!("What {} does not pass:", self.cache);
        for outcome in self.outcomes.iter().filter(|outcome| with_checks || outcome.kind != Kind::Check) {
            if let Some(failure) = self.failure(outcome) {
                let aside = if outcome.is_contradicted() { " (left aside)" } else { "" };
                println!("  {:8} {}{aside}: {failure}", outcome.kind, outcome.id);
            }
        }
        println!();
    }

    fn count(&self, is_counted: impl Fn(&Outcome) -> bool) -> Tally {
        let counted = || self.outcomes.iter().filter(|outcome| is_counted(outcome));
        Tally { passed: counted().filter(|outcome| self.failure(outcome).is_none()).count(), total: counted().count() }
    }

    /// As in the suite's own report, a test passes only if those that it depends on do.
    fn failure(&self, outcome: &Outcome) -> Option<String> {
        let passes = |id: &str| self.outcomes.iter().any(|other| other.id == id && self.failure(other).is_none());
        let missing = || outcome.depends_on.iter().find(|id| !passes(id)).map(|id| format!("depends on {id}"));
        outcome.failure.clone().or_else(missing)
    }
}
