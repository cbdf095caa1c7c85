//! Short runs of the freshness checker and the fault drill.

use levee_tests::database::Engine;
use levee_tests::drill::{Fault, Setup, check_freshness, run_faults};
use levee_tests::redis::Kind;

async fn no_read_is_stale(redis: Kind) {
    let setup = Setup { redis, database: Engine::Sqlite, is_patient: true, ..Setup::default() };
    let counts = check_freshness(setup, 2000, 50, |_| ()).await;
    assert!(counts.writes >= 50 && counts.created > 0, "{counts:?}");
    assert_eq!((counts.stale_reads, counts.refused, counts.failed_reads), (0, 0, 0), "{counts:?}");
}

#[tokio::test(flavor = "multi_thread")]
async fn no_read_is_stale_on_a_single_server() {
    no_read_is_stale(Kind::Plain).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn no_read_is_stale_on_sentinel() {
    no_read_is_stale(Kind::Sentinel).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn no_read_is_stale_on_a_cluster() {
    no_read_is_stale(Kind::Cluster).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn without_acknowledgement_the_checker_finds_stale_reads() {
    // A busy machine can leave no read inside the few milliseconds by which a node lags, so it gets several runs.
    let setup = Setup { acknowledge: false, database: Engine::Sqlite, ..Setup::default() };
    for _ in 0..5 {
        if check_freshness(setup, 5000, 100, |_| ()).await.stale_reads > 0 {
            return;
        }
    }
    panic!("the checker found nothing");
}

#[tokio::test(flavor = "multi_thread")]
async fn the_promises_hold_through_a_short_drill() {
    let mut outcomes = Vec::new();
    run_faults(&[Fault::RedisFlushed, Fault::GatewayFrozen, Fault::BackendKilled], 1, |outcome| outcomes.push(outcome))
        .await;
    assert!(outcomes.len() == 3 && outcomes.iter().all(|outcome| outcome.is_correct()), "{outcomes:#?}");
}
