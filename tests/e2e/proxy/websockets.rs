//! Connections that switch protocols.

use std::time::Duration;

use levee_tests::{Gateway, MockResponse, RawConnection, ReceivedRequest, free_address, with_timeout};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpListener;
use tokio::time::timeout;

use crate::site::{both_http1_ways, head, route};

#[tokio::test]
async fn a_websocket_carries_bytes_both_ways_though_its_url_is_cached() {
    both_http1_ways(async |way| {
        let handler = |request: &ReceivedRequest| match (request.header("upgrade"), request.header("sec-websocket-key"))
        {
            (Some("websocket"), Some(key)) => MockResponse::echo("websocket").header("Sec-WebSocket-Accept", key),
            _ => MockResponse::cacheable("page"),
        };
        let (origin, gateway) = way.plain(handler).await;
        let mut client = gateway.raw().await;
        assert_eq!(client.round_trip(head("GET", "/chat", "")).await.text(), "page");

        let lines = "Connection: keep-alive, Upgrade\r\nUpgrade: websocket\r\nSec-WebSocket-Key: k\r\n";
        let switch = client.round_trip(head("GET", "/chat", lines)).await;
        assert_eq!((switch.status, switch.header("upgrade")), (101, Some("websocket")));
        assert_eq!(switch.header("sec-websocket-accept"), Some("k"));
        assert!(switch.header("connection").unwrap().eq_ignore_ascii_case("upgrade"));

        // The last is larger than the sockets' buffers, so it passes only if both directions move at once.
        for message in [b"\x81\x02hi".to_vec(), head("GET", "/inner", "").into_bytes(), vec![9; 16 << 20]] {
            let (mut reader, mut writer) = tokio::io::split(&mut client.stream);
            let mut echoed = vec![0; message.len()];
            let exchange = async { tokio::try_join!(writer.write_all(&message), reader.read_exact(&mut echoed)) };
            with_timeout("the message comes back", exchange).await.unwrap();
            assert!(echoed == message);
        }
        origin.stop().await;
        assert_eq!(client.read_until_closed().await, b"");
        assert_eq!(origin.total(), 2);
    })
    .await;
}

#[tokio::test]
async fn an_upgrade_that_the_origin_declines_opens_no_tunnel() {
    both_http1_ways(async |way| {
        let config = route("/{*rest}", "") + "[[routes]]\npath = '/secret'\nrespond = { status = 403 }";
        let (origin, gateway) = way.config(&config, |_: &ReceivedRequest| MockResponse::ok("declined")).await;
        let mut client = gateway.raw().await;

        let upgrade = head("GET", "/chat", "Connection: Upgrade\r\nUpgrade: websocket\r\n");
        assert_eq!(client.round_trip(upgrade + &head("GET", "/secret", "")).await.text(), "declined");
        if let Ok(next) = client.read(false).await {
            assert_eq!(next.status, 403);
        }

        gateway.get("/other").header("connection", "Upgrade, HTTP2-Settings").header("upgrade", "h2c").await;
        assert_eq!(origin.last().header("upgrade"), None);
        assert_eq!(origin.total(), 2);
    })
    .await;
}

/// The two ends of a WebSocket whose server has said "hello" in the same packet as its head.
async fn opened(upstream_keys: &str) -> (Gateway, RawConnection, RawConnection) {
    let listener = TcpListener::bind(free_address()).await.unwrap();
    let upstream = format!("[upstreams.origin]\nservers = ['{}']\n{upstream_keys}\n", listener.local_addr().unwrap());
    let gateway = Gateway::start(&(upstream + &route("/{*rest}", ""))).await;
    let (mut client, lines) = (gateway.raw().await, "Connection: Upgrade\r\nUpgrade: websocket\r\n");
    client.send(head("GET", "/chat", lines)).await;
    let mut server = RawConnection { stream: BufReader::new(listener.accept().await.unwrap().0) };
    while server.stream.read_line(&mut String::new()).await.unwrap() > 2 {}
    server.send(format!("HTTP/1.1 101 Switching Protocols\r\n{lines}\r\nhello")).await;
    assert_eq!(client.read(false).await.unwrap().status, 101);
    assert_hears(&mut client, b"hello").await;
    (gateway, client, server)
}

async fn assert_hears(end: &mut RawConnection, message: &[u8]) {
    let mut heard = vec![0; message.len()];
    with_timeout("the message arrives", end.stream.read_exact(&mut heard)).await.unwrap();
    assert_eq!(heard, message);
}

#[tokio::test]
async fn a_side_that_does_not_read_can_still_send() {
    for is_server_deaf in [true, false] {
        let (_gateway, client, server) = opened("").await;
        let (mut deaf, mut flooding) = if is_server_deaf { (server, client) } else { (client, server) };
        while timeout(Duration::from_millis(500), flooding.stream.write(&[9; 1 << 16])).await.is_ok_and(|w| w.is_ok()) {
        }

        deaf.send("still here").await;

        assert_hears(&mut flooding, b"still here").await;
    }
}

#[tokio::test]
async fn a_silent_websocket_is_closed_at_both_ends() {
    let (_gateway, mut client, mut server) = opened("read_timeout = '3s'").await;
    assert_eq!((client.read_until_closed().await, server.read_until_closed().await), (vec![], vec![]));
}
