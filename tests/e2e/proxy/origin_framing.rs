//! Response smuggling: the gateway and the origin always agree on where a response ends.

use std::io::Write;

use flate2::Compression;
use flate2::write::GzEncoder;
use levee_tests::{MockResponse, ReceivedRequest};

use super::site::start;
use crate::site::every_way;

/// A method, and a response after which nobody can tell where the next one begins, or whether there is one.
const DOUBTFUL: &[(&str, &str)] = &[
    ("GET", "HTTP/1.1 200 OK\r\nContent-Length: 12\r\nTransfer-Encoding: chunked\r\n\r\n2\r\nok\r\n0\r\n\r\n"),
    ("GET", "HTTP/1.1 200 OK\r\nContent-Length: 2\r\nContent-Length: 3\r\n\r\nok"),
    ("GET", "HTTP/1.1 200 OK\r\nContent-Length: 2, 3\r\n\r\nok"),
    ("GET", "HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nokextra"),
    ("GET", "HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\nextra"),
    ("GET", "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n2\r\nok\r\n0\r\n\r\nextra"),
    ("GET", "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n2\r\nokXX0\r\n\r\n"),
    ("GET", "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\nzz\r\nok\r\n0\r\n\r\n"),
    ("GET", "HTTP/1.1 200 OK\r\nTransfer-Encoding: gzip, chunked\r\n\r\n2\r\nok\r\n0\r\n\r\n"),
    ("GET", "HTTP/1.1 200 OK\r\nTransfer-Encoding: identity, chunked\r\n\r\n2\r\nok\r\n0\r\n\r\n"),
    ("GET", "HTTP/1.1 200 OK\r\nTransfer-Encoding: identity\r\nContent-Length: 2\r\n\r\nok"),
    ("GET", "HTTP/1.0 200 OK\r\nConnection: keep-alive\r\nTransfer-Encoding: chunked\r\n\r\n2\r\nok\r\n0\r\n\r\n"),
    ("GET", "HTTP/1.0 200 OK\r\nContent-Length: 2\r\n\r\nok"),
    ("GET", "HTTP/1.1 200 OK\r\nConnection: x-other, Close\r\nContent-Length: 2\r\n\r\nok"),
    ("GET", "HTTP/1.1 304 Not Modified\r\nContent-Length: 5\r\n\r\nextra"),
    ("POST", "HTTP/1.1 204 No Content\r\nContent-Length: 5\r\n\r\nextra"),
    ("HEAD", "HTTP/1.1 200 OK\r\nContent-Length: 5\r\n\r\nextra"),
];

const SOUND: &[(&str, &str)] = &[
    ("GET", "HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok"),
    ("GET", "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n1;a=b\r\no\r\n1\r\nk\r\n0\r\n\r\n"),
    ("GET", "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n2\r\nok\r\n0\r\nX-Checksum: abc\r\n\r\n"),
    ("GET", "HTTP/1.1 304 Not Modified\r\nContent-Length: 5\r\n\r\n"),
    ("POST", "HTTP/1.1 204 No Content\r\n\r\n"),
    ("HEAD", "HTTP/1.1 200 OK\r\nContent-Length: 5\r\n\r\n"),
];

/// Has the origin send each response, and requires that its connection then is, or is not, used again.
async fn assert_reuse(cases: &'static [(&str, &str)], is_expected: bool) {
    every_way(async |way| {
        let handler = move |request: &ReceivedRequest| match request.header("x-case") {
            Some(case) => MockResponse::raw_keep_alive(cases[case.parse::<usize>().unwrap()].1),
            None => MockResponse::ok("own"),
        };
        let (origin, gateway) = start(way, "", handler).await;

        let mut wrong = Vec::new();
        for (case, &(method, response)) in cases.iter().enumerate() {
            // A HEAD that is meant to fill the cache would reach the origin as a GET.
            for folder in if method == "HEAD" { &["/pass"][..] } else { &["/pass", "/fill"] } {
                let request = gateway.request(method, &format!("{folder}/{case}")).header("x-case", case.to_string());
                // A body with a bad chunk may be cut short.
                let _ = request.try_send().await;
                let connection = origin.last().connection;
                let mut is_reused = false;
                // The first is on the same client connection, if that is still open. The others reach both threads.
                for client in [gateway.client.clone(), gateway.client.separate(), gateway.client.separate()] {
                    assert_eq!(client.get("/pass/next").await.text(), "own", "after {response:?}");
                    is_reused |= origin.last().connection == connection;
                }
                if is_reused != is_expected {
                    wrong.push((folder, response));
                }
            }
        }
        assert!(wrong.is_empty(), "{wrong:#?}");
    })
    .await;
}

#[tokio::test]
async fn a_connection_whose_framing_is_in_doubt_is_never_reused() {
    assert_reuse(DOUBTFUL, false).await;
}

#[tokio::test]
async fn a_connection_whose_response_ended_cleanly_is_reused() {
    assert_reuse(SOUND, true).await;
}

#[tokio::test]
async fn a_transfer_coding_other_than_chunked_gives_502_and_is_not_stored() {
    every_way(async |way| {
        let handler = |request: &ReceivedRequest| {
            let Some(codings) = request.header("x-codings") else { return MockResponse::cacheable("mended") };
            let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
            encoder.write_all(b"page").unwrap();
            let mut body = encoder.finish().unwrap();
            if codings.ends_with("chunked") {
                body = [format!("{:x}\r\n", body.len()).as_bytes(), &body, b"\r\n0\r\n\r\n"].concat();
            }
            let lines: String = codings.split('|').map(|line| format!("Transfer-Encoding: {line}\r\n")).collect();
            let head = format!("HTTP/1.1 200 OK\r\nCache-Control: max-age=3600\r\nConnection: close\r\n{lines}\r\n");
            MockResponse::raw([head.as_bytes(), &body].concat())
        };
        let (_origin, gateway) = start(way, "", handler).await;

        // A bar separates two header lines.
        for codings in [
            "gzip, chunked",
            "gzip|chunked",
            "GZIP,chunked",
            "gzip",
            "x-gzip",
            "identity, gzip",
            "xz, chunked",
            "chunk",
        ] {
            for (method, target) in [("GET", "/"), ("GET", "/pass/"), ("POST", "/write")] {
                let response = gateway.request(method, target).header("x-codings", codings).await;
                assert_eq!(response.status, 502, "{codings} for {method} {target}");
            }
        }
        assert_eq!(gateway.get("/").await.text(), "mended");
    })
    .await;
}

#[tokio::test]
async fn a_transfer_encoding_that_names_no_coding_is_ignored() {
    every_way(async |way| {
        let handler = |request: &ReceivedRequest| {
            let codings = request.header("x-codings").unwrap();
            let body = if codings.ends_with("chunked") { "4\r\npage\r\n0\r\n\r\n" } else { "page" };
            let head =
                format!("HTTP/1.1 200 OK\r\nCache-Control: max-age=3600\r\nTransfer-Encoding: {codings}\r\n\r\n");
            MockResponse::raw(head + body)
        };
        let (_origin, gateway) = start(way, "", handler).await;

        for (case, codings) in ["identity", "Binary", "identity, chunked"].into_iter().enumerate() {
            for source in ["origin", "memory"] {
                let response = gateway.get(&format!("/{case}")).header("x-codings", codings).await;
                assert_eq!((response.status, response.text(), response.source()), (200, "page", source), "{codings}");
            }
        }
    })
    .await;
}
