//! The benchmark, the fault drill and the load generators behind `./dev`.

mod conformance;
mod drill;
mod orders;
mod rush;
mod speed;
mod traffic;

use clap::{Parser, Subcommand};

#[derive(Parser)]
#[command(about)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Measure Levee beside nginx, HAProxy and Varnish
    Speed(speed::Args),
    /// Check the promises on a fleet while parts of it fail
    Drill(drill::Args),
    /// Send many buyers to one flash sale, and audit its orders and stock
    Rush(rush::Args),
    /// Send a realistic mix of requests, for the dashboard to show
    Traffic(traffic::Args),
    /// Run the public HTTP caching test suite
    Conformance(conformance::Args),
}

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    match Cli::parse().command {
        Command::Speed(args) => speed::run(args).await,
        Command::Drill(args) => drill::run(args).await,
        Command::Rush(args) => rush::run(args).await,
        Command::Traffic(args) => traffic::run(args).await,
        Command::Conformance(args) => conformance::run(args).await,
    }
}
