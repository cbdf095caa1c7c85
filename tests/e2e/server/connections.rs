use std::time::Duration;

use levee_tests::{Gateway, GatewayBuilder, MockResponse, Origin};

use super::{GET, origin_named, proxy_to};

#[tokio::test]
async fn an_idle_connection_takes_under_16_kib() {
    // Within the usual limit of 1,024 open files, which the other tests share.
    const CONNECTIONS: u64 = 400;
    let origin = origin_named("uncached").await;
    let cached = Origin::start(|_| MockResponse::cacheable(vec![b'x'; 1024])).await;
    for origin in [origin, cached] {
        let gateway = GatewayBuilder::flags(&["--upstream", &origin.url(), "--threads", "1"]).start().await;
        for _ in 0..50 {
            gateway.raw().await.round_trip(GET).await;
        }
        let before = gateway.process.resident_bytes();
        let mut clients = Vec::new();
        for _ in 0..CONNECTIONS {
            let mut client = gateway.raw().await;
            assert_eq!(client.round_trip(GET).await.status, 200);
            clients.push(client);
        }
        let each = gateway.process.resident_bytes().saturating_sub(before) / CONNECTIONS;
        println!("{each} bytes a connection");
        assert!(each < 16 * 1024, "{each} bytes a connection");
    }
}

#[tokio::test]
async fn a_client_past_max_connections_waits_until_a_connection_closes() {
    let origin = origin_named("page").await;
    let gateway = Gateway::start(&proxy_to(&[origin.address], "[process]\nmax_connections = 1")).await;
    let mut first = gateway.raw().await;
    first.round_trip(GET).await;
    let mut second = gateway.raw().await;
    second.send(GET).await;
    tokio::time::sleep(Duration::from_millis(300)).await;
    assert_eq!(origin.total(), 1);
    drop(first);
    assert_eq!(second.read(false).await.unwrap().text(), "page");
}
