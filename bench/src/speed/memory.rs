//! Levee's resident memory.

use anyhow::ensure;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use super::Bench;
use super::load::Load;
use super::machine::peak_resident_bytes;
use super::origin::{DOWNLOAD_BYTES, SMALL};
use super::report::{Report, rounded};
use super::server::{Server, Setup};

pub const MIB: f64 = 1024.0 * 1024.0;
const IDLE_MEBIBYTES: f64 = 40.0;
const CONNECTIONS: u32 = 10_000;

/// The most that Levee may hold: 1.3 times the tier, its idle size, and 256 KiB for each response in progress.
pub fn bound_mebibytes(setup: &Setup, responses: usize) -> f64 {
    (1.3 * setup.mebibytes as f64 + IDLE_MEBIBYTES + 0.25 * responses as f64).floor()
}

pub async fn all(bench: &Bench, report: &mut Report) -> anyhow::Result<()> {
    let levee = Server::levee(bench, &Setup::default()).await?;
    let detail = "with Redis, TLS and a guard of 100,000 ids".to_owned();
    report.add("memory when idle", levee.resident_bytes()? / MIB, " MiB", detail).at_most(IDLE_MEBIBYTES, None);
    download(&levee, report).await?;
    idle_connections(bench, report).await?;
    filled(bench, report).await
}

async fn download(levee: &Server, report: &mut Report) -> anyhow::Result<()> {
    let before = levee.resident_bytes()?;
    let mut response = levee_tests::Client::new(levee.address).get("/download").send_streaming().await?;
    let mut received = 0;
    while let Some(chunk) = response.chunk().await? {
        received += chunk.len();
    }
    ensure!(received == DOWNLOAD_BYTES, "the download ended after {received} bytes");
    let added = (peak_resident_bytes(levee.pid())? - before) / MIB;
    let detail = "at its peak; cacheable, and of unstated length".to_owned();
    report.add("memory added by a 1 GiB download", added, " MiB", detail).at_most(32.0, None);
    Ok(())
}

async fn idle_connections(bench: &Bench, report: &mut Report) -> anyhow::Result<()> {
    let levee = Server::levee(bench, &Setup::default()).await?;
    let before = levee.resident_bytes()?;
    let mut connections = Vec::new();
    for _ in 0..CONNECTIONS {
        let mut connection = TcpStream::connect(levee.address).await?;
        for path in ["/small/1", "/pass/1"] {
            connection.write_all(format!("GET {path} HTTP/1.1\r\nHost: shop.test\r\n\r\n").as_bytes()).await?;
            let mut response = Vec::with_capacity(4096);
            while !response.ends_with(&SMALL) {
                ensure!(connection.read_buf(&mut response).await? > 0, "Levee closed a connection");
            }
        }
        connections.push(connection);
    }
    let each = (levee.resident_bytes()? - before) / f64::from(CONNECTIONS) / 1024.0;
    let detail = "10,000 of them, each after a hit and an uncached request".to_owned();
    report.add("memory of an idle connection", each, " KiB", detail).at_most(16.0, None);
    Ok(())
}

async fn filled(bench: &Bench, report: &mut Report) -> anyhow::Result<()> {
    let setup = Setup { mebibytes: 50, redis_prefix: None, ..Setup::default() };
    let levee = Server::levee(bench, &setup).await?;
    let keys = 10 * setup.mebibytes * 1024;
    Load { keys, ..Load::on("/small/") }.warm(&levee).await?;
    let detail = format!("at its peak, after {} bodies of 1 KiB", rounded(keys as f64));
    report
        .add("memory with a 50 MiB tier filled ten times over", peak_resident_bytes(levee.pid())? / MIB, " MiB", detail)
        .at_most(bound_mebibytes(&setup, 0), None);
    Ok(())
}
