use levee_tests::{Barrier, Client, Gateway, MockResponse, Origin, Signal, eventually};
use tokio::net::TcpStream;

use super::{GET, origin_named, proxy_to};

/// Longer than a test waits, so an exit shows that the gateway did not wait for this timeout.
const LONG_DRAIN: &str = "[process]\ndrain_timeout = \"10m\"";

#[tokio::test]
async fn an_idle_gateway_exits_at_once_though_clients_are_connected() {
    let origin = Origin::start(|_| MockResponse::cacheable("page")).await;
    for signal in [Signal::SIGTERM, Signal::SIGINT, Signal::SIGQUIT] {
        let gateway = Gateway::start(&proxy_to(&[origin.address], LONG_DRAIN)).await;
        let (_silent, mut after_a_miss, mut after_a_hit) =
            (gateway.raw().await, gateway.raw().await, gateway.raw().await);
        assert_eq!(after_a_miss.round_trip(GET).await.source(), "origin");
        assert_eq!(after_a_hit.round_trip(GET).await.source(), "memory");
        gateway.process.signal(signal);
        assert!(gateway.process.exit().await.success());
    }
}

#[tokio::test]
async fn a_request_in_flight_is_finished_while_new_clients_are_turned_away() {
    let barrier = Barrier::new();
    let held = barrier.clone();
    let origin = Origin::start(move |_| MockResponse::ok("late").after(&held)).await;
    let gateway = Gateway::start(&proxy_to(&[origin.address], LONG_DRAIN)).await;
    let slow = gateway.get("/").spawn();
    origin.wait_for("/", 1).await;

    gateway.process.signal(Signal::SIGTERM);
    eventually("the port closes", async || TcpStream::connect(gateway.address).await.is_err()).await;
    assert_eq!(gateway.admin.get("/readyz").await.status, 503);
    assert_eq!(gateway.admin.get("/healthz").await.status, 200);

    barrier.open();
    assert_eq!(slow.await.text(), "late");
    assert!(gateway.process.exit().await.success());
}

#[tokio::test]
async fn a_request_that_never_ends_is_cut_at_the_drain_timeout() {
    let origin = Origin::start(|_| MockResponse::ok("never").after(&Barrier::new())).await;
    let keys = "read_timeout = \"10m\"\n[process]\ndrain_timeout = \"200ms\"";
    let gateway = Gateway::start(&proxy_to(&[origin.address], keys)).await;
    let mut client = gateway.raw().await;
    client.send(GET).await;
    origin.wait_for("/", 1).await;
    assert!(gateway.process.stop().await.success());
    assert!(gateway.process.logs().contains("drain_timeout has passed"));
}

#[tokio::test]
async fn during_the_drain_delay_new_clients_are_served_until_a_second_signal() {
    let origin = origin_named("page").await;
    let gateway = Gateway::start(&proxy_to(&[origin.address], "[process]\ndrain_delay = \"10m\"")).await;
    gateway.process.signal(Signal::SIGTERM);
    eventually("it is not ready", async || gateway.admin.get("/readyz").await.status == 503).await;
    assert_eq!(Client::new(gateway.address).get("/").await.text(), "page");
    assert!(gateway.process.stop().await.success());
}
