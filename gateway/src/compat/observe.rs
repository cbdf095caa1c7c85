use std::time::Duration;

use crate::app::http::Request;
pub use crate::app::http::Source;
use crate::app::observe::RequestOutcome;
pub use crate::app::observe::{Observer, RouteMetrics as RouteFigures};

#[derive(Clone, Copy, Debug)]
pub struct Visit<'a> {
    pub source: Source,
    pub status: u16,
    pub bytes: u64,
    pub elapsed: Duration,
    pub request_id: Option<&'a str>,
}

impl Observer {
    pub fn record(&self, route: &RouteFigures, request: &Request<'_>, visit: Visit<'_>) {
        let Visit { source, status, bytes, elapsed, request_id } = visit;
        self.finished(route, request, RequestOutcome { source, status, bytes, elapsed, request_id, reason: None });
    }
}
