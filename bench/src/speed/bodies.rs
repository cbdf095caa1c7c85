//! Levee's resident memory while many bodies are in transit outside the tier, and after their clients have gone.

use std::time::{Duration, Instant};

use anyhow::ensure;
use futures::future::try_join_all;
use levee_tests::Client;
use tokio::time::sleep;

use super::Bench;
use super::machine::peak_resident_bytes;
use super::memory::{MIB, bound_mebibytes};
use super::origin::{HUGE, TEXT};
use super::report::{Report, rounded};
use super::server::{Server, Setup};

const CLIENTS: usize = 150;
/// As many as Levee allows on one connection.
const STREAMS: usize = 100;
const COMPRESSED_STREAMS: usize = 300;
/// How long clients stay without reading, once all have their response heads.
const STALL: Duration = Duration::from_secs(2);
/// How long Levee has to give memory back.
const RELEASE_TIMEOUT: Duration = Duration::from_secs(15);

pub async fn slow_readers(bench: &Bench, report: &mut Report) -> anyhow::Result<()> {
    measure(bench, report, "slow readers", CLIENTS, async |levee| {
        let client = Client::new(levee.address);
        let unread = try_join_all((0..CLIENTS).map(|id| client.get(&format!("/huge/{id}")).send_streaming())).await?;
        ensure!(unread.iter().all(|response| response.status() == 200), "a client was refused");
        sleep(STALL).await;
        Ok(format!("{CLIENTS} clients that each request another body of 6 MiB and do not read it"))
    })
    .await
}

pub async fn slow_origins(bench: &Bench, report: &mut Report) -> anyhow::Result<()> {
    measure(bench, report, "slow origins", CLIENTS, async |levee| {
        let client = Client::new(levee.address);
        let download = async |id| {
            let mut response = client.get(&format!("/slow/{id}")).send_streaming().await?;
            let mut received = 0;
            while let Some(chunk) = response.chunk().await? {
                ensure!(HUGE[received..].starts_with(&chunk), "a body is wrong after {received} bytes");
                received += chunk.len();
            }
            ensure!(received == HUGE.len(), "a body ended after {received} bytes");
            Ok(())
        };
        try_join_all((0..CLIENTS).map(download)).await?;
        Ok(format!("{CLIENTS} distinct bodies of 6 MiB that take 3 s each"))
    })
    .await
}

pub async fn streams(bench: &Bench, report: &mut Report) -> anyhow::Result<()> {
    measure(bench, report, "many HTTP/2 streams", STREAMS, async |levee| {
        // The certificate is the benchmark's own. With prior knowledge, requests made at once share one connection.
        let client = Client::builder().danger_accept_invalid_certs(true).http2_prior_knowledge().build()?;
        let ask = |id| client.get(format!("https://{}/huge/{id}", levee.tls_address)).send();
        let unread = try_join_all((0..STREAMS).map(ask)).await?;
        ensure!(unread.iter().all(|response| response.status() == 200), "a stream was refused");
        sleep(STALL).await;
        Ok(format!("{STREAMS} unread streams of 6 MiB on one connection"))
    })
    .await
}

/// Levee may send a response uncompressed when it has no room for an encoder, so the report says how many it did
/// compress.
pub async fn compression(bench: &Bench, report: &mut Report) -> anyhow::Result<()> {
    measure(bench, report, "compression", COMPRESSED_STREAMS, async |levee| {
        let client = Client::new(levee.address);
        let download = async |(id, coding)| {
            let response = client.get(&format!("/text/{id}")).header("accept-encoding", coding).try_send().await?;
            let is_compressed = response.header("content-encoding") == Some(coding);
            ensure!(response.status == 200 && (is_compressed || response.body == *TEXT), "a response was wrong");
            Ok(usize::from(is_compressed))
        };
        let requests = (0..COMPRESSED_STREAMS).zip(["br", "gzip", "zstd"].into_iter().cycle());
        let compressed: usize = try_join_all(requests.map(download)).await?.into_iter().sum();
        ensure!(compressed > 0, "no response was compressed");
        Ok(format!("{COMPRESSED_STREAMS} streams of 256 KiB that take 3 s each, {compressed} of them compressed"))
    })
    .await
}

/// Runs a load of this many responses at once on a new Levee. The load returns its own description.
async fn measure(
    bench: &Bench,
    report: &mut Report,
    what: &str,
    responses: usize,
    load: impl AsyncFnOnce(&Server) -> anyhow::Result<String>,
) -> anyhow::Result<()> {
    let setup = Setup { mebibytes: 32, redis_prefix: None, ..Setup::default() };
    let levee = Server::levee(bench, &setup).await?;
    let idle = levee.resident_bytes()? / MIB;
    let description = load(&levee).await?;

    let (ended, bound) = (Instant::now(), bound_mebibytes(&setup, 0));
    let mut resident = levee.resident_bytes()? / MIB;
    while ended.elapsed() < RELEASE_TIMEOUT {
        sleep(Duration::from_secs(1)).await;
        let before = std::mem::replace(&mut resident, levee.resident_bytes()? / MIB);
        if resident <= bound && before - resident < 1.0 {
            break;
        }
    }

    let (peak, detail) =
        (peak_resident_bytes(levee.pid())? / MIB, format!("at its peak; {description}; a 32 MiB tier"));
    report.add(format!("memory with {what}"), peak, " MiB", detail).at_most(bound_mebibytes(&setup, responses), None);
    let detail = format!("{} s later; {} MiB before the load", ended.elapsed().as_secs(), rounded(idle));
    report.add(format!("memory after {what}"), resident, " MiB", detail).at_most(bound, None);
    Ok(())
}
