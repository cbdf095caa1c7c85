//! Builds the configuration from a file, from flags, or from a file with flags overriding it.

use std::net::SocketAddr;
use std::path::PathBuf;

use anyhow::{Context, anyhow, bail};
use clap::ValueHint;
use levee_shared::{AdminToken, RedisConfig};

use super::config::Config;
use crate::app::downstream::listeners;

#[derive(Clone, Debug, clap::Args)]
pub struct Settings {
    /// The configuration file
    #[arg(short, long, value_name = "FILE", value_hint = ValueHint::FilePath, required_unless_present = "upstream")]
    pub config: Option<PathBuf>,
    /// The origin: http://HOST:PORT, https://HOST:PORT or unix:PATH
    #[arg(long, value_name = "URL")]
    upstream: Option<String>,
    /// Where clients connect; may be repeated [default: 127.0.0.1:8080]
    #[arg(long, value_name = "ADDR", value_parser = socket_address)]
    listen: Vec<SocketAddr>,
    /// Where the admin API and the dashboard listen [default: 127.0.0.1:8090]
    #[arg(long, value_name = "ADDR", value_parser = socket_address)]
    admin: Option<SocketAddr>,
    /// The Redis that holds the shared tier and the purge log [default: none]
    #[arg(long, value_name = "URL")]
    redis: Option<String>,
    /// Threads that serve requests [default: one per core]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=1024))]
    threads: Option<u16>,
}

fn socket_address(text: &str) -> Result<SocketAddr, &'static str> {
    text.parse().map_err(|_| "expected an IP address and a port, such as 127.0.0.1:8080, 0.0.0.0:80 or [::]:80")
}

impl Settings {
    pub(crate) fn to_config(&self) -> anyhow::Result<Config> {
        let mut config = match (&self.config, &self.upstream) {
            (Some(file), upstream) => {
                let mut config = Config::load(file)?;
                if let Some(url) = upstream {
                    config.use_upstream(url).context("--upstream")?;
                }
                config
            }
            (None, Some(url)) => Config::for_upstream(url).context("--upstream")?,
            (None, None) => bail!("give --config FILE or --upstream URL"),
        };
        if !self.listen.is_empty() {
            config.listen.clone_from(&self.listen);
        }
        config.admin.listen = self.admin.unwrap_or(config.admin.listen);
        config.threads = self.threads.map(usize::from).or(config.threads);
        if let Some(url) = &self.redis {
            let redis = &mut config.redis.get_or_insert_with(|| RedisConfig::from_url(url).into()).base;
            redis.set_url(url);
            redis.validate().map_err(|(_, cause)| anyhow!("--redis: {cause}"))?;
        }
        if let (Some(acme), Some(_)) = (&config.acme, &config.redis)
            && acme.secret(AdminToken::from_env()?.as_ref()).is_none()
        {
            bail!(
                "acme.secret: the certificate's key is kept encrypted in Redis, which needs this or LEVEE_ADMIN_TOKEN"
            );
        }
        let lacks_secret = config.rooms.iter().find(|(_, room)| room.secret.is_none() && config.redis.is_some());
        if let Some((name, _)) = lacks_secret
            && AdminToken::from_env()?.is_none()
        {
            bail!(
                "rooms.{name}.secret: all nodes must sign tickets with one key, which needs this or LEVEE_ADMIN_TOKEN"
            );
        }
        listeners::check(&config.listeners())?;
        Ok(config)
    }
}
