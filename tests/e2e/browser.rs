//! The dashboard and the metrics behind it.

mod access_log;
mod dashboard;
mod honesty;
mod prometheus;
mod stats;

use levee_tests::redis::TestRedis;
use levee_tests::{Gateway, MockResponse, Origin, ReceivedRequest, eventually};
use serde_json::Value;

/// Two gateways that share a Redis, in front of an origin that has items 1 to 9.
struct Fleet {
    a: Gateway,
    b: Gateway,
    origin: Origin,
    redis: TestRedis,
}

fn origin_handler(request: &ReceivedRequest) -> MockResponse {
    match request.path() {
        "/ids" => MockResponse::ok("1\n2\n3\n4\n5\n6\n7\n8\n9\n"),
        "/private" => MockResponse::ok("mine").cache_control("private"),
        "/broken" => MockResponse::status(500),
        "/stats" => MockResponse::ok(
            r#"{"cache": {"hits": 30, "misses": 10, "entries": 7}, "figures": [{"label": "Queued", "value": 1234}],
                "tables": [{"title": "Sales", "columns": ["Sale", "Stock"], "rows": [["<img src=x>Tea", 12]]}]}"#,
        ),
        _ => MockResponse::ok(format!("version {}", request.nth))
            .cache_control("max-age=3600")
            .header("cache-groups", "\"items\""),
    }
}

impl Fleet {
    async fn start(redis: TestRedis) -> Self {
        let origin = Origin::start(origin_handler).await;
        let toml = format!(
            "threads = 2
            {}
            {}
            stats = '/stats'
            [guards.items]
            source = '{}/ids'
            ids = 'integer'
            [limits.once]
            rate = '1/h'
            burst = 1
            [[routes]]
            path = '/item/{{id}}'
            upstream = 'origin'
            guard = 'items'
            [[routes]]
            path = '/once'
            respond = {{ status = 200 }}
            limits = ['once']
            [[routes]]
            path = '/{{*rest}}'
            upstream = 'origin'",
            redis.toml(),
            origin.upstream(),
            origin.url(),
        );
        let (a, b) = tokio::join!(Gateway::start(&toml), Gateway::start(&toml));
        Self { a, b, origin, redis }
    }
}

/// Waits until `/stats` passes the check, and gives it.
async fn wait_for_stats(gateway: &Gateway, what: &str, check: impl Fn(&Value) -> bool) -> Value {
    let mut stats = Value::Null;
    eventually(what, async || {
        stats = gateway.admin.get("/stats").await.json();
        check(&stats)
    })
    .await;
    stats
}

/// Sends one request, and asserts where its response came from.
async fn assert_source(gateway: &Gateway, target: &str, source: &str) {
    assert_eq!(gateway.get(target).await.source(), source, "{target}");
}
