//! Memory, then Redis, then the origin.

use std::time::{Duration, Instant};

use futures::{StreamExt, stream};
use levee_tests::redis::TestRedis;
use levee_tests::{Cpu, Gateway, MockResponse, Origin, ReceivedRequest, Response, eventually};

use crate::fleet::site::{LONG_TIMEOUT, wait_for_entries};
use crate::site::{Way, every_way, route, version};

const MIB: u64 = 1 << 20;

/// `tables` ends with the `[redis]` table.
async fn node(way: Way, origin: &Origin, tables: &str) -> Gateway {
    way.builder(&route("/{*rest}", &format!("{tables}{LONG_TIMEOUT}")), origin).start().await
}

#[tokio::test]
async fn what_one_node_fetched_another_takes_from_redis_and_then_from_memory() {
    every_way(async |way| {
        let (redis, origin) = (TestRedis::plain().await, Origin::start(|_| MockResponse::cacheable("page")).await);
        let (first, second) = (node(way, &origin, &redis.toml()).await, node(way, &origin, &redis.toml()).await);
        let without_memory = node(way, &origin, &format!("[memory]\nsize = '0'\n{}", redis.toml())).await;
        let source = async |gateway: &Gateway, target| gateway.get(target).await.source().to_owned();

        assert_eq!([source(&first, "/a").await, source(&first, "/a").await], ["origin", "memory"]);
        wait_for_entries(&redis, 1).await;
        assert_eq!([source(&second, "/a").await, source(&second, "/a").await], ["redis", "memory"]);

        assert_eq!(source(&without_memory, "/b").await, "origin");
        wait_for_entries(&redis, 2).await;
        assert_eq!([source(&without_memory, "/b").await, source(&without_memory, "/b").await], ["redis"; 2]);
    })
    .await;
}

#[tokio::test]
async fn an_entry_copied_from_redis_keeps_its_age_and_expires_on_time() {
    every_way(async |way| {
        let handler = |request: &ReceivedRequest| MockResponse::ok(version(request)).cache_control("max-age=10");
        let (redis, origin) = (TestRedis::plain().await, Origin::start(handler).await);
        let (first, second) = (node(way, &origin, &redis.toml()).await, node(way, &origin, &redis.toml()).await);
        let age = |response: &Response| response.header("age").map_or(0, |age| age.parse::<u64>().unwrap());

        eventually("half of the entry's lifetime has passed", async || age(&first.get("/").await) >= 5).await;
        let copy = second.get("/").await;
        let copied = Instant::now();
        assert!(copy.source() == "redis" && age(&copy) >= 5, "{copy:?}");

        tokio::time::sleep_until((copied + Duration::from_secs(5)).into()).await;
        assert_ne!(second.get("/").await.text(), copy.text());
    })
    .await;
}

#[tokio::test]
async fn ten_times_the_memory_tiers_size_in_responses_stays_within_its_bound() {
    const SIZE: u64 = 64 * MIB;
    // Just above a power of two, where the allocator wastes most.
    const BODY: u64 = 66_000;
    const ALLOCATED: u64 = 80 * 1024;
    Cpu::Core.reserve().await;
    let handler = |_: &ReceivedRequest| MockResponse::cacheable(vec![7; BODY as usize]);
    let (_origin, gateway) = Way::HitLane.route(&format!("[memory]\nsize = '{SIZE}'"), handler).await;
    let idle = gateway.process.resident_bytes();

    let responses =
        stream::iter(0..10 * SIZE / BODY).map(|n| gateway.get(&format!("/{n}")).into_future()).buffer_unordered(16);
    responses.for_each(async |response| assert_eq!(response.cache_parameter("stored"), Some(""))).await;

    // The bound allows 40 MiB for the program itself, most of which a debug build's code takes. So this leaves out
    // the idle process and allows the other half; the benchmark holds a release build to the whole bound.
    let grown = gateway.process.resident_bytes() - idle;
    assert!((SIZE * 3 / 4..=SIZE * 13 / 10 + 20 * MIB).contains(&grown), "it grew by {} MiB", grown / MIB);
    let entries = gateway.metric("levee_memory_entries", &[]).await as u64;
    assert!((SIZE / 2..=SIZE).contains(&(entries * ALLOCATED)), "{entries} entries are kept");
}
