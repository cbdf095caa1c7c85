//! The command line.

use std::{
    io,
    net::SocketAddr,
    path::{Path, PathBuf},
};

use anyhow::anyhow;
use clap::{CommandFactory, Parser, Subcommand};
use clap_complete::Shell;
use levee_shared::{AdminToken, ConfigError, ConfigFiles, flush_logs, start_logging};

use crate::{config::Config, server};

const EXAMPLES: &str = "\
Examples:
  levee-backend --demo-data
      Invented shops and a running sale, in ./levee.db. Login codes go to the log.
  levee-backend --database mysql://levee:secret@127.0.0.1/hmdp --redis redis://127.0.0.1:6379
  levee-backend --config backend.toml

Environment:
  LEVEE_ADMIN_TOKEN   The bearer token for admin routes, which are refused without it.
  LEVEE_READ_TOKEN    A second token, for the admin routes that change nothing.
  LEVEE_SMS_TOKEN     A bearer token to send to the SMS webhook.";

/// Levee's shop, login and flash-sale backend. Flags override the file.
#[derive(Parser)]
#[command(name = "levee-backend", version, after_help = EXAMPLES, args_conflicts_with_subcommands = true)]
struct Cli {
    /// A TOML file with the settings
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// The address to serve on [default: 127.0.0.1:8081]
    #[arg(long, value_name = "ADDR")]
    listen: Option<SocketAddr>,
    /// sqlite://FILE or mysql://USER:PASSWORD@HOST/NAME [default: sqlite://levee.db]
    #[arg(long, value_name = "URL", env = "LEVEE_DATABASE_URL", hide_env_values = true)]
    database: Option<String>,
    /// The Redis that the gateways use too [default: redis://127.0.0.1:6379]
    #[arg(long, value_name = "URL", env = "LEVEE_REDIS_URL", hide_env_values = true)]
    redis: Option<String>,
    /// Pass orders through this RabbitMQ: amqp://USER:PASSWORD@HOST:5672/%2f
    #[arg(long, value_name = "URL", env = "LEVEE_AMQP_URL", hide_env_values = true)]
    amqp: Option<String>,
    /// Fill an empty database with invented shops and sales, log login codes, and let buyers pretend to pay
    #[arg(long)]
    demo_data: bool,
    #[command(subcommand)]
    command: Option<Command>,
}

#[derive(Subcommand)]
enum Command {
    /// Check a configuration file without connecting to anything
    Check {
        #[arg(long, value_name = "FILE")]
        config: PathBuf,
    },
    /// Print a shell's completion script
    Completions { shell: Shell },
}

/// Runs `levee-backend` with this process's arguments. Without a subcommand, it serves until SIGTERM or SIGINT.
pub fn run() -> anyhow::Result<()> {
    let cli = Cli::parse();
    match cli.command {
        Some(Command::Completions { shell }) => {
            clap_complete::generate(shell, &mut Cli::command(), "levee-backend", &mut io::stdout());
        }
        Some(Command::Check { config }) => {
            load(&config)?;
            println!("{} is valid", config.display());
        }
        None => {
            let demo_data = cli.demo_data;
            let config = cli.into_config()?;
            start_logging(&config.log);
            let outcome =
                tokio::runtime::Runtime::new()?.block_on(server::run(config, AdminToken::from_env()?, demo_data));
            flush_logs();
            outcome?;
        }
    }
    Ok(())
}

fn load(path: &Path) -> Result<Config, ConfigError> {
    let files = ConfigFiles::read(path)?;
    let mut document = files.main()?;
    let mut config: Config = document.deserialize()?;
    config.redis.base.resolve_paths(files.folder());
    config.validate().map_err(|(key, cause)| document.error_at(&key, cause))?;
    for warning in document.warnings(Vec::new()) {
        // A failure to write to standard error has nowhere to be reported.
        let _ = io::Write::write_all(&mut io::stderr(), format!("warning: {warning}\n").as_bytes());
    }
    Ok(config)
}

impl Cli {
    fn into_config(self) -> anyhow::Result<Config> {
        let mut config = self.config.as_deref().map(load).transpose()?.unwrap_or_default();
        config.listen = self.listen.unwrap_or(config.listen);
        config.database = self.database.unwrap_or(config.database);
        if let Some(url) = &self.redis {
            config.redis.base.set_url(url);
        }
        config.sale.amqp = self.amqp.or(config.sale.amqp);
        config.login.log_codes |= self.demo_data;
        config.validate().map_err(|(key, cause)| anyhow!("{key}: {cause}"))?;
        Ok(config)
    }
}
