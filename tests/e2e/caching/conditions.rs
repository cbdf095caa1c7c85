//! HEAD, ranges and conditional requests, from and into the cache.

use levee_tests::{MockResponse, ReceivedRequest};

use crate::site::{both_http1_ways, every_way, head};

const MODIFIED: &str = "Wed, 01 Jan 2020 00:00:00 GMT";

/// Honours a range and `If-None-Match`, as a file server would.
fn digits(request: &ReceivedRequest) -> MockResponse {
    let response = match (request.header("range"), request.header("if-none-match")) {
        (_, Some("\"a\"")) => MockResponse::status(304),
        (Some("bytes=2-4"), _) => MockResponse::status(206).header("Content-Range", "bytes 2-4/10").body("234"),
        _ => MockResponse::ok("0123456789"),
    };
    response.cache_control("max-age=3600").header("ETag", "\"a\"").header("Last-Modified", MODIFIED)
}

#[tokio::test]
async fn a_plain_get_after_a_range_or_a_condition_gets_the_whole_body() {
    every_way(async |way| {
        let (_origin, gateway) = way.plain(digits).await;

        let part = gateway.get("/range").header("range", "bytes=2-4").await;
        assert_eq!((part.status, part.text(), part.header("content-range")), (206, "234", Some("bytes 2-4/10")));
        assert_eq!(gateway.get("/condition").header("if-none-match", "\"a\"").await.status, 304);

        for path in ["/range", "/condition"] {
            let whole = gateway.get(path).await;
            assert_eq!((whole.status, whole.text(), whole.header("content-range")), (200, "0123456789", None));
        }
    })
    .await;
}

#[tokio::test]
async fn head_and_get_come_in_either_order() {
    every_way(async |way| {
        let (_origin, gateway) = way.plain(digits).await;
        // On one connection, a body after HEAD would be read as the next response.
        let mut client = gateway.connect().await;

        for (path, methods) in [("/a", ["HEAD", "GET", "HEAD"]), ("/b", ["GET", "HEAD", "GET"])] {
            for method in methods {
                let response = client.round_trip(head(method, path, "")).await;
                assert_eq!((response.status, response.header("content-length")), (200, Some("10")));
                assert_eq!(response.text(), if method == "GET" { "0123456789" } else { "" });
            }
            assert_eq!(client.round_trip(head("HEAD", path, "")).await.source(), "memory");
        }
    })
    .await;
}

#[tokio::test]
async fn ranges_are_cut_from_the_stored_body() {
    every_way(async |way| {
        let (origin, gateway) = way.plain(digits).await;
        gateway.get("/").await;

        for (lines, status, content_range, body) in [
            ("Range: bytes=0-0\r\n", 206, Some("bytes 0-0/10"), "0"),
            ("Range: bytes=7-\r\n", 206, Some("bytes 7-9/10"), "789"),
            ("Range: bytes=-2\r\n", 206, Some("bytes 8-9/10"), "89"),
            ("Range: bytes=8-99\r\n", 206, Some("bytes 8-9/10"), "89"),
            ("Range: bytes=-99\r\n", 206, Some("bytes 0-9/10"), "0123456789"),
            ("Range: bytes=10-\r\n", 416, Some("bytes */10"), ""),
            ("Range: pages=1-2\r\n", 200, None, "0123456789"),
            ("Range: bytes=1-2\r\nIf-Range: \"a\"\r\n", 206, Some("bytes 1-2/10"), "12"),
            ("Range: bytes=1-2\r\nIf-Range: \"b\"\r\n", 200, None, "0123456789"),
            ("Range: bytes=1-2\r\nIf-Range: W/\"a\"\r\n", 200, None, "0123456789"),
        ] {
            let response = gateway.connect().await.round_trip(head("GET", "/", lines)).await;
            assert_eq!(
                (response.status, response.header("content-range"), response.text()),
                (status, content_range, body),
                "{lines}"
            );
        }
        assert_eq!(origin.total(), 1);
    })
    .await;
}

#[tokio::test]
async fn conditions_are_answered_from_the_entry() {
    every_way(async |way| {
        let (origin, gateway) = way.plain(digits).await;
        let mut client = gateway.connect().await;
        client.round_trip(head("GET", "/", "")).await;

        for (lines, status) in [
            ("If-None-Match: \"a\"\r\n".to_owned(), 304),
            ("If-None-Match: \"x,y\", W/\"a\"\r\n".to_owned(), 304),
            ("If-None-Match: \"x\"\r\nIf-None-Match: \"a\"\r\n".to_owned(), 304),
            ("If-None-Match: *\r\n".to_owned(), 304),
            ("If-None-Match: \"b\"\r\n".to_owned(), 200),
            (format!("If-Modified-Since: {MODIFIED}\r\n"), 304),
            (format!("If-None-Match: \"b\"\r\nIf-Modified-Since: {MODIFIED}\r\n"), 200),
            ("If-Modified-Since: Tue, 31 Dec 2019 23:59:59 GMT\r\n".to_owned(), 200),
            ("If-Modified-Since: soon\r\n".to_owned(), 200),
        ] {
            let response = client.round_trip(head("GET", "/", &lines)).await;
            assert_eq!((response.status, response.header("etag")), (status, Some("\"a\"")), "{lines}");
            assert_eq!(response.header("cache-control"), Some("max-age=3600"));
        }
        assert_eq!(origin.total(), 1);
    })
    .await;
}

#[tokio::test]
async fn the_body_of_a_get_that_hits_is_never_read_as_the_next_request() {
    both_http1_ways(async |way| {
        let (origin, gateway) =
            way.plain(|request: &ReceivedRequest| MockResponse::cacheable(request.target.clone())).await;
        gateway.get("/hot").await;
        let inner = head("GET", "/inner", "");
        let length = inner.len();

        for framed in [
            head("GET", "/hot", &format!("Content-Length: {length}\r\n")) + &inner,
            head("GET", "/hot", "Transfer-Encoding: chunked\r\n") + &format!("{length:x}\r\n{inner}\r\n0\r\n\r\n"),
        ] {
            let mut client = gateway.raw().await;
            assert_eq!(client.round_trip(framed + &head("GET", "/next", "")).await.text(), "/hot");
            // A server may close instead of reading on.
            if let Ok(next) = client.read(false).await {
                assert_eq!(next.text(), "/next");
            }
        }
        assert_eq!(origin.count("/inner"), 0);
    })
    .await;
}

#[tokio::test]
async fn the_answer_to_a_get_with_a_body_is_not_stored_for_others() {
    every_way(async |way| {
        let (_origin, gateway) =
            way.plain(|request: &ReceivedRequest| MockResponse::cacheable([b"for:", &request.body[..]].concat())).await;

        assert_eq!(gateway.get("/search").body("mine").await.text(), "for:mine");
        assert_eq!(gateway.get("/search").await.text(), "for:");
    })
    .await;
}
