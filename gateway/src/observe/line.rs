//! One line of the access log, in each format.

use std::borrow::Cow;
use std::io::{self, Write};
use std::net::IpAddr;
use std::time::{Duration, SystemTime};

use humantime_serde::re::humantime::format_rfc3339_millis;
use serde::{Serialize, Serializer};
use time::OffsetDateTime;
use time::macros::format_description;

use super::config::AccessFormat;
use super::counts::RequestOutcome;
use super::mask::Masked;
use crate::app::http::Request;

#[derive(Serialize)]
pub(super) struct Line<'a> {
    #[serde(serialize_with = "rfc3339")]
    timestamp: SystemTime,
    message: &'static str,
    client: IpAddr,
    method: &'a str,
    scheme: &'a str,
    host: &'a str,
    uri: Masked<'a>,
    protocol: &'static str,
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
    #[serde(skip_serializing_if = "Option::is_none")]
    user: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    upstream: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    upstream_ms: Option<f64>,
}

impl<'a> Line<'a> {
    pub(super) fn new(route: &'a str, request: &Request<'a>, outcome: &RequestOutcome<'a>) -> Self {
        let header = |name: &str| request.header(name).map(String::from_utf8_lossy);
        let upstream = outcome.trace.and_then(|trace| trace.upstream.get());
        Self {
            timestamp: SystemTime::now(),
            message: "request",
            client: request.client,
            method: request.method,
            scheme: request.scheme,
            host: request.host,
            uri: Masked(request.target),
            protocol: outcome.protocol,
            status: outcome.status,
            bytes: outcome.bytes,
            duration_ms: milliseconds(outcome.elapsed),
            source: outcome.source.name(),
            route,
            reason: outcome.reason,
            request_id: outcome.trace.map(|trace| trace.request_id.as_str()),
            referer: header("referer").map(|url| Masked(&url).to_string()),
            user_agent: header("user-agent"),
            user: outcome.trace.and_then(|trace| trace.user.get()).map(String::as_str),
            upstream: upstream.map(|(server, _)| server.as_str()),
            upstream_ms: upstream.map(|(_, elapsed)| milliseconds(*elapsed)),
        }
    }

    pub(super) fn write(&self, out: &mut Vec<u8>, format: AccessFormat) -> io::Result<()> {
        match format {
            AccessFormat::Text => self.write_text(out)?,
            AccessFormat::Json => serde_json::to_writer(&mut *out, self)?,
            AccessFormat::Combined => self.write_combined(out)?,
        }
        writeln!(out)
    }

    fn write_text(&self, out: &mut Vec<u8>) -> io::Result<()> {
        // Client-controlled values are written with `{:?}`, which quotes them and escapes control characters.
        let Self { timestamp, client, method, scheme, host, uri, status, bytes, duration_ms, source, route, .. } = self;
        let (timestamp, request) = (format_rfc3339_millis(*timestamp), format!("{method} {scheme}://{host}{uri}"));
        write!(out, "{timestamp} {client} {request:?} {status} {bytes} {duration_ms:.3}ms {source} route={route:?}")?;
        let optional = [
            ("request_id", self.request_id),
            ("referer", self.referer.as_deref()),
            ("user_agent", self.user_agent.as_deref()),
            ("reason", self.reason),
            ("user", self.user),
            ("upstream", self.upstream),
        ];
        for (name, value) in optional {
            if let Some(value) = value {
                write!(out, " {name}={value:?}")?;
            }
        }
        self.upstream_ms.map_or(Ok(()), |elapsed| write!(out, " upstream_ms={elapsed:.3}"))
    }

    /// Levee's own fields follow the standard ones, where the programs that read this format ignore them.
    fn write_combined(&self, out: &mut Vec<u8>) -> io::Result<()> {
        let Self { client, method, uri, protocol, status, bytes, duration_ms, source, .. } = self;
        let user = escape(self.user.unwrap_or("-"), 64).replace(' ', "\\x20").replace('[', "\\x5B");
        write!(out, "{client} - {user} ")?;
        let time = format_description!("[[[day]/[month repr:short]/[year]:[hour]:[minute]:[second] +0000]");
        OffsetDateTime::from(self.timestamp).format_into(out, time).map_err(io::Error::other)?;
        // GoAccess reads at most 4 KiB of a line.
        let (referer, agent) =
            (self.referer.as_deref().unwrap_or_default(), self.user_agent.as_deref().unwrap_or_default());
        let [method, target, referer, agent, host] =
            [(*method, 32), (&uri.to_string(), 2048), (referer, 768), (agent, 384), (self.host, 128)]
                .map(|(text, room)| escape(if text.is_empty() { "-" } else { text }, room));
        write!(out, r#" "{method} {target} {protocol}" {status} {bytes} "{referer}" "{agent}""#)?;
        write!(out, r#" host="{host}" source={source} duration_ms={duration_ms:.3} upstream="#)?;
        match self.upstream.zip(self.upstream_ms) {
            Some((server, elapsed)) => write!(out, r#""{}" upstream_ms={elapsed:.3}"#, escape(server, 128)),
            None => write!(out, r#""-" upstream_ms=-"#),
        }
    }
}

/// As nginx does it: a quote, a backslash and any byte that is not printable ASCII become `\xHH`. The result is cut once
/// it has `room` bytes.
fn escape(text: &str, room: usize) -> String {
    let mut escaped = String::with_capacity(text.len());
    for byte in text.bytes() {
        if escaped.len() >= room {
            break;
        }
        match byte {
            b' '..=b'~' if byte != b'"' && byte != b'\\' => escaped.push(byte.into()),
            _ => escaped += &format!("\\x{byte:02X}"),
        }
    }
    escaped
}

fn milliseconds(elapsed: Duration) -> f64 {
    elapsed.as_micros() as f64 / 1e3
}

fn rfc3339<S: Serializer>(time: &SystemTime, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_str(&format_rfc3339_millis(*time))
}
