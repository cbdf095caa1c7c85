//! `/stats` for a fleet whose nodes come and go.

use levee_tests::redis::{TestRedis, Topology};
use levee_tests::{Gateway, MockResponse, Origin};
use serde_json::Value;

use super::{Fleet, assert_source, wait_for_stats};

fn states(stats: &Value) -> Vec<&str> {
    let mut states: Vec<_> =
        stats["nodes"].as_array().unwrap().iter().flat_map(|node| node["state"].as_str()).collect();
    states.sort_unstable();
    states
}

/// How many requests the charts show.
fn charted(stats: &Value) -> f64 {
    let columns = stats["history"]["sources"].as_object().unwrap().values();
    (columns.flat_map(|column| column.as_array().unwrap()).flat_map(Value::as_f64).sum::<f64>() * 5.0).round()
}

fn warns(stats: &Value, part: &str) -> bool {
    stats["warnings"].to_string().contains(part)
}

#[tokio::test]
async fn a_node_that_stops_leaves_its_history_and_no_warning() {
    let Fleet { a, b, .. } = &Fleet::start(TestRedis::start(Topology::Cluster).await).await;
    wait_for_stats(a, "both nodes are listed", |stats| states(stats) == ["leased", "leased"]).await;
    for source in ["origin", "memory", "memory"] {
        assert_source(b, "/item/1", source).await;
    }
    b.process.stop().await;
    assert_eq!(states(&a.admin.get("/stats").await.json()), ["leased"]);
    let stats = wait_for_stats(a, "its requests are charted", |stats| charted(stats) == 3.0).await;
    assert!(!warns(&stats, "stopped reporting"), "{}", stats["warnings"]);
}

#[tokio::test]
async fn a_node_that_dies_is_reported_until_it_is_back() {
    let Fleet { a, b, origin: _origin, redis: _redis } = Fleet::start(TestRedis::plain().await).await;
    wait_for_stats(&a, "both nodes are listed", |stats| states(stats) == ["leased", "leased"]).await;
    b.process.kill();
    let stats = wait_for_stats(&a, "one is missed", |stats| states(stats) == ["leased", "silent"]).await;
    assert!(warns(&stats, "stopped reporting") && warns(&stats, &format!(":{}", b.address.port())));
    let _b = b.restart().await;
    let stats = wait_for_stats(&a, "it is back", |stats| states(stats) == ["leased", "leased"]).await;
    assert!(!warns(&stats, "stopped reporting"));
}

#[tokio::test]
async fn the_fleet_s_stats_outlive_a_flush_of_redis_and_every_key_expires() {
    let Fleet { a, b, redis, .. } = &Fleet::start(TestRedis::plain().await).await;
    assert_source(b, "/item/1", "origin").await;
    let is_counted = |stats: &Value| stats["traffic"]["requests"]["total"] == 1 && charted(stats) == 1.0;
    wait_for_stats(a, "the other node's request is counted", is_counted).await;
    redis.flush().await;
    wait_for_stats(a, "it is counted again", is_counted).await;
    let keys = redis.keys("*dashboard*").await;
    assert_eq!(keys.len(), 3);
    for key in keys {
        assert!(redis.run::<i64>(&["TTL", &key]).await > 0, "{key}");
    }
    assert_eq!(a.admin.get("/stats?node=nobody").await.status, 404);
}

#[tokio::test]
async fn an_upstream_s_stats_that_cannot_be_read_are_a_warning() {
    let origin = Origin::start(|_| MockResponse::ok(r#"{"cache": {"hits": "many"}}"#)).await;
    let toml = format!("{}\nstats = '/stats'\n[[routes]]\npath = '/'\nupstream = 'origin'", origin.upstream());
    let gateway = Gateway::start(&toml).await;
    assert_eq!(origin.total(), 0, "nobody has looked yet");
    wait_for_stats(&gateway, "it says why", |stats| warns(stats, "cannot be read: invalid type: string")).await;
}
