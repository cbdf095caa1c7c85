//! The Redis client that both programs use, in each topology.

use std::time::{Duration, Instant};

use levee_shared::{Audience, Group, Lock, PurgeLog, Record, Redis, RedisConfig, Script};
use levee_tests::redis::{TestRedis, TlsFiles, Topology};
use levee_tests::{Signal, WAIT_TIMEOUT, eventually, free_port};
use redis::AsyncTypedCommands;

fn connect(config: RedisConfig) -> Redis {
    Redis::new(&config).unwrap()
}

async fn config_error(config: RedisConfig) -> String {
    let failure = connect(RedisConfig { timeout: WAIT_TIMEOUT, ..config }).probe().await.unwrap_err();
    assert!(failure.is_misconfigured(), "{failure}");
    failure.to_string()
}

/// The ACL is the one that `docs/operations.md` recommends.
async fn works_over_tls_as_an_acl_user(kind: Topology) {
    let certificates = TlsFiles::write().unwrap();
    let user = "user levee on >users-secret ~levee:* ~login:* +@all -@dangerous +info";
    let lines = format!("{}requirepass root-secret\nmasterauth root-secret\n{user}", certificates.lines());
    let server = TestRedis::start_with(kind, &lines, &[]).await;
    let as_user = |password: &str| RedisConfig {
        username: Some("levee".to_owned()),
        password: Some(password.to_owned()),
        timeout: WAIT_TIMEOUT,
        ..server.config()
    };

    let redis = connect(as_user("users-secret"));
    redis.probe().await.unwrap();
    let log = PurgeLog::join(redis.clone(), Audience::Gateways, drop).await;
    let purged = log.purge(&Record { groups: vec![Group::ALL], added: vec![] }).await.unwrap();
    eventually("the purge is applied", async || log.position().covers(purged)).await;
    assert!(Lock::try_acquire(&redis, redis.key("lock")).await.unwrap().is_some());

    let wrong = config_error(as_user("guessed-secret")).await;
    assert!(wrong.contains("wrong password") && !wrong.contains("secret"), "{wrong}");
    let missing = config_error(RedisConfig { password: None, ..server.config() }).await;
    assert!(missing.contains("wants a password"), "{missing}");
    let untrusted =
        connect(RedisConfig { ca_file: None, timeout: WAIT_TIMEOUT, ..server.config() }).probe().await.unwrap_err();
    assert!(untrusted.to_string().contains("certificate"), "{untrusted}");
}

#[tokio::test]
async fn a_single_server_works_over_tls_as_an_acl_user() {
    works_over_tls_as_an_acl_user(Topology::Plain).await;
}

#[tokio::test]
async fn sentinel_works_over_tls_as_an_acl_user() {
    works_over_tls_as_an_acl_user(Topology::Sentinel).await;
}

#[tokio::test]
async fn a_cluster_works_over_tls_as_an_acl_user() {
    works_over_tls_as_an_acl_user(Topology::Cluster).await;
}

#[tokio::test]
async fn a_server_of_another_kind_than_configured_is_named() {
    let watched = TestRedis::start(Topology::Sentinel).await;
    let node = TestRedis::with(&["--cluster-enabled", "yes", "--cluster-port", &free_port().to_string()]).await;
    for (config, cause) in [
        (RedisConfig { primary: Some("mian".to_owned()), ..watched.config() }, "no primary named \"mian\""),
        (RedisConfig::from_url(node.url()), "is a node of a Redis Cluster"),
        (RedisConfig::from_url(watched.sentinels[0].url()), "is a sentinel"),
        (RedisConfig { sentinels: vec![watched.url()], ..watched.config() }, "is a single server"),
        (RedisConfig { cluster: vec![watched.url()], ..RedisConfig::default() }, "is a single server"),
    ] {
        let config_error = config_error(config).await;
        assert!(config_error.contains(cause), "{config_error}");
    }
}

#[tokio::test]
async fn settings_that_can_lose_orders_draw_warnings() {
    let careless = TestRedis::with(&["--maxmemory", "8mb", "--maxmemory-policy", "allkeys-lru"]).await;
    let careful = TestRedis::durable().await;
    let (careless, careful) = (careless.client(), careful.client());
    tokio::try_join!(careless.probe(), careful.probe()).unwrap();
    assert_eq!((careless.warnings().len(), careless.max_memory()), (2, Some(8 << 20)));
    assert_eq!((careful.warnings(), careful.max_memory()), (vec![], None));
}

#[tokio::test]
async fn a_hung_server_opens_the_circuit_breaker_until_it_resumes() {
    let server = TestRedis::plain().await;
    let mut redis = connect(RedisConfig { timeout: Duration::from_secs(2), ..server.config() });
    redis.set("key", "kept").await.unwrap();

    server.pause();
    assert!(redis.with_timeout(Duration::from_millis(10)).get("key").await.is_err() && redis.is_up());
    assert!(redis.get("key").await.unwrap_err().is_timeout() && !redis.is_up());
    let began = Instant::now();
    assert!(redis.get("key").await.is_err() && began.elapsed() < Duration::from_secs(1));

    server.resume();
    eventually("the breaker closes by itself", async || redis.is_up()).await;
    assert_eq!(redis.get("key").await.unwrap().unwrap(), "kept");
}

#[tokio::test]
async fn no_command_fails_on_a_connection_that_redis_closed() {
    let server = TestRedis::plain().await;
    let mut redis = server.client();
    redis.set("key", "kept").await.unwrap();
    server.run_everywhere(&["CLIENT", "KILL", "TYPE", "normal"]).await;
    assert_eq!(redis.get("key").await.unwrap().unwrap(), "kept");
}

async fn scripts_survive_a_flush_and_a_failover(kind: Topology) {
    let server = TestRedis::start(kind).await;
    let mut redis = connect(RedisConfig { timeout: Duration::from_secs(2), ..server.config() });
    let script = Script::new("return redis.call('SET', KEYS[1], 1)");
    let mut run = async || script.key("key").invoke_async::<()>(&mut redis).await;
    run().await.unwrap();
    server.run_everywhere(&["SCRIPT", "FLUSH"]).await;
    run().await.expect("the script is loaded again");

    server.wait_until_able_to_fail_over().await;
    for replica in &server.servers {
        replica.run::<()>(&["SCRIPT", "FLUSH"]).await;
    }
    server.fail_over("key").await;
    eventually("the script runs while the old primary is dead", async || run().await.is_ok()).await;
}

#[tokio::test]
async fn scripts_survive_a_flush_and_a_sentinel_failover() {
    scripts_survive_a_flush_and_a_failover(Topology::Sentinel).await;
}

#[tokio::test]
async fn scripts_survive_a_flush_and_a_cluster_failover() {
    scripts_survive_a_flush_and_a_failover(Topology::Cluster).await;
}

#[tokio::test]
async fn the_client_moves_from_a_frozen_cluster_primary_to_its_replica() {
    let server = TestRedis::start(Topology::Cluster).await;
    server.wait_until_able_to_fail_over().await;
    let mut redis = connect(server.config());
    eventually("a write succeeds", async || redis.set("key", 1).await.is_ok()).await;
    server.owner("key").await.unwrap().signal(Signal::SIGSTOP);
    eventually("a write succeeds on the replica", async || redis.set("key", 2).await.is_ok()).await;
}

#[tokio::test]
async fn the_client_leaves_a_primary_that_sentinel_replaced_although_it_still_answers() {
    let server = TestRedis::start(Topology::Sentinel).await;
    server.wait_until_able_to_fail_over().await;
    let mut redis = connect(server.config());
    eventually("a write succeeds", async || redis.set("key", 1).await.is_ok()).await;
    // Without these commands no sentinel can make it step down, or close its clients.
    server.servers[0].run::<()>(&["ACL", "SETUSER", "default", "-slaveof", "-replicaof", "-client|kill"]).await;

    server.sentinels[0].run::<()>(&["SENTINEL", "FAILOVER", "main"]).await;
    eventually("the replica is promoted", async || server.servers[1].is_primary().await).await;
    eventually("writes go to the new primary", async || {
        redis.set("key", "moved").await.is_ok() && server.servers[1].output_contains(&["GET", "key"], "moved").await
    })
    .await;
    assert!(server.servers[0].is_primary().await);
}
