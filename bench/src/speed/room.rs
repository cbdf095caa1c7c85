//! What a poll of a waiting room costs, and what a waiter costs a node.

use std::time::Instant;

use anyhow::{Context, ensure};
use indicatif::HumanCount;
use levee_tests::Visitor;

use super::Bench;
use super::load::Load;
use super::report::{Report, rounded};
use super::requests::MEMORY;
use super::rounds::{Candidate, ExpectedSource, run_rounds};
use super::server::{Server, Setup};

/// The tickets are taken before the opening, so each poll also pays for the shuffle. The line hardly moves.
const ROOM: &str = "[rooms.drop]
rate = '1/d'
opens_at = '2100-01-01T00:00:00Z'
tickets_per_address = 2000000
secret = 'the benchmark has a secret'
[[routes]]
path = '/drop/{id}'
upstream = 'origin'
room = 'drop'
";

pub async fn polls(bench: &Bench, report: &mut Report) -> anyhow::Result<()> {
    for tickets in [100_000, 1_000_000] {
        let levee = Server::levee(bench, &Setup { tables: ROOM, ..Setup::default() }).await?;
        let gateway = levee.gateway().context("it is Levee")?;
        let joining =
            Load { status: 429, body: r#"{"state":"not_open""#.into(), is_start_of_body: true, ..Load::on("/drop/") };
        // The first tickets make the node allocate what it needs for any number.
        joining.warm(&levee).await?;
        let (mut visitor, memory, began) = (Visitor::default(), levee.resident_bytes()?, Instant::now());
        visitor.send(gateway.get("/drop/1")).await;
        Load { keys: tickets, ..joining.clone() }.warm(&levee).await?;
        let (issue_rate, grown) = (tickets as f64 / began.elapsed().as_secs_f64(), levee.resident_bytes()? - memory);
        let opened = gateway.admin.post("/rooms/drop/open").await.json();
        ensure!(opened["waiting"].as_u64() >= Some(tickets), "too few are waiting: {opened}");

        let cookie = &*format!("Cookie: {}", visitor.cookie.context("no ticket was issued")?).leak();
        let polling =
            Load { headers: vec![cookie].leak(), body: r#"{"state":"waiting","position":"#.into(), ..joining };
        let candidates = [
            Candidate::new(&levee, &polling, ExpectedSource::Edge("limited")).named("Levee, a poll"),
            Candidate::new(&levee, &Load::on("/small/"), MEMORY),
        ];
        // Filling the cache takes Redis scripts too, which must not be counted.
        Load::on("/small/").warm(&levee).await?;
        let (calls, began) = (bench.redis.calls("evalsha").await, Instant::now());
        let series = run_rounds(bench, bench.fewer_rounds(), &candidates).await?;
        let script_rate = (bench.redis.calls("evalsha").await - calls) as f64 / began.elapsed().as_secs_f64();
        let tickets = HumanCount(tickets);
        report
            .compare(
                &format!("poll of a waiting room with {tickets} tickets, against a memory hit"),
                &series[0],
                &series[1],
            )
            .at_least(0.7, 1.0);
        report
            .add(
                format!("Redis scripts a second during those polls, with {tickets} tickets"),
                script_rate,
                "",
                "the node's lease and its ticks".into(),
            )
            .at_most(50.0, None);
        let detail = format!("issued at {} a second", rounded(issue_rate));
        report
            .add(
                format!("a node's growth while it issues {tickets} tickets"),
                grown.max(0.0) / f64::from(1 << 20),
                " MiB",
                detail,
            )
            .at_most(5.0, None);
    }
    Ok(())
}
