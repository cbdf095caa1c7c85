//! `./dev drill sql`, and its table.

use anyhow::ensure;
use clap::ValueEnum;
use levee_tests::drill::sql::{self, Outcome, Plan};
use levee_tests::drill::{Counts, Fault};
use levee_tests::logged_database::Dialect;

pub async fn run(only: Option<Dialect>, named: &[Fault], reads: u64, syncs: bool) -> anyhow::Result<()> {
    ensure!(
        named.iter().all(|fault| fault.is_of_gateways()),
        "this drill has no backend and no RabbitMQ that could fail"
    );
    let all = Vec::from_iter(Fault::value_variants().iter().copied().filter(|fault| fault.is_of_gateways()));
    let (faults, mut broken) = (if named.is_empty() { &all } else { named }, Vec::new());
    for &dialect in Dialect::value_variants().iter().filter(|dialect| only.is_none_or(|only| only == **dialect)) {
        println!(
            "{dialect:<20}     reads  synced writes  unsynced  stale reads  refused ids  longest pause  table purges"
        );
        let (mut all_reads, mut all_stale) = (0, 0);
        sql::run(Plan { dialect, faults, reads, syncs }, |outcome| {
            let Outcome { fault, counts: Counts { reads, writes, failed_writes, stale_reads, refused, .. }, longest_pause, table_purges } = outcome;
            let (name, pause) = (fault.map_or("none".into(), |it| it.to_string().replace("mariadb", "database")), longest_pause.as_secs_f64());
            println!("{name:<20}{reads:>10}{writes:>15}{failed_writes:>10}{stale_reads:>13}{refused:>13}{pause:>14.1}s{table_purges:>14}");
            (all_reads, all_stale) = (all_reads + reads, all_stale + stale_reads);
            broken.extend((!outcome.is_correct() || outcome.has_slow_takeover()).then_some((dialect, outcome)));
        })
        .await;
        println!("{all_stale} of {all_reads} reads were stale\n");
    }
    ensure!(broken.is_empty(), "promises were broken: {broken:#?}");
    Ok(())
}
