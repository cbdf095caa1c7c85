//! Cost at the usual size and at ten times that.

use std::time::Instant;

use super::load::Load;
use super::memory::MIB;
use super::report::{Report, rounded};
use super::requests::MEMORY;
use super::rounds::{Candidate, ExpectedSource};
use super::server::{Server, Setup};
use super::{Bench, purges};

/// Measures at `size` and at ten times that, and reports how each cost grew.
pub async fn compare<const N: usize>(
    report: &mut Report,
    (size, things): (u64, &str),
    costs: [(&str, &str); N],
    measure: impl AsyncFn(u64) -> anyhow::Result<[f64; N]>,
) -> anyhow::Result<[f64; N]> {
    let (small, large) = (measure(size).await?, measure(10 * size).await?);
    for (((cost, unit), small), large) in costs.into_iter().zip(small).zip(large) {
        let what = format!("{cost}, {} {things} against {}", rounded(10.0 * size as f64), rounded(size as f64));
        report.add(what, large / small, "×", format!("{} {unit} against {}", rounded(large), rounded(small)));
    }
    Ok(large)
}

async fn micros_a_request(bench: &Bench, candidate: Candidate<'_>) -> anyhow::Result<f64> {
    Ok(1e6 / candidate.valid_sample(bench).await?.per_cpu_second)
}

pub async fn gateway(bench: &Bench, report: &mut Report) -> anyhow::Result<()> {
    keys(bench, report).await?;
    guard_ids(bench, report).await?;
    routes(bench, report).await
}

/// Each key has a group of its own, and one that all share.
async fn keys(bench: &Bench, report: &mut Report) -> anyhow::Result<()> {
    let costs = [("CPU a fill", "µs"), ("CPU a hit", "µs"), ("memory", "MiB"), ("purging them all", "µs")];
    let measure = async |keys| {
        let levee = Server::levee(bench, &Setup { mebibytes: 1024, redis_prefix: None, ..Setup::default() }).await?;
        let (load, empty, cpu) = (Load { keys, ..Load::on("/small/") }, levee.resident_bytes()?, levee.cpu_seconds()?);
        load.warm(&levee).await?;
        let fill = (levee.cpu_seconds()? - cpu) / keys as f64 * 1e6;
        let hit = micros_a_request(bench, Candidate::new(&levee, &load, MEMORY)).await?;
        Ok([fill, hit, (levee.resident_bytes()? - empty) / MIB, purges::time_purge(&levee, "items").await?])
    };
    compare(report, (20_000, "keys and groups"), costs, measure).await.map(drop)
}

async fn guard_ids(bench: &Bench, report: &mut Report) -> anyhow::Result<()> {
    let empty = Server::levee(bench, &Setup { thousands_of_ids: 1, ..Setup::default() }).await?.resident_bytes()?;
    let measure = async |ids: u64| {
        let start = Instant::now();
        let levee = Server::levee(bench, &Setup { thousands_of_ids: ids / 1000, ..Setup::default() }).await?;
        let (loaded, memory) = (start.elapsed().as_secs_f64(), (levee.resident_bytes()? - empty) / MIB);
        let absent = Load { first_key: 1_000_000_000, status: 404, ..Load::on("/guarded/") };
        absent.warm(&levee).await?;
        Ok([
            loaded,
            micros_a_request(bench, Candidate::new(&levee, &absent, ExpectedSource::Edge("bloom"))).await?,
            memory,
        ])
    };
    let costs = [("time until ready", "s"), ("CPU a refusal", "µs"), ("memory", "MiB")];
    let [.., mebibytes] = compare(report, (1_000_000, "guard ids"), costs, measure).await?;
    report.find("time until ready").at_most(12.0, Some(10.0));
    let detail = "10 million ids at 0.1% false positives".to_owned();
    report.add("memory of a guard for each id", mebibytes * MIB / 1e7, " bytes", detail).at_most(2.5, Some(2.0));
    Ok(())
}

async fn routes(bench: &Bench, report: &mut Report) -> anyhow::Result<()> {
    let measure = async |routes: u64| {
        let levee = Server::levee(bench, &Setup { extra_routes: routes as usize, ..Setup::default() }).await?;
        let load = Load::on("/small/");
        load.warm(&levee).await?;
        Ok([micros_a_request(bench, Candidate::new(&levee, &load, MEMORY)).await?])
    };
    compare(report, (100, "routes"), [("CPU a hit", "µs")], measure).await.map(drop)
}
