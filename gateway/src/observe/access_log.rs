//! The access log. Workers append lines to buffers, and a separate thread writes them to standard error. If that
//! blocks, lines are dropped and requests are not delayed.

use std::borrow::Cow;
use std::io::{self, Write};
use std::net::IpAddr;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, Once};
use std::time::{Duration, SystemTime};
use std::{mem, thread};

use humantime_serde::re::humantime::format_rfc3339_millis;
use levee_shared::LogFormat;
use parking_lot::Mutex;
use serde::Serialize;

use super::counts::RequestOutcome;
use super::mask::Masked;
use super::shards::Shards;
use crate::app::http::Request;

const FLUSH_INTERVAL: Duration = Duration::from_millis(50);
const MAX_BUFFER_BYTES: usize = 4 << 20;

pub(super) struct AccessLog {
    enabled: AtomicBool,
    json: AtomicBool,
    dropped: AtomicU64,
    buffers: Arc<Buffers>,
    writer: Once,
}

#[derive(Default)]
struct Buffers(Shards<Mutex<Vec<u8>>>);

impl Default for AccessLog {
    fn default() -> Self {
        Self {
            enabled: false.into(),
            json: false.into(),
            dropped: 0.into(),
            buffers: Arc::default(),
            writer: Once::new(),
        }
    }
}

impl AccessLog {
    pub(super) fn configure(&self, enabled: bool, format: LogFormat) {
        self.json.store(matches!(format, LogFormat::Json), Relaxed);
        self.enabled.store(enabled, Relaxed);
        if enabled {
            self.writer.call_once(|| {
                let buffers = Arc::downgrade(&self.buffers);
                thread::spawn(move || {
                    while let Some(buffers) = buffers.upgrade() {
                        thread::sleep(FLUSH_INTERVAL);
                        buffers.flush();
                    }
                });
            });
        }
    }

    #[inline]
    pub(super) fn is_enabled(&self) -> bool {
        self.enabled.load(Relaxed)
    }

    pub(super) fn append(&self, route: &str, request: &Request<'_>, outcome: &RequestOutcome<'_>) {
        let line = Line::new(route, request, outcome);
        let mut buffer = self.buffers.0.local().lock();
        if buffer.len() >= MAX_BUFFER_BYTES || line.write(&mut buffer, self.json.load(Relaxed)).is_err() {
            self.dropped.fetch_add(1, Relaxed);
        }
    }

    pub(super) fn flush(&self) {
        self.buffers.flush();
    }

    pub(super) fn dropped(&self) -> u64 {
        self.dropped.load(Relaxed)
    }
}

impl Buffers {
    fn flush(&self) {
        // Hold the lock throughout, so that the flush at exit waits for lines that the writer thread has taken but not
        // yet written.
        let mut stderr = io::stderr().lock();
        for buffer in self.0.iter() {
            let lines = mem::take(&mut *buffer.lock());
            // A failure to write to standard error has nowhere to be reported.
            let _ = stderr.write_all(&lines);
        }
    }
}

#[derive(Serialize)]
pub(super) struct Line<'a> {
    timestamp: String,
    message: &'static str,
    client: IpAddr,
    method: &'a str,
    scheme: &'a str,
    host: &'a str,
    uri: Masked<'a>,
    status: u16,
    bytes: u64,
    duration_ms: f64,
    source: &'static str,
    route: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    reason: Option<&'static str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    request_id: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    referer: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    user_agent: Option<Cow<'a, str>>,
}

impl<'a> Line<'a> {
    pub(super) fn new(route: &'a str, request: &Request<'a>, outcome: &RequestOutcome<'a>) -> Self {
        let header = |name: &str| request.header(name).map(String::from_utf8_lossy);
        Self {
            timestamp: format_rfc3339_millis(SystemTime::now()).to_string(),
            message: "request",
            client: request.client,
            method: request.method,
            scheme: request.scheme,
            host: request.host,
            uri: Masked(request.target),
            status: outcome.status,
            bytes: outcome.bytes,
            duration_ms: outcome.elapsed.as_micros() as f64 / 1e3,
            source: outcome.source.name(),
            route,
            reason: outcome.reason,
            request_id: outcome.request_id,
            referer: header("referer").map(|url| Masked(&url).to_string()),
            user_agent: header("user-agent"),
        }
    }

    pub(super) fn write(&self, out: &mut Vec<u8>, json: bool) -> io::Result<()> {
        if json {
            serde_json::to_writer(&mut *out, self)?;
            return writeln!(out);
        }
        // Client-controlled values are written with `{:?}`, which quotes them and escapes control characters.
        let Self { timestamp, client, method, scheme, host, uri, status, bytes, duration_ms, source, route, .. } = self;
        let request = format!("{method} {scheme}://{host}{uri}");
        write!(out, "{timestamp} {client} {request:?} {status} {bytes} {duration_ms:.3}ms {source} route={route:?}")?;
        let optional = [
            ("request_id", self.request_id),
            ("referer", self.referer.as_deref()),
            ("user_agent", self.user_agent.as_deref()),
            ("reason", self.reason),
        ];
        for (name, value) in optional {
            if let Some(value) = value {
                write!(out, " {name}={value:?}")?;
            }
        }
        writeln!(out)
    }
}
