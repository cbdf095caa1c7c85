//! What both programs must survive: an unusable standard error, and clients that hold connections open.

use levee_tests::backend::Backend;
use levee_tests::database::{Database, Engine};
use levee_tests::redis::TestRedis;
use levee_tests::sale::{Sale, log_in};
use levee_tests::{Client, GatewayBuilder, RawConnection, eventually};
use serde_json::json;

use crate::fleet::site::{Site, strict, warm};

/// Shell commands that make standard error a full disk, a pipe without a reader, and a pipe that nobody reads.
const BROKEN_STDERR: [&str; 3] = [
    "exec 2>/dev/full",
    "pipe=$(mktemp -u); mkfifo $pipe; exec 3<>$pipe 2>$pipe 3<&-; rm $pipe",
    "pipe=$(mktemp -u); mkfifo $pipe; exec 2<>$pipe; rm $pipe",
];

/// Makes the access log write more than a pipe holds.
async fn fill_the_log(client: &Client) {
    for _ in 0..30 {
        client.get(&format!("/{}", "a".repeat(4000))).header("x-request-id", "a".repeat(4000)).await;
    }
}

#[tokio::test]
async fn a_gateway_whose_standard_error_is_unusable_loses_only_log_lines() {
    futures::future::join_all(BROKEN_STDERR.map(async |prelude| {
        let (site, redis) = (Site::start().await, TestRedis::plain().await);
        let config = format!("log.access = true\n{}", site.config(&strict(&redis)));
        let gateway = GatewayBuilder::config(&config).prelude(prelude).start().await;
        fill_the_log(&gateway.client).await;

        // The task that renews the lease logs a warning at each new epoch.
        redis.flush().await;
        site.write();
        eventually("a purge works", async || {
            gateway.admin.post("/purge").json(&json!({ "all": true })).await.status == 200
        })
        .await;
        assert_eq!(warm(&gateway, "/a").await, "v2");
        assert!(gateway.process.stop().await.success(), "{prelude}");
    }))
    .await;
}

#[tokio::test]
async fn a_backend_whose_standard_error_is_unusable_still_stores_orders() {
    futures::future::join_all(BROKEN_STDERR.map(async |prelude| {
        let (database, redis) = (Database::start(Engine::Sqlite).await, TestRedis::plain().await);
        let backend = Backend::builder(&database, &strict(&redis)).config("log.access = true").prelude(prelude);
        let backend = backend.start().await;
        fill_the_log(&backend.client).await;
        let sale = Sale::create(&backend.admin, "", &Sale::fields(backend.create_shop("Tea").await, 5)).await;

        // The writer logs a warning for this message.
        redis.run::<()>(&["XADD", &format!("{}:orders", sale.key()), "*", "order", "nonsense"]).await;
        sale.buy(&backend.client, &log_in(&redis.client(), 1..2).await[0]).await.data();
        assert_eq!(sale.settled().await["database"]["orders"], 1);
        assert!(backend.process.stop().await.success(), "{prelude}");
    }))
    .await;
}

/// Opens more silent connections than the process has file descriptors, runs `check`, and waits until all are closed.
async fn under_idle_connections(address: std::net::SocketAddr, check: impl AsyncFn()) {
    let mut idle = Vec::new();
    for nth in 0..300 {
        idle.push(RawConnection::connect(address).await);
        idle[nth].send(if nth % 2 == 0 { "" } else { "GET /healthz HT" }).await;
    }
    check().await;
    for connection in &mut idle {
        assert!(connection.read(false).await.is_err());
    }
}

#[tokio::test]
async fn idle_connections_to_the_admin_listener_starve_nothing_and_are_closed() {
    let site = Site::start().await;
    let gateway = GatewayBuilder::config(&site.config("")).prelude("ulimit -n 256").start().await;
    under_idle_connections(gateway.admin_address, async || {
        assert_eq!(gateway.client.separate().get("/a").await.text(), "v1");
        assert_eq!(gateway.admin.separate().get("/readyz").await.status, 200);
    })
    .await;
}

#[tokio::test]
async fn idle_connections_to_a_backend_starve_nothing_and_are_closed() {
    let (database, redis) = (Database::start(Engine::Sqlite).await, TestRedis::plain().await);
    let backend = Backend::builder(&database, &redis.toml()).prelude("ulimit -n 256").start().await;
    under_idle_connections(backend.address, async || {
        assert_eq!(backend.client.separate().get("/readyz").await.status, 200);
    })
    .await;
}
