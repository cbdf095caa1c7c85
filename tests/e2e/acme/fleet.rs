//! Two nodes and one Redis.

use std::time::Duration;

use levee_tests::pebble::Pebble;
use levee_tests::redis::TestRedis;
use levee_tests::{GatewayBuilder, Signal, eventually, eventually_within, free_address};

use super::{NINETY_DAYS, Node, config};
use crate::fleet::site::strict;

#[tokio::test]
async fn one_node_orders_another_answers_the_challenge_and_both_keep_the_result() {
    let (challenged, redis) = (free_address(), TestRedis::plain().await);
    let pebble = Pebble::start(challenged, NINETY_DAYS).await;
    // Pebble is held, so that the node which it does not challenge is the one with the lock.
    pebble.process.signal(Signal::SIGSTOP);
    let a = Node::start(&pebble, free_address(), &strict(&redis)).await;
    a.gateway.process.wait_for_log("ordering a certificate").await;
    let b = Node::start(&pebble, challenged, &strict(&redis)).await;
    pebble.process.signal(Signal::SIGCONT);

    let certificate = a.new_certificate(&pebble, &[]).await;

    assert_eq!(b.new_certificate(&pebble, &[]).await, certificate);
    assert_eq!(pebble.certificate_at(b.tls, "www.shop.test").await.as_ref(), Some(&certificate));
    assert!(b.gateway.metric("levee_requests_total", &[r#"route="acme""#, r#"source="fixed""#]).await >= 2.0);
    for key in redis.keys("*acme*").await {
        let value = String::from_utf8_lossy(&redis.run::<Vec<u8>>(&["GET", &key]).await).into_owned();
        assert!(!value.contains("PRIVATE") && !value.contains("shop.test"), "{key}");
    }

    redis.kill();
    let (a, b) = tokio::join!(a.restart(), b.restart());
    assert_eq!(
        [a.certificate(&pebble).await, b.certificate(&pebble).await],
        [Some(certificate.clone()), Some(certificate.clone())]
    );
    redis.restart().await;
    redis.flush().await;
    eventually("Redis has it again", async || !redis.keys("*acme*certificate").await.is_empty()).await;
    let newcomer = Node::start(&pebble, free_address(), &strict(&redis)).await;
    assert_eq!((newcomer.new_certificate(&pebble, &[]).await, pebble.orders()), (certificate, 1));
}

#[tokio::test]
async fn it_is_renewed_before_it_expires_and_both_nodes_follow() {
    let (challenged, redis) = (free_address(), TestRedis::plain().await);
    let (pebble, redis) = (Pebble::start(challenged, 90).await, strict(&redis));
    let a = Node::start(&pebble, challenged, &redis).await;
    let b = Node::start(&pebble, free_address(), &redis).await;
    let first = a.new_certificate(&pebble, &[]).await;
    let time = async |which| a.gateway.metric(&format!("levee_certificate_{which}_time_seconds"), &["acme"]).await;
    let (start, expiry) = (time("start").await, time("expiry").await);

    let second = a.new_certificate(&pebble, &first).await;

    eventually("the metric follows", async || time("expiry").await > expiry).await;
    assert!((start + 58.0..expiry).contains(&time("start").await), "{start} {expiry} {}", time("start").await);
    assert_eq!((b.new_certificate(&pebble, &first).await, pebble.orders()), (second, 2));
}

#[tokio::test]
async fn a_failure_pauses_the_whole_fleet_and_shows_on_every_node() {
    let (pebble, redis) = (Pebble::start(free_address(), NINETY_DAYS).await, TestRedis::plain().await);
    let a = Node::start(&pebble, free_address(), &strict(&redis)).await;
    let b = Node::start(&pebble, free_address(), &strict(&redis)).await;

    for node in [&a, &b] {
        eventually("it warns", async || node.has_warning("shop.test does not lead to Levee on port 80").await).await;
    }

    eventually("the pause grows", async || {
        (a.gateway.process.logs() + &b.gateway.process.logs()).contains("again in 60 s")
    })
    .await;
    let failures = async |node: &Node| node.gateway.metric("levee_acme_failures_total", &[]).await;
    assert_eq!((failures(&a).await + failures(&b).await, pebble.orders()), (2.0, 2));
}

#[tokio::test]
async fn a_node_that_is_not_reloaded_yet_answers_the_challenge_for_a_new_domain() {
    let (challenged, redis) = (free_address(), TestRedis::plain().await);
    let (pebble, redis) = (Pebble::start(challenged, NINETY_DAYS).await, strict(&redis));
    let old = Node::start(&pebble, challenged, &redis).await;
    let new = Node::start(&pebble, free_address(), &redis).await;
    let first = new.new_certificate(&pebble, &[]).await;

    new.gateway.reload(&config(&pebble.directory(), new.tls, &redis).replace("'Shop.test'", "'shop.test', 'new.test'"));

    new.new_certificate(&pebble, &first).await;
    assert_eq!((old.certificate(&pebble).await, pebble.orders()), (Some(first), 2));
}

#[tokio::test]
async fn a_redis_that_takes_no_writes_is_reported_and_waited_for() {
    let (challenged, redis) = (free_address(), TestRedis::plain().await);
    let pebble = Pebble::start(challenged, NINETY_DAYS).await;
    redis.run::<()>(&["CONFIG", "SET", "maxmemory", "1"]).await;

    let node = Node::start(&pebble, challenged, &strict(&redis)).await;

    eventually("it warns", async || node.has_warning("the order waits for Redis").await).await;
    redis.run::<()>(&["CONFIG", "SET", "maxmemory", "0"]).await;
    node.new_certificate(&pebble, &[]).await;
}

#[tokio::test]
async fn an_order_that_a_reload_cuts_short_is_placed_again() {
    let (challenged, redis) = (free_address(), TestRedis::plain().await);
    let (pebble, redis) = (Pebble::start(challenged, NINETY_DAYS).await, strict(&redis));
    pebble.process.signal(Signal::SIGSTOP);
    let node = Node::start(&pebble, challenged, &redis).await;
    node.gateway.process.wait_for_log("ordering a certificate").await;

    node.gateway.reload(&config(&pebble.directory(), node.tls, &redis).replace("ops@", "other@"));

    // A node that took the first order for another's would wait a minute.
    let is_ordering = async || node.gateway.process.logs().matches("ordering a certificate").count() >= 2;
    eventually_within(Duration::from_secs(45), "it orders again", is_ordering).await;
}

#[tokio::test]
async fn a_mistake_is_refused_by_check() {
    let valid = config("https://127.0.0.1:1/dir", free_address(), "");
    let with_redis = "[redis]\nurl = 'redis://127.0.0.1:1'";
    for (config, cause) in [
        (valid.clone() + with_redis, "this or LEVEE_ADMIN_TOKEN"),
        (format!("{valid}secret = 'hunter2'\n{with_redis}"), "at least 16"),
        (valid.replace("www.", "*."), "cannot prove a wildcard"),
        (valid.replace("'Shop.test'", "'https://shop.test'"), "is not a name"),
        (valid.replace("https://127", "http://127"), "must start with https://"),
        (format!("listen = []\n{valid}"), "port 80"),
        (valid.split("[acme]").next().unwrap().into(), "unless there is an [acme]"),
        (format!("{valid}secret = 'long enough to be one'\n{with_redis}"), "is valid"),
    ] {
        let checked = GatewayBuilder::config(&config)
            .file("ca.pem", levee_tests::CertificateAuthority::new().pem())
            .check()
            .await;
        assert!(
            (checked.stderr.clone() + &checked.stdout).contains(cause) && !checked.stderr.contains("hunter2"),
            "{checked:?}"
        );
    }
}
