//! The freshness checker, the fault drill and the soak, with their tables.

mod sql;

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::ensure;
use clap::{Subcommand, ValueEnum};
use indicatif::{HumanBytes, ProgressBar};
use levee_tests::drill::{self, Fault, Outcome, Setup, WARM_PAGES, Workload};
use levee_tests::logged_database::Dialect;
use levee_tests::redis::Topology;

#[derive(clap::Args)]
pub struct Args {
    /// Without one: `freshness`, then `faults`
    #[command(subcommand)]
    part: Option<Part>,
}

#[derive(Subcommand)]
enum Part {
    /// Look for stale reads on a healthy fleet
    Freshness {
        #[arg(long, default_value_t = READS)]
        reads: u64,
        #[arg(long, default_value_t = WRITES)]
        writes: u64,
        #[arg(long, value_enum, default_value_t = Topology::Plain)]
        redis: Topology,
        /// Turn acknowledgement off, to see the checker find violations
        #[arg(long)]
        no_acknowledgement: bool,
    },
    /// Break one thing at a time under reads, writes and a sale
    Faults {
        /// All of them, unless some are named
        #[arg(value_enum)]
        faults: Vec<Fault>,
        /// Decides the order of the faults, their timing and the nodes that they hit
        #[arg(long, default_value_t = SEED)]
        seed: u64,
    },
    /// Write only in SQL, and look for stale reads after a sync while each fault hits the follower
    Sql {
        /// Both, unless one is named
        #[arg(long, value_enum)]
        database: Option<Dialect>,
        /// All that need no backend, unless some are named
        #[arg(value_enum)]
        faults: Vec<Fault>,
        /// For each database
        #[arg(long, default_value_t = READS)]
        reads: u64,
        /// Leave the syncs out, to see the checker find violations
        #[arg(long)]
        no_sync: bool,
    },
    /// Kill a gateway and flush Redis in the middle of a waiting room's line
    Room {
        #[arg(long, default_value_t = 3000, value_parser = clap::value_parser!(u16).range(30..=10_000))]
        visitors: u16,
        /// Admissions a second
        #[arg(long, default_value_t = 100, value_parser = clap::value_parser!(u64).range(1..=1000))]
        rate: u64,
    },
    /// Upgrade a running fleet one process at a time. `./dev drill upgrade --from COMMIT` builds the old programs
    Upgrade {
        /// The folder that holds the old `levee` and `levee-backend`
        #[arg(long, value_name = "FOLDER")]
        binaries: PathBuf,
    },
    /// Watch memory, descriptors and Redis keys under mixed load
    Soak {
        #[arg(long, default_value_t = 10, value_parser = clap::value_parser!(u64).range(1..=10_000))]
        minutes: u64,
    },
}

const READS: u64 = 1_000_000;
const WRITES: u64 = 5000;
const SEED: u64 = 1;

pub async fn run(args: Args) -> anyhow::Result<()> {
    match args.part {
        Some(Part::Freshness { reads, writes, redis, no_acknowledgement }) => {
            freshness(Setup { redis, acknowledge: !no_acknowledgement, ..Setup::default() }, reads, writes).await
        }
        Some(Part::Faults { faults: named, seed }) => faults(&named, seed).await,
        Some(Part::Sql { database, faults, reads, no_sync }) => sql::run(database, &faults, reads, !no_sync).await,
        Some(Part::Room { visitors, rate }) => room(visitors.into(), rate).await,
        Some(Part::Upgrade { binaries }) => upgrade(&binaries).await,
        Some(Part::Soak { minutes }) => soak(minutes).await,
        None => freshness(Setup::default(), READS, WRITES).await.and(faults(&[], SEED).await),
    }
}

async fn freshness(setup: Setup, reads: u64, writes: u64) -> anyhow::Result<()> {
    let (bar, began) = (ProgressBar::new(reads), Instant::now());
    let workload = Workload { reads, writes, pause: Duration::ZERO, lag: Duration::from_millis(3) };
    let counts = drill::check_freshness(setup, workload, |counts| bar.set_position(counts.reads)).await;
    bar.finish_and_clear();
    let failed = counts.failed_reads + counts.failed_refills;
    println!("reads       {} ({failed} failed) in {:.0?}", counts.reads, began.elapsed());
    println!("writes      {} ({} failed)", counts.writes, counts.failed_writes);
    println!("new shops   {} ({} reads refused)", counts.created, counts.refused);
    println!("violations  {} (stalest {:.1?})", counts.stale_reads, counts.stalest);
    ensure!(counts.stale_reads + counts.refused == 0, "reads were older than an acknowledged write");
    ensure!(failed == 0 && counts.writes >= writes, "requests failed on a healthy fleet");
    Ok(())
}

async fn faults(named: &[Fault], seed: u64) -> anyhow::Result<()> {
    println!(
        "{:<19}{:>8}{:>8}{:>14}{:>16}{:>13}{:>9}{:>8}{:>10}{:>13}{:>16}{:>11}{:>10}{:>32}",
        "fault",
        "reads",
        "writes",
        "failed reads",
        "failed refills",
        "stale reads",
        "stalest",
        "orders",
        "oversold",
        "lost orders",
        "paid/cancelled",
        "misplaced",
        "recovery",
        "origin requests after recovery"
    );
    let mut broken = Vec::new();
    drill::run_faults(if named.is_empty() { Fault::value_variants() } else { named }, seed, |outcome| {
        let Outcome { fault, counts, audit, payments, recovery, origin_requests } = &outcome;
        println!(
            "{fault:<19}{:>8}{:>8}{:>14}{:>16}{:>13}{:>8.2}s{:>8}{:>10}{:>13}{:>16}{:>11}{:>9.1}s{origin_requests:>25} of {WARM_PAGES}",
            counts.reads,
            counts.writes,
            counts.failed_reads,
            counts.failed_refills,
            counts.stale_reads,
            counts.stalest.as_secs_f64(),
            audit.stored,
            audit.oversold,
            audit.lost,
            format!("{}/{}", payments.paid, payments.cancelled),
            payments.misplaced + payments.contradicted,
            recovery.as_secs_f64()
        );
        if !outcome.is_correct() || !outcome.is_as_warm_as_expected() || *recovery > fault.max_recovery() {
            broken.push(outcome);
        }
    })
    .await;
    ensure!(broken.is_empty(), "promises were broken, with --seed {seed}: {broken:#?}");
    Ok(())
}

async fn room(visitors: usize, rate: u64) -> anyhow::Result<()> {
    let outcome = drill::room::run(visitors, rate).await;
    let measured = outcome.entered as f64 / outcome.duration.as_secs_f64();
    println!("entered      {} of {visitors}, at {measured:.1} a second", outcome.entered);
    println!("lost places  {}", outcome.lost_places);
    println!("order        nobody was passed by more than {}", outcome.most_passed_by);
    println!(
        "rate         at most {:.0} above {rate} a second in any span; the burst is {rate}",
        outcome.most_over_rate
    );
    ensure!(outcome.is_correct(visitors) && outcome.is_in_order(), "promises were broken");
    Ok(())
}

async fn upgrade(binaries: &Path) -> anyhow::Result<()> {
    let is_complete = ["levee", "levee-backend"].iter().all(|name| binaries.join(name).is_file());
    ensure!(is_complete, "{} does not hold both `levee` and `levee-backend`", binaries.display());
    println!(
        "{:<38}{:>8}{:>8}{:>14}{:>13}{:>17}{:>16}",
        "step", "reads", "writes", "failed reads", "stale reads", "origin requests", "orders crossed"
    );
    let mut broken = Vec::new();
    let audit = drill::upgrade(&binaries.canonicalize()?, |step| {
        let drill::Counts { reads, writes, failed_reads, stale_reads, .. } = step.counts;
        let crossed = if step.orders_crossed { "yes" } else { "no" };
        let (name, origin_requests) = (step.name, step.origin_requests);
        println!("{name:<38}{reads:>8}{writes:>8}{failed_reads:>14}{stale_reads:>13}{origin_requests:>10} of {WARM_PAGES}{crossed:>16}");
        broken.extend((!step.is_correct()).then_some(step));
    })
    .await;
    println!("the sale: {} orders, {} oversold, {} lost", audit.stored, audit.oversold, audit.lost);
    ensure!(
        broken.is_empty() && audit.is_consistent() && audit.lost == 0,
        "promises were broken: {broken:#?} {audit:?}"
    );
    Ok(())
}

async fn soak(minutes: u64) -> anyhow::Result<()> {
    println!("{:>6}{:>14}{:>14}{:>13}{:>14}{:>12}", "time", "gateway", "backend", "descriptors", "Redis", "Redis keys");
    let counts = drill::soak(Duration::from_secs(60 * minutes), |elapsed, usage| {
        let [gateway, backend, redis] =
            [usage.gateway_memory, usage.backend_memory, usage.redis_memory].map(|bytes| HumanBytes(bytes).to_string());
        println!(
            "{:>5}s{gateway:>14}{backend:>14}{:>13}{redis:>14}{:>12}",
            elapsed.as_secs(),
            usage.descriptors,
            usage.redis_keys
        );
    })
    .await?;
    println!("{} checked reads, {} writes, {} stale reads", counts.reads, counts.writes, counts.stale_reads);
    Ok(())
}
