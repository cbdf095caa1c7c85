//! The row of pages that are assembled from ESI fragments. Of the peers, only Varnish has ESI.

use super::Bench;
use super::load::Load;
use super::origin::esi_page;
use super::report::Report;
use super::requests::{MEMORY, Servers, add_first_peer_comparison};
use super::rounds::run_rounds;
use super::server::{Peer, Setup};

pub async fn hit(bench: &Bench, report: &mut Report) -> anyhow::Result<()> {
    let servers = Servers::start(bench, &Setup::default(), &[Peer::Varnish]).await?;
    let load = Load { body: esi_page(), ..Load::on("/esi/") };
    let series = run_rounds(bench, bench.rounds, &servers.against_first_peer(&load, MEMORY)).await?;
    add_first_peer_comparison(report, "memory hit, three ESI fragments", &series).at_least(1.5, 3.0);
    Ok(())
}
