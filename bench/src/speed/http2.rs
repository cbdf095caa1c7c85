//! The rows of HTTP/2 over TLS. Their targets are set against HAProxy.

use super::Bench;
use super::load::{Load, Protocol};
use super::report::Report;
use super::requests::{BROWSER, EVENT_DRIVEN, MEMORY, Servers, add_first_peer_comparison};
use super::rounds::{ExpectedSource, run_rounds};
use super::server::{Peer, Setup};

fn load(prefix: &'static str) -> Load {
    Load { protocol: Protocol::Http2, ..Load::on(prefix) }
}

pub async fn hit(bench: &Bench, report: &mut Report) -> anyhow::Result<()> {
    let servers = Servers::start(bench, &Setup::default(), &EVENT_DRIVEN).await?;
    let series = run_rounds(bench, bench.rounds, &servers.against_first_peer(&load("/small/"), MEMORY)).await?;
    add_first_peer_comparison(report, "memory hit over HTTP/2", &series).at_least(1.0, 1.3);
    Ok(())
}

pub async fn browser(bench: &Bench, report: &mut Report) -> anyhow::Result<()> {
    let servers =
        Servers::start(bench, &Setup { authorized_requests: true, ..Setup::default() }, &EVENT_DRIVEN).await?;
    let load = Load { headers: BROWSER, ..load("/small/") };
    let series = run_rounds(bench, bench.rounds, &servers.against_first_peer(&load, MEMORY)).await?;
    add_first_peer_comparison(report, "memory hit over HTTP/2, a browser's request", &series).at_least(1.0, 1.3);
    Ok(())
}

/// Every server speaks HTTP/1.1 to the origin.
pub async fn uncached(bench: &Bench, report: &mut Report) -> anyhow::Result<()> {
    let servers = Servers::start(bench, &Setup::default(), &[Peer::HaproxyUncached, Peer::Nginx]).await?;
    let candidates = servers.against_first_peer(&load("/pass/"), ExpectedSource::Origin);
    let series = run_rounds(bench, bench.rounds, &candidates).await?;
    add_first_peer_comparison(report, "uncached over HTTP/2", &series).at_least(0.8, 1.1);
    Ok(())
}
