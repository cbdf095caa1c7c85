//! The command line.

use std::io::{self, Write};

use clap::{CommandFactory, Parser, Subcommand};
use clap_complete::Shell;

use super::commands::{check, drop_slot, explain, purge, warm};
use super::settings::Settings;
use crate::app::http::pem;
use crate::app::server;

const EXAMPLES: &str = "\
Examples:
  levee --upstream http://127.0.0.1:3000        Cache any origin, with no file
  levee --upstream http://127.0.0.1:3000 --redis redis://127.0.0.1:6379
                                                Share the cache and its purges with other nodes
  levee --config levee.toml                     Run from a file; flags override it
  levee check --config levee.toml               Check a file without starting
  levee check --config levee.toml --connect     Check the databases that it follows too
  levee purge --url http://shop.test/a?b=1      Purge a URL on every node
  levee explain http://shop.test/a?b=1          Say why a URL is not cached
  levee warm urls.txt                           Fill the cache from a list

Environment:
  LEVEE_ADMIN_TOKEN   The admin API's bearer token. Required unless --admin is on loopback.

Signals:
  SIGHUP reloads the file. SIGUSR1 opens log.file again.
  SIGTERM and SIGINT drain and exit; a second one exits at once.
  SIGQUIT hands the listeners to a new process that was started with --upgrade.";

/// A multi-level caching gateway that is never stale after a write
#[derive(Parser)]
#[command(name = "levee", version, after_help = EXAMPLES)]
#[command(arg_required_else_help = true, args_conflicts_with_subcommands = true, subcommand_negates_reqs = true)]
struct Cli {
    #[command(flatten)]
    settings: Settings,
    /// Take over the listeners of a running Levee, which is then sent SIGQUIT (Linux; needs process.upgrade_socket)
    #[arg(long)]
    upgrade: bool,
    #[command(subcommand)]
    command: Option<Command>,
}

#[derive(Subcommand)]
enum Command {
    /// Check a configuration and the files that it names, without starting
    Check(check::Args),
    /// Purge URLs, prefixes, hosts, groups or everything, on every node
    Purge(purge::Args),
    /// Say how a GET is routed and cached, or why it is not cached
    Explain(explain::Args),
    /// Fill the cache from a file of URLs
    Warm(warm::Args),
    /// Drop the replication slot of a PostgreSQL that is no longer followed
    DropSlot(drop_slot::Args),
    /// Print a completion script for a shell
    #[command(after_help = "Example:\n  levee completions bash > ~/.local/share/bash-completion/completions/levee")]
    Completions { shell: Shell },
}

/// Runs the `levee` program with this process's arguments, and returns when it is done.
pub fn run() -> anyhow::Result<()> {
    let cli = Cli::parse();
    pem::provider();
    let runtime =
        tokio::runtime::Builder::new_multi_thread().worker_threads(1).thread_name("control").enable_all().build()?;
    let outcome = runtime.block_on(dispatch(cli));
    // Do not wait for blocking tasks, so that a hung DNS lookup cannot delay the exit.
    runtime.shutdown_background();
    levee_shared::flush_logs();
    outcome
}

async fn dispatch(cli: Cli) -> anyhow::Result<()> {
    match cli.command {
        None => server::run(cli.settings, cli.upgrade).await,
        Some(Command::Check(args)) => check::run(args).await,
        Some(Command::DropSlot(args)) => drop_slot::run(args).await,
        Some(Command::Purge(args)) => purge::run(args).await,
        Some(Command::Explain(args)) => explain::run(args).await,
        Some(Command::Warm(args)) => warm::run(args).await,
        Some(Command::Completions { shell }) => {
            // Written to memory first, because the generator panics on a closed pipe.
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "levee", &mut script);
            Ok(io::stdout().write_all(&script)?)
        }
    }
}
