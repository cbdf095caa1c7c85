//! A service's consent in the cache.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;

use levee_tests::redis::TestRedis;
use levee_tests::{Barrier, Gateway, MockResponse, Origin, ReceivedRequest, eventually};
use serde_json::json;

use super::{Site, service};
use crate::fleet::site::LONG_TIMEOUT;
use crate::site::{Way, route};

const ANN: &str = "session=ann";

fn page(_: &ReceivedRequest) -> MockResponse {
    MockResponse::ok("page").header("Cache-Group-Invalidation", "\"user-ann\"")
}

#[tokio::test]
async fn it_is_reused_only_for_the_same_question_and_as_its_cache_control_allows() {
    let service = |request: &ReceivedRequest| match &request.header("x-forwarded-uri").unwrap()[1..] {
        "silent" => service(request),
        "cookie" => service(request).cache_control("max-age=3600").header("Set-Cookie", "a=1"),
        "aged" => service(request).cache_control("max-age=60, stale-while-revalidate=600").header("Age", "60"),
        "private" => service(request).cache_control("private, max-age=3600"),
        _ => service(request).cache_control("max-age=3600"),
    };
    let config = route("/{*rest}", "auth.forward = SERVICE")
        + &route("/narrow", "auth = { forward = SERVICE, send_headers = ['Cookie'] }");
    let Site { service, gateway, origin: _origin } = Site::start(Way::HitLane, &config, service, page).await;
    let is_asked = async |method, target, cookie, agent| {
        let before = service.total();
        gateway.request(method, target).header("cookie", cookie).header("user-agent", agent).await;
        service.total() > before
    };

    for (method, target, cookie, agent) in [
        ("GET", "/a", ANN, "a"),
        ("GET", "/b", ANN, "a"),
        ("GET", "/a", "session=bob", "a"),
        ("GET", "/a", ANN, "b"),
        ("HEAD", "/a", ANN, "a"),
    ] {
        assert_eq!(
            [is_asked(method, target, cookie, agent).await, is_asked(method, target, cookie, agent).await],
            [true, false]
        );
    }
    assert_eq!([is_asked("GET", "/narrow", ANN, "a").await, is_asked("GET", "/narrow", ANN, "b").await], [true, false]);
    assert_eq!(service.last().header("user-agent"), None);
    for (target, cookie) in [("/silent", ANN), ("/cookie", ANN), ("/aged", ANN), ("/private", ANN), ("/a", "")] {
        assert!(is_asked("GET", target, cookie, "a").await && is_asked("GET", target, cookie, "a").await, "{target}");
    }
}

#[tokio::test]
async fn a_logout_ends_it_on_every_node_and_a_node_without_redis_does_not_use_it() {
    let is_logged_in = Arc::new(AtomicBool::new(true));
    let state = is_logged_in.clone();
    let service = Origin::start(move |request| {
        if state.load(SeqCst) { service(request).cache_control("max-age=3600") } else { MockResponse::status(401) }
    });
    let (service, origin, redis) = (service.await, Origin::start(page).await, TestRedis::plain().await);
    let routes = route("/", &format!("auth.forward = '{}'", service.url())) + &route("/logout", "");
    let config = format!("{routes}{}{}{LONG_TIMEOUT}cut_off_ttl = '1h'", origin.upstream(), redis.toml());
    let (a, b) = tokio::join!(Gateway::start(&config), Gateway::start(&config));
    let status = async |node: &Gateway| node.get("/").header("cookie", ANN).await.status;
    let log_in_and_out = async || {
        is_logged_in.store(true, SeqCst);
        eventually("both nodes reuse the consent", async || {
            let before = service.total();
            [status(&a).await, status(&b).await] == [200; 2] && service.total() == before
        })
        .await;
        is_logged_in.store(false, SeqCst);
    };

    log_in_and_out().await;
    a.post("/logout").await;
    assert_eq!([status(&b).await, status(&a).await], [401; 2]);

    log_in_and_out().await;
    redis.kill();
    eventually("the node has lost its lease", async || b.metric("levee_purge_log_leased", &[]).await == 0.0).await;
    assert_eq!(status(&b).await, 401);
}

#[tokio::test]
async fn one_that_was_purged_on_its_way_is_not_kept() {
    let barrier = Barrier::new();
    let held = barrier.clone();
    let service = move |request: &ReceivedRequest| service(request).cache_control("max-age=3600").after(&held);
    let Site { service, gateway, origin: _origin } =
        Site::start(Way::HitLane, &route("/", "auth.forward = SERVICE"), service, page).await;
    let first = gateway.get("/").header("cookie", ANN).spawn();
    service.wait_for("/check?a=1", 1).await;

    gateway.purge(json!({ "groups": ["user-ann"] })).await;
    barrier.open();
    first.await;

    gateway.get("/").header("cookie", ANN).await;
    assert_eq!(service.total(), 2);
}
