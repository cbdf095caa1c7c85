//! The rows that race Levee against its peers, or against itself.

use anyhow::Context;

use super::load::{Load, Protocol};
use super::machine::Cores;
use super::origin::LARGE;
use super::race::{Answerer, Laps, Runner, fastest_peer, race};
use super::report::{Finding, Report};
use super::server::{Peer, Server, Setup};
use super::{Bench, purges};

pub const MEMORY: Answerer = Answerer::Edge("memory");

/// What Chromium sends with a `fetch` from a page that is logged in, `Host` aside.
const BROWSER: &[&str] = &[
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
struct Field {
    levee: Server,
    peers: Vec<Server>,
}

impl Field {
    async fn start(bench: &Bench, setup: &Setup, peers: &[Peer]) -> anyhow::Result<Self> {
        Ok(Self { levee: Server::levee(bench, setup).await?, peers: Server::peers(bench, setup, peers).await? })
    }

    /// Levee first.
    fn runners(&self, load: &Load, answerer: Answerer) -> Vec<Runner<'_>> {
        [&self.levee].into_iter().chain(&self.peers).map(|server| Runner::new(server, load, answerer)).collect()
    }
}

/// Reports the first runner against the fastest peer.
fn judge<'a>(report: &'a mut Report, what: &'static str, laps: &[Laps]) -> anyhow::Result<&'a mut Finding> {
    report.races.push((what, laps.to_vec()));
    Ok(report.compare(what, &laps[0], fastest_peer(laps).context("a race needs a peer")?))
}

pub async fn hit(bench: &Bench, report: &mut Report) -> anyhow::Result<()> {
    let (setup, load) = (Setup::default(), Load::on("/small/"));
    let field = Field::start(bench, &setup, &Peer::CACHES).await?;
    let absent = Load { first_key: 1_000_000, status: 404, ..Load::on("/guarded/") };
    let sold_out = Load { method: "POST", headers: &["Content-Length: 0"], ..Load::on("/sale/") };
    let purger = Some(purges::appender(bench, &setup)?);
    let mut runners = field.runners(&load, MEMORY);
    runners.splice(
        1..1,
        [
            Runner::new(&field.levee, &absent, Answerer::Edge("bloom")).named("Levee, absent id"),
            Runner::new(&field.levee, &sold_out, MEMORY).named("Levee, repeated “sold out”"),
            Runner { purger, ..Runner::new(&field.levee, &load, MEMORY).named("Levee, during purges") },
        ],
    );
    let laps = race(bench, bench.rounds, &runners).await?;
    judge(report, "memory hit", &laps)?.at_least(1.15, 1.5);
    report.compare("absent id, against a memory hit", &laps[1], &laps[0]).at_least(0.8, 1.0);
    report.compare("repeated “sold out”, against a memory hit", &laps[2], &laps[0]).at_least(0.8, 1.0);
    report.compare("memory hit during 1,000 purges a second, against none", &laps[3], &laps[0]).at_least(0.85, 0.95);
    Ok(())
}

pub async fn browser(bench: &Bench, report: &mut Report) -> anyhow::Result<()> {
    let field = Field::start(bench, &Setup { authorized_requests: true, ..Setup::default() }, &Peer::CACHES).await?;
    let load = Load { headers: BROWSER, ..Load::on("/small/") };
    let laps = race(bench, bench.rounds, &field.runners(&load, MEMORY)).await?;
    judge(report, "memory hit, a browser's request", &laps)?.at_least(1.15, 1.5);
    Ok(())
}

pub async fn large(bench: &Bench, report: &mut Report) -> anyhow::Result<()> {
    let field = Field::start(bench, &Setup { large_bodies: true, ..Setup::default() }, &Peer::CACHES).await?;
    let load = Load { body: LARGE.clone(), ..Load::on("/large/") };
    let laps = race(bench, bench.rounds, &field.runners(&load, MEMORY)).await?;
    judge(report, "memory hit, 64 KiB body", &laps)?.at_least(1.0, 1.2);
    Ok(())
}

pub async fn redis(bench: &Bench, report: &mut Report) -> anyhow::Result<()> {
    let field = Field::start(bench, &Setup { mebibytes: 0, ..Setup::default() }, &[Peer::NginxRedis]).await?;
    let laps = race(bench, bench.rounds, &field.runners(&Load::on("/small/"), Answerer::Edge("redis"))).await?;
    judge(report, "Redis hit", &laps)?.at_least(1.3, 2.0);
    Ok(())
}

pub async fn uncached(bench: &Bench, report: &mut Report) -> anyhow::Result<()> {
    let field = Field::start(bench, &Setup::default(), &[Peer::Nginx, Peer::HaproxyUncached]).await?;
    let mut runners = field.runners(&Load::on("/pass/"), Answerer::Origin);
    runners.push(Runner::new(&field.levee, &Load::on("/no-store/"), Answerer::Origin).named("Levee, caching route"));
    let laps = race(bench, bench.rounds, &runners).await?;
    report.compare("uncached, against nginx", &laps[0], &laps[1]).at_least(0.55, 1.0);
    report.compare("uncached, against HAProxy", &laps[0], &laps[2]);
    report.compare("`no-store` on a caching route, against uncached", &laps[3], &laps[0]).at_least(0.9, 1.0);
    report.races.push(("uncached", laps));
    Ok(())
}

/// Debian's Varnish has no TLS, and would need a thread for each of 10,000 busy connections.
const EVENT_DRIVEN: [Peer; 3] = [Peer::Haproxy, Peer::NginxDictionary, Peer::Nginx];

async fn hits_under(bench: &Bench, report: &mut Report, what: &'static str, load: Load) -> anyhow::Result<()> {
    let field = Field::start(bench, &Setup::default(), &EVENT_DRIVEN).await?;
    let laps = race(bench, bench.fewer_rounds(), &field.runners(&load, MEMORY)).await?;
    judge(report, what, &laps).map(drop)
}

pub async fn tls(bench: &Bench, report: &mut Report) -> anyhow::Result<()> {
    hits_under(bench, report, "memory hit over TLS", Load { protocol: Protocol::Tls, ..Load::on("/small/") }).await
}

pub async fn http2(bench: &Bench, report: &mut Report) -> anyhow::Result<()> {
    hits_under(bench, report, "memory hit over HTTP/2", Load { protocol: Protocol::Http2, ..Load::on("/small/") }).await
}

pub async fn connections(bench: &Bench, report: &mut Report) -> anyhow::Result<()> {
    let load = Load { connections: 10_000, ..Load::on("/small/") };
    hits_under(bench, report, "memory hit, 10,000 connections", load).await
}

/// Two threads share the two cores with the load, so this shows what sharing costs, not how far it scales.
pub async fn threads(bench: &Bench, report: &mut Report) -> anyhow::Result<()> {
    Cores::BOTH.enter()?;
    let field = Field::start(bench, &Setup { threads: 2, ..Setup::default() }, &Peer::CACHES).await?;
    let single = Server::levee(bench, &Setup::default()).await?;
    Cores::LOAD.enter()?;
    let load = Load::on("/small/");
    let mut runners = field.runners(&load, MEMORY);
    runners.insert(1, Runner::new(&single, &load, MEMORY).named("Levee, one thread"));
    let laps = race(bench, bench.fewer_rounds(), &runners).await?;
    judge(report, "memory hit, two threads", &laps)?;
    report.compare("two threads, against one", &laps[0], &laps[1]);
    Ok(())
}

/// The peers have one tier, so Levee runs without Redis.
pub async fn zipf(bench: &Bench, report: &mut Report) -> anyhow::Result<()> {
    let setup = Setup { mebibytes: 100, redis_prefix: None, ..Setup::default() };
    let field = Field::start(bench, &setup, &[Peer::Haproxy, Peer::NginxDictionary]).await?;
    let load = Load { keys: 1_000_000, skewed: true, ..Load::on("/small/") };
    let laps = race(bench, bench.fewer_rounds(), &field.runners(&load, Answerer::Either)).await?;
    judge(report, "a million keys (Zipf), 100 MiB of cache", &laps)?;
    let hits = |laps: &Laps| 100.0 - 100.0 * laps.median(|turn| turn.origin_share);
    let peers: Vec<String> = laps[1..].iter().map(|laps| format!("{} {:.1}%", laps.name, hits(laps))).collect();
    report.add("hits among those requests", hits(&laps[0]), "%", peers.join(", "));
    Ok(())
}
