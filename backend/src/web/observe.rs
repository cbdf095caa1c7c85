//! Counts and logs each request, under the id that the gateway gave it.

use std::time::Instant;

use axum::{
    extract::{MatchedPath, Request},
    response::Response,
};
use prometheus_client::{
    encoding::EncodeLabelSet,
    metrics::{
        counter::Counter,
        family::Family,
        histogram::{Histogram, exponential_buckets},
    },
};
use tracing::Instrument;

use crate::metrics::Metrics;

const MAX_HEADER_IN_LOG: usize = 128;

#[derive(Clone, Debug, PartialEq, Eq, Hash, EncodeLabelSet)]
struct RequestLabels {
    route: String,
    status: u16,
}

pub(crate) struct RequestMetrics {
    requests: Family<RequestLabels, Counter>,
    seconds: Histogram,
    access_log: bool,
}

impl RequestMetrics {
    pub(crate) fn new(metrics: &Metrics, access_log: bool) -> Self {
        let seconds = Histogram::new(exponential_buckets(0.0005, 2.0, 14));
        Self {
            requests: metrics.register("requests", "Requests answered, by route and status", Family::default()),
            seconds: metrics.register("request_duration_seconds", "Time to answer a request", seconds),
            access_log,
        }
    }
}

/// Runs `handle` in a tracing span for the request. Logs and metrics record the route's pattern and not the URL, which
/// can contain a phone number or a sale's private path.
pub(crate) async fn observe<F>(
    metrics: &RequestMetrics,
    request: Request,
    handle: impl FnOnce(Request) -> F,
) -> Response
where
    F: Future<Output = Response>,
{
    let started = Instant::now();
    let route = request.extensions().get().map_or("other", MatchedPath::as_str).to_owned();
    let span = {
        let header = |name| request.headers().get(name)?.to_str().ok().filter(|text| text.len() <= MAX_HEADER_IN_LOG);
        let (request_id, traceparent) = (header("x-request-id"), header("traceparent"));
        tracing::error_span!("request", request_id, traceparent, method = %request.method(), route)
    };

    let response = handle(request).instrument(span.clone()).await;

    let (status, seconds) = (response.status().as_u16(), started.elapsed().as_secs_f64());
    if metrics.access_log {
        span.in_scope(|| tracing::info!(status, seconds, "answered"));
    }
    metrics.requests.get_or_create(&RequestLabels { route, status }).inc();
    metrics.seconds.observe(seconds);
    response
}
