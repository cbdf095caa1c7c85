//! How soon a commit is purged on three nodes, beside how soon its replication event arrives, and what a sync costs.

mod bare;

use std::time::{Duration, Instant};

use anyhow::ensure;
use futures::future::join_all;
use levee_shared::{Appender, Audience, Record, Redis};
use levee_tests::drill::sql::Application;
use levee_tests::logged_database::{Dialect, Session};
use levee_tests::{Gateway, GatewayBuilder};
use redis::streams::StreamReadReply;

use self::bare::BareStream;
use super::Bench;
use super::report::{Report, rounded};
use super::rounds::{median, percentile};

const SAMPLES: usize = 300;
/// Lets everything that the last sample caused come to rest.
const BETWEEN_SAMPLES: Duration = Duration::from_millis(3);

/// Microseconds, by what was timed.
#[derive(Default)]
struct Times {
    event: Vec<f64>,
    purge: Vec<f64>,
    write: Vec<f64>,
    synced_write: Vec<f64>,
}

pub async fn all(bench: &Bench, report: &mut Report) -> anyhow::Result<()> {
    for dialect in [Dialect::Postgres, Dialect::Mariadb] {
        let application = Application::start(dialect).await;
        let (mut times, mut ratios) = (Times::default(), Vec::new());
        for _ in 0..bench.fewer_rounds() {
            // Never both at once, since each would slow the other down.
            let event = time_events(&application).await?;
            let purge = time_fleet(bench, &application, &mut times).await?;
            ratios.push(median(purge.clone()) / median(event.clone()));
            times.event.extend(event);
            times.purge.extend(purge);
        }
        let [usual, slow, event] =
            [median(times.purge.clone()), percentile(times.purge, 99), median(times.event)].map(rounded);
        let what = format!("from `COMMIT` on {dialect} to its purge on three nodes, against the bare event");
        report
            .add(what, median(ratios), "×", format!("median {usual} µs and p99 {slow} µs, against {event} µs"))
            .at_most(3.0, Some(1.5));
        let [with, without] = [times.synced_write, times.write].map(median);
        let detail = format!("a POST takes {} µs, against {} µs", rounded(with), rounded(without));
        report.add(format!("what a sync adds to a write on {dialect}"), (with - without) / 1e3, " ms", detail);
    }
    Ok(())
}

/// From sending `COMMIT` until `arrival` is ready.
async fn time_commit(session: &mut Session, arrival: impl Future<Output = anyhow::Result<()>>) -> anyhow::Result<f64> {
    session.execute("BEGIN; UPDATE item SET version = version + 1 WHERE id = 1").await;
    let timed = async {
        arrival.await?;
        anyhow::Ok(Instant::now())
    };
    let commit = async {
        tokio::time::sleep(BETWEEN_SAMPLES).await;
        let sent = Instant::now();
        session.execute("COMMIT").await;
        sent
    };
    let (arrived, sent) = tokio::join!(timed, commit);
    Ok((arrived? - sent).as_secs_f64() * 1e6)
}

async fn time_events(application: &Application) -> anyhow::Result<Vec<f64>> {
    let (mut stream, mut times) = (BareStream::open(&application.database).await?, Vec::new());
    let mut session = application.database.connector().session().await;
    for _ in 0..SAMPLES {
        times.push(time_commit(&mut session, stream.next_commit()).await?);
    }
    Ok(times)
}

/// Returns the times until the purge is acknowledged, and adds those of the writes to `times`.
async fn time_fleet(bench: &Bench, application: &Application, times: &mut Times) -> anyhow::Result<Vec<f64>> {
    let mut config = bench.redis.config();
    config.prefix = format!("bench{}:", rand::random::<u32>());
    let toml = application.gateway_config(&format!("{}prefix = '{}'", bench.redis.toml(), config.prefix));
    let fleet = join_all((0..3).map(|_| GatewayBuilder::config(&toml).core(1).start())).await;
    time_writes(&fleet, "write").await?;

    let redis = Redis::new(&config)?;
    let (appender, mut reader) =
        (Appender::new(redis.clone(), Audience::Gateways), redis.dedicated().with_timeout(Duration::from_secs(5)));
    let (mut session, mut purges) = (application.database.connector().session().await, Vec::new());
    for _ in 0..SAMPLES {
        // An empty purge returns once the records before it are acknowledged.
        let acknowledged = async {
            let mut read = redis::cmd("XREAD");
            read.arg(&["BLOCK", "0", "STREAMS"]).arg(redis.key("{gateways}:log")).arg("$");
            read.query_async::<StreamReadReply>(&mut reader).await?;
            appender.purge(&Record::default()).await?;
            Ok(())
        };
        purges.push(time_commit(&mut session, acknowledged).await?);
    }
    times.write.extend(time_writes(&fleet, "unsynced").await?);
    times.synced_write.extend(time_writes(&fleet, "write").await?);
    join_all(fleet.iter().map(|gateway| gateway.process.stop())).await;
    Ok(purges)
}

/// POSTs that each commit one row, through each node in turn.
async fn time_writes(fleet: &[Gateway], route: &str) -> anyhow::Result<Vec<f64>> {
    let mut times = Vec::new();
    for gateway in fleet.iter().cycle().take(SAMPLES) {
        tokio::time::sleep(BETWEEN_SAMPLES).await;
        let (version, began) = (std::time::UNIX_EPOCH.elapsed()?.as_micros(), Instant::now());
        let response = gateway.post(&format!("/{route}/2/{version}")).await;
        times.push(began.elapsed().as_secs_f64() * 1e6);
        ensure!(response.status == 200 && response.cache_parameter("detail").is_none(), "a write was not synced");
    }
    Ok(times)
}
