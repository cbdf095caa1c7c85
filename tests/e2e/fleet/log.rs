//! The purge log's rules, with the nodes in this process and a real Redis.

use std::sync::Arc;
use std::time::{Duration, Instant};

use levee_shared::{Appender, Audience, Event, Group, LEASE, PurgeLog, Record, Redis, RedisConfig, Stamp};
use levee_tests::redis::{Link, TestRedis, Topology};
use levee_tests::{WAIT_TIMEOUT, eventually};
use parking_lot::Mutex;

struct Node {
    log: PurgeLog,
    events: Arc<Mutex<Vec<Event>>>,
}

impl Node {
    async fn join(config: &RedisConfig) -> Self {
        let events = Arc::<Mutex<Vec<Event>>>::default();
        let heard = events.clone();
        let redis = Redis::new(config).unwrap();
        let node = Self {
            log: PurgeLog::join(redis, Audience::Gateways, move |event| heard.lock().push(event)).await,
            events,
        };
        node.wait_for_lease().await;
        node
    }

    async fn behind(link: &Link) -> Self {
        Self::join(&RedisConfig::from_url(link.address.to_string())).await
    }

    async fn wait_for_lease(&self) {
        eventually("the node holds a lease", async || self.log.is_leased(Instant::now())).await;
    }

    fn stamp(&self) -> Stamp {
        Stamp::new(self.log.position())
    }

    fn would_serve(&self, stamp: &Stamp, group: &str) -> bool {
        self.log.is_leased(Instant::now()) && self.log.is_valid(stamp, &[Group::named(group)])
    }
}

fn record(group: &str) -> Record {
    Record { groups: vec![Group::named(group)], added: vec![] }
}

/// In a new epoch, the first purge waits until any older lease has expired. This appender has done that wait.
async fn settled_appender(config: RedisConfig) -> Appender {
    let appender =
        Appender::new(Redis::new(&RedisConfig { timeout: WAIT_TIMEOUT, ..config }).unwrap(), Audience::Gateways);
    appender.purge(&record("first")).await.unwrap();
    appender
}

#[tokio::test]
async fn a_purge_waits_for_a_lagging_node_but_not_for_its_whole_lease() {
    let server = TestRedis::plain().await;
    let (appender, link) = (settled_appender(server.config()).await, Link::to(server.address()).await);
    let node = Node::behind(&link).await;
    link.slow(Duration::from_millis(10));
    let mut quickest = Duration::MAX;
    for _ in 0..20 {
        let (stamp, began) = (node.stamp(), Instant::now());
        appender.purge(&record("a")).await.unwrap();
        assert!(!node.would_serve(&stamp, "a"));
        quickest = quickest.min(began.elapsed());
    }
    assert!(quickest < LEASE / 2, "{quickest:?}");
}

#[tokio::test]
async fn a_node_that_was_cut_off_catches_up_and_keeps_what_was_not_purged() {
    let server = TestRedis::plain().await;
    let (appender, link) = (settled_appender(server.config()).await, Link::to(server.address()).await);
    let node = Node::behind(&link).await;
    let (purged, kept) = (node.stamp(), node.stamp());

    link.cut();
    appender.purge(&Record { added: vec![("shops".into(), "7".into())], ..record("a") }).await.unwrap();
    assert!(!node.log.is_leased(Instant::now()));

    link.restore();
    eventually("the node serves again", async || node.would_serve(&kept, "b")).await;
    assert!(!node.would_serve(&purged, "a"));
    assert_eq!(*node.events.lock(), [Event::Gap, Event::Added { guard: "shops".into(), id: "7".into() }]);
}

#[tokio::test]
async fn a_node_that_missed_trimmed_records_drops_its_entries() {
    let server = TestRedis::plain().await;
    let appender = settled_appender(RedisConfig { log_length: 100, ..server.config() }).await;
    let link = Link::to(server.address()).await;
    let node = Node::behind(&link).await;
    let stamp = node.stamp();

    link.cut();
    // This one answers the read that the node has open.
    appender.purge(&record("b")).await.unwrap();
    appender.purge(&record("a")).await.unwrap();
    appender.purge(&Record { groups: (1..10_000).map(Group::from_bits).collect(), added: vec![] }).await.unwrap();
    assert!(server.run::<usize>(&["XLEN", "levee:{gateways}:log"]).await < 200);

    link.restore();
    node.wait_for_lease().await;
    assert!(!node.would_serve(&stamp, "a"));
    assert_eq!(*node.events.lock(), [Event::Gap, Event::Gap]);
}

#[tokio::test]
async fn a_slow_node_gives_up_its_lease_until_it_is_quick_again() {
    let server = TestRedis::plain().await;
    let link = Link::to(server.address()).await;
    let (node, _fast) = (Node::behind(&link).await, Node::join(&server.config()).await);
    link.slow(Duration::from_millis(70));
    eventually(
        "the node stops renewing",
        async || matches!(node.log.status(), status if status.slow && !status.leased && status.nodes == 1),
    )
    .await;
    link.restore();
    node.wait_for_lease().await;
}

#[tokio::test]
async fn a_node_that_leaves_gives_its_lease_back() {
    let server = TestRedis::plain().await;
    let node = Node::join(&server.config()).await;
    let leases = async || {
        let fields: Vec<String> = server.run(&["HKEYS", "levee:{gateways}:leases"]).await;
        fields.iter().filter(|field| field.starts_with("lease:")).count()
    };
    assert_eq!(leases().await, 1);
    node.log.leave().await;
    assert_eq!((leases().await, node.log.is_leased(Instant::now())), (0, false));
}

#[tokio::test]
async fn after_a_flush_a_purge_waits_out_the_leases_that_redis_forgot() {
    let server = TestRedis::plain().await;
    let (appender, link) = (settled_appender(server.config()).await, Link::to(server.address()).await);
    let node = Node::behind(&link).await;
    let stamp = node.stamp();
    link.cut();
    server.flush().await;
    appender.purge(&record("a")).await.unwrap();
    assert!(!node.would_serve(&stamp, "a"));
    link.restore();
    node.wait_for_lease().await;
    assert!(!node.would_serve(&stamp, "a"));
}

#[tokio::test]
async fn a_restart_from_an_older_snapshot_or_a_lost_key_starts_a_new_epoch() {
    let server = TestRedis::plain().await;
    let node = Node::join(&server.config()).await;
    for lost in [None, Some("levee:{gateways}:log"), Some("levee:{gateways}:leases")] {
        let stamp = node.stamp();
        if let Some(key) = lost {
            server.run::<()>(&["DEL", key]).await;
        } else {
            server.run::<()>(&["SAVE"]).await;
            server.restart().await;
        }
        eventually("the node adopts a new epoch", async || !node.log.is_valid(&stamp, &[])).await;
        node.wait_for_lease().await;
    }
}

#[tokio::test]
async fn a_full_redis_still_takes_purges_and_renews_leases() {
    let server = TestRedis::plain().await;
    server.run::<()>(&["CONFIG", "SET", "maxmemory", "1"]).await;
    assert_eq!(server.servers[0].try_run::<()>(&["SET", "a", "1"]).await.unwrap_err().code(), Some("OOM"));
    let node = Node::join(&server.config()).await;
    let (stamp, appender) = (node.stamp(), settled_appender(server.config()).await);
    appender.purge(&record("a")).await.unwrap();
    node.wait_for_lease().await;
    assert!(!node.would_serve(&stamp, "a"));
}

#[tokio::test]
async fn the_log_goes_on_after_its_slot_has_moved() {
    let server = TestRedis::start(Topology::Cluster).await;
    let node = Node::join(&server.config()).await;
    let appender = settled_appender(server.config()).await;
    let stamp = node.stamp();
    server.migrate("{gateways}").await;
    let purged = appender.purge(&record("a")).await.unwrap();
    assert!(!node.would_serve(&stamp, "a"));
    eventually("the node follows", async || node.log.position().covers(purged)).await;
}

#[tokio::test]
async fn a_purge_that_redis_dies_under_is_not_acknowledged() {
    let server = TestRedis::plain().await;
    let appender = settled_appender(server.config()).await;
    // A lease that outlasts the test, whose holder applies nothing.
    server.run::<()>(&["HSET", "levee:{gateways}:leases", "lease:stuck", "9999999999999999 0"]).await;
    let link = Link::to(server.address()).await;
    let node = Node::behind(&link).await;
    let (stamp, record) = (node.stamp(), record("a"));
    let kill = async {
        eventually("the record is appended", async || !node.log.is_valid(&stamp, &record.groups)).await;
        server.kill();
        Instant::now()
    };
    let began = Instant::now();
    let (purged, killed) = tokio::join!(appender.purge(&record), kill);
    // On a starved machine the wait may have run out first.
    assert!(purged.is_err() || killed - began > LEASE / 2, "{purged:?}");
}
