//! Measures Levee beside nginx, HAProxy and Varnish. `docs/performance.md` describes the method.

mod backend;
mod chart;
mod growth;
mod load;
mod machine;
mod memory;
mod origin;
mod purges;
mod report;
mod requests;
mod rounds;
mod server;

use std::num::NonZeroUsize;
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
    /// Redis hits
    Redis,
    /// Requests that go to the origin
    Uncached,
    /// The time until three nodes acknowledge a purge
    Purge,
    /// Orders accepted, and orders stored
    Orders,
    /// Memory when idle, when full, in a download and for each connection
    Memory,
    /// Memory hits over TLS
    Tls,
    /// Memory hits over HTTP/2
    Http2,
    /// Two threads against one
    Threads,
    /// A million keys of skewed popularity
    Zipf,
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
    origin: Origin,
    redis: TestRedis,
    certificate: Certificate,
}

impl Bench {
    async fn start(rounds: usize) -> anyhow::Result<Self> {
        machine::allow_many_connections()?;
        Cores::LOAD.pin_self()?;
        let redis = TestRedis::with(&["--appendonly", "yes", "--appendfsync", "everysec"]).await;
        Ok(Self { rounds, origin: Origin::start()?, redis, certificate: Certificate::new(&["localhost"]) })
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
            Row::Redis => requests::redis(self, report).await,
            Row::Uncached => requests::uncached(self, report).await,
            Row::Purge => purges::acknowledgement(self, report).await,
            Row::Orders => backend::orders(self, report).await,
            Row::Memory => memory::all(self, report).await,
            Row::Tls => requests::tls(self, report).await,
            Row::Http2 => requests::http2(self, report).await,
            Row::Threads => requests::threads(self, report).await,
            Row::Zipf => requests::zipf(self, report).await,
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
    let bench = Bench::start(args.rounds.get()).await?;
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
