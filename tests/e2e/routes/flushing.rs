//! With `compress = true`, a response that the origin streams still arrives piece by piece.

use std::io::Read;

use bytes::Bytes;
use futures::future::join_all;
use futures::{StreamExt, stream};
use levee_tests::{Barrier, MockResponse, ReceivedRequest, RequestBuilder};

use crate::site::every_way;

const CODINGS: [&str; 3] = ["gzip", "br", "zstd"];

fn pieces() -> [String; 3] {
    ["A levee holds the flood back. ".repeat(20), "A short piece. ".into(), "The end.".into()]
}

/// Sends each piece when its barrier is open.
fn paced(request: &ReceivedRequest, barriers: &[Barrier; 3]) -> MockResponse {
    let parts = stream::iter(barriers.clone().into_iter().zip(pieces())).then(async |(barrier, piece)| {
        barrier.wait().await;
        Bytes::from(piece)
    });
    let response = MockResponse::ok("").header("Content-Type", "text/html").body_stream(parts);
    match request.path() {
        "/private" => response.cache_control("private"),
        "/counted" => {
            response.cache_control("max-age=3600").header("Content-Length", pieces().concat().len().to_string())
        }
        _ => response.cache_control("max-age=3600"),
    }
}

/// The text that can be decoded so far, and whether the coding has ended.
fn decode(coding: &str, body: &[u8]) -> (String, bool) {
    let mut reader: Box<dyn Read> = match coding {
        "gzip" => Box::new(flate2::read::GzDecoder::new(body)),
        "br" => Box::new(brotli::Decompressor::new(body, 4096)),
        _ => Box::new(zstd::Decoder::new(body).unwrap()),
    };
    let mut text = Vec::new();
    let has_ended = reader.read_to_end(&mut text).is_ok();
    (String::from_utf8(text).unwrap(), has_ended)
}

/// Sends the request once for each coding. The origin sends a piece only when all three have decoded the one before.
async fn assert_flushed(request: impl Fn() -> RequestBuilder, barriers: &[Barrier; 3]) {
    barriers[0].open();
    let begin = async |coding| {
        let response = request().header("accept-encoding", coding).send_streaming().await.expect("a head");
        assert_eq!(response.headers().get("content-encoding").expect("it is compressed"), coding);
        (coding, response, Vec::new())
    };
    let mut clients = join_all(CODINGS.map(begin)).await;
    for (n, barrier) in barriers.iter().enumerate() {
        barrier.open();
        for (coding, response, body) in &mut clients {
            while decode(coding, body).0 != pieces()[..=n].concat() {
                body.extend(response.chunk().await.expect("the piece is flushed").expect("the body goes on"));
            }
        }
    }
    for (coding, response, mut body) in clients {
        body.extend(response.bytes().await.unwrap());
        assert_eq!(decode(coding, &body), (pieces().concat(), true), "{coding}");
    }
    barriers.iter().for_each(Barrier::close);
}

#[tokio::test]
async fn each_piece_of_an_unstored_response_is_compressed_and_sent_when_it_comes() {
    every_way(async |way| {
        let barriers = <[Barrier; 3]>::default();
        let held = barriers.clone();
        let (_origin, gateway) =
            way.route("compress = true", move |request: &ReceivedRequest| paced(request, &held)).await;

        for method in ["GET", "POST"] {
            assert_flushed(|| gateway.request(method, "/private"), &barriers).await;
        }
    })
    .await;
}

#[tokio::test]
async fn each_piece_of_a_fill_reaches_each_reader_in_its_own_coding_when_it_comes() {
    every_way(async |way| {
        let barriers = <[Barrier; 3]>::default();
        let held = barriers.clone();
        let (origin, gateway) =
            way.route("compress = true", move |request: &ReceivedRequest| paced(request, &held)).await;

        for path in ["/chunked", "/counted"] {
            assert_flushed(|| gateway.get(path), &barriers).await;

            let hit = gateway.get(path).await;
            assert_eq!((hit.text(), hit.source(), origin.count(path)), (&*pieces().concat(), "memory", 1), "{path}");
        }
    })
    .await;
}
