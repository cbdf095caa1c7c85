//! Large objects.

use std::sync::Arc;
use std::sync::atomic::{AtomicU8, Ordering::Relaxed};

use futures::future::join_all;
use levee_tests::{Barrier, MockResponse, Origin, ReceivedRequest, eventually, eventually_within, with_timeout};
use serde_json::json;

use super::{MIB, ONLY_DISK, builder, file, get_range, loaded, pattern, source_of, start, wait_for_files};
use crate::site::{every_way, head, send_each};

const VIDEO: &str = "/1073741824";

fn ranges(origin: &Origin) -> Vec<String> {
    origin.received().iter().map(|request| request.header("range").unwrap_or("all").into()).collect()
}

fn ignoring_range(request: &ReceivedRequest, version: u8) -> MockResponse {
    let mut request = request.clone();
    request.headers.remove("range");
    file(&request, version)
}

#[tokio::test]
async fn a_download_is_one_fetch_and_then_any_part_is_a_hit() {
    every_way(async |way| {
        let (origin, length) = (Origin::start(|request| file(request, 1)).await, 5 * MIB + 77);
        let gateway = loaded(builder(way, ONLY_DISK, &origin).start().await).await;
        let target = format!("/{length}");
        assert_eq!(source_of(&gateway, length, 1).await, "origin");
        wait_for_files(&gateway, 7).await;
        assert_eq!(source_of(&gateway, length, 1).await, "disk");
        for range in [0..1, MIB - 1..MIB + 1, MIB..2 * MIB, 900..4 * MIB + 5, length - 80..length] {
            let part = get_range(&gateway, &target, range.clone()).await;
            assert_eq!(
                part.header("content-range").unwrap(),
                format!("bytes {}-{}/{length}", range.start, range.end - 1)
            );
            assert!((part.status, part.source()) == (206, "disk") && part.body == pattern(1, range));
        }
        assert_eq!(gateway.get(&target).header("range", "bytes=-3").await.body, pattern(1, length - 3..length));
        assert_eq!(gateway.request("HEAD", &target).await.header("content-length"), Some(&target[1..]));
        assert_eq!(get_range(&gateway, &target, length..length + 1).await.status, 416);
        assert_eq!(ranges(&origin), ["all"]);
    })
    .await;
}

#[tokio::test]
async fn a_seek_fetches_only_its_slices_and_a_hundred_viewers_share_them() {
    let barrier = Barrier::new();
    let held = barrier.clone();
    let origin = Origin::start(move |request| file(request, 1).after(&held)).await;
    let gateway = start(ONLY_DISK, &origin).await;
    for (count, slice) in [(1, 700), (2, 3)] {
        barrier.close();
        let range = slice * MIB + 10..slice * MIB + 5000;
        let viewers = join_all((0..100).map(|_| get_range(&gateway, VIDEO, range.clone())));
        let (responses, ()) = tokio::join!(viewers, async {
            origin.wait_for(VIDEO, count).await;
            barrier.open();
        });
        assert!(responses.iter().all(|response| response.status == 206 && response.body == pattern(1, range.clone())));
    }
    let across = get_range(&gateway, VIDEO, 4 * MIB - 5..4 * MIB + 5).await;
    assert_eq!((across.source(), &across.body), ("origin", &pattern(1, 4 * MIB - 5..4 * MIB + 5)));
    assert_eq!(ranges(&origin), [700, 3, 4].map(|slice| format!("bytes={}-{}", slice * MIB, (slice + 1) * MIB - 1)));
    let question = json!({ "url": format!("http://levee.test{VIDEO}") });
    assert!(gateway.admin.post("/explain").json(&question).await.text().contains("3 of its 1024"));
}

#[tokio::test]
async fn a_download_starts_before_its_first_slice_is_complete() {
    let barrier = Barrier::new();
    let (held, whole) = (barrier.clone(), pattern(1, 0..3 * MIB));
    let origin = Origin::start(move |request| {
        file(request, 1).header("content-length", whole.len().to_string()).body_held(
            whole.slice(..999),
            &held,
            whole.slice(999..),
        )
    })
    .await;
    let gateway = start(ONLY_DISK, &origin).await;
    let mut download = gateway.get("/3145728").send_streaming().await.unwrap();
    let first = with_timeout("the first bytes", download.chunk()).await.unwrap().unwrap();
    barrier.open();
    assert!([first, download.bytes().await.unwrap()].concat() == pattern(1, 0..3 * MIB));
}

#[tokio::test]
async fn an_origin_that_ignores_range_is_read_once() {
    let (origin, length) = (Origin::start(|request| ignoring_range(request, 1)).await, 12 * MIB);
    let gateway = start(ONLY_DISK, &origin).await;
    for range in [7 * MIB + 3..9 * MIB + 9, 100..200] {
        let part = get_range(&gateway, &format!("/{length}"), range.clone()).await;
        assert!(part.status == 206 && part.body == pattern(1, range));
    }
    source_of(&gateway, length, 1).await;
    assert_eq!(origin.total(), 1);
}

#[tokio::test]
async fn a_client_never_gets_bytes_of_two_versions() {
    for answer in [file, ignoring_range] {
        let version = Arc::new(AtomicU8::new(1));
        let current = version.clone();
        let origin = Origin::start(move |request| match current.load(Relaxed) {
            1 => file(request, 1),
            later => answer(request, later),
        })
        .await;
        let gateway = start(ONLY_DISK, &origin).await;
        for target in ["/6291456?begun", "/6291456?seek"] {
            get_range(&gateway, target, 0..10).await;
        }
        version.store(2, Relaxed);

        // The old first slice has gone out when the change shows, so the response is cut short.
        let (mut download, mut received) = (gateway.get("/6291456?begun").send_streaming().await.unwrap(), Vec::new());
        let end = loop {
            match download.chunk().await {
                Ok(Some(piece)) => received.extend(piece),
                end => break end,
            }
        };
        assert!(end.is_err() && received.len() <= MIB && received == pattern(1, 0..received.len()));
        assert!(gateway.get("/6291456?begun").await.body == pattern(2, 0..6 * MIB));

        // Here nothing has gone out, so the client gets the new version.
        let part = get_range(&gateway, "/6291456?seek", 4 * MIB..4 * MIB + 50).await;
        assert_eq!((part.header("etag"), &part.body), (Some("\"v2\""), &pattern(2, 4 * MIB..4 * MIB + 50)));
        assert_eq!(get_range(&gateway, "/6291456?seek", 0..10).await.body, pattern(2, 0..10));
    }
}

#[tokio::test]
async fn a_response_that_breaks_is_completed_by_ranges() {
    let origin = Origin::start(|request| match request.header("range") {
        None => file(request, 1).header("content-length", "4194304").body(pattern(1, 0..MIB + 999)).truncated(),
        Some(_) => file(request, 1),
    })
    .await;
    source_of(&start(ONLY_DISK, &origin).await, 4 * MIB, 1).await;
}

#[tokio::test]
async fn a_range_of_what_cannot_be_sliced_is_still_the_right_range() {
    let origin = Origin::start(|request| match request.target.split_once('?').map(|(_, query)| query) {
        Some("private") => file(request, 1).cache_control("private"),
        Some("encoded") => file(request, 1).header("content-encoding", "br"),
        _ => file(request, 1),
    })
    .await;
    let gateway = start(ONLY_DISK, &origin).await;
    for (target, second) in [
        ("/4194304?private", "origin"),
        ("/4194304?encoded", "origin"),
        ("/4194304?X-Amz-Signature=a", "origin"),
        ("/1500000", "disk"),
        ("/5000", "disk"),
    ] {
        let [first, again] = [get_range(&gateway, target, 50..90).await, get_range(&gateway, target, 50..90).await];
        assert!([&first, &again].iter().all(|part| part.status == 206 && part.body == pattern(1, 50..90)), "{target}");
        assert_eq!(again.source(), second, "{target}");
    }
    assert_eq!(source_of(&gateway, 1_500_000, 1).await, "disk");
    assert_eq!(get_range(&gateway, "/6000", 3 * MIB..4 * MIB).await.status, 416);
}

#[tokio::test]
async fn an_object_larger_than_the_tier_arrives_whole() {
    let origin = Origin::start(|request| file(request, 1)).await;
    let gateway = start("disk = { path = 'cache', size = '4MiB' }\n", &origin).await;
    for _ in 0..2 {
        join_all((0..3).map(|_| source_of(&gateway, 20 * MIB, 1))).await;
        assert!(gateway.metric("levee_disk_bytes", &[]).await <= (4 * MIB) as f64);
    }
}

#[tokio::test]
async fn a_signed_request_is_passed_on_as_it_came() {
    let origin = Origin::start(|request| ignoring_range(request, 1)).await;
    let gateway = start(ONLY_DISK, &origin).await;
    let part = get_range(&gateway, "/4194304?X-Amz-Signature=a", 100..200).await;
    assert_eq!((part.status, part.body), (206, pattern(1, 100..200)));
    assert_eq!(ranges(&origin), ["bytes=100-199"]);
}

#[tokio::test]
async fn a_download_that_pauses_keeps_its_response() {
    let origin = Origin::start(|request| file(request, 1)).await;
    let gateway = start(ONLY_DISK, &origin).await;
    let download = gateway.get("/31457280").send_streaming().await.unwrap();
    tokio::time::sleep(std::time::Duration::from_secs(7)).await;
    assert!(download.bytes().await.unwrap() == pattern(1, 0..30 * MIB));
    assert_eq!(ranges(&origin), ["all"]);
}

#[tokio::test]
async fn a_slice_that_has_become_private_is_not_shared() {
    let origin = Origin::start(|request| match request.header("cookie") {
        Some(_) => file(request, 1).cache_control("private"),
        None => file(request, 1),
    })
    .await;
    let gateway = start(ONLY_DISK, &origin).await;
    get_range(&gateway, VIDEO, 0..9).await;
    let own = gateway.get(VIDEO).header("cookie", "paid=1").header("range", "bytes=5000000-5000008").await;
    assert_eq!(own.body, pattern(1, 5_000_000..5_000_009));
    assert_eq!(get_range(&gateway, VIDEO, 5_000_000..5_000_009).await.source(), "origin");
}

#[tokio::test]
async fn viewers_of_what_must_be_revalidated_share_one_copy() {
    let barrier = Barrier::new();
    let held = barrier.clone();
    let origin = Origin::start(move |request| {
        let response = MockResponse::status(304).header("etag", "\"v1\"").cache_control("no-cache");
        let whole = MockResponse::ok(pattern(1, 0..3 * MIB)).header("etag", "\"v1\"").cache_control("no-cache");
        if request.header("if-none-match").is_some() { response } else { whole.after(&held) }
    })
    .await;
    let gateway = start(ONLY_DISK, &origin).await;
    let mut viewers = send_each(&gateway, (0..10).map(|_| head("GET", "/video", ""))).await;
    barrier.open();
    for response in join_all(viewers.iter_mut().map(|viewer| viewer.read(false))).await {
        assert!(response.unwrap().body == pattern(1, 0..3 * MIB));
    }
    assert_eq!(origin.received().iter().filter(|request| request.header("if-none-match").is_none()).count(), 1);
}

#[tokio::test]
async fn must_understand_overrides_no_store_for_every_slice() {
    let origin = Origin::start(|request| file(request, 1).cache_control("no-store, must-understand")).await;
    let gateway = start(ONLY_DISK, &origin).await;
    assert!(get_range(&gateway, "/4194304", 0..3 * MIB).await.body == pattern(1, 0..3 * MIB));
}

#[tokio::test]
async fn a_signed_request_that_revalidates_keeps_the_slices() {
    let origin = Origin::start(|request| file(request, 1).cache_control("public")).await;
    let gateway = start(ONLY_DISK, &origin).await;
    source_of(&gateway, 3 * MIB, 1).await;
    wait_for_files(&gateway, 4).await;
    let signed = gateway.get("/3145728").header("authorization", "Token a").header("cache-control", "no-cache").await;
    assert_eq!((signed.status, signed.cache_parameter("fwd-status")), (200, Some("304")));
    assert_eq!(source_of(&gateway, 3 * MIB, 1).await, "disk");
}

#[tokio::test]
async fn an_abandoned_download_lets_go_of_an_origin_that_ignores_range() {
    // Each response that is still being sent holds a clone.
    let sending = std::sync::Arc::new(());
    let template = std::sync::Arc::downgrade(&sending);
    let origin = Origin::start(move |request| match request.header("range") {
        Some("bytes=0-1048575") => file(request, 1),
        _ => {
            let held = template.upgrade();
            let parts = (0..120).map(move |nth| (pattern(1, nth * MIB..(nth + 1) * MIB), held.is_some()).0);
            let head = MockResponse::status(200).header("etag", "\"v1\"").cache_control("max-age=3600");
            head.header("content-length", (120 * MIB).to_string()).body_stream(futures::stream::iter(parts))
        }
    })
    .await;
    let gateway = start(ONLY_DISK, &origin).await;
    let (target, responses) = (format!("/{}", 120 * MIB), || std::sync::Arc::strong_count(&sending) - 1);
    get_range(&gateway, &target, 0..9).await;
    wait_for_files(&gateway, 2).await;
    let download = gateway.get(&target).send_streaming().await.unwrap();
    eventually("the second slice has come", async || gateway.metric("levee_disk_files", &[]).await > 2.0).await;
    assert_eq!(responses(), 1);
    drop(download);
    eventually_within(std::time::Duration::from_secs(150), "the fetch ends", async || responses() == 0).await;
}
