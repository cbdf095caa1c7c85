//! `levee drop-slot`: removes the replication slot of a database that is no longer followed.

use std::io::{self, Write};
use std::path::PathBuf;

use anyhow::anyhow;
use clap::ValueHint;
use levee_shared::cdc;

use crate::app::route::validate::look_up;
use crate::app::server::config::Config;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The configuration file
    #[arg(short, long, value_name = "FILE", value_hint = ValueHint::FilePath)]
    config: PathBuf,
    /// The NAME of a [databases.NAME] table in it
    database: String,
}

pub(crate) async fn run(args: Args) -> anyhow::Result<()> {
    let config = Config::load(&args.config)?;
    let database = look_up(&config.databases, &args.database, "database").map_err(anyhow::Error::msg)?;
    let (source, _) = database.compile(&args.database).map_err(|(_, cause)| anyhow!(cause))?;
    cdc::drop_slot(&source).await?;
    let (slot, publication) = (source.slot, source.publication);
    Ok(writeln!(
        io::stdout(),
        "Dropped the slot {slot}. The publication holds no data; to remove it too, run:\n    DROP PUBLICATION {publication};"
    )?)
}
