//! Measures servers in interleaved rounds. A sample counts only if every response in it was correct.

use anyhow::{bail, ensure};
use levee_shared::Appender;

use super::Bench;
use super::load::Load;
use super::purges;
use super::server::Server;

/// A peer whose median is below this share of the fastest peer's is left out of the remaining rounds.
const DROP_BELOW: f64 = 0.75;
const TRIES: usize = 4;

/// Where the responses must come from for a sample to count.
#[derive(Clone, Copy)]
pub enum ExpectedSource {
    /// The origin gets no request, and Levee's metrics name this source.
    Edge(&'static str),
    Origin,
    Either,
}

/// The rounds that a candidate takes part in.
#[derive(Clone, Copy)]
pub enum Turns {
    All,
    /// Until it falls below [`DROP_BELOW`].
    WhileClose,
    /// Like `WhileClose`, but at most the first third of the rounds.
    Few,
}

pub struct Candidate<'a> {
    pub name: &'static str,
    pub server: &'a Server,
    pub load: Load,
    pub expected_source: ExpectedSource,
    pub turns: Turns,
    /// Purges other keys through this during every sample.
    pub purger: Option<Appender>,
}

#[derive(Clone)]
pub struct Sample {
    pub per_cpu_second: f64,
    pub per_second: f64,
    pub p99_millis: f64,
    pub origin_share: f64,
}

/// One candidate's samples, in the order of the rounds.
#[derive(Clone)]
pub struct Series {
    pub name: &'static str,
    pub is_levee: bool,
    pub samples: Vec<Sample>,
}

impl Series {
    pub fn median(&self, value: impl Fn(&Sample) -> f64) -> f64 {
        median(self.samples.iter().map(value))
    }

    /// The median of requests per CPU-second.
    pub fn speed(&self) -> f64 {
        self.median(|sample| sample.per_cpu_second)
    }

    /// The median of the ratios within each round, which cancels the machine's drift.
    pub fn ratio_to(&self, other: &Self) -> f64 {
        median(self.samples.iter().zip(&other.samples).map(|(own, other)| own.per_cpu_second / other.per_cpu_second))
    }
}

pub fn median(values: impl IntoIterator<Item = f64>) -> f64 {
    percentile(values, 50)
}

pub fn percentile(values: impl IntoIterator<Item = f64>, percent: usize) -> f64 {
    let mut values: Vec<f64> = values.into_iter().collect();
    values.sort_by(f64::total_cmp);
    let rank = (values.len() - 1) as f64 * percent as f64 / 100.0;
    values[rank.floor() as usize].midpoint(values[rank.ceil() as usize])
}

pub fn fastest_peer(series: &[Series]) -> Option<&Series> {
    series.iter().filter(|series| !series.is_levee).max_by(|a, b| a.speed().total_cmp(&b.speed()))
}

pub async fn run_rounds(bench: &Bench, rounds: usize, candidates: &[Candidate<'_>]) -> anyhow::Result<Vec<Series>> {
    let mut all = Vec::new();
    for candidate in candidates {
        candidate.load.warm(candidate.server).await?;
        all.push(Series { name: candidate.name, is_levee: candidate.server.gateway().is_some(), samples: Vec::new() });
    }
    for round in 0..rounds {
        let may_drop = round >= rounds.div_ceil(5);
        let threshold = if may_drop { fastest_peer(&all).map_or(0.0, Series::speed) * DROP_BELOW } else { 0.0 };
        for (candidate, series) in candidates.iter().zip(&mut all) {
            let is_close = !may_drop || (series.samples.len() == round && series.speed() >= threshold);
            let has_turn = match candidate.turns {
                Turns::All => true,
                Turns::WhileClose => is_close,
                Turns::Few => is_close && round < rounds.div_ceil(3),
            };
            if has_turn {
                series.samples.push(candidate.valid_sample(bench).await?);
            }
        }
    }
    Ok(all)
}

impl<'a> Candidate<'a> {
    pub fn new(server: &'a Server, load: &Load, expected_source: ExpectedSource) -> Self {
        let turns = if server.gateway().is_some() { Turns::All } else { Turns::WhileClose };
        Self { name: server.name, server, load: load.clone(), expected_source, turns, purger: None }
    }

    pub fn named(self, name: &'static str) -> Self {
        Self { name, ..self }
    }

    pub async fn valid_sample(&self, bench: &Bench) -> anyhow::Result<Sample> {
        for _ in 0..TRIES {
            match self.sample(bench).await {
                Ok(sample) => return Ok(sample),
                Err(cause) => eprintln!("  a sample of {} does not count: {cause:#}", self.name),
            }
        }
        bail!("{} gave no valid sample in {TRIES} tries", self.name)
    }

    async fn sample(&self, bench: &Bench) -> anyhow::Result<Sample> {
        let source = match self.expected_source {
            ExpectedSource::Edge(source) => source,
            ExpectedSource::Origin | ExpectedSource::Either => "origin",
        };
        // Opening 10,000 connections takes a good part of two seconds.
        let seconds = bench.turn_seconds * if self.load.connections > 1000 { 2 } else { 1 };
        let (request_count, answered) = (bench.origin.request_count(), self.server.answered_from(source).await);
        let cpu = self.server.cpu_seconds()?;
        let purging = async {
            match &self.purger {
                Some(appender) => purges::steadily(appender, seconds).await,
                None => Ok(()),
            }
        };
        let (outcome, ()) = tokio::select! {
            both = async { tokio::try_join!(self.load.run(self.server, seconds), purging) } => both?,
            failure = self.server.watch_dashboard() => return Err(failure),
        };
        let cpu = self.server.cpu_seconds()? - cpu;
        let requests = outcome.requests as f64;
        let request_count = bench.origin.request_count() - request_count;

        ensure!(outcome.requests > 0 && outcome.failed == 0, "{} of {requests} responses were wrong", outcome.failed);
        match self.expected_source {
            ExpectedSource::Edge(_) => ensure!(request_count == 0, "the origin was asked {request_count} times"),
            ExpectedSource::Origin => {
                ensure!(request_count >= outcome.requests, "the origin saw {request_count} of {requests} requests")
            }
            ExpectedSource::Either => {}
        }
        if let (ExpectedSource::Edge(_), Some((before, after))) =
            (self.expected_source, answered.zip(self.server.answered_from(source).await))
        {
            // Not all, since a guard lets through one absent id in a thousand.
            ensure!(after - before >= 0.99 * requests, "{source} answered {} of {requests} requests", after - before);
        }
        Ok(Sample {
            per_cpu_second: requests / cpu,
            per_second: requests / outcome.micros as f64 * 1e6,
            p99_millis: outcome.p99_micros as f64 / 1e3,
            origin_share: request_count as f64 / requests,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn series(speeds: &[f64]) -> Series {
        let sample = |&per_cpu_second| Sample { per_cpu_second, per_second: 0.0, p99_millis: 0.0, origin_share: 0.0 };
        Series { name: "", is_levee: false, samples: speeds.iter().map(sample).collect() }
    }

    #[test]
    fn a_ratio_is_taken_within_each_round() {
        assert_eq!(series(&[10.0, 40.0, 30.0]).ratio_to(&series(&[5.0, 20.0, 30.0])), 2.0);
    }

    #[test]
    fn the_median_of_an_even_count_lies_between_the_middle_two() {
        assert_eq!(median([4.0, 1.0, 2.0, 9.0]), 3.0);
    }
}
