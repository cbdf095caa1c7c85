//! Small heads are encoded by Levee and large ones by `h2`. On one connection, each response must get its own.

use futures::future::join_all;
use levee_tests::{MockResponse, Origin};

use super::site::{Site, Transport};

on_both_transports!(concurrent_responses_get_their_own_headers_of_any_size);

/// Around the sizes at which HPACK's lengths take another byte, a head is left to `h2`, and a frame is full.
const LENGTHS: [usize; 12] = [0, 1, 126, 127, 128, 254, 255, 256, 1900, 2000, 2100, 17_000];

async fn concurrent_responses_get_their_own_headers_of_any_size(transport: Transport) {
    let origin = Origin::start(|request| {
        let length = request.path()[1..].parse().unwrap();
        let response = MockResponse::cacheable(vec![b'b'; length]).header("X-Padding", "p".repeat(length));
        response.header("X-Twice", &request.target).header("X-Twice", "again")
    })
    .await;
    let site = Site::start(&origin.upstream()).await;
    let client = site.client(transport).await;

    for cache_status in ["levee; fwd=uri-miss", "levee; hit"] {
        let check = async |(copy, length)| {
            let target = format!("/{length}?{copy}");
            let response = client.get(&target).await;
            let headers = &response.head.headers;
            assert_eq!(headers["x-padding"], "p".repeat(length));
            assert_eq!(Vec::from_iter(headers.get_all("x-twice")), [target.as_str(), "again"]);
            assert!(headers["cache-status"].to_str().unwrap().starts_with(cache_status), "{headers:?}");
            assert_eq!(response.content.body.len(), length);
        };
        join_all((0..8).flat_map(|copy| LENGTHS.map(|length| (copy, length))).map(check)).await;
    }
}
