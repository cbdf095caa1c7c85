//! Compression: one entry serves every content coding.

use std::io::Read;

use bytes::Bytes;
use futures::stream;
use levee_tests::{MockResponse, ReceivedRequest, Response};

use crate::site::{every_way, route};

fn text() -> String {
    "A levee holds the flood back. ".repeat(200)
}

fn handler(request: &ReceivedRequest) -> MockResponse {
    let response = match request.path() {
        "/tiny" => MockResponse::cacheable("short"),
        "/untouchable" => MockResponse::cacheable(text()).cache_control("no-transform"),
        "/streamed" => MockResponse::ok("")
            .body_stream(stream::iter(text().into_bytes().chunks(999).map(Bytes::copy_from_slice).collect::<Vec<_>>())),
        "/empty" => MockResponse::ok("").body_stream(stream::empty()),
        "/private" => MockResponse::ok(text()).cache_control("private"),
        _ => MockResponse::cacheable(text()),
    };
    response
        .header("ETag", "\"a\"")
        .header("Content-Type", if request.path() == "/picture" { "image/png" } else { "text/html" })
}

pub fn decoded(response: &Response) -> String {
    let body = &response.body[..];
    let mut reader: Box<dyn Read> = match response.header("content-encoding") {
        Some("gzip") => Box::new(flate2::read::GzDecoder::new(body)),
        Some("br") => Box::new(brotli::Decompressor::new(body, 4096)),
        Some("zstd") => Box::new(zstd::Decoder::new(body).unwrap()),
        _ => Box::new(body),
    };
    let mut text = String::new();
    reader.read_to_string(&mut text).unwrap();
    text
}

#[tokio::test]
async fn each_client_gets_its_coding_from_one_fetch_or_from_its_own_stream() {
    every_way(async |way| {
        let (origin, gateway) = way.route("compress = true", handler).await;

        for path in ["/stored", "/streamed", "/private"] {
            for (accepted, coding) in
                [("gzip", Some("gzip")), ("gzip, br", Some("br")), ("zstd", Some("zstd")), ("gzip;q=0", None)]
            {
                let response = gateway.get(path).header("accept-encoding", accepted).await;
                assert_eq!(
                    (response.header("content-encoding"), response.header("vary")),
                    (coding, Some("Accept-Encoding")),
                    "{path}"
                );
                assert_eq!(response.header("etag"), Some(if coding.is_some() { "W/\"a\"" } else { "\"a\"" }));
                assert_eq!((decoded(&response), response.body.len() < text().len()), (text(), coding.is_some()));
            }
        }
        assert_eq!(origin.count("/stored"), 1);
        for coding in ["gzip", "br", "zstd"] {
            assert_eq!(decoded(&gateway.get("/empty").header("accept-encoding", coding).await), "");
        }

        let call = || gateway.get("/stored").header("accept-encoding", "gzip");
        assert_eq!(call().header("if-none-match", "W/\"a\"").await.status, 304);
        let (whole, head) = (call().await, gateway.request("HEAD", "/stored").header("accept-encoding", "gzip").await);
        assert_eq!(head.header("content-length"), Some(&*whole.body.len().to_string()));
    })
    .await;
}

#[tokio::test]
async fn nothing_is_compressed_unasked_or_in_vain() {
    every_way(async |way| {
        let (_origin, gateway) =
            way.config(&(route("/{*rest}", "compress = true") + &route("/unasked", "")), handler).await;

        for path in ["/unasked", "/tiny", "/picture", "/untouchable"].repeat(2) {
            let response = gateway.get(path).header("accept-encoding", "gzip, br, zstd").await;
            assert_eq!((response.status, response.header("content-encoding")), (200, None), "{path}");
        }
    })
    .await;
}

#[tokio::test]
async fn a_digest_of_the_plain_bytes_does_not_go_with_the_compressed_ones() {
    const DIGESTS: [&str; 4] = ["Content-MD5", "Digest", "Content-Digest", "Repr-Digest"];
    every_way(async |way| {
        let with_digests = |request: &ReceivedRequest| {
            DIGESTS.iter().fold(handler(request), |response, name| response.header(name, "of the plain bytes"))
        };
        let (_origin, gateway) = way.route("compress = true", with_digests).await;

        for target in ["/", "/", "/private"] {
            let compressed = gateway.get(target).header("accept-encoding", "gzip").await;
            assert_eq!(DIGESTS.map(|name| compressed.header(name)), [None; 4], "{target}");
        }
        assert_eq!(gateway.get("/").await.header("digest"), Some("of the plain bytes"));
    })
    .await;
}
