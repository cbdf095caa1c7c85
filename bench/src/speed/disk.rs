//! The disk tier: hits from the page cache beside nginx's `proxy_cache`, and what a large index costs.

use std::time::{Duration, Instant};

use anyhow::{Context, ensure};
use indicatif::HumanCount;
use levee_tests::eventually_within;

use super::Bench;
use super::load::Load;
use super::origin::LARGE;
use super::report::Report;
use super::requests::{Servers, add_first_peer_comparison};
use super::rounds::{ExpectedSource, run_rounds};
use super::server::{Peer, Server, Setup};

/// The memory tier is off, so that every hit comes from a file.
fn on_disk(folder: &tempfile::TempDir) -> Setup {
    Setup { mebibytes: 0, disk: Some(folder.path().into()), ..Setup::default() }
}

pub async fn hits(bench: &Bench, report: &mut Report) -> anyhow::Result<()> {
    let folder = tempfile::tempdir()?;
    let servers = Servers::start(bench, &Setup { redis_prefix: None, ..on_disk(&folder) }, &[Peer::NginxDisk]).await?;
    let whole = Load { body: LARGE.clone(), ..Load::on("/large/") };
    // Each range is in another slice, and further into it.
    let range = Load { prefix: "/video/1", range_step: Some(17 << 16), keys: 960, status: 206, ..whole.clone() };
    for (what, load) in [("disk hit, 64 KiB body", whole), ("disk hit, 64 KiB of a 1 GiB file", range)] {
        // A burst of misses is faster than the disk, so the first pass may leave some out.
        for _ in 0..5 {
            load.warm(&servers.levee).await?;
        }
        let series =
            run_rounds(bench, bench.rounds, &servers.against_first_peer(&load, ExpectedSource::Edge("disk"))).await?;
        add_first_peer_comparison(report, what, &series).at_least(0.9, 1.2);
    }
    Ok(())
}

pub async fn index(bench: &Bench, report: &mut Report) -> anyhow::Result<()> {
    let (folder, mut stored) = (tempfile::tempdir()?, 0);
    let setup = Setup { redis_prefix: None, ..on_disk(&folder) };
    let mut levee = Server::levee(bench, &setup).await?;
    let empty = levee.resident_bytes()?;
    let metric =
        async |levee: &Server, name| anyhow::Ok(levee.gateway().context("it is Levee")?.metric(name, &[]).await);
    for objects in [100_000, 1_000_000] {
        let mut first_key = objects * 100;
        while stored < objects {
            let keys = (objects - stored).clamp(1000, 100_000);
            Load { first_key, keys, ..Load::on("/small/") }.warm(&levee).await?;
            let before = std::mem::replace(&mut stored, metric(&levee, "levee_disk_files").await? as u64);
            ensure!(stored > before, "the disk tier takes no more files");
            first_key += keys;
        }
        levee.gateway().context("it is Levee")?.process.stop().await;
        let began = Instant::now();
        levee = Server::levee(bench, &setup).await?;
        let (ready, count) = (began.elapsed().as_secs_f64(), HumanCount(objects));
        let is_loaded = async || metric(&levee, "levee_disk_loading").await.is_ok_and(|loading| loading == 0.0);
        eventually_within(Duration::from_secs(600), "the index is loaded", is_loaded).await;
        let (loaded, files) = (began.elapsed().as_secs_f64(), metric(&levee, "levee_disk_files").await?);
        let detail = format!("the index is complete after {loaded:.1} s");
        report.add(format!("start-up with {count} objects on disk"), ready, " s", detail).at_most(1.0, None);
        let each = (levee.resident_bytes()? - empty) / files;
        report
            .add(format!("memory for each of {count} objects on disk"), each, " bytes", String::new())
            .at_most(100.0, None);
    }
    Ok(())
}
