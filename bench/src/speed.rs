//! Measures Levee beside nginx, HAProxy and Varnish. `docs/performance.md` describes the method.

mod backend;
mod bodies;
mod chart;
mod databases;
mod disk;
mod esi;
mod forwarding;
mod growth;
mod http2;
mod load;
mod machine;
mod memory;
mod origin;
mod purges;
mod report;
mod requests;
mod room;
mod rounds;
mod server;

use std::num::{NonZeroU32, NonZeroUsize};
use std::path::PathBuf;
use std::time::Instant;

use anyhow::ensure;
use clap::ValueEnum;
use levee_tests::Certificate;
use levee_tests::redis::TestRedis;

use machine::Cores;
use origin::Origin;
use report::Report;

#[derive(clap::Args)]
pub struct Args {
    /// The rows to measure; all of them if none is named
    rows: Vec<Row>,
    /// Rounds for the rows that have a target; the others take a third as many
    #[arg(long, default_value = "9")]
    rounds: NonZeroUsize,
    /// The length of a server's turn in each round
    #[arg(long, default_value = "2")]
    seconds: NonZeroU32,
    /// Where to draw the chart
    #[arg(long, value_name = "FILE", default_value = "target/performance.svg")]
    chart: PathBuf,
}

#[derive(Clone, Copy, Debug, ValueEnum)]
enum Row {
    /// Memory hits, absent ids, repeated refusals, and hits during purges
    Hit,
    /// Memory hits for a browser's request
    Browser,
    /// Memory hits with a 64 KiB body
    Large,
    /// Memory hits on a page with three ESI fragments
    Esi,
    /// Disk hits of 64 KiB, whole and as ranges of a 1 GiB file
    Disk,
    /// Start-up time and memory with 100,000 and a million objects on disk
    DiskIndex,
    /// Redis hits
    Redis,
    /// Requests that go to the origin
    Uncached,
    /// Requests that the origin answers in chunks
    Chunked,
    /// POSTs of 256 bytes
    Post,
    /// Memory hits over HTTP/2
    Http2,
    /// Memory hits over HTTP/2 for a browser's request
    Http2Browser,
    /// Requests over HTTP/2 that go to the origin
    Http2Uncached,
    /// A million keys of skewed popularity
    Zipf,
    /// The time until three nodes acknowledge a purge
    Purge,
    /// The time from a commit to its acknowledged purge, and what a sync adds to a write
    Databases,
    /// Polls of a waiting room with 100,000 and a million tickets
    Room,
    /// Orders accepted, and orders stored
    Orders,
    /// Releasing 100,000 orders whose deadlines pass together
    Deadlines,
    /// Memory when idle, when full, in a download and for each connection
    Memory,
    /// Memory while clients do not read large bodies, and afterwards
    SlowReaders,
    /// Memory while the origin sends large bodies slowly, and afterwards
    SlowOrigins,
    /// Memory while one HTTP/2 connection has many unread streams, and afterwards
    Streams,
    /// Memory while many streams are compressed, and afterwards
    Compression,
    /// Memory hits over TLS
    Tls,
    /// Two threads against one
    Threads,
    /// 10,000 busy connections
    Connections,
    /// Purges a second, by the number of nodes
    Ceiling,
    /// Ten times the keys, groups, guard ids and routes
    Growth,
    /// Ten times the shops
    Shops,
    /// Ten times the buyers
    Buyers,
}

/// What all the rows share.
struct Bench {
    rounds: usize,
    turn_seconds: u32,
    origin: Origin,
    redis: TestRedis,
    certificate: Certificate,
}

impl Bench {
    async fn start(args: &Args) -> anyhow::Result<Self> {
        machine::allow_many_connections()?;
        Cores::LOAD.pin_self()?;
        let redis = TestRedis::with(&["--appendonly", "yes", "--appendfsync", "everysec"]).await;
        Ok(Self {
            rounds: args.rounds.get(),
            turn_seconds: args.seconds.get(),
            origin: Origin::start()?,
            redis,
            certificate: Certificate::new(&["localhost"]),
        })
    }

    fn fewer_rounds(&self) -> usize {
        self.rounds.div_ceil(3)
    }

    async fn measure(&self, row: Row, report: &mut Report) -> anyhow::Result<()> {
        Cores::LOAD.pin_self()?;
        match row {
            Row::Hit => requests::hit(self, report).await,
            Row::Browser => requests::browser(self, report).await,
            Row::Large => requests::large(self, report).await,
            Row::Esi => esi::hit(self, report).await,
            Row::Disk => disk::hits(self, report).await,
            Row::DiskIndex => disk::index(self, report).await,
            Row::Redis => requests::redis(self, report).await,
            Row::Uncached => forwarding::get(self, report).await,
            Row::Chunked => forwarding::chunked(self, report).await,
            Row::Post => forwarding::post(self, report).await,
            Row::Http2 => http2::hit(self, report).await,
            Row::Http2Browser => http2::browser(self, report).await,
            Row::Http2Uncached => http2::uncached(self, report).await,
            Row::Zipf => requests::zipf(self, report).await,
            Row::Purge => purges::acknowledgement(self, report).await,
            Row::Databases => databases::all(self, report).await,
            Row::Room => room::polls(self, report).await,
            Row::Deadlines => backend::deadlines(self, report).await,
            Row::Orders => backend::orders(self, report).await,
            Row::Memory => memory::all(self, report).await,
            Row::SlowReaders => bodies::slow_readers(self, report).await,
            Row::SlowOrigins => bodies::slow_origins(self, report).await,
            Row::Streams => bodies::streams(self, report).await,
            Row::Compression => bodies::compression(self, report).await,
            Row::Tls => requests::tls(self, report).await,
            Row::Threads => requests::threads(self, report).await,
            Row::Connections => requests::connections(self, report).await,
            Row::Ceiling => purges::ceiling(self, report).await,
            Row::Growth => growth::gateway(self, report).await,
            Row::Shops => backend::shops(self, report).await,
            Row::Buyers => backend::buyers(report).await,
        }
    }
}

pub async fn run(args: Args) -> anyhow::Result<()> {
    let rows = if args.rows.is_empty() { Row::value_variants() } else { &args.rows };
    let bench = Bench::start(&args).await?;
    let (mut report, mut broken) = (Report::default(), Vec::new());
    let start = Instant::now();
    for &row in rows {
        eprintln!("[{:>3} s] {row:?}", start.elapsed().as_secs());
        // The harness fails by panicking, and one row's failure should not lose the other rows' results.
        let measured = std::panic::AssertUnwindSafe(bench.measure(row, &mut report));
        match futures::FutureExt::catch_unwind(measured).await {
            Ok(Ok(())) => continue,
            Ok(Err(cause)) => eprintln!("  failed: {cause:#}"),
            Err(_) => {}
        }
        broken.push(row);
    }

    println!("{}; {} s\n\n{report}", machine::describe()?, start.elapsed().as_secs());
    if !report.comparisons.is_empty() {
        std::fs::write(&args.chart, chart::draw(&report.comparisons))?;
        eprintln!("The chart is in {}", args.chart.display());
    }
    ensure!(broken.is_empty(), "these rows could not be measured: {broken:?}");
    ensure!(report.missed() == 0, "targets missed: {}", report.missed());
    Ok(())
}
