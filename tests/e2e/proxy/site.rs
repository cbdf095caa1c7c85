//! What the tests of streamed bodies share.

use bytes::Bytes;
use levee_tests::{Gateway, GatewayBuilder, Origin, RequestBuilder, with_timeout};

use crate::site::{Handler, Way, route};

/// Requests under `/pass/` bypass the cache. The upstream has these keys, and timeouts that never end a test's wait.
pub fn config(way: Way, origin: &Origin, upstream_keys: &str) -> String {
    let routes = route("/{*rest}", "") + &route("/pass/{*rest}", "cache = false");
    let timeouts = "read_timeout = '10m'\nwrite_timeout = '10m'\nqueue_timeout = '10m'";
    let upstream = format!("{}{timeouts}\n{upstream_keys}\n", origin.upstream());
    let client = "[client]\nsend_timeout = '10m'\nbody_timeout = '10m'\n";
    format!("hit_lane = {}\nthreads = 2\n{routes}{client}{upstream}", way != Way::Http1Session)
}

/// An origin, and a gateway with [`config`].
pub async fn start(way: Way, upstream_keys: &str, handler: impl Handler) -> (Origin, Gateway) {
    let origin = Origin::start(handler).await;
    let builder = GatewayBuilder::config(&config(way, &origin, upstream_keys));
    (origin, if way == Way::Http2 { builder.http2() } else { builder }.start().await)
}

/// The pattern repeats every 251 bytes, so a wrong offset shows.
pub fn pattern(length: usize) -> Bytes {
    (0..length).map(|at| (at % 251) as u8).collect()
}

/// Sends the request, and returns once its body has begun with exactly `first`.
pub async fn read_first(request: RequestBuilder, first: impl AsRef<[u8]>) -> reqwest::Response {
    let reading = async {
        let mut response = request.send_streaming().await.expect("the response begins");
        let mut body = Vec::new();
        while body.len() < first.as_ref().len() {
            body.extend(response.chunk().await.expect("the body goes on").expect("the body has not ended"));
        }
        assert!(body == first.as_ref(), "it began with {}", body[..body.len().min(100)].escape_ascii());
        response
    };
    with_timeout("the first piece arrives", reading).await
}

pub async fn queued(gateway: &Gateway) -> usize {
    gateway.metric("levee_upstream_queued_requests", &[]).await as usize
}
