//! Token buckets. Most rates here are so slow that no token comes back during a test.

use std::time::Duration;

use futures::future::join_all;
use levee_tests::redis::{TestRedis, Topology};
use levee_tests::{Gateway, MockResponse, Origin, ReceivedRequest, RequestBuilder, eventually};

use super::guards::{guarded, origin_with};
use super::{HIT_LANE_SETTINGS, builder, config, get_verbatim};

/// A limit with these keys, on `/item/{id}`.
fn limited(keys: &str) -> String {
    format!("[[routes]]\npath = '/item/{{id}}'\nupstream = 'origin'\nlimits = ['it']\n[limits.it]\n{keys}\n")
}

/// An item whose id is an error status, such as `/item/404`, gets that status.
async fn origin() -> Origin {
    Origin::start(|request: &ReceivedRequest| match request.path().trim_start_matches("/item/").parse() {
        Ok(status @ 400..600) => MockResponse::status(status),
        _ => MockResponse::cacheable("item"),
    })
    .await
}

/// A `[redis]` table with a long timeout. After a timeout on a busy machine, each node would count by itself.
fn with_long_timeout(redis: &TestRedis) -> String {
    format!("{}timeout = '10s'\n", redis.toml())
}

/// How many of six requests in a row pass.
async fn passes(call: impl Fn() -> RequestBuilder) -> usize {
    let mut passed = 0;
    for _ in 0..6 {
        passed += usize::from(call().await.status != 429);
    }
    passed
}

fn from(gateway: &Gateway, address: &str, target: &str) -> RequestBuilder {
    gateway.get(target).header("x-forwarded-for", address)
}

#[tokio::test]
async fn a_client_past_its_burst_gets_429_even_for_hits_and_others_do_not() {
    let origin = origin().await;
    for hit_lane in HIT_LANE_SETTINGS {
        let gateway = builder(hit_lane, &origin, &limited("rate = '3/h'\nexempt = ['192.0.2.128/25']")).start().await;
        assert_eq!(passes(|| from(&gateway, "192.0.2.1", "/item/1")).await, 3);
        let refusal = from(&gateway, "192.0.2.1", "/item/1").await;
        let wait: u32 = refusal.header("retry-after").unwrap().parse().unwrap();
        assert!((900..=1200).contains(&wait), "Retry-After: {wait}");
        assert_eq!(gateway.metric("levee_requests_total", &["source=\"limited\""]).await, 4.0);

        for (address, expected) in [
            ("::ffff:192.0.2.1", 0),
            ("192.0.2.2", 3),
            ("192.0.2.200", 6),
            ("2001:db8::1", 3),
            ("2001:db8::2", 0),
            ("2001:db8:0:1::1", 3),
        ] {
            assert_eq!(passes(|| from(&gateway, address, "/item/1")).await, expected, "{address}");
        }
    }
}

#[tokio::test]
async fn a_client_cannot_choose_its_own_address() {
    let origin = origin().await;
    let gateway = Gateway::start(&(origin.upstream() + &limited("rate = '3/h'"))).await;
    assert_eq!(passes(|| from(&gateway, "192.0.2.1", "/item/1")).await, 3);
    assert_eq!(passes(|| from(&gateway, "192.0.2.2", "/item/1")).await, 0);
}

#[tokio::test]
async fn a_client_that_waits_as_long_as_it_was_told_passes() {
    let (redis, origin) = (TestRedis::plain().await, origin().await);
    for scope in ["node", "fleet"] {
        let tables = limited(&format!("rate = '1/1500ms'\nscope = '{scope}'")) + &with_long_timeout(&redis);
        let gateway = builder(true, &origin, &tables).start().await;
        let mut wait = None;
        eventually("it is refused", async || {
            wait = gateway.get("/item/1").await.header("retry-after").map(|wait| wait.parse().unwrap());
            wait.is_some()
        })
        .await;
        tokio::time::sleep(Duration::from_secs(wait.unwrap())).await;
        assert_eq!(gateway.get("/item/1").await.status, 200);
    }
}

#[tokio::test]
async fn each_header_or_cookie_value_has_a_bucket_and_a_client_without_one_has_its_own() {
    let origin = origin().await;
    for hit_lane in HIT_LANE_SETTINGS {
        for (by, header, [first, same, other]) in [
            ("{ header = 'X-Key' }", "x-key", ["a", "a", "b"]),
            ("{ cookie = 'id' }", "cookie", ["id=a", "theme=dark; id=a", "xid=a; id=b"]),
        ] {
            let gateway = builder(hit_lane, &origin, &limited(&format!("rate = '3/h'\nby = {by}"))).start().await;
            assert_eq!(passes(|| from(&gateway, "192.0.2.1", "/item/1").header(header, first)).await, 3);
            assert_eq!(passes(|| from(&gateway, "192.0.2.2", "/item/1").header(header, same)).await, 0);
            assert_eq!(passes(|| from(&gateway, "192.0.2.1", "/item/1").header(header, other)).await, 3);
            assert_eq!(passes(|| from(&gateway, "192.0.2.1", "/item/1")).await, 3);
            assert_eq!(passes(|| from(&gateway, "192.0.2.2", "/item/1")).await, 3);
        }
    }
}

#[tokio::test]
async fn one_hot_item_is_limited_in_every_spelling_and_method() {
    let origin = origin().await;
    for hit_lane in HIT_LANE_SETTINGS {
        let gateway = builder(hit_lane, &origin, &limited("rate = '3/h'\nby = { parameter = 'id' }")).start().await;
        assert_eq!(passes(|| gateway.post("/item/7").body("order")).await, 3);
        for target in ["/item/7", "/item/007", "/item/%37", "//item/7?fresh"] {
            assert_eq!(get_verbatim(&gateway, target, "X-Forwarded-For: 192.0.2.9\r\n").await.status, 429, "{target}");
        }
        assert_eq!(passes(|| gateway.get("/item/8")).await, 3);
    }
}

#[tokio::test]
async fn only_not_found_answers_cost_a_scanner_its_tokens() {
    let origin = origin().await;
    for hit_lane in HIT_LANE_SETTINGS {
        let tables =
            limited("rate = '3/h'\ncount = 'not_found'").replace("limits = ", "not_found_ttl = '1h'\nlimits = ");
        let gateway = builder(hit_lane, &origin, &tables).start().await;
        for (client, (item, expected)) in [(1, 6), (403, 6), (500, 6), (404, 3), (404, 3), (410, 3)].iter().enumerate()
        {
            let client = format!("192.0.2.{client}");
            assert_eq!(passes(|| from(&gateway, &client, &format!("/item/{item}"))).await, *expected, "{item}");
            assert_eq!(from(&gateway, &client, "/item/1").await.status, if *expected == 6 { 200 } else { 429 });
        }
    }
}

#[tokio::test]
async fn a_guards_refusal_is_a_not_found_whatever_its_status() {
    let origin = origin_with(|_| MockResponse::ok("1\n")).await;
    let tables = guarded(&origin, "refusal = { status = 200 }\n[limits.it]\nrate = '3/h'\ncount = 'not_found'")
        .replace("guard = ", "limits = ['it']\nguard = ");
    for hit_lane in HIT_LANE_SETTINGS {
        let gateway = builder(hit_lane, &origin, &tables).start().await;
        assert_eq!(passes(|| gateway.get("/item/1")).await, 6);
        assert_eq!(passes(|| gateway.get("/item/2")).await, 3);
    }
}

#[tokio::test]
async fn a_reload_does_not_refill_the_buckets() {
    let origin = origin().await;
    let gateway = builder(true, &origin, &limited("rate = '3/h'")).start().await;
    assert_eq!(passes(|| gateway.get("/item/1")).await, 3);
    gateway.reload(&config(true, &origin, &limited("rate = '3/h'\n[[routes]]\npath = '/new'\nrespond = {}")));
    eventually("the new route answers", async || gateway.get("/new").await.status == 200).await;
    assert_eq!(passes(|| gateway.get("/item/1")).await, 0);
}

#[tokio::test]
async fn a_fleet_shares_one_bucket_and_stores_no_credential() {
    let origin = origin().await;
    for kind in [Topology::Plain, Topology::Cluster] {
        let redis = TestRedis::start(kind).await;
        let tables = limited("rate = '20/d'\nscope = 'fleet'\nby = { header = 'x-key' }") + &with_long_timeout(&redis);
        let fleet = [builder(true, &origin, &tables).start().await, builder(false, &origin, &tables).start().await];
        let rush = (0..100).map(|n| fleet[n % 2].get("/item/1").header("x-key", "hush-hush").spawn());
        assert_eq!(join_all(rush).await.iter().filter(|response| response.status == 200).count(), 20);

        let [key] = &redis.keys("*limit:*").await[..] else { panic!("one bucket makes one key") };
        let fields: Vec<Vec<u8>> = redis.run(&["HKEYS", key]).await;
        assert!(!format!("{key}{}", fields.concat().escape_ascii()).contains("hush"));
        assert!(redis.run::<i64>(&["TTL", key]).await > 0);
    }
}

#[tokio::test]
async fn a_scanner_gains_little_by_moving_to_another_node() {
    let (redis, origin) = (TestRedis::plain().await, origin().await);
    let tables = limited("rate = '100/d'\nscope = 'fleet'\ncount = 'not_found'") + &with_long_timeout(&redis);
    let fleet = [builder(true, &origin, &tables).start().await, builder(false, &origin, &tables).start().await];
    let mut passed = [0, 0];
    for (gateway, passed) in fleet.iter().zip(&mut passed) {
        while gateway.get("/item/404").await.status == 404 && *passed < 200 {
            *passed += 1;
        }
    }
    assert!(passed[0] == 100 && passed[1] < 50, "{passed:?}");
}

#[tokio::test]
async fn a_flood_of_clients_takes_bounded_room_in_redis_and_resets_no_other_bucket() {
    let (redis, origin) = (TestRedis::plain().await, origin().await);
    let tables = limited("rate = '3/h'\nscope = 'fleet'\nmax_keys = 16") + &with_long_timeout(&redis);
    let gateway = builder(true, &origin, &tables).start().await;
    assert_eq!(passes(|| from(&gateway, "198.51.100.1", "/item/1")).await, 3);
    for client in 0..200 {
        assert_eq!(from(&gateway, &format!("192.0.2.{client}"), "/item/1").await.status, 200);
    }
    let mut buckets = 0;
    for key in redis.keys("*limit:*").await {
        buckets += redis.run::<usize>(&["HLEN", &key]).await;
    }
    assert_eq!(buckets, 16);
    let gateway = gateway.restart().await;
    assert_eq!(passes(|| from(&gateway, "198.51.100.1", "/item/1")).await, 0);
}

#[tokio::test]
async fn with_redis_dead_or_hung_a_node_limits_locally_starting_from_the_fleets_count() {
    let origin = origin().await;
    for fail in [TestRedis::kill, TestRedis::pause] {
        let redis = TestRedis::plain().await;
        let tables = limited("rate = '4/h'\nscope = 'fleet'") + &redis.toml();
        let gateway = builder(true, &origin, &tables).start().await;
        assert_eq!(gateway.get("/item/1").await.status, 200);
        fail(&redis);
        assert_eq!(passes(|| gateway.get("/item/1")).await, 3);
        assert_eq!(passes(|| from(&gateway, "192.0.2.1", "/item/1")).await, 4);
    }
}

#[tokio::test]
async fn a_mistake_in_a_limit_guard_or_touch_is_named_by_check() {
    let origin = origin().await;
    let touch = |value| format!("[[routes]]\npath = '/'\nupstream = 'origin'\ntouch = {value}");
    for (tables, expected) in [
        (limited("rate = 'fast'"), "not a rate such as"),
        (limited("rate = '1/s'\nburst = 0"), "limits.it.burst"),
        (limited("rate = '1/s'\nby = 'ip'"), "address"),
        (limited("rate = '1/s'\nby = { header = 'X Key' }"), "limits.it.by"),
        (limited("rate = '1/s'\nby = { parameter = 'slug' }"), "slug"),
        (limited("rate = '1/s'").replace("['it']", "['other']"), "other"),
        (guarded(&origin, "false_positive_rate = 1.0"), "guards.items.false_positive_rate"),
        (guarded(&origin, "").replace("http://", ""), "guards.items.source"),
        (touch("'/me'"), "http://"),
        (touch("{ url = 'http://127.0.0.1/', evry = '1s' }"), "evry"),
    ] {
        let check = builder(true, &origin, &tables).check().await;
        assert!(check.code == Some(1) && check.stderr.contains(expected), "{tables}\n{check:?}");
    }
}
