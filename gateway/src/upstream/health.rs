//! Takes failing servers out, and brings them back.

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

pub(super) async fn watch(server_set: Arc<ServerSet>) {
    match &server_set.config.health_check {
        Some(check) => check_all(&server_set, check).await,
        None => revive(&server_set).await,
    }
}

/// A server that is down gets no requests while another is up, so only a probe can find that it is back.
async fn revive(server_set: &ServerSet) {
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

async fn check_all(server_set: &ServerSet, check: &HealthCheck) {
    // For each server, how many checks in a row have contradicted its state.
    let mut doubts = HashMap::new();
    loop {
        let servers = server_set.distinct();
        let results = join_all(servers.iter().map(|server| examine(server_set, server, check))).await;
        let before = std::mem::take(&mut doubts);
        for (server, result) in servers.iter().zip(results) {
            let in_a_row = before.get(&server.id).unwrap_or(&0) + 1;
            match result {
                _ if result.is_ok() == server.is_up() => {}
                Ok(()) if in_a_row >= check.passes => server.mark_up(),
                Err(cause) if in_a_row >= check.fails => server.mark_down(&format!("health check: {cause}")),
                _ => drop(doubts.insert(server.id, in_a_row)),
            }
        }
        sleep(check.interval).await;
    }
}

async fn examine(server_set: &ServerSet, server: &Server, check: &HealthCheck) -> Result<(), String> {
    let asking = timeout(check.timeout, probe::get(server_set, server, &check.path, None));
    let (status, _) = asking.await.map_err(|_| "no answer within its timeout")??;
    if status.is_success() || status.is_redirection() { Ok(()) } else { Err(format!("status {status}")) }
}
