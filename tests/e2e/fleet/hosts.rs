//! Redis servers that are slow, or that restrict scripts.

use std::time::Duration;

use levee_shared::{Redis, RedisConfig, Script};
use levee_tests::backend::BackendBuilder;
use levee_tests::redis::{Link, TestRedis, Topology};
use levee_tests::{GatewayBuilder, MockResponse, Process, Signal, command, eventually, run};

use super::site::{NO_STALE_READS, Site, assert_all_serve, entry_keys, purge_url, warm};

#[tokio::test]
async fn hits_and_purges_go_on_when_redis_is_slow_for_every_node() {
    let (site, redis) = (Site::start().await, TestRedis::plain().await);
    let link = Link::to(redis.address()).await;
    let [a, b] = site.gateways(&format!("{}timeout = '10s'\n{NO_STALE_READS}", link.toml())).await;
    link.slow(Duration::from_millis(150));
    // Long enough for five slow renewals, and for the last lease before them to end.
    tokio::time::sleep(Duration::from_secs(4)).await;
    assert_eq!((warm(&a, "/a").await, warm(&b, "/a").await), ("v1".into(), "v1".into()));

    site.write();
    purge_url(&a, "/a").await;
    assert_all_serve([&b, &a], "/a", "v2").await;
}

#[tokio::test]
async fn opening_a_connection_to_a_slow_redis_does_not_use_up_the_first_commands_time() {
    let server = TestRedis::plain().await;
    let link = Link::to(server.address()).await;
    link.slow(Duration::from_millis(400));
    let config = RedisConfig { timeout: Duration::from_secs(2), ..RedisConfig::from_url(link.address.to_string()) };
    redis::cmd("PING").exec_async(&mut Redis::new(&config).unwrap()).await.unwrap();
}

#[tokio::test]
async fn both_programs_say_at_start_that_redis_restricts_their_scripts() {
    let (site, redis) = (Site::start().await, TestRedis::plain().await);
    // Only scripts use this command.
    redis.run::<()>(&["ACL", "SETUSER", "default", "-time"]).await;
    let (gateway, backend) =
        (GatewayBuilder::config(&site.config(&redis.toml())), BackendBuilder::new("sqlite://levee.db", &redis.toml()));
    for ended in [run(gateway.command()).await, run(backend.command()).await] {
        assert!(ended.code == Some(1) && ended.stderr.contains("INFO and TIME inside a script"), "{ended:?}");
    }
}

#[tokio::test]
async fn eviction_from_redis_touches_no_key_that_its_script_has_not_declared() {
    let site = Site::with(|_, _| MockResponse::ok(vec![b'a'; 1000])).await;
    let redis = TestRedis::plain().await;
    let monitor = Process::spawn("redis-cli", command("redis-cli").args(["-u", &redis.url(), "monitor"]));
    monitor.wait_for_log("OK").await;
    // Each of the 32 shards has room for one entry.
    let gateway = site.gateway(&format!("{}timeout = '10s'\nsize = '96KiB'\n", redis.toml())).await;
    for page in 0..100 {
        gateway.get(&format!("/{page}")).await;
    }
    eventually("entries are evicted", async || {
        redis.calls("zadd").await > 100 && (1..=32).contains(&redis.keys(&entry_keys()).await.len())
    })
    .await;

    monitor.wait_for_log("\"UNLINK\" \"levee:entry:").await;
    let (logs, mut script) = (monitor.logs(), "");
    for line in logs.lines().filter(|line| line.ends_with('"')) {
        match line.split_once(" lua] ").and_then(|(_, call)| call.split(' ').find(|word| word.starts_with("\"levee:")))
        {
            Some(key) => assert!(script.contains(key), "{line} in {script:.300}"),
            None if line.contains("] \"EVAL") => script = line,
            None => {}
        }
    }
}

#[tokio::test]
async fn a_new_script_runs_on_a_cluster_with_a_frozen_replica() {
    let server = TestRedis::start(Topology::Cluster).await;
    server.wait_until_able_to_fail_over().await;
    let mut redis = Redis::new(&RedisConfig { timeout: Duration::from_secs(10), ..server.config() }).unwrap();
    redis::cmd("EXISTS").arg("key").exec_async(&mut redis).await.unwrap();
    // The client may not have connected to the replica, so also forbid the command that it would send to every node.
    server.run_everywhere(&["ACL", "SETUSER", "default", "-script|load"]).await;
    server.servers.last().unwrap().signal(Signal::SIGSTOP);
    assert_eq!(Script::new("return 7").key("key").invoke_async(&mut redis).await, Ok(7));
}
