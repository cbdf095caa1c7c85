//! The method: servers take turns under a load, round after round, and only rounds that were right count.

use anyhow::{bail, ensure};
use levee_shared::Appender;

use super::Bench;
use super::load::Load;
use super::purges;
use super::server::Server;

/// A peer whose median is below this share of the fastest peer's sits out the remaining rounds.
const STILL_IN_REACH: f64 = 0.75;
const TRIES: usize = 4;

/// Who has to answer for a turn to count.
#[derive(Clone, Copy)]
pub enum Answerer {
    /// The origin is not asked, and Levee's metrics name this source.
    Edge(&'static str),
    Origin,
    Either,
}

pub struct Runner<'a> {
    pub name: &'static str,
    pub server: &'a Server,
    pub load: Load,
    pub answerer: Answerer,
    /// Purges other keys through this during every turn.
    pub purger: Option<Appender>,
}

#[derive(Clone)]
pub struct Turn {
    pub per_cpu_second: f64,
    pub per_second: f64,
    pub p99_millis: f64,
    pub origin_share: f64,
}

/// One runner's turns, in the order of the rounds.
#[derive(Clone)]
pub struct Laps {
    pub name: &'static str,
    pub is_levee: bool,
    pub turns: Vec<Turn>,
}

impl Laps {
    pub fn median(&self, figure: impl Fn(&Turn) -> f64) -> f64 {
        median(self.turns.iter().map(figure))
    }

    /// The median of requests per CPU-second.
    pub fn speed(&self) -> f64 {
        self.median(|turn| turn.per_cpu_second)
    }

    /// The median of the ratios within each round, which cancels the machine's drift.
    pub fn ratio_to(&self, other: &Self) -> f64 {
        median(self.turns.iter().zip(&other.turns).map(|(own, other)| own.per_cpu_second / other.per_cpu_second))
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

pub fn fastest_peer(laps: &[Laps]) -> Option<&Laps> {
    laps.iter().filter(|laps| !laps.is_levee).max_by(|a, b| a.speed().total_cmp(&b.speed()))
}

pub async fn race(bench: &Bench, rounds: usize, runners: &[Runner<'_>]) -> anyhow::Result<Vec<Laps>> {
    let mut all = Vec::new();
    for runner in runners {
        runner.load.warm(runner.server).await?;
        all.push(Laps { name: runner.name, is_levee: runner.server.gateway().is_some(), turns: Vec::new() });
    }
    for round in 0..rounds {
        let qualified = round >= rounds.div_ceil(5);
        let bar = if qualified { fastest_peer(&all).map_or(0.0, Laps::speed) * STILL_IN_REACH } else { 0.0 };
        for (runner, laps) in runners.iter().zip(&mut all) {
            if laps.is_levee || !qualified || (laps.turns.len() == round && laps.speed() >= bar) {
                laps.turns.push(runner.right_turn(bench).await?);
            }
        }
    }
    Ok(all)
}

impl<'a> Runner<'a> {
    pub fn new(server: &'a Server, load: &Load, answerer: Answerer) -> Self {
        Self { name: server.name, server, load: load.clone(), answerer, purger: None }
    }

    pub fn named(self, name: &'static str) -> Self {
        Self { name, ..self }
    }

    pub async fn right_turn(&self, bench: &Bench) -> anyhow::Result<Turn> {
        for _ in 0..TRIES {
            match self.turn(bench).await {
                Ok(turn) => return Ok(turn),
                Err(cause) => eprintln!("  a turn of {} does not count: {cause:#}", self.name),
            }
        }
        bail!("{} did not get one of {TRIES} turns right", self.name)
    }

    async fn turn(&self, bench: &Bench) -> anyhow::Result<Turn> {
        let source = match self.answerer {
            Answerer::Edge(source) => source,
            Answerer::Origin | Answerer::Either => "origin",
        };
        // Opening 10,000 connections takes a good part of two seconds.
        let seconds = if self.load.connections > 1000 { 4 } else { 2 };
        let (asked, answered) = (bench.origin.asked(), self.server.answered_from(source).await);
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
        let asked = bench.origin.asked() - asked;

        ensure!(outcome.requests > 0 && outcome.failed == 0, "{} of {requests} responses were wrong", outcome.failed);
        match self.answerer {
            Answerer::Edge(_) => ensure!(asked == 0, "the origin was asked {asked} times"),
            Answerer::Origin => ensure!(asked >= outcome.requests, "the origin saw {asked} of {requests} requests"),
            Answerer::Either => {}
        }
        if let (Answerer::Edge(_), Some((before, after))) =
            (self.answerer, answered.zip(self.server.answered_from(source).await))
        {
            // Not all, since a guard lets through one absent id in a thousand.
            ensure!(after - before >= 0.99 * requests, "{source} answered {} of {requests} requests", after - before);
        }
        Ok(Turn {
            per_cpu_second: requests / cpu,
            per_second: requests / outcome.micros as f64 * 1e6,
            p99_millis: outcome.p99_micros as f64 / 1e3,
            origin_share: asked as f64 / requests,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn laps(speeds: &[f64]) -> Laps {
        let turn = |&per_cpu_second| Turn { per_cpu_second, per_second: 0.0, p99_millis: 0.0, origin_share: 0.0 };
        Laps { name: "", is_levee: false, turns: speeds.iter().map(turn).collect() }
    }

    #[test]
    fn a_ratio_is_taken_within_each_round() {
        assert_eq!(laps(&[10.0, 40.0, 30.0]).ratio_to(&laps(&[5.0, 20.0, 30.0])), 2.0);
    }

    #[test]
    fn the_median_of_an_even_count_lies_between_the_middle_two() {
        assert_eq!(median([4.0, 1.0, 2.0, 9.0]), 3.0);
    }
}
