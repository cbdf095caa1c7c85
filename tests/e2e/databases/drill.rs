//! Short runs of the freshness checker that writes only in SQL.

use levee_tests::drill::Fault;
use levee_tests::drill::sql::{Outcome, Plan, run};
use levee_tests::logged_database::Dialect;

async fn outcomes(dialect: Dialect, faults: &[Fault], syncs: bool) -> Vec<Outcome> {
    let mut outcomes = Vec::new();
    run(Plan { dialect, faults, reads: 2000, syncs }, |outcome| outcomes.push(outcome)).await;
    outcomes
}

#[tokio::test(flavor = "multi_thread")]
async fn no_read_is_stale_after_a_sync_though_the_leader_dies() {
    let outcomes = outcomes(Dialect::Postgres, &[Fault::GatewayKilled], true).await;
    assert!(outcomes.len() == 2 && outcomes.iter().all(Outcome::is_correct), "{outcomes:#?}");
}

#[tokio::test(flavor = "multi_thread")]
async fn without_syncs_the_checker_finds_stale_reads() {
    let outcomes = outcomes(Dialect::Mariadb, &[], false).await;
    assert!(outcomes[0].counts.stale_reads > 0, "{outcomes:#?}");
}
