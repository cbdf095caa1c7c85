//! Requests that are rare, but that real clients send.

use levee_tests::{CertificateAuthority, HOST, MockResponse, Origin, ReceivedRequest, free_address, with_timeout};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use crate::site::{both_http1_ways, every_way, head, route};

fn target(request: &ReceivedRequest) -> MockResponse {
    MockResponse::cacheable(request.target.clone())
}

#[tokio::test]
async fn a_target_with_raw_gbk_bytes_is_passed_on_percent_encoded() {
    // Not over HTTP/2, where the harness cannot send such a `:path`.
    both_http1_ways(async |way| {
        let (_origin, gateway) = way.plain(target).await;
        let mut client = gateway.raw().await;

        for (raw, encoded) in [
            (&b"/s?q=\xD6\xD0\xCE\xC4"[..], "/s?q=%D6%D0%CE%C4"),
            (b"/s?q=\xB1\xB1\xBE\xA9", "/s?q=%B1%B1%BE%A9"),
            (b"/\xD6\xD0?a=%20", "/%D6%D0?a=%20"),
        ] {
            for (method, source) in [("GET", "origin"), ("GET", "memory"), ("POST", "origin"), ("GET", "origin")] {
                let rest = format!(" HTTP/1.1\r\nHost: {HOST}\r\n\r\n");
                let response = client.round_trip([method.as_bytes(), b" ", raw, rest.as_bytes()].concat()).await;
                assert_eq!((response.status, response.text(), response.source()), (200, encoded, source), "{method}");
            }
        }
    })
    .await;
}

#[tokio::test]
async fn options_for_the_whole_server_is_answered_without_the_origin() {
    every_way(async |way| {
        let (origin, gateway) = way.plain(target).await;
        let mut client = gateway.connect().await;

        assert_eq!((client.round_trip(head("OPTIONS", "*", "")).await.status, origin.total()), (204, 0));
        assert_eq!(client.round_trip(head("OPTIONS", "/a", "")).await.text(), "/a");
        assert_eq!(client.round_trip(head("GET", "*", "")).await.status, 400);
    })
    .await;
}

/// This is what `curl --http1.0` offers.
#[tokio::test]
async fn a_tls_client_that_offers_only_http_1_0_is_served() {
    both_http1_ways(async |way| {
        let (origin, authority) = (Origin::start(target).await, CertificateAuthority::new());

        for http2 in [true, false] {
            let address = free_address();
            let tls =
                format!("[tls]\nlisten = '{address}'\nhttp2 = {http2}\ncertificates = [{{ certificate = 'a.pem' }}]");
            let builder = way.builder(&route("/{*rest}", &tls), &origin).file("a.pem", authority.issue(HOST).concat());
            let _gateway = builder.start().await;

            let stream = TcpStream::connect(address).await.unwrap();
            let mut stream = authority.connect_for("http/1.0", HOST, stream).await.expect("the handshake succeeds");
            stream.write_all(format!("GET /page HTTP/1.0\r\nHost: {HOST}\r\n\r\n").as_bytes()).await.unwrap();
            let mut response = Vec::new();
            let _ = with_timeout("the gateway closes the connection", stream.read_to_end(&mut response)).await;
            assert!(response.ends_with(b"\r\n\r\n/page"), "{}", response.escape_ascii());
        }
    })
    .await;
}
