//! Whole entries on disk: hits, bounds, restarts, and whose folder it is.

use std::fs;
use std::os::unix::fs::MetadataExt;

use futures::future::join_all;
use levee_tests::redis::TestRedis;
use levee_tests::{Gateway, GatewayBuilder, MockResponse, Origin, eventually};
use serde_json::json;

use super::{ONLY_DISK, builder, file, files, folder, get_range, loaded, pattern, source_of, start, wait_for_files};
use crate::site::{Way, every_way, route};

#[tokio::test]
async fn a_file_answers_whole_in_part_and_conditionally() {
    every_way(async |way| {
        let origin = Origin::start(|request| file(request, 1)).await;
        let gateway = loaded(builder(way, ONLY_DISK, &origin).start().await).await;
        for (count, length) in (1..).zip([0, 100, 65_536, 1_500_000]) {
            let target = format!("/{length}");
            assert_eq!(source_of(&gateway, length, 1).await, "origin");
            wait_for_files(&gateway, count).await;
            assert_eq!(source_of(&gateway, length, 1).await, "disk");
            let head = gateway.request("HEAD", &target).await;
            assert_eq!((head.source(), head.header("content-length")), ("disk", Some(&target[1..])));
            assert_eq!(gateway.get(&target).header("if-none-match", "\"v1\"").await.status, 304);
            assert_eq!(get_range(&gateway, &target, length..length + 5).await.status, 416);
            if length > 0 {
                let part = get_range(&gateway, &target, 7..length - 9).await;
                assert!(part.status == 206 && part.body == pattern(1, 7..length - 9));
            }
        }
        assert_eq!(origin.total(), 4);
        let hits = async || gateway.metric("levee_requests_total", &["source=\"disk\""]).await;
        eventually("every hit is counted", async || hits().await == 19.0).await;
    })
    .await;
}

#[tokio::test]
async fn variants_codings_and_credentials_count_on_disk_as_in_memory() {
    let origin = Origin::start(|request| {
        let text = request.header("accept-language").unwrap().repeat(20_000);
        MockResponse::ok(text)
            .cache_control("max-age=600")
            .header("vary", "accept-language")
            .header("content-type", "text/plain")
    })
    .await;
    let config = format!("{ONLY_DISK}{}", route("/page", "compress = true"));
    let gateway = loaded(Way::HitLane.builder(&config, &origin).start().await).await;
    let get = |language: &str| gateway.get("/page").header("accept-language", language);
    assert_eq!([get("en").await.source(), get("de").await.source()], ["origin"; 2]);
    wait_for_files(&gateway, 3).await;
    for language in ["en", "de"] {
        let (plain, packed) = (get(language).await, get(language).header("accept-encoding", "gzip").await);
        let unpacked = std::io::read_to_string(flate2::read::GzDecoder::new(&packed.body[..])).unwrap();
        assert!(
            [plain.source(), packed.source()] == ["disk"; 2]
                && [plain.text(), &unpacked] == [&language.repeat(20_000); 2]
        );
    }
    assert_eq!(get("en").header("authorization", "Bearer a").await.source(), "origin");
}

#[tokio::test]
async fn a_scan_stays_within_the_bounds_and_leaves_what_is_popular() {
    for (bounds, most) in [("size = '2MiB'", 102), ("size = '1GiB', max_files = 60", 60)] {
        let origin = Origin::start(|request| file(request, 1)).await;
        let gateway = start(&format!("memory.size = 0\ndisk = {{ path = 'cache', {bounds} }}\n"), &origin).await;
        let popular = async || join_all((17_000..17_030).map(|length| source_of(&gateway, length, 1))).await;
        popular().await;
        wait_for_files(&gateway, 30).await;
        assert_eq!(popular().await, ["disk"; 30]);
        for once in 0..400 {
            gateway.get(&format!("/17000?{once}")).await;
        }
        let evictions = async || gateway.metric("levee_disk_evictions_total", &[]).await as usize;
        eventually("the scan is written", async || evictions().await == 430 - most).await;
        assert!(files(&gateway).len() <= most);
        assert_eq!(popular().await, ["disk"; 30]);
    }
}

#[tokio::test]
async fn a_restart_is_warm_and_what_memory_served_is_not_evicted() {
    let (origin, redis) = (Origin::start(|request| file(request, 1)).await, TestRedis::plain().await);
    let gateway = start(&format!("disk = {{ path = 'cache', size = '2MiB' }}\n{}", redis.toml()), &origin).await;
    source_of(&gateway, 200_000, 1).await;
    wait_for_files(&gateway, 1).await;
    assert_eq!(source_of(&gateway, 200_000, 1).await, "memory");
    for once in 0..40 {
        gateway.get(&format!("/200000?{once}")).await;
    }
    gateway.process.stop().await;
    let gateway = gateway.restart().await;
    assert_eq!([source_of(&gateway, 200_000, 1).await, source_of(&gateway, 200_000, 1).await], ["disk", "memory"]);
    assert_eq!(origin.count("/200000"), 1);

    let explained = gateway.admin.post("/explain").json(&json!({ "url": "http://levee.test/200000" })).await.json();
    let disk = &explained["entries"][1];
    assert_eq!([&disk["tier"], &disk["state"], &disk["bytes"]], [&json!("disk"), &json!("fresh"), &json!(200_000)]);
}

#[tokio::test]
async fn an_entry_ages_while_its_node_is_down() {
    let origin = Origin::start(|_| MockResponse::ok("a").cache_control("max-age=2, must-revalidate")).await;
    let gateway = start(ONLY_DISK, &origin).await;
    gateway.get("/a").await;
    wait_for_files(&gateway, 1).await;
    gateway.process.stop().await;
    tokio::time::sleep(std::time::Duration::from_millis(2100)).await;
    assert_eq!(gateway.restart().await.get("/a").await.source(), "origin");
}

#[tokio::test]
async fn two_processes_share_a_folder_and_the_second_takes_it_over() {
    let (origin, redis) = (Origin::start(|request| file(request, 1)).await, TestRedis::plain().await);
    let shared = tempfile::tempdir().unwrap();
    let tables = format!("memory.size = 0\ndisk = {{ path = {:?}, size = '9MiB' }}\n{}", shared.path(), redis.toml());
    let old = start(&tables, &origin).await;
    source_of(&old, 50_000, 1).await;
    wait_for_files(&old, 1).await;
    let new = start(&tables, &origin).await;
    assert_eq!(source_of(&new, 50_000, 1).await, "disk");
    source_of(&old, 60_000, 1).await;
    old.process.stop().await;
    wait_for_files(&new, 2).await;
    assert_eq!(source_of(&new, 60_000, 1).await, "disk");
}

#[tokio::test]
async fn files_are_private_and_a_folder_with_anything_else_is_refused() {
    let origin = Origin::start(|request| file(request, 1)).await;
    let gateway = loaded(builder(Way::HitLane, ONLY_DISK, &origin).prelude("umask 0").start().await).await;
    source_of(&gateway, 9, 1).await;
    wait_for_files(&gateway, 1).await;
    let written = files(&gateway).remove(0);
    let modes = [&*written, written.parent().unwrap(), &folder(&gateway)]
        .map(|path| fs::metadata(path).unwrap().mode() & 0o777);
    assert_eq!(modes, [0o600, 0o700, 0o700]);

    for foreign in ["cache/notes.txt", "cache/0a/5d41402abc4b2a76b9719d911017c592", "cache"] {
        let builder = builder(Way::HitLane, ONLY_DISK, &origin).file(foreign, "mine");
        let checked = builder.check().await;
        assert!(checked.code == Some(1) && checked.stderr.contains("disk.path"), "{}", checked.stderr);
        let refused = builder.spawn();
        assert!(!refused.process.exit().await.success());
        assert_eq!(fs::read(refused.builder.folder.path().join(foreign)).unwrap(), b"mine");
    }
}

#[tokio::test]
async fn a_static_file_is_compressed_once_for_each_version() {
    let text = |word: &str| Vec::from_iter((0..40_000).map(|number| format!("{word}{number}"))).join(" ");
    let gateway: Gateway = GatewayBuilder::config("[[routes]]\npath = '/{*rest}'\nroot = 'www'\ncompress = true")
        .file("www/app.js", text("one"))
        .start()
        .await;
    let bytes_read = || {
        let counts = fs::read_to_string(format!("/proc/{}/io", gateway.process.pid())).unwrap();
        counts.split_whitespace().nth(1).unwrap().parse::<usize>().unwrap()
    };
    for word in ["one", "two"] {
        fs::write(gateway.builder.folder.path().join("www/app.js"), text(word)).unwrap();
        let before = bytes_read();
        for _ in 0..10 {
            let packed = gateway.get("/app.js").header("accept-encoding", "gzip").await;
            assert!(std::io::read_to_string(flate2::read::GzDecoder::new(&packed.body[..])).unwrap() == text(word));
        }
        assert!(bytes_read() - before < 3 * text(word).len());
        assert!(gateway.get("/app.js").await.text() == text(word));
    }
}

#[tokio::test]
async fn a_304_that_forbids_reuse_reaches_the_file() {
    let origin = Origin::start(|request| match request.header("if-none-match") {
        Some(_) => MockResponse::status(304).cache_control("no-cache"),
        None => MockResponse::cacheable("a").header("etag", "\"a\""),
    })
    .await;
    let gateway = start(ONLY_DISK, &origin).await;
    gateway.get("/a").await;
    gateway.get("/a").header("cache-control", "no-cache").await;
    assert_eq!(gateway.get("/a").await.source(), "origin");
}
