//! Nobody loses their place when a node or Redis fails, and a poll needs neither.

use std::sync::Arc;

use futures::future::join_all;
use levee_tests::redis::{Link, TestRedis, Topology};
use levee_tests::{Gateway, GatewayBuilder, MockResponse, Origin, Visitor, drill, eventually};
use parking_lot::Mutex;

use super::venue::{Store, TOKEN, Venue, told, waiting};

#[tokio::test(flavor = "multi_thread")]
async fn nobody_loses_their_place_in_a_short_drill() {
    let outcome = drill::room::run(120, 15).await;
    assert!(outcome.is_correct(120), "{outcome:?}");
}

#[tokio::test]
async fn a_flush_keeps_the_shuffle_the_seats_the_pause_and_the_counter() {
    let venue = Venue::start(Store::Redis, "rate = '100/s'\nactive = 1\nopens_at = '2099-01-01T00:00:00Z'", "").await;
    let mut visitors =
        Vec::from_iter(join_all((0..20).map(|_| venue.arrive())).await.into_iter().map(|(visitor, _)| visitor));
    venue.act("open").await;
    eventually("one enters", async || {
        join_all(visitors.iter_mut().map(|it| venue.visit(it))).await.iter().any(|it| it.status == 200)
    })
    .await;
    venue.act("pause").await;
    venue.wait_for_status("inside", 1).await;
    let mut places =
        async || Vec::from_iter(join_all(visitors.iter_mut().map(|it| venue.visit(it))).await.iter().map(told));
    let before = places().await;

    venue.redis.as_ref().unwrap().flush().await;
    let (_, newcomer) = venue.arrive().await;
    assert_eq!(told(&newcomer).2, before.iter().filter_map(|it| it.2).max().map(|last| last + 1));
    assert_eq!(places().await, before);
    venue.act("resume").await;
    tokio::time::sleep(std::time::Duration::from_secs(2)).await;
    assert_eq!(places().await.iter().filter(|it| it.0 == 200).count(), 1);
}

#[tokio::test]
async fn without_redis_passes_work_and_each_node_admits_its_share() {
    let venue = Venue::start(Store::Redis, "rate = '6/s'", "").await;
    let ((mut inside, _), redis) = (venue.arrive().await, venue.redis.as_ref().unwrap());
    venue.act("pause").await;
    let mut waiters = join_all((0..20).map(|_| venue.arrive())).await;
    let nodes = async || redis.run::<u64>(&["ZCARD", "levee:room:{drop:0}:nodes"]).await;
    eventually("both nodes have registered", async || nodes().await == 2).await;
    venue.act("resume").await;
    redis.kill();
    let began = std::time::Instant::now();
    venue.wait_for_status("whole_fleet", false).await;
    assert_eq!(venue.visit(&mut inside).await.status, 200);
    assert_eq!(venue.node().admin.post("/rooms/drop/resume").await.status, 503);
    join_all(waiters.iter_mut().map(|(waiter, _)| venue.wait_until_inside(waiter))).await;
    assert!(began.elapsed().as_secs_f64() >= (20.0 - 6.0) / 6.0);
    redis.restart().await;
    venue.wait_for_status("whole_fleet", true).await;
    venue.wait_until_inside(&mut Visitor::default()).await;
}

#[tokio::test]
async fn a_poll_makes_no_call_to_redis_on_a_cluster() {
    let (venue, redis) =
        (Venue::start(Store::Local, "rate = '1/h'", "").await, TestRedis::start(Topology::Cluster).await);
    let config = venue.config("rate = '1/h'", "") + &redis.toml() + "timeout = '10s'";
    let gateway = GatewayBuilder::config(&config).token(TOKEN).start().await;
    let mut waiter = Visitor::default();
    gateway.get("/").await;
    waiter.send(gateway.get("/")).await;
    assert_eq!(redis.keys("levee:room:{drop:0}:address:*").await.len(), 1);
    // Any call would now take the whole timeout, and then count as an outage.
    redis.pause();
    for _ in 0..50 {
        assert_eq!(told(&waiter.send(gateway.get("/")).await), waiting(1));
    }
    assert_eq!(gateway.admin.get("/rooms/drop").await.json()["whole_fleet"], true);
}

#[tokio::test]
async fn a_node_that_starts_without_redis_harms_no_ticket() {
    let venue = Venue::start(Store::Local, "rate = '1/h'", "").await;
    let redis = TestRedis::plain().await;
    let link = Link::to(redis.address()).await;
    let start =
        |redis: String| GatewayBuilder::config(&(venue.config("rate = '1/h'", "") + &redis)).token(TOKEN).start();
    link.cut();
    // It begins a line of its own first, so that one is the older.
    let cut_off = start(link.toml()).await;
    cut_off.get("/").await;
    let healthy = start(redis.toml() + "timeout = '10s'").await;
    healthy.get("/").await;
    let mut waiters = [(); 3].map(|()| Visitor::default());
    for waiter in &mut waiters {
        waiter.send(healthy.get("/")).await;
    }
    let last = waiters[2].send(cut_off.get("/")).await;
    assert_eq!((last.status, last.header("set-cookie")), (429, None));
    link.restore();
    eventually("it is back", async || cut_off.admin.get("/rooms/drop").await.json()["waiting"] == 3).await;
    for gateway in [&healthy, &cut_off] {
        assert_eq!(told(&waiters[2].send(gateway.get("/")).await), waiting(3));
    }
}

#[tokio::test]
async fn nobody_enters_until_a_list_of_rooms_has_been_read() {
    let list = Arc::new(Mutex::new(r#"{"rooms": [{"id": 7, "opensAt": "2099-01-01T00:00:00Z"}]}"#.to_owned()));
    let served = list.clone();
    let origin = Origin::start(move |_| MockResponse::ok(served.lock().clone())).await;
    let route = "[[routes]]\npath = '/{id}'\nupstream = 'origin'\nroom = 'show'";
    let gateway = Gateway::start(&format!(
        "{}{route}\n[rooms.show]\nrate = '9/s'\nsource = '{}/rooms'",
        origin.upstream(),
        origin.url()
    ))
    .await;
    assert_eq!(gateway.get("/7").await.status, 503);
    gateway.process.wait_for_log("unknown field `opensAt`").await;
    *list.lock() = "\u{feff}{\"rooms\": [{\"id\": 7, \"state\": \"sold-out\"}]}".into();
    assert_eq!([gateway.get("/7").await.status, gateway.get("/8").await.status], [403, 200]);
}

#[tokio::test]
async fn a_list_that_needs_the_token_is_not_asked_for_without_one() {
    let origin = Origin::start(|_| MockResponse::ok(r#"{"rooms": []}"#)).await;
    let route = "[[routes]]\npath = '/{id}'\nupstream = 'origin'\nroom = 'show'";
    let room = format!("[rooms.show]\nrate = '9/s'\nsource = '{}/rooms'\nsend_admin_token = true", origin.url());
    let gateway = Gateway::start(&format!("{}{route}\n{room}", origin.upstream())).await;
    gateway.process.wait_for_log("LEVEE_ADMIN_TOKEN is not set").await;
    assert_eq!(gateway.get("/7").await.status, 503);
}
