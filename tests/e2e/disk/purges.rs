//! Promise 1 on disk.

use std::sync::Arc;
use std::sync::atomic::{AtomicU8, Ordering::Relaxed};

use levee_tests::Origin;
use levee_tests::redis::TestRedis;
use serde_json::json;

use super::{MIB, ONLY_DISK, file, source_of, start, wait_for_files};

const LENGTHS: [usize; 2] = [70_000, 3 * MIB];
/// An entry each, and three slices.
const FILES: usize = 5;

async fn changing_origin() -> (Origin, Arc<AtomicU8>) {
    let version = Arc::new(AtomicU8::new(1));
    let current = version.clone();
    (Origin::start(move |request| file(request, current.load(Relaxed))).await, version)
}

#[tokio::test]
async fn one_record_ends_an_object_on_every_node_even_one_that_was_down() {
    let ((origin, version), redis) = (changing_origin().await, TestRedis::plain().await);
    let tables = format!("{ONLY_DISK}{}", redis.toml());
    let (up, down) = (start(&tables, &origin).await, start(&tables, &origin).await);
    for node in [&up, &down] {
        for length in LENGTHS {
            source_of(node, length, 1).await;
        }
        wait_for_files(node, FILES).await;
    }
    down.process.stop().await;
    version.store(2, Relaxed);
    up.purge(json!({ "groups": ["files"] })).await;
    let down = down.restart().await;
    for (node, length) in [&down, &up].into_iter().flat_map(|node| LENGTHS.map(|length| (node, length))) {
        assert_ne!(source_of(node, length, 2).await, "disk");
    }
    assert!(origin.received().iter().all(|request| request.header("if-none-match").is_none()));
}

#[tokio::test]
async fn what_the_log_cannot_clear_is_revalidated_before_use() {
    for has_redis in [false, true] {
        let ((origin, version), redis) = (changing_origin().await, TestRedis::plain().await);
        let mut gateway =
            start(&format!("{ONLY_DISK}{}", if has_redis { redis.toml() } else { String::new() }), &origin).await;
        for length in LENGTHS {
            source_of(&gateway, length, 1).await;
        }
        for new_version in [1, 2] {
            gateway.process.stop().await;
            redis.flush().await;
            version.store(new_version, Relaxed);
            let before = origin.total();
            gateway = gateway.restart().await;
            for length in LENGTHS {
                assert_eq!(source_of(&gateway, length, new_version).await, "origin");
                assert_eq!(origin.last().header("if-none-match"), Some("\"v1\""));
                assert_eq!(source_of(&gateway, length, new_version).await, "disk");
            }
            assert_eq!(origin.total() - before, 2);
        }
    }
}

#[tokio::test]
async fn a_weak_tag_or_a_date_cannot_clear_an_entry() {
    let origin = Origin::start(|request| {
        let response = levee_tests::MockResponse::cacheable(format!("{}", request.nth));
        response.header("etag", "W/\"a\"").header("last-modified", "Mon, 01 Jan 2024 00:00:00 GMT")
    })
    .await;
    let gateway = start(ONLY_DISK, &origin).await;
    let first = gateway.get("/page").await;
    gateway.process.stop().await;
    assert_ne!(gateway.restart().await.get("/page").await.text(), first.text());
    assert_eq!([origin.last().header("if-none-match"), origin.last().header("if-modified-since")], [None; 2]);
}
