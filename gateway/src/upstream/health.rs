//! Health checks, which mark failing servers down and recovered servers up.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use futures::future::join_all;
use tokio::time::{sleep, timeout};

use super::config::HealthCheck;
use super::probe;
use super::server::Server;
use super::server_set::ServerSet;

const RECONNECT_INTERVAL: Duration = Duration::from_secs(1);

pub(super) async fn monitor(server_set: Arc<ServerSet>) {
    match &server_set.settings.base.health_check {
        Some(check) => run_health_checks(&server_set, check).await,
        None => reconnect_down_servers(&server_set).await,
    }
}

/// Used when there is no `health_check`. A server that is down gets no requests while another is up, so this tries to
/// connect to it periodically to detect its recovery.
async fn reconnect_down_servers(server_set: &ServerSet) {
    loop {
        sleep(RECONNECT_INTERVAL).await;
        let down = server_set.distinct().into_iter().filter(|server| !server.is_up());
        join_all(down.map(|server| async move {
            if server_set.connect(&server).await.is_ok() {
                server.mark_up();
            }
        }))
        .await;
    }
}

async fn run_health_checks(server_set: &ServerSet, check: &HealthCheck) {
    // For each server, the number of consecutive checks that disagreed with its current up or down state.
    let mut streaks = HashMap::new();
    loop {
        let servers = server_set.distinct();
        let results = join_all(servers.iter().map(|server| check_server(server_set, server, check))).await;
        let previous = std::mem::take(&mut streaks);
        for (server, result) in servers.iter().zip(results) {
            let streak = previous.get(&server.id).unwrap_or(&0) + 1;
            match result {
                _ if result.is_ok() == server.is_up() => {}
                Ok(()) if streak >= check.passes => server.mark_up(),
                Err(cause) if streak >= check.fails => server.mark_down(&format!("health check: {cause}")),
                _ => drop(streaks.insert(server.id, streak)),
            }
        }
        sleep(check.interval).await;
    }
}

async fn check_server(server_set: &ServerSet, server: &Arc<Server>, check: &HealthCheck) -> Result<(), String> {
    let request = timeout(check.timeout, probe::get(server_set, server, &check.path, None));
    let (status, _) = request.await.map_err(|_| "no answer within its timeout")??;
    if status.is_success() || status.is_redirection() { Ok(()) } else { Err(format!("status {status}")) }
}
