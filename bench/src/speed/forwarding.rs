//! The rows of HTTP/1.1 requests that go to the origin. Every server keeps its connections to the origin alive.

use super::Bench;
use super::load::Load;
use super::origin::UPLOAD;
use super::report::Report;
use super::requests::{Servers, add_first_peer_comparison};
use super::rounds::{Candidate, ExpectedSource, Series, run_rounds};
use super::server::{Peer, Setup};

async fn start_servers(bench: &Bench) -> anyhow::Result<Servers> {
    Servers::start(bench, &Setup::default(), &[Peer::Nginx, Peer::HaproxyUncached]).await
}

async fn measure(bench: &Bench, load: &Load) -> anyhow::Result<Vec<Series>> {
    let servers = start_servers(bench).await?;
    run_rounds(bench, bench.rounds, &servers.against_first_peer(load, ExpectedSource::Origin)).await
}

pub async fn get(bench: &Bench, report: &mut Report) -> anyhow::Result<()> {
    let servers = start_servers(bench).await?;
    let mut candidates = servers.against_first_peer(&Load::on("/pass/"), ExpectedSource::Origin);
    candidates.push(
        Candidate::new(&servers.levee, &Load::on("/no-store/"), ExpectedSource::Origin).named("Levee, caching route"),
    );
    let series = run_rounds(bench, bench.rounds, &candidates).await?;
    add_first_peer_comparison(report, "uncached", &series).at_least(0.95, 1.2);
    report.compare("uncached, against HAProxy", &series[0], &series[2]);
    report.compare("`no-store` on a caching route, against uncached", &series[3], &series[0]).at_least(0.9, 1.0);
    Ok(())
}

pub async fn chunked(bench: &Bench, report: &mut Report) -> anyhow::Result<()> {
    let series = measure(bench, &Load::on("/pass/chunked/")).await?;
    add_first_peer_comparison(report, "uncached, a chunked response", &series).at_least(0.9, 1.2);
    Ok(())
}

/// The origin answers 400 unless the body arrives intact.
pub async fn post(bench: &Bench, report: &mut Report) -> anyhow::Result<()> {
    let headers = &["Content-Type: application/json"];
    let load = Load { method: "POST", headers, request_body: UPLOAD.clone(), ..Load::on("/pass/") };
    let series = measure(bench, &load).await?;
    add_first_peer_comparison(report, "POST of 256 bytes", &series).at_least(0.9, 1.2);
    Ok(())
}
