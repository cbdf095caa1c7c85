//! The disk tier, and large objects in slices.

mod damage;
mod entries;
mod purges;
mod slices;

use std::fs;
use std::ops::Range;
use std::path::PathBuf;

use bytes::Bytes;
use levee_tests::{Gateway, GatewayBuilder, MockResponse, Origin, ReceivedRequest, Response, eventually};

use crate::site::{Way, route};

const MIB: usize = 1 << 20;
/// Nothing stays in memory, and anything above 1.5 MiB is sliced.
const ONLY_DISK: &str =
    "memory = { size = 0, max_object_size = '1536KiB' }\ndisk = { path = 'cache', size = '256MiB' }\n";

/// Each version has its own bytes, and a wrong offset shows.
fn pattern(version: u8, range: Range<usize>) -> Bytes {
    let period = Vec::from_iter((0..251).map(|at: u8| at.wrapping_add(version)));
    Bytes::from(period.repeat(range.len() / 251 + 2)).slice(range.start % 251..).slice(..range.len())
}

/// `/LENGTH` in this version, from an origin that knows ranges and conditions.
fn file(request: &ReceivedRequest, version: u8) -> MockResponse {
    let (length, etag): (usize, _) = (request.path()[1..].parse().unwrap(), format!("\"v{version}\""));
    let bounds = request.header("range").and_then(|range| range.strip_prefix("bytes=")?.split_once('-'));
    let response = match bounds.map(|(first, last)| (first.parse().unwrap(), last.parse().unwrap_or(length))) {
        _ if request.header("if-none-match") == Some(&etag) => MockResponse::status(304),
        Some((first, _)) if first >= length => MockResponse::status(416),
        Some((first, last)) => {
            let last = last.min(length - 1);
            let content_range = format!("bytes {first}-{last}/{length}");
            MockResponse::status(206).header("content-range", content_range).body(pattern(version, first..last + 1))
        }
        None => MockResponse::ok(pattern(version, 0..length)),
    };
    let response = response.header("etag", etag).header("accept-ranges", "bytes").header("cache-groups", "\"files\"");
    response.header("content-type", "video/mp4").cache_control("max-age=3600")
}

fn builder(way: Way, tables: &str, origin: &Origin) -> GatewayBuilder {
    way.builder(&format!("{tables}{}", route("/{*rest}", "")), origin)
}

async fn start(tables: &str, origin: &Origin) -> Gateway {
    loaded(builder(Way::HitLane, tables, origin).start().await).await
}

async fn loaded(gateway: Gateway) -> Gateway {
    gateway.process.wait_for_log("index is loaded").await;
    gateway
}

fn folder(gateway: &Gateway) -> PathBuf {
    gateway.builder.folder.path().join("cache")
}

fn files(gateway: &Gateway) -> Vec<PathBuf> {
    let list = |path: PathBuf| fs::read_dir(path).into_iter().flatten().flatten().map(|item| item.path());
    list(folder(gateway)).flat_map(list).collect()
}

async fn wait_for_files(gateway: &Gateway, count: usize) {
    eventually("the files are written", async || gateway.metric("levee_disk_files", &[]).await == count as f64).await;
}

async fn get_range(gateway: &Gateway, target: &str, range: Range<usize>) -> Response {
    gateway.get(target).header("range", format!("bytes={}-{}", range.start, range.end - 1)).await
}

/// Gets all of `/LENGTH`, checks that it is this version, and returns where it came from.
async fn source_of(gateway: &Gateway, length: usize, version: u8) -> String {
    let response = gateway.get(&format!("/{length}")).await;
    assert!(response.status == 200 && response.body == pattern(version, 0..length), "/{length}: {}", response.status);
    response.source().into()
}
