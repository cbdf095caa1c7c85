//! When a cold HEAD or range is turned into a whole GET so that it can be stored, and when it goes as it came.

use bytes::Bytes;
use futures::stream;
use levee_tests::{MockResponse, Origin, ReceivedRequest};

use crate::proxy::site::pattern;
use crate::site::{every_way, head};

/// Queries and header lines that may cover the request's method and range.
const SIGNED: [(&str, &str); 6] = [
    ("?X-Amz-Expires=60&X-Amz-Signature=a", ""),
    ("?Signature=a&Expires=60", ""),
    ("?sig=a", ""),
    ("?X-Goog-Signature=a", ""),
    ("", "Authorization: AWS4-HMAC-SHA256 Signature=a\r\n"),
    ("", "Cookie: session=a\r\n"),
];

/// Refuses a whole GET, as a server does whose client signed a HEAD or a range.
fn as_signed(request: &ReceivedRequest) -> MockResponse {
    match (&*request.method, request.header("range")) {
        ("HEAD", _) => MockResponse::ok("0123456789"),
        (_, Some("bytes=2-4")) => MockResponse::status(206).header("Content-Range", "bytes 2-4/10").body("234"),
        _ => MockResponse::status(403),
    }
}

fn methods(origin: &Origin) -> Vec<String> {
    origin.received().into_iter().map(|request| request.method).collect()
}

#[tokio::test]
async fn a_cold_head_with_a_signature_or_credentials_reaches_the_origin_as_a_head() {
    every_way(async |way| {
        let (origin, gateway) = way.plain(as_signed).await;
        let mut client = gateway.connect().await;

        for (n, (query, lines)) in SIGNED.into_iter().enumerate() {
            let response = client.round_trip(head("HEAD", &format!("/{n}{query}"), lines)).await;
            assert_eq!((response.status, response.header("content-length")), (200, Some("10")), "{query}{lines}");
        }
        assert_eq!(methods(&origin), ["HEAD"; SIGNED.len()]);
    })
    .await;
}

#[tokio::test]
async fn a_cold_range_with_a_signature_or_credentials_reaches_the_origin_as_a_range() {
    every_way(async |way| {
        let (origin, gateway) = way.plain(as_signed).await;
        let mut client = gateway.connect().await;

        for (n, (query, lines)) in SIGNED.into_iter().enumerate() {
            let request = head("GET", &format!("/{n}{query}"), &format!("Range: bytes=2-4\r\n{lines}"));
            let response = client.round_trip(request).await;
            assert_eq!((response.status, response.text()), (206, "234"), "{query}{lines}");
        }
        assert_eq!(origin.total(), SIGNED.len());
    })
    .await;
}

#[tokio::test]
async fn a_head_whose_get_cannot_be_stored_is_asked_again_and_later_requests_go_as_they_came() {
    every_way(async |way| {
        let (origin, gateway) = way.plain(as_signed).await;

        for _ in 0..2 {
            assert_eq!(gateway.request("HEAD", "/?token=a").await.status, 200);
        }
        assert_eq!(gateway.get("/?token=a").header("range", "bytes=2-4").await.text(), "234");
        assert_eq!(methods(&origin), ["GET", "HEAD", "HEAD", "GET"]);
    })
    .await;
}

#[tokio::test]
async fn a_harmless_cookie_or_a_name_that_resembles_a_signature_does_not_stop_a_head_from_filling() {
    every_way(async |way| {
        let handler = |_: &ReceivedRequest| MockResponse::cacheable("page");
        let (_origin, gateway) = way.route("harmless_cookies = ['_ga']", handler).await;

        for (target, lines) in [("/a", "Cookie: _ga=1\r\n"), ("/b?design=1&signal=2&q=sig", "")] {
            gateway.connect().await.round_trip(head("HEAD", target, lines)).await;
            let page = gateway.get(target).await;
            assert_eq!((page.text(), page.source()), ("page", "memory"), "{target}");
        }
    })
    .await;
}

#[tokio::test]
async fn a_cold_range_of_a_one_time_link_asks_the_origin_once() {
    const SIZE: usize = 300_000;
    every_way(async |way| {
        let body = pattern(SIZE);
        let parts = Vec::from_iter(body.chunks(20_000).map(Bytes::copy_from_slice));
        let handler = move |request: &ReceivedRequest| {
            let field = |name| request.header(name).unwrap();
            let response = MockResponse::ok("").cache_control(field("x-cache-control"));
            match (request.nth, field("x-framing")) {
                (1, "counted") => response.header("Content-Length", SIZE.to_string()),
                (1, _) => response,
                _ => return MockResponse::status(410),
            }
            .body_stream(stream::iter(parts.clone()))
        };
        let (origin, gateway) = way.route("[memory]\nmax_object_size = '100KiB'", handler).await;
        let ranges = [("0-", 0..SIZE), ("10-19", 10..20), ("150001-250000", 150_001..250_001), ("-7", SIZE - 7..SIZE)];

        // The second would be stored if it were not too large.
        for cache_control in ["private", "max-age=3600"] {
            for framing in ["counted", "chunked"] {
                for (range, part) in ranges.clone() {
                    let target = format!("/{cache_control}/{framing}/{range}");
                    let request =
                        gateway.get(&target).header("x-cache-control", cache_control).header("x-framing", framing);
                    let response = request.header("range", format!("bytes={range}")).await;

                    assert_eq!(origin.count(&target), 1, "{target} gave {}", response.status);
                    // Without a length, the range may be ignored (RFC 9110, 14.2).
                    let (status, part) =
                        if framing == "chunked" && response.status == 200 { (200, 0..SIZE) } else { (206, part) };
                    assert!(
                        response.status == status && response.body == body[part],
                        "{target} gave {}",
                        response.status
                    );
                }
            }
        }
    })
    .await;
}
