//! `levee check`: validates a configuration, and on request the databases that it follows.

use std::io::{self, Write};

use anyhow::{anyhow, ensure};
use levee_shared::cdc::{self, Severity};

use crate::app::server::config::Config;
use crate::app::server::settings::Settings;

#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    settings: Settings,
    /// Also connect to each of [databases], and check its settings, grants, tables and columns. Changes nothing
    #[arg(long)]
    connect: bool,
}

pub(crate) async fn run(args: Args) -> anyhow::Result<()> {
    let config = args.settings.to_config()?;
    for warning in &config.warnings {
        writeln!(io::stderr(), "warning: {warning}")?;
    }
    if args.connect {
        check_databases(&config).await?;
    }
    Ok(writeln!(io::stdout(), "The configuration is valid.")?)
}

async fn check_databases(config: &Config) -> anyhow::Result<()> {
    if config.databases.is_empty() {
        writeln!(io::stderr(), "warning: there is no [databases] table, so --connect has nothing to check")?;
    }
    let mut failed = Vec::new();
    for (name, database) in &config.databases {
        let (source, _) = database.compile(name).map_err(|(_, cause)| anyhow!(cause))?;
        let findings = cdc::check(&source).await;
        for finding in &findings {
            let level = if finding.severity == Severity::Warning { "warning" } else { "error" };
            writeln!(io::stderr(), "{level}: databases.{name}: {finding:#}")?;
        }
        if findings.iter().all(|finding| finding.severity == Severity::Warning) {
            writeln!(io::stdout(), "The database {name} at {} can be followed.", source.url)?;
        } else {
            failed.push(name.as_str());
        }
    }
    ensure!(failed.is_empty(), "not set up yet: {}", failed.join(", "));
    Ok(())
}
