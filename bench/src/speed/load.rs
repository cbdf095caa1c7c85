//! The load generators: wrk for HTTP/1.1 and h2load for HTTP/2.

use std::fs;
use std::process::Command;

use anyhow::Context;
use bytes::Bytes;
use serde::Deserialize;

use super::machine::output;
use super::origin::SMALL;
use super::server::Server;

#[derive(Clone, Copy, PartialEq)]
pub enum Protocol {
    Plain,
    Tls,
    Http2,
}

/// The requests to send, and the expected response.
#[derive(Clone)]
pub struct Load {
    pub protocol: Protocol,
    pub connections: u32,
    pub method: &'static str,
    /// The path is this and a key.
    pub prefix: &'static str,
    pub first_key: u64,
    pub keys: u64,
    /// Whether keys are drawn by Zipf's law, and not taken in turn.
    pub skewed: bool,
    /// With this, the path has no key. The key instead chooses a range of as many bytes as `body`, this far apart.
    pub range_step: Option<u64>,
    pub headers: &'static [&'static str],
    /// Only wrk sends it, and then adds its `Content-Length`.
    pub request_body: Bytes,
    pub status: u16,
    pub body: Bytes,
    /// Whether `body` is only how each response begins.
    pub is_start_of_body: bool,
}

#[derive(Deserialize)]
pub struct Outcome {
    pub requests: u64,
    pub failed: u64,
    pub micros: u64,
    pub p99_micros: u64,
}

impl Load {
    /// The usual load: 64 connections that ask for 1,000 small bodies in turn.
    pub fn on(prefix: &'static str) -> Self {
        Self {
            protocol: Protocol::Plain,
            connections: 64,
            method: "GET",
            prefix,
            first_key: 1,
            keys: 1000,
            skewed: false,
            range_step: None,
            headers: &[],
            request_body: Bytes::new(),
            status: 200,
            body: SMALL.clone(),
            is_start_of_body: false,
        }
    }

    /// Asks for every key. A skewed load asks often enough to fill a cache a tenth the size of its keys.
    pub async fn warm(&self, server: &Server) -> anyhow::Result<()> {
        let responses = if self.skewed { self.keys * 2 / 5 } else { self.keys + 1000 };
        let command = Self { connections: 64, ..self.clone() }.wrk(server, 300, responses)?;
        finish(command).await.map(drop).with_context(|| format!("warming {} on {}", server.name, self.prefix))
    }

    pub async fn run(&self, server: &Server, seconds: u32) -> anyhow::Result<Outcome> {
        if self.protocol == Protocol::Http2 {
            return self.h2load(server, seconds).await;
        }
        let printed = finish(self.wrk(server, seconds, 0)?).await?;
        serde_json::from_str(printed.lines().last().unwrap_or_default()).context(printed)
    }

    fn wrk(&self, server: &Server, seconds: u32, responses: u64) -> anyhow::Result<Command> {
        let [script, body, request_body] = ["load.lua", "expected", "upload"].map(|name| server.file(name));
        fs::write(&script, include_str!("load.lua"))?;
        fs::write(&body, &self.body)?;
        fs::write(&request_body, &self.request_body)?;
        let (scheme, address) = match self.protocol {
            Protocol::Plain => ("http", server.address),
            Protocol::Tls | Protocol::Http2 => ("https", server.tls_address),
        };
        let mut wrk = Command::new("wrk");
        wrk.args(["-t1", &format!("-c{}", self.connections), &format!("-d{seconds}"), "--timeout=10", "-s", &script]);
        wrk.args([&format!("{scheme}://{address}"), "--", self.method, self.prefix]);
        wrk.args([self.first_key, self.keys].map(|number| number.to_string()));
        wrk.arg(
            self.range_step.map_or_else(|| if self.skewed { "zipf" } else { "walk" }.into(), |step| step.to_string()),
        );
        wrk.args([rand::random::<u32>().into(), responses].map(|number: u64| number.to_string()));
        wrk.arg(format!("{}{}", self.status, if self.is_start_of_body { "+" } else { "" }));
        wrk.args([body, request_body, format!("Host: {address}")]).args(self.headers);
        if !self.request_body.is_empty() {
            wrk.arg(format!("Content-Length: {}", self.request_body.len()));
        }
        Ok(wrk)
    }

    /// As many requests in flight as wrk has, on an eighth of the connections. h2load cannot compare bodies, so
    /// their status and total length are checked.
    async fn h2load(&self, server: &Server, seconds: u32) -> anyhow::Result<Outcome> {
        let (urls, log) = (server.file("urls"), server.file("requests"));
        let url = |key| format!("https://{}{}{}\n", server.tls_address, self.prefix, self.first_key + key);
        fs::write(&urls, (0..self.keys).map(url).collect::<String>())?;
        fs::write(&log, "")?;
        let mut h2load = Command::new("h2load");
        h2load.args([format!("-c{}", self.connections / 8), format!("-D{seconds}")]);
        h2load.args(["-m8", "--npn-list=h2", "-i", &urls, "--log-file", &log]);
        // HTTP/2 forbids `Connection` (RFC 9113, 8.2.2).
        for header in self.headers.iter().filter(|header| !header.starts_with("Connection:")) {
            h2load.args(["-H", header]);
        }
        let printed = finish(h2load).await?;

        let number_before = |label: &str| {
            let before = printed.rsplit_once(label).map(|(before, _)| before);
            let number = before.and_then(|before| before.rsplit([' ', '(']).next()?.parse::<u64>().ok());
            number.with_context(|| format!("no number for \"{label}\" in: {printed}"))
        };
        let requests = number_before(" succeeded")?;
        let short = requests.saturating_sub(number_before(") data")? / self.body.len() as u64);
        let failed = number_before(" failed")? + number_before(" 3xx")? + short;
        let lines = fs::read_to_string(log)?;
        let mut times: Vec<u64> = lines.lines().filter_map(|line| line.rsplit('\t').next()?.parse().ok()).collect();
        times.sort_unstable();
        let p99_micros = *times.get(times.len() * 99 / 100).context(printed)?;
        Ok(Outcome { requests, failed, micros: u64::from(seconds) * 1_000_000, p99_micros })
    }
}

async fn finish(mut command: Command) -> anyhow::Result<String> {
    tokio::task::spawn_blocking(move || output(&mut command)).await?
}
