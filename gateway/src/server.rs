//! The process: startup, reload, graceful shutdown and binary upgrade.

mod acme;
pub(crate) mod admin;
pub mod cli;
pub(crate) mod commands;
pub(crate) mod config;
mod dashboard;
mod settings;
mod signals;
mod tls;

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, anyhow};
use levee_shared::AdminToken;
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;

use self::acme::Acme;
use self::config::{Config, ProcessConfig};
pub use self::settings::Settings;
use self::signals::{SignalAction, Signals};
use self::tls::Tls;
use crate::app::downstream::listeners::{self, Listener, Role};
use crate::app::downstream::{Workers, handover};
use crate::app::proxy::Node;

/// How long the old process keeps accepting after it has handed over its sockets. The new process polls for them once a
/// second, so this has to be longer than that.
const UPGRADE_OVERLAP: Duration = Duration::from_millis(1500);
/// After an upgrade, how long the last accepted connections get to send their request.
const UPGRADE_LINGER: Duration = Duration::from_secs(1);
const DRAIN_POLL: Duration = Duration::from_millis(10);
const ADMIN_GRACE: Duration = Duration::from_secs(2);

/// Runs the gateway until a signal stops it.
pub async fn run(settings: Settings, upgrading: bool) -> anyhow::Result<()> {
    let mut signals = Signals::listen()?;
    let mut server = tokio::select! {
        server = Server::start(settings, upgrading) => server?,
        () = signals.stop() => return Ok(()),
    };
    let handed_over = loop {
        let signal = tokio::select! {
            signal = signals.next() => signal,
            // These tasks own their sockets, so only a new process can replace one.
            _ = server.accepting.join_next() => break Err(anyhow!("a listener has stopped accepting connections")),
            _ = server.admin.join_next() => break Err(anyhow!("the admin API has stopped")),
        };
        match (signal, &server.process.upgrade_socket) {
            (SignalAction::Reload, _) => match server.reload().await {
                Ok(()) => tracing::info!("configuration reloaded"),
                Err(error) => tracing::error!("reload failed, so the old configuration stays: {error:#}"),
            },
            (SignalAction::ReopenLog, _) => server.node.reopen_log(),
            (SignalAction::HandOver, Some(path)) => match handover::hand_over(path, &server.listeners).await {
                Ok(()) => break Ok(true),
                Err(error) => tracing::error!("upgrade failed, so this process goes on: {error:#}"),
            },
            (SignalAction::Stop | SignalAction::HandOver, _) => break Ok(false),
        }
    };
    tokio::select! {
        () = server.drain(matches!(handed_over, Ok(true))) => {}
        () = signals.stop() => tracing::warn!("stopping at once"),
    }
    server.node.stop().await;
    tracing::info!("stopped");
    handed_over.map(drop)
}

struct Server {
    settings: Settings,
    /// The configuration at startup. A reload is compared with it, to warn about changes that need a restart.
    initial_config: Config,
    process: ProcessConfig,
    node: Arc<Node>,
    workers: Arc<Workers>,
    acme: Acme,
    listeners: Vec<Listener>,
    accepting: JoinSet<()>,
    admin: JoinSet<()>,
    stop_admin: CancellationToken,
}

impl Server {
    async fn start(settings: Settings, upgrading: bool) -> anyhow::Result<Self> {
        let config = settings.to_config()?;
        let token = AdminToken::from_env()?;
        admin::check_exposure(config.admin.listen, token.as_ref())?;
        let upgrade_socket =
            upgrading.then(|| handover::prepare(config.process.upgrade_socket.as_deref())).transpose()?;
        let mut listeners = listeners::bind_all(&config.listeners(), upgrading)?;
        levee_shared::start_logging(&config.log.base());
        config.warnings.iter().for_each(|warning| tracing::warn!("{warning}"));
        if let Err(error) = rlimit::increase_nofile_limit(u64::MAX) {
            tracing::warn!(%error, "cannot raise the limit on open files");
        }

        let node = Node::start(config.proxy_config(), token).await?;
        let threads = config.threads.unwrap_or_else(|| std::thread::available_parallelism().map_or(1, usize::from));
        let workers = Workers::start(threads, config.process.max_connections as usize, node.clone())
            .context("cannot start the worker threads")?;
        let mut acme = Acme::default();
        let tls = Tls::read(&config, &acme, &node)?;
        // Take over the sockets last, so that any startup error happens while the old process is still serving.
        if let Some(path) = upgrade_socket {
            handover::inherit(&config.listeners(), path, &mut listeners).await?;
        }
        tls.apply(&config, &mut acme, &workers, &node);

        let (mut accepting, mut admin, stop_admin) = (JoinSet::new(), JoinSet::new(), CancellationToken::new());
        listeners.sort_by_key(|listener| listener.role == Role::Admin);
        for Listener { role, socket, .. } in &listeners {
            let (address, socket) = (socket.local_addr()?, socket.try_clone()?);
            if *role == Role::Admin {
                admin.spawn(admin::serve(socket.try_into()?, node.clone(), config.first_port(), stop_admin.clone()));
                tracing::info!("dashboard and admin API on http://{address}");
            } else {
                workers.accept(socket, *role == Role::Tls, &mut accepting)?;
                tracing::info!(
                    threads,
                    "listening on {}://{address}",
                    if *role == Role::Tls { "https" } else { "http" }
                );
            }
        }
        let process = config.process.clone();
        Ok(Self {
            settings,
            initial_config: config,
            process,
            node,
            workers,
            acme,
            listeners,
            accepting,
            admin,
            stop_admin,
        })
    }

    async fn reload(&mut self) -> anyhow::Result<()> {
        // First, so that rotating the log by SIGHUP works even while the file has an error.
        self.node.reopen_log();
        let config = self.settings.to_config()?;
        let tls = Tls::read(&config, &self.acme, &self.node)?;
        self.node.reload(config.proxy_config()).await?;
        config.warnings.iter().for_each(|warning| tracing::warn!("{warning}"));
        tls.apply(&config, &mut self.acme, &self.workers, &self.node);
        for upstream in self.node.upstreams() {
            if let Err(error) = upstream.reload_certificates() {
                tracing::error!("the old certificates stay: {error:#}");
            }
        }
        let initial = &self.initial_config;
        for (key, changed) in [
            ("a listener's address", initial.listeners() != config.listeners()),
            ("`threads`", initial.threads != config.threads),
            ("`process.max_connections`", initial.process.max_connections != config.process.max_connections),
            ("`log.format`", initial.log.base().format != config.log.base().format),
            ("`log.level`", initial.log.level != config.log.level),
        ] {
            if changed {
                tracing::warn!("{key} changed, which takes a restart or an upgrade");
            }
        }
        self.process = config.process;
        Ok(())
    }

    async fn drain(&mut self, handed_over: bool) {
        if handed_over {
            // The new process shares the admin port. Stop serving it before `/readyz` turns to 503, or a load balancer
            // could take the node out.
            tracing::info!("listeners handed over; draining");
            // The new process needs the replication slots, of which each has one reader at a time.
            let _ = tokio::join!(sleep(UPGRADE_OVERLAP), timeout(UPGRADE_OVERLAP, self.node.databases().resign()));
            self.stop_admin.cancel();
        } else {
            tracing::info!("draining");
            self.node.drain();
            sleep(self.process.drain_delay).await;
        }
        self.accepting.shutdown().await;
        self.listeners.clear();
        if handed_over {
            self.node.drain();
            sleep(UPGRADE_LINGER).await;
        }
        self.workers.close_connections();

        let idle = async {
            while self.workers.connections() > 0 || self.node.in_flight() > 0 {
                sleep(DRAIN_POLL).await;
            }
            self.stop_admin.cancel();
            // Let running purges finish, which takes at most one lease. Do not wait for a stalled admin client.
            let _ = timeout(ADMIN_GRACE, self.admin.join_next()).await;
        };
        if timeout(self.process.drain_timeout, idle).await.is_err() {
            tracing::warn!(
                connections = self.workers.connections(),
                "process.drain_timeout has passed; closing the rest"
            );
        }
    }
}
