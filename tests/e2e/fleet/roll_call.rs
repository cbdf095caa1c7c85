//! Caches stay warm when Redis restarts or fails over, and start cold whenever a purge may have been lost.

use std::collections::BTreeMap;
use std::time::Instant;

use levee_shared::LEASE;
use levee_tests::redis::{Link, TestRedis, Topology};
use levee_tests::{Cpu, Gateway, MockResponse, Signal, eventually};

use super::site::{NO_STALE_READS, Site, assert_all_serve, purge_url, wait_for_entries, warm};

const WARM: &str = "caches stay warm";
const COLD: &str = "caches start cold";

/// With the default timeout, so that a node soon gives up a connection that has been cut.
fn table(redis: &str) -> String {
    format!("{redis}{NO_STALE_READS}")
}

/// Returns once there are this many members, and each has learnt of the others.
async fn wait_for_roster(redis: &TestRedis, members: usize) {
    let registrations = async || {
        redis.run::<BTreeMap<String, String>>(&["ZRANGE", "levee:{gateways}:members", "0", "-1", "WITHSCORES"]).await
    };
    eventually("all are members", async || registrations().await.len() == members).await;
    // The first renewal brings the roster, and the second shows that the member has handled it.
    for _ in 0..2 {
        let before = registrations().await;
        eventually("all have renewed", async || {
            registrations().await.iter().all(|(id, end)| before.get(id) != Some(end))
        })
        .await;
    }
}

async fn wait_for_lease(gateway: &Gateway) {
    eventually("it holds a lease", async || gateway.metric("levee_purge_log_leased", &[]).await == 1.0).await;
}

async fn stays_warm(redis: &TestRedis, fault: impl AsyncFn()) {
    Cpu::HalfCore.reserve().await;
    let site = Site::with(|request, page| if request.path() == "/ids" { MockResponse::ok("1\n") } else { page }).await;
    let guard = format!(
        "[[routes]]\npath = '/item/{{id}}'\nupstream = 'origin'\nguard = 'items'\n\
                         [guards.items]\nsource = '{}/ids'\n",
        site.origin.url()
    );
    let [a, b] = site.gateways(&(guard + &table(&redis.toml()))).await;
    for target in ["/kept", "/purged-before", "/purged-after"] {
        warm(&a, target).await;
        warm(&b, target).await;
    }
    site.write();
    purge_url(&a, "/purged-before").await;

    let began = Instant::now();
    fault().await;
    for gateway in [&a, &b] {
        gateway.process.wait_for_log(WARM).await;
        wait_for_lease(gateway).await;
    }
    assert!(began.elapsed() > LEASE, "nothing may be kept in the new epoch's first second");

    purge_url(&b, "/purged-after").await;
    assert_all_serve([&a, &b], "/purged-before", "v2").await;
    assert_all_serve([&a, &b], "/purged-after", "v2").await;
    assert_all_serve([&a, &b], "/kept", "v1").await;
    assert_eq!((a.get("/item/2").await.source(), site.origin.count("/ids")), ("bloom", 2));
}

#[tokio::test]
async fn a_fleet_stays_warm_over_a_restart_with_the_data() {
    let redis = TestRedis::durable().await;
    stays_warm(&redis, async || redis.restart().await).await;
}

#[tokio::test]
async fn a_fleet_stays_warm_over_a_restart_without_the_data() {
    let redis = TestRedis::plain().await;
    stays_warm(&redis, async || redis.restart().await).await;
}

#[tokio::test]
async fn a_fleet_stays_warm_over_a_restart_after_which_a_replica_connects() {
    let redis = TestRedis::plain().await;
    stays_warm(&redis, async || {
        redis.restart().await;
        eventually("a new epoch begins", async || redis.epoch().await.is_some()).await;
        redis.servers[0].add_replica().await;
    })
    .await;
}

#[tokio::test]
async fn a_first_replica_begins_no_epoch() {
    let holder = Holder::start(TestRedis::plain().await, "").await;
    let epoch = holder.redis.epoch().await;
    let _replica = holder.redis.servers[0].add_replica().await;
    purge_url(&holder.gateway, "/purged").await;
    assert_eq!((holder.redis.epoch().await, warm(&holder.gateway, "/other").await), (epoch, "v1".into()));
}

#[tokio::test]
async fn a_fleet_stays_warm_over_a_sentinel_failover() {
    let redis = TestRedis::start(Topology::Sentinel).await;
    stays_warm(&redis, async || redis.fail_over("{gateways}").await).await;
}

#[tokio::test]
async fn a_fleet_stays_warm_over_a_cluster_failover() {
    let redis = TestRedis::start(Topology::Cluster).await;
    stays_warm(&redis, async || redis.fail_over("{gateways}").await).await;
}

#[tokio::test]
async fn entries_in_redis_stay_usable_over_two_restarts() {
    let (site, redis) = (Site::start().await, TestRedis::durable().await);
    let [a, b] = site.gateways(&table(&redis.toml())).await;
    warm(&a, "/kept").await;
    wait_for_entries(&redis, 1).await;
    site.write();
    for restarts in 1..=2 {
        redis.restart().await;
        for gateway in [&a, &b] {
            eventually("it is warm again", async || gateway.process.logs().matches(WARM).count() == restarts).await;
        }
    }
    wait_for_lease(&b).await;
    let kept = b.get("/kept").await;
    assert_eq!((kept.text(), kept.source()), ("v1", "redis"));
}

/// A gateway that holds `/purged` and `/other`, behind a link to Redis.
struct Holder {
    gateway: Gateway,
    link: Link,
    site: Site,
    redis: TestRedis,
}

impl Holder {
    async fn start(redis: TestRedis, keys: &str) -> Self {
        let (site, link) = (Site::start().await, Link::to(redis.address()).await);
        let gateway = site.gateway(&(table(&link.toml()) + keys)).await;
        warm(&gateway, "/purged").await;
        warm(&gateway, "/other").await;
        site.write();
        Self { gateway, link, site, redis }
    }

    async fn another_gateway(&self) -> Gateway {
        self.site.gateway(&table(&self.redis.toml())).await
    }

    async fn known_peer(&self) -> Gateway {
        let peer = self.another_gateway().await;
        wait_for_roster(&self.redis, 2).await;
        peer
    }

    /// The link holds the reply to the gateway's open read, and would deliver it later. So purge something else first.
    async fn purge_unheard(&self, peer: &Gateway) {
        purge_url(peer, "/unrelated").await;
        purge_url(peer, "/purged").await;
    }

    async fn assert_cold(&self, reason: &str) {
        let logs = || self.gateway.process.logs();
        self.link.restore();
        self.gateway.process.wait_until("decides", async || logs().contains(COLD) || logs().contains(WARM)).await;
        wait_for_lease(&self.gateway).await;
        assert_all_serve([&self.gateway], "/purged", "v2").await;
        assert_all_serve([&self.gateway], "/other", "v2").await;
        assert!(logs().contains(reason), "{}", logs());
    }
}

#[tokio::test]
async fn a_node_that_missed_an_acknowledged_purge_starts_cold() {
    let holder = Holder::start(TestRedis::plain().await, "").await;
    let peer = holder.known_peer().await;
    holder.link.cut();
    holder.purge_unheard(&peer).await;
    holder.redis.restart().await;
    holder.assert_cold("missed a purge").await;
}

#[tokio::test]
async fn a_member_that_never_reports_makes_the_others_start_cold() {
    let holder = Holder::start(TestRedis::plain().await, "").await;
    let peer = holder.known_peer().await;
    holder.link.cut();
    holder.purge_unheard(&peer).await;
    peer.process.kill();
    holder.redis.restart().await;
    holder.assert_cold("has not reported").await;
}

#[tokio::test]
async fn a_node_that_missed_a_whole_epoch_starts_cold() {
    let holder = Holder::start(TestRedis::plain().await, "").await;
    let peer = holder.known_peer().await;
    // More records than the next epoch will have, so that only the epochs' numbers tell them apart.
    for _ in 0..5 {
        purge_url(&peer, "/unrelated").await;
    }
    holder.link.cut();
    holder.redis.restart().await;
    peer.process.wait_for_log("new epoch").await;
    purge_url(&peer, "/purged").await;
    holder.redis.restart().await;
    holder.assert_cold("another epoch").await;
}

#[tokio::test]
async fn a_second_new_epoch_during_a_roll_call_makes_a_node_start_cold() {
    let holder = Holder::start(TestRedis::plain().await, "").await;
    let peer = holder.known_peer().await;
    // Without its report the first roll call cannot end for five seconds.
    peer.process.signal(Signal::SIGSTOP);
    holder.redis.servers[0].promote_anew().await;
    holder.gateway.process.wait_for_log("holding a roll call").await;
    holder.redis.servers[0].promote_anew().await;
    holder.assert_cold("had not ended").await;
}

#[tokio::test]
async fn a_redis_that_kept_its_data_reveals_a_purge_by_a_process_that_has_gone() {
    let holder = Holder::start(TestRedis::durable().await, "").await;
    holder.link.cut();
    let stranger = holder.another_gateway().await;
    holder.purge_unheard(&stranger).await;
    stranger.process.kill();
    holder.redis.restart().await;
    // This begins the new epoch. Until then the gateway could still read the old one's records.
    let _next = holder.another_gateway().await;
    holder.assert_cold("missed a purge").await;
}

#[tokio::test]
async fn a_late_report_of_a_missed_purge_undoes_a_roll_call() {
    let holder = Holder::start(TestRedis::plain().await, "").await;
    holder.link.cut();
    let stranger = holder.another_gateway().await;
    holder.purge_unheard(&stranger).await;
    stranger.process.signal(Signal::SIGSTOP);
    holder.redis.restart().await;
    holder.link.restore();
    holder.gateway.process.wait_for_log(WARM).await;

    stranger.process.signal(Signal::SIGCONT);
    holder.gateway.process.wait_for_log(COLD).await;
    eventually("the page is fresh", async || holder.gateway.get("/purged").await.text() == "v2").await;
    holder.assert_cold("missed a purge").await;
}

#[tokio::test]
async fn a_backend_of_the_first_release_makes_the_gateways_start_cold() {
    let redis = TestRedis::plain().await;
    redis.run::<()>(&["HSET", "levee:{backends}:leases", "lease:0123456789abcdef", "9999999999999999 0"]).await;
    let holder = Holder::start(redis, "").await;
    holder.redis.restart().await;
    holder.assert_cold("release 0.1").await;
}

#[tokio::test]
async fn a_flush_empties_the_caches() {
    let holder = Holder::start(TestRedis::plain().await, "").await;
    holder.redis.flush().await;
    holder.assert_cold("deleted").await;
}

#[tokio::test]
async fn the_roll_call_can_be_turned_off() {
    let holder = Holder::start(TestRedis::plain().await, "roll_call = false\n").await;
    holder.redis.restart().await;
    holder.assert_cold("is off").await;
}

#[tokio::test]
async fn a_gateway_that_has_stopped_cleanly_is_not_waited_for() {
    let holder = Holder::start(TestRedis::plain().await, "").await;
    let peer = holder.known_peer().await;
    purge_url(&peer, "/purged").await;
    peer.process.stop().await;
    wait_for_roster(&holder.redis, 1).await;
    holder.redis.restart().await;
    holder.gateway.process.wait_for_log(WARM).await;
    assert_eq!(warm(&holder.gateway, "/purged").await, "v2");
}
