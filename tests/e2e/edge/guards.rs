//! What a guard refuses, and how it learns of new ids.

use futures::StreamExt;
use levee_tests::redis::{Link, TestRedis};
use levee_tests::{Barrier, Cpu, Gateway, MockResponse, Origin, ReceivedRequest, eventually};
use serde_json::json;

use super::{HIT_LANE_SETTINGS, builder, config, get_verbatim};

/// A guard of integer ids from the origin's `/ids`, on `/item/{id}`. `keys` go into its table.
pub fn guarded(origin: &Origin, keys: &str) -> String {
    format!(
        r#"
        [[routes]]
        path = "/item/{{id}}"
        upstream = "origin"
        guard = "items"
        not_found_ttl = "1h"

        [[routes]]
        path = "/{{*rest}}"
        upstream = "origin"

        [guards.items]
        source = "{}/ids"
        ids = "integer"
        {keys}
        "#,
        origin.url()
    )
}

/// Answers the nth download with `list(n)`. Items are never stored, so the guard is asked each time.
pub async fn origin_with(list: impl Fn(usize) -> MockResponse + Send + Sync + 'static) -> Origin {
    Origin::start(move |request: &ReceivedRequest| match request.path() {
        "/ids" => list(request.nth),
        "/create" => {
            MockResponse::ok("created").header("levee-guard-add", format!("items=\"{}\"", request.body.escape_ascii()))
        }
        _ => MockResponse::ok("item").cache_control("no-store"),
    })
    .await
}

pub async fn is_refused(gateway: &Gateway, id: impl std::fmt::Display) -> bool {
    gateway.get(&format!("/item/{id}")).await.source() == "bloom"
}

async fn add(gateway: &Gateway, id: &str) {
    assert_eq!(gateway.admin.post("/guards/items/ids").json(&json!({ "ids": [id] })).await.status, 200);
}

#[tokio::test]
async fn absent_ids_stop_at_the_edge_and_existing_ones_pass() {
    Cpu::Core.reserve().await;
    let existing = (1..=100_000u64).map(|n| n * 2);
    let list: String = existing.clone().map(|id| format!("{id}\n")).collect();
    let origin = origin_with(move |_| MockResponse::ok(list.clone())).await;
    let gateway = builder(true, &origin, &guarded(&origin, "")).start().await;

    let refusals = async |ids: Vec<u64>| {
        let batches = futures::stream::iter(ids.chunks(500)).map(|ids| count_refusals(&gateway, ids));
        batches.buffer_unordered(8).fold(0, async |sum, refused| sum + refused).await
    };
    let refused = refusals((0..10_000).map(|n| n * 2 + 1).collect()).await;
    assert!(refused >= 9_970, "only {refused} of 10,000 absent ids were refused");
    assert_eq!(origin.total() - origin.count("/ids"), 10_000 - refused);
    assert_eq!(refusals(existing.step_by(20).collect()).await, 0);
}

async fn count_refusals(gateway: &Gateway, ids: &[u64]) -> usize {
    let mut connection = gateway.raw().await;
    let mut refused = 0;
    for id in ids {
        let response = connection.round_trip(format!("GET /item/{id} HTTP/1.1\r\nHost: a\r\n\r\n")).await;
        assert_eq!(response.status, if response.source() == "bloom" { 404 } else { 200 });
        refused += usize::from(response.status == 404);
    }
    refused
}

#[tokio::test]
async fn every_spelling_of_an_id_is_that_id() {
    let origin = origin_with(|_| MockResponse::ok("007\n")).await;
    for hit_lane in HIT_LANE_SETTINGS {
        let gateway = builder(hit_lane, &origin, &guarded(&origin, "")).start().await;
        for target in ["/item/7", "/item/0007", "/item/%37", "/item/+7", "/item/%207", "/item/7?8", "/item/seven"] {
            assert_eq!(get_verbatim(&gateway, target, "").await.source(), "origin", "{target}");
        }
        for target in ["/item/8", "/item/08", "/item/%38", "/item/-7", "//item/8", "/a/../item/8", "/%69tem/8"] {
            assert_eq!(get_verbatim(&gateway, target, "").await.source(), "bloom", "{target}");
        }
    }
}

#[tokio::test]
async fn a_refusal_can_look_like_the_origins_own_and_spares_writes() {
    let origin = origin_with(|_| MockResponse::ok("1\n")).await;
    let refusal = r#"refusal = { status = 200, content_type = "application/json", body = '{"error":"不存在"}' }"#;
    for hit_lane in HIT_LANE_SETTINGS {
        let gateway = builder(hit_lane, &origin, &guarded(&origin, refusal)).start().await;
        let response = gateway.get("/item/2").await;
        assert_eq!((response.status, response.source()), (200, "bloom"));
        assert_eq!(response.header("content-type"), Some("application/json"));
        assert_eq!(response.json(), json!({ "error": "不存在" }));
        let head = gateway.request("HEAD", "/item/2").await;
        assert_eq!((head.source(), head.text()), ("bloom", ""));
        assert_eq!(gateway.request("PUT", "/item/2").await.text(), "item");
    }
}

#[tokio::test]
async fn a_created_id_is_readable_on_every_node_when_its_creation_returns() {
    let (redis, origin) = (TestRedis::plain().await, origin_with(|_| MockResponse::ok("")).await);
    let tables = guarded(&origin, "") + &redis.toml();
    let fleet = [builder(true, &origin, &tables).start().await, builder(false, &origin, &tables).start().await];
    for id in 1..=50 {
        let (writer, reader) = (&fleet[id % 2], &fleet[(id + 1) % 2]);
        eventually("the id is refused at first", async || is_refused(reader, id).await).await;
        match id % 3 {
            0 => add(writer, &format!("00{id}")).await,
            _ => assert_eq!(writer.post("/create").body(id.to_string()).await.header("levee-guard-add"), None),
        }
        assert!(!is_refused(reader, id).await && !is_refused(writer, id).await, "{id} was refused");
    }
}

#[tokio::test]
async fn adding_an_id_purges_its_cached_not_found_in_every_spelling() {
    let origin = Origin::start(|request: &ReceivedRequest| match (request.path(), request.nth) {
        ("/ids", _) => MockResponse::ok("7\n"),
        (_, 1) => MockResponse::status(404),
        _ => MockResponse::cacheable("item"),
    })
    .await;
    let gateway = builder(true, &origin, &guarded(&origin, "")).start().await;
    for target in ["/item/7", "/item/007?size=2"] {
        gateway.get(target).await;
        let response = gateway.get(target).await;
        assert_eq!((response.status, response.source()), (404, "memory"));
    }
    add(&gateway, "07").await;
    for target in ["/item/7", "/item/007?size=2"] {
        assert_eq!(gateway.get(target).await.status, 200);
    }
}

#[tokio::test]
async fn a_rebuild_drops_deleted_ids_finds_new_ones_and_keeps_those_added_meanwhile() {
    let (second, later) = (Barrier::new(), Barrier::new());
    let barrier = second.clone();
    let origin = origin_with(move |nth| match nth {
        1 => MockResponse::ok("1\n"),
        2 => MockResponse::ok("2\n").after(&barrier),
        _ => MockResponse::ok("").after(&later),
    })
    .await;
    let gateway = builder(true, &origin, &guarded(&origin, "rebuild_every = '100ms'\ntimeout = '5m'")).start().await;
    origin.wait_for("/ids", 2).await;
    add(&gateway, "3").await;
    assert!(!is_refused(&gateway, 1).await && is_refused(&gateway, 2).await);

    second.open();
    origin.wait_for("/ids", 3).await;
    assert!(is_refused(&gateway, 1).await);
    assert!(!is_refused(&gateway, 2).await && !is_refused(&gateway, 3).await);
}

#[tokio::test]
async fn after_redis_loses_the_log_a_guard_is_open_until_it_has_loaded_again() {
    let (redis, barrier) = (TestRedis::plain().await, Barrier::new());
    let held = barrier.clone();
    let origin = origin_with(move |_| MockResponse::ok("1\n").after(&held)).await;
    barrier.open();
    let gateway = builder(true, &origin, &(guarded(&origin, "timeout = '5m'") + &redis.toml())).start().await;
    eventually("the guard is in force", async || is_refused(&gateway, 2).await).await;

    barrier.close();
    let downloads = origin.count("/ids");
    redis.flush().await;
    origin.wait_for("/ids", downloads + 1).await;
    gateway.wait_until_ready().await;
    // An acknowledged purge shows that the node holds a lease again, so a lost lease is not the reason why the guard is
    // open.
    let purge = async || gateway.admin.post("/purge").json(&json!({ "groups": ["a"] })).await.status == 200;
    eventually("a purge is acknowledged", purge).await;
    assert!(!is_refused(&gateway, 2).await);

    barrier.open();
    eventually("the guard is in force again", async || is_refused(&gateway, 2).await).await;
}

#[tokio::test]
async fn a_node_that_is_cut_off_does_not_refuse_an_id_that_it_cannot_have_heard_of() {
    let (redis, origin) = (TestRedis::plain().await, origin_with(|_| MockResponse::ok("1\n")).await);
    let link = Link::to(redis.address()).await;
    let connected = builder(true, &origin, &(guarded(&origin, "") + &redis.toml())).start().await;
    let cut_off = builder(true, &origin, &(guarded(&origin, "before_redis = true") + &link.toml())).start().await;
    eventually("the guard is in force", async || is_refused(&cut_off, 2).await).await;

    link.cut();
    add(&connected, "2").await;
    assert!(!is_refused(&cut_off, 2).await);

    link.restore();
    eventually("the guard is in force again", async || is_refused(&cut_off, 3).await).await;
    assert!(!is_refused(&cut_off, 2).await);
}

#[tokio::test]
async fn a_guard_with_before_redis_saves_the_redis_lookups() {
    let (redis, origin) = (TestRedis::plain().await, origin_with(|_| MockResponse::ok("")).await);
    let gateway = builder(true, &origin, &(guarded(&origin, "before_redis = true") + &redis.toml())).start().await;
    eventually("the guard is in force", async || is_refused(&gateway, 0).await).await;
    redis.run::<()>(&["CONFIG", "RESETSTAT"]).await;
    assert!(count_refusals(&gateway, &(1..=1000).collect::<Vec<_>>()).await > 900);
    let stats: String = redis.run(&["INFO", "stats"]).await;
    let misses = stats.lines().find_map(|line| line.strip_prefix("keyspace_misses:")).unwrap();
    assert!(misses.parse::<u32>().unwrap() < 500, "Redis missed {misses} times");
}

#[tokio::test]
async fn a_reload_keeps_an_unchanged_guard_and_loads_a_changed_one() {
    let origin = origin_with(|nth| MockResponse::ok(format!("{nth}\n"))).await;
    let gateway = builder(true, &origin, &guarded(&origin, "")).start().await;
    add(&gateway, "9").await;

    let route = "[[routes]]\npath = '/new'\nrespond = { status = 204 }";
    gateway.reload(&config(true, &origin, &guarded(&origin, route)));
    eventually("the new route answers", async || gateway.get("/new").await.status == 204).await;
    assert!(is_refused(&gateway, 2).await && !is_refused(&gateway, 9).await);
    assert_eq!(origin.count("/ids"), 1);

    gateway.reload(&config(true, &origin, &guarded(&origin, "false_positive_rate = 0.0001")));
    eventually("the second list is in force", async || is_refused(&gateway, 1).await).await;
    assert!(!is_refused(&gateway, 2).await);
}
