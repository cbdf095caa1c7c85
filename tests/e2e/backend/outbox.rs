//! A committed write is always purged, and the inner caches first. The tests follow the purge logs as a node would.

use std::time::{Duration, Instant};

use levee_shared::{Audience, Event, Group, PurgeLog, Redis, RedisConfig, Stamp};
use levee_tests::backend::Backend;
use levee_tests::database::Engine;
use levee_tests::redis::Link;
use levee_tests::{Response, eventually, with_timeout};
use serde_json::json;

use super::Site;

on_both_databases!(a_backend_that_dies_between_commit_and_purge_leaves_the_purge_to_the_next);

/// A node that holds shop 1 in its cache.
#[derive(Clone)]
struct CacheNode(PurgeLog, levee_shared::Position);

impl CacheNode {
    async fn join(redis: Redis, audience: Audience) -> Self {
        let log = PurgeLog::join(redis, audience, |_| {}).await;
        eventually("the node holds a lease", async || log.is_leased(Instant::now())).await;
        Self(log.clone(), log.position())
    }

    fn has_purged(&self) -> bool {
        !self.0.is_valid(&Stamp::new(self.1), &[Group::named("shop-1")])
    }
}

async fn rename(backend: &Backend, name: &str) -> Response {
    backend.admin.request("PUT", "/shop").json(&json!({ "id": 1, "name": name })).await
}

async fn a_backend_that_dies_between_commit_and_purge_leaves_the_purge_to_the_next(engine: Engine) {
    let site = Site::start(engine).await;
    let link = Link::to(site.redis.address()).await;
    let doomed = Backend::builder(&site.database, &link.toml()).start().await;
    site.insert_shops([("old".to_owned(), 1, 0.0, 0.0)]).await;
    let gateway = CacheNode::join(site.redis.client(), Audience::Gateways).await;

    link.cut();
    assert_eq!(rename(&doomed, "new").await.status, 202);
    doomed.kill();
    assert!(!gateway.has_purged());

    let _next = site.backend().start().await;
    eventually("the gateway hears of the write", async || gateway.has_purged()).await;
    let is_empty = async || site.database.number("SELECT COUNT(*) FROM levee_outbox").await == 0;
    eventually("the outbox is empty", is_empty).await;
}

#[tokio::test]
async fn without_redis_reads_go_on_and_a_write_is_purged_later() {
    let site = Site::start(Engine::Sqlite).await;
    site.redis.kill();
    let backend = Backend::builder(&site.database, &site.redis.toml()).start().await;
    backend.create_shop("old").await;
    assert_eq!(backend.get("/shop/1").await.data()["name"], "old");

    let written = rename(&backend, "new").await;
    assert_eq!((written.status, written.json()), (202, json!({ "success": true })));
    assert_eq!(backend.get("/shop/1").await.data()["name"], "new");
    let overdue = async |count| backend.get("/metrics").await.text().contains(&format!("outbox_overdue {count}\n"));
    eventually("both writes are reported", async || overdue(2).await).await;

    site.redis.restart().await;
    eventually("the relay catches up", async || overdue(0).await).await;
    assert_eq!(site.database.number("SELECT COUNT(*) FROM levee_outbox").await, 0);
    eventually("writes are acknowledged again", async || rename(&backend, "newer").await.status == 200).await;
}

#[tokio::test]
async fn a_backend_that_is_cut_off_does_not_answer_from_its_cache() {
    let site = Site::start(Engine::Sqlite).await;
    let link = Link::to(site.redis.address()).await;
    let (writer, reader) = tokio::join!(site.backend().start(), Backend::builder(&site.database, &link.toml()).start());
    writer.create_shop("old").await;
    eventually("the reader answers from its cache", async || {
        reader.get("/shop/1").await;
        reader.admin.get("/internal/stats").await.json()["cache"]["hits"] != 0
    })
    .await;

    link.cut();
    assert_eq!(rename(&writer, "new").await.status, 200);
    assert_eq!(reader.get("/shop/1").await.data()["name"], "new");
}

#[tokio::test]
async fn the_gateways_hear_of_a_write_only_after_every_backend() {
    let site = Site::start(Engine::Sqlite).await;
    let backend = site.backend().start().await;
    let link = Link::to(site.redis.address()).await;
    let far_redis = Redis::new(&RedisConfig::from_url(format!("redis://{}", link.address))).unwrap();
    let far_backend = CacheNode::join(far_redis, Audience::Backends).await;
    let (report, mut reports) = tokio::sync::mpsc::unbounded_channel();
    let on_event = move |event| {
        if matches!(event, Event::Added { .. }) {
            report.send(far_backend.has_purged() || !far_backend.0.is_leased(Instant::now())).unwrap();
        }
    };
    let gateway = PurgeLog::join(site.redis.client(), Audience::Gateways, on_event).await;
    eventually("the gateway holds a lease", async || gateway.is_leased(Instant::now())).await;

    link.slow(Duration::from_millis(30));
    backend.create_shop("Tea").await;
    assert_eq!(with_timeout("the gateway hears", reports.recv()).await, Some(true));
}

#[tokio::test]
async fn an_unreadable_outbox_row_purges_everything() {
    let site = Site::start(Engine::Sqlite).await;
    let _backend = site.backend().start().await;
    let gateway = CacheNode::join(site.redis.client(), Audience::Gateways).await;
    site.database.execute("INSERT INTO levee_outbox (purge_json) VALUES ('not JSON')").await;
    eventually("the gateway drops its entries", async || gateway.has_purged()).await;
}

#[tokio::test]
async fn a_change_made_in_sql_shows_once_its_outbox_row_is_relayed() {
    let site = Site::start(Engine::Sqlite).await;
    let backend = site.backend().config("cache.local_ttl = '1h'").start().await;
    backend.create_shop("old").await;
    backend.get("/shop/1").await;
    let row = r#"INSERT INTO levee_outbox (purge_json) VALUES ('{"groups": ["shop-1"], "added": [["shops", 1]]}')"#;
    site.database.execute(&format!("UPDATE tb_shop SET name = 'new'; {row}")).await;
    eventually("the change shows", async || backend.get("/shop/1").await.data()["name"] == "new").await;
    assert!(!backend.process.logs().contains("unreadable"));
}

#[tokio::test]
async fn a_row_whose_step_fails_holds_no_other_up() {
    let site = Site::start(Engine::Sqlite).await;
    let _backend = site.backend().start().await;
    let gateway = CacheNode::join(site.redis.client(), Audience::Gateways).await;
    let rows = r#"('{"steps": [["of a newer version", 1]]}'), ('{"groups": ["shop-1"]}')"#;
    site.database.execute(&format!("INSERT INTO levee_outbox (purge_json) VALUES {rows}")).await;
    eventually("the gateway hears of the second row", async || gateway.has_purged()).await;
    eventually("the first row stays", async || site.database.numbers("SELECT id FROM levee_outbox").await == [1]).await;
}

#[tokio::test]
async fn a_full_outbox_refuses_writes_until_redis_is_back() {
    let site = Site::start(Engine::Sqlite).await;
    site.redis.kill();
    let backend = Backend::builder(&site.database, &site.redis.toml()).start().await;
    backend.create_shop("old").await;
    let fill = "WITH RECURSIVE counted(n) AS (SELECT 2 UNION ALL SELECT n + 1 FROM counted WHERE n < 100000)
                INSERT INTO levee_outbox (purge_json) SELECT '{}' FROM counted";
    site.database.execute(fill).await;
    let is_full = async || backend.get("/metrics").await.text().contains("outbox_overdue 100000\n");
    eventually("the relay has counted the rows", is_full).await;

    assert_eq!(rename(&backend, "new").await.status, 503);
    assert_eq!(backend.get("/shop/1").await.data()["name"], "old");
    site.redis.restart().await;
    eventually("writes are taken again", async || rename(&backend, "new").await.status == 200).await;
}
