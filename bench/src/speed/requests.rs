//! The rows of HTTP/1.1 hits, which compare Levee with its peers, or with itself under another load.

use anyhow::Context;

use super::load::{Load, Protocol};
use super::machine::Cores;
use super::origin::LARGE;
use super::report::{Measurement, Report};
use super::rounds::{Candidate, ExpectedSource, Series, Turns, fastest_peer, run_rounds};
use super::server::{Peer, Server, Setup};
use super::{Bench, purges};

pub const MEMORY: ExpectedSource = ExpectedSource::Edge("memory");

/// What Chromium sends with a `fetch` from a page that is logged in, `Host` aside.
pub const BROWSER: &[&str] = &[
    "Connection: keep-alive",
    r#"sec-ch-ua-platform: "Linux""#,
    "Authorization: 4f1c0b7e9a2d4c6f8b3e5a7d9c1f2e4b",
    "User-Agent: Mozilla/5.0 (X11; Linux x86_64) AppleWebKit/537.36 (KHTML, like Gecko) Chrome/140.0.0.0 Safari/537.36",
    "Accept: application/json, text/plain, */*",
    r#"sec-ch-ua: "Chromium";v="140", "Not=A?Brand";v="24""#,
    "sec-ch-ua-mobile: ?0",
    "Sec-Fetch-Site: same-origin",
    "Sec-Fetch-Mode: cors",
    "Sec-Fetch-Dest: empty",
    "Referer: https://shop.test/shops?type=1",
    "Accept-Encoding: gzip, deflate, br, zstd",
    "Accept-Language: en-US,en;q=0.9",
    "Cookie: theme=dark; _ga=GA1.1.1847203956.1758000000; visit=7c9e6679742540de944be07fc1f90ae7",
];

/// Levee and some peers, set up alike.
pub struct Servers {
    pub levee: Server,
    peers: Vec<Server>,
}

impl Servers {
    pub async fn start(bench: &Bench, setup: &Setup, peers: &[Peer]) -> anyhow::Result<Self> {
        Ok(Self { levee: Server::levee(bench, setup).await?, peers: Server::peers(bench, setup, peers).await? })
    }

    /// Levee first.
    fn candidates(&self, load: &Load, expected_source: ExpectedSource) -> Vec<Candidate<'_>> {
        [&self.levee]
            .into_iter()
            .chain(&self.peers)
            .map(|server| Candidate::new(server, load, expected_source))
            .collect()
    }

    /// For a row whose target names the first peer. The other peers are only shown, so they take few turns.
    pub fn against_first_peer(&self, load: &Load, expected_source: ExpectedSource) -> Vec<Candidate<'_>> {
        let mut candidates = self.candidates(load, expected_source);
        candidates[1].turns = Turns::All;
        candidates[2..].iter_mut().for_each(|candidate| candidate.turns = Turns::Few);
        candidates
    }
}

/// Reports the first candidate against the second.
pub fn add_first_peer_comparison<'a>(
    report: &'a mut Report,
    what: &'static str,
    series: &[Series],
) -> &'a mut Measurement {
    report.comparisons.push((what, series.to_vec()));
    report.compare(&format!("{what}, against {}", series[1].name), &series[0], &series[1])
}

/// Reports the first candidate against the fastest peer.
fn add_comparison<'a>(
    report: &'a mut Report,
    what: &'static str,
    series: &[Series],
) -> anyhow::Result<&'a mut Measurement> {
    report.comparisons.push((what, series.to_vec()));
    Ok(report.compare(what, &series[0], fastest_peer(series).context("a comparison needs a peer")?))
}

pub async fn hit(bench: &Bench, report: &mut Report) -> anyhow::Result<()> {
    let (setup, load) = (Setup::default(), Load::on("/small/"));
    let servers = Servers::start(bench, &setup, &Peer::CACHES).await?;
    let absent = Load { first_key: 1_000_000, status: 404, ..Load::on("/guarded/") };
    let sold_out = Load { method: "POST", headers: &["Content-Length: 0"], ..Load::on("/sale/") };
    let purger = Some(purges::appender(bench, &setup)?);
    let mut candidates = servers.candidates(&load, MEMORY);
    candidates.splice(
        1..1,
        [
            Candidate::new(&servers.levee, &absent, ExpectedSource::Edge("bloom")).named("Levee, absent id"),
            Candidate::new(&servers.levee, &sold_out, MEMORY).named("Levee, repeated “sold out”"),
            Candidate { purger, ..Candidate::new(&servers.levee, &load, MEMORY).named("Levee, during purges") },
        ],
    );
    let series = run_rounds(bench, bench.rounds, &candidates).await?;
    add_comparison(report, "memory hit", &series)?.at_least(1.2, 1.6);
    report.compare("absent id, against a memory hit", &series[1], &series[0]).at_least(0.8, 1.0);
    report.compare("repeated “sold out”, against a memory hit", &series[2], &series[0]).at_least(0.8, 1.0);
    report
        .compare("memory hit during 1,000 purges a second, against none", &series[3], &series[0])
        .at_least(0.85, 0.95);
    Ok(())
}

pub async fn browser(bench: &Bench, report: &mut Report) -> anyhow::Result<()> {
    let servers =
        Servers::start(bench, &Setup { authorized_requests: true, ..Setup::default() }, &Peer::CACHES).await?;
    let load = Load { headers: BROWSER, ..Load::on("/small/") };
    let series = run_rounds(bench, bench.rounds, &servers.candidates(&load, MEMORY)).await?;
    add_comparison(report, "memory hit, a browser's request", &series)?.at_least(1.2, 1.6);
    Ok(())
}

pub async fn large(bench: &Bench, report: &mut Report) -> anyhow::Result<()> {
    let servers = Servers::start(bench, &Setup { large_bodies: true, ..Setup::default() }, &Peer::CACHES).await?;
    let load = Load { body: LARGE.clone(), ..Load::on("/large/") };
    let series = run_rounds(bench, bench.rounds, &servers.candidates(&load, MEMORY)).await?;
    add_comparison(report, "memory hit, 64 KiB body", &series)?.at_least(1.0, 1.2);
    Ok(())
}

pub async fn redis(bench: &Bench, report: &mut Report) -> anyhow::Result<()> {
    let servers = Servers::start(bench, &Setup { mebibytes: 0, ..Setup::default() }, &[Peer::NginxRedis]).await?;
    let series =
        run_rounds(bench, bench.rounds, &servers.candidates(&Load::on("/small/"), ExpectedSource::Edge("redis")))
            .await?;
    add_comparison(report, "Redis hit", &series)?.at_least(1.3, 2.0);
    Ok(())
}

/// Debian's Varnish has no TLS, and would need a thread for each of 10,000 busy connections.
pub const EVENT_DRIVEN: [Peer; 3] = [Peer::Haproxy, Peer::NginxDictionary, Peer::Nginx];

async fn hits_under(bench: &Bench, report: &mut Report, what: &'static str, load: Load) -> anyhow::Result<()> {
    let servers = Servers::start(bench, &Setup::default(), &EVENT_DRIVEN).await?;
    let series = run_rounds(bench, bench.fewer_rounds(), &servers.candidates(&load, MEMORY)).await?;
    add_comparison(report, what, &series).map(drop)
}

pub async fn tls(bench: &Bench, report: &mut Report) -> anyhow::Result<()> {
    hits_under(bench, report, "memory hit over TLS", Load { protocol: Protocol::Tls, ..Load::on("/small/") }).await
}

pub async fn connections(bench: &Bench, report: &mut Report) -> anyhow::Result<()> {
    let load = Load { connections: 10_000, ..Load::on("/small/") };
    hits_under(bench, report, "memory hit, 10,000 connections", load).await
}

/// Two threads share the two cores with the load, so this shows what sharing costs, not how far it scales.
pub async fn threads(bench: &Bench, report: &mut Report) -> anyhow::Result<()> {
    Cores::BOTH.pin_self()?;
    let servers = Servers::start(bench, &Setup { threads: 2, ..Setup::default() }, &Peer::CACHES).await?;
    let single = Server::levee(bench, &Setup::default()).await?;
    Cores::LOAD.pin_self()?;
    let load = Load::on("/small/");
    let mut candidates = servers.candidates(&load, MEMORY);
    candidates.insert(1, Candidate::new(&single, &load, MEMORY).named("Levee, one thread"));
    let series = run_rounds(bench, bench.fewer_rounds(), &candidates).await?;
    add_comparison(report, "memory hit, two threads", &series)?;
    report.compare("two threads, against one", &series[0], &series[1]);
    Ok(())
}

/// The peers have one tier, so Levee runs without Redis.
pub async fn zipf(bench: &Bench, report: &mut Report) -> anyhow::Result<()> {
    let setup = Setup { mebibytes: 100, redis_prefix: None, ..Setup::default() };
    let servers = Servers::start(bench, &setup, &[Peer::Haproxy, Peer::NginxDictionary]).await?;
    let load = Load { keys: 1_000_000, skewed: true, ..Load::on("/small/") };
    let series = run_rounds(bench, bench.rounds, &servers.candidates(&load, ExpectedSource::Either)).await?;
    add_comparison(report, "a million keys (Zipf), 100 MiB of cache", &series)?.at_least(1.05, 1.3);
    let hits = |series: &Series| 100.0 - 100.0 * series.median(|sample| sample.origin_share);
    let peers: Vec<String> = series[1..].iter().map(|series| format!("{} {:.1}%", series.name, hits(series))).collect();
    report.add("hits among the requests for a million keys", hits(&series[0]), "%", peers.join(", "));
    Ok(())
}
