use std::time::Duration;

use levee_shared::{LogConfig, LogFormat};

pub use super::source::Source;
use crate::app::http::Request;
pub use crate::app::observe::{Observer, RouteMetrics as RouteFigures};
use crate::app::observe::{RequestOutcome, Trace};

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
        let trace = request_id.map(|id| Trace { request_id: id.into(), ..Trace::default() });
        let (source, protocol, trace) = (source.current(), "HTTP/1.1", trace.as_ref());
        self.finished(route, request, RequestOutcome { source, status, bytes, elapsed, protocol, trace, reason: None });
    }

    pub fn set_access_log(&self, enabled: bool, format: LogFormat) {
        self.use_access_log(&LogConfig { access: enabled, format, ..LogConfig::default() }.into(), None);
    }
}
