//! Short runs of the freshness checker and the fault drill.

use std::time::Duration;

use levee_tests::Cpu;
use levee_tests::database::Engine;
use levee_tests::drill::{Counts, Fault, Setup, Workload, check_freshness, run_faults};
use levee_tests::redis::Topology;

/// Without acknowledgement, this lag gives about one stale read for every write.
const WORKLOAD: Workload =
    Workload { reads: 2000, writes: 100, pause: Duration::from_millis(10), lag: Duration::from_millis(15) };

async fn check(redis: Topology, acknowledge: bool) -> Counts {
    let setup =
        Setup { redis, acknowledge, database: Engine::Sqlite, tolerates_slow_machine: true, ..Setup::default() };
    check_freshness(setup, WORKLOAD, |_| ()).await
}

async fn no_read_is_stale(redis: Topology) {
    let counts = check(redis, true).await;
    assert!(counts.writes >= WORKLOAD.writes && counts.created > 0, "{counts:?}");
    assert_eq!((counts.stale_reads, counts.refused, counts.failed_reads), (0, 0, 0), "{counts:?}");
}

#[tokio::test(flavor = "multi_thread")]
async fn no_read_is_stale_on_a_single_server() {
    no_read_is_stale(Topology::Plain).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn no_read_is_stale_on_sentinel() {
    no_read_is_stale(Topology::Sentinel).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn no_read_is_stale_on_a_cluster() {
    no_read_is_stale(Topology::Cluster).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn without_acknowledgement_the_checker_finds_stale_reads() {
    // A starved node gives up its lease, and then has nothing stale to serve.
    Cpu::Core.reserve().await;
    let counts = check(Topology::Plain, false).await;
    assert!(counts.stale_reads > 0, "{counts:?}");
}

#[tokio::test(flavor = "multi_thread")]
async fn the_promises_hold_through_a_short_drill() {
    let mut outcomes = Vec::new();
    run_faults(&[Fault::RedisFlushed, Fault::GatewayFrozen, Fault::BackendKilled], 1, |outcome| outcomes.push(outcome))
        .await;
    assert!(outcomes.len() == 3 && outcomes.iter().all(|outcome| outcome.is_correct()), "{outcomes:#?}");
}
