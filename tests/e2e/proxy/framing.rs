//! Request smuggling: the gateway and the origin always agree on where a request ends.

use levee_tests::{MockResponse, ReceivedRequest};

use crate::site::{both_http1_ways, every_way, head};

fn echo(request: &ReceivedRequest) -> MockResponse {
    MockResponse::cacheable([request.target.as_bytes(), b" ", &request.body].concat())
}

#[tokio::test]
async fn a_malformed_or_ambiguous_head_is_refused_and_its_connection_closed() {
    let inner = head("GET", "/inner", "");
    let heads = [
        head("POST", "/hot", &format!("Content-Length: 0\r\nContent-Length: {}\r\n", inner.len())),
        head("GET", "/hot", &format!("Content-Length: {}, 0\r\n", inner.len())),
        head("GET", "/hot", "Content-Length: +0\r\n"),
        head("GET", "/hot", "Content-Length: -1\r\n"),
        head("GET", "/hot", "Content-Length: 99999999999999999999999\r\n"),
        head("GET", "/hot", "Content-Length : 5\r\n"),
        head("POST", "/hot", "Transfer-Encoding: chunked, identity\r\n"),
        head("POST", "/hot", "Transfer-Encoding: xchunked\r\n"),
        head("POST", "/hot", "Transfer-Encoding: gzip, chunked\r\n") + "0\r\n\r\n",
        head("GET", "/hot", "X-A: 1\r\n Transfer-Encoding: chunked\r\n"),
        head("GET", "/hot", "X-A: 1\rContent-Length: 5\r\n"),
        head("GET", "/hot", "X-A: 1\x002\r\n"),
        head("GET", "/hot", "Host: other.test\r\n"),
        head("GET", "/hot", "host: levee.test\r\n"),
        head("GET", "/hot x", ""),
        head("GET", "hot", ""),
        "GET /hot HTTP/1.1\r\n\r\n".to_owned(),
        "GET /hot HTTP/1.1\r\nHost: levee.test/x\r\n\r\n".to_owned(),
        "GET /hot HTTP/1.1\r\nHost: user@levee.test\r\n\r\n".to_owned(),
        "POST /hot HTTP/1.0\r\nHost: levee.test\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n\r\n".to_owned(),
    ];
    both_http1_ways(async |way| {
        let (origin, gateway) = way.plain(echo).await;
        gateway.get("/hot").await;

        for head in &heads {
            let mut client = gateway.raw().await;
            client.send(format!("{head}{inner}")).await;
            let status = client.read(false).await.map(|response| response.status);
            assert!(matches!(status, Ok(400 | 501)), "{head:?}: {status:?}");
            assert_eq!(client.read_until_closed().await, b"", "{head:?}");
            assert_eq!(origin.total(), 1, "{head:?}");
        }
    })
    .await;
}

#[tokio::test]
async fn a_length_with_chunking_never_becomes_two_requests() {
    both_http1_ways(async |way| {
        let (origin, gateway) = way.plain(echo).await;
        let inner = head("GET", "/inner", "");
        let both =
            |length: usize| head("POST", "/", &format!("Content-Length: {length}\r\nTransfer-Encoding: chunked\r\n"));

        // The first hides a request from a reader who trusts the length, the second from one who trusts the chunks.
        let size = format!("{:x}\r\n", inner.len());
        for request in
            [both(5 + inner.len()) + "0\r\n\r\n" + &inner, both(size.len()) + &size + &inner + "\r\n0\r\n\r\n"]
        {
            let mut client = gateway.raw().await;
            assert!(matches!(client.round_trip(&request).await.status, 200 | 400), "{request:?}");
            assert_eq!(client.read_until_closed().await, b"", "{request:?}");
        }
        for request in origin.received() {
            assert_eq!(request.target, "/");
            assert!(request.header("content-length").is_none() || request.header("transfer-encoding").is_none());
        }
    })
    .await;
}

#[tokio::test]
async fn connection_cannot_strip_the_headers_that_frame_or_address_a_request() {
    both_http1_ways(async |way| {
        let (origin, gateway) = way.plain(echo).await;
        let inner = head("GET", "/inner", "");
        let lines = format!("Connection: content-length, host, x-forwarded-for\r\nContent-Length: {}\r\n", inner.len());

        let response = gateway.raw().await.round_trip(head("POST", "/", &lines) + &inner).await;

        if response.status != 400 {
            assert_eq!(response.text(), format!("/ {inner}"));
            assert_eq!(origin.last().header("host"), Some("levee.test"));
            assert_eq!(origin.last().header("x-forwarded-for"), Some("127.0.0.1"));
        }
        assert_eq!(origin.count("/inner"), 0);
    })
    .await;
}

#[tokio::test]
async fn a_body_with_a_bad_chunk_never_reaches_the_origin_whole() {
    both_http1_ways(async |way| {
        let (origin, gateway) = way.plain(echo).await;

        for body in
            ["2\r\nabXX0\r\n\r\n", "zz\r\nab\r\n0\r\n\r\n", "ffffffffffffffffff\r\nab\r\n", "2\nab\r\n0\r\n\r\n"]
        {
            let mut client = gateway.raw().await;
            client.send(head("POST", "/", "Transfer-Encoding: chunked\r\n") + body + &head("GET", "/inner", "")).await;
            assert_eq!(client.read(false).await.unwrap().status, 400, "{body:?}");
            assert_eq!(client.read_until_closed().await, b"");
        }
        assert_eq!(origin.total(), 0);
    })
    .await;
}

#[tokio::test]
async fn pipelined_hits_misses_and_bodies_are_answered_in_order() {
    both_http1_ways(async |way| {
        let (_origin, gateway) = way.plain(echo).await;
        gateway.get("/hot").await;
        let exchanges = [
            (head("GET", "/hot", ""), "/hot "),
            (head("GET", "/cold", ""), "/cold "),
            (head("POST", "/counted", "Content-Length: 3\r\n") + "abc", "/counted abc"),
            (head("GET", "/hot", ""), "/hot "),
            (
                head("POST", "/chunked", "Transfer-Encoding: chunked\r\n") + "1;x=y\r\na\r\n2\r\nbc\r\n0\r\n\r\n",
                "/chunked abc",
            ),
            (head("GET", "/hot", "Connection: close\r\n"), "/hot "),
        ];

        let mut client = gateway.raw().await;
        client
            .send(exchanges.iter().map(|(request, _)| request.as_str()).collect::<String>() + &head("GET", "/hot", ""))
            .await;

        for (_, body) in exchanges {
            assert_eq!(client.read(false).await.unwrap().text(), body);
        }
        assert_eq!(client.read_until_closed().await, b"");
    })
    .await;
}

#[tokio::test]
async fn bytes_after_an_origins_response_reach_no_client() {
    every_way(async |way| {
        let handler = |request: &ReceivedRequest| match request.path() {
            "/overrun" => {
                MockResponse::ok("okHTTP/1.1 200 OK\r\nContent-Length: 5\r\n\r\nextra").header("Content-Length", "2")
            }
            "/two-lengths" => {
                MockResponse::cacheable("abc").header("Content-Length", "2").header("Content-Length", "3")
            }
            _ => MockResponse::ok("own"),
        };
        let (_origin, gateway) = way.plain(handler).await;
        let mut client = gateway.connect().await;

        assert_eq!(client.round_trip(head("GET", "/overrun", "")).await.text(), "ok");
        assert_eq!(client.round_trip(head("GET", "/next", "")).await.text(), "own");
        assert_eq!(client.round_trip(head("GET", "/two-lengths", "")).await.status, 502);
    })
    .await;
}
