//! Health checks, which mark failing servers down and recovered servers up.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use futures::future::join_all;
use tokio::time::{sleep, timeout};

use super::config::HealthCheck;
use super::error::AttemptError;
use super::probe;
use super::server::{Server, is_local_shortage};
use super::server_set::ServerSet;

const RECONNECT_INTERVAL: Duration = Duration::from_secs(1);
/// Also the time that a silent server gets to answer.
const SILENT_PROBE_INTERVAL: Duration = Duration::from_secs(5);
/// After this many probes, one client's request is tried too.
const PROBES_PER_TRIAL: u64 = 4;

pub(super) async fn monitor(server_set: Arc<ServerSet>) {
    match &server_set.settings.base.health_check {
        Some(check) => run_health_checks(&server_set, check).await,
        None => drop(tokio::join!(reconnect_down_servers(&server_set), probe_silent_servers(&server_set))),
    }
}

/// Used when there is no `health_check`. A server that is down gets no requests while another is up, so this tries to
/// connect to it periodically to detect its recovery.
async fn reconnect_down_servers(server_set: &ServerSet) {
    loop {
        sleep(RECONNECT_INTERVAL).await;
        let down = server_set.all().into_iter().filter(|server| !server.is_up() && !server.is_silent());
        join_all(down.map(|server| async move {
            if server_set.connect(&server).await.is_ok() {
                server.mark_up();
            }
        }))
        .await;
    }
}

/// Sends `GET /` to the servers that were marked down for not answering. Any response shows that one is back. But
/// a healthy server may ignore that request, as nginx can for an unknown host, so now and then it gets a real one.
async fn probe_silent_servers(server_set: &ServerSet) {
    for round in 1.. {
        sleep(SILENT_PROBE_INTERVAL).await;
        let silent = server_set.all().into_iter().filter(|server| server.is_silent());
        join_all(silent.map(|server| async move {
            if let Ok(Ok(_)) = timeout(SILENT_PROBE_INTERVAL, probe::get(server_set, &server, "/", None)).await {
                server.record_response();
            } else if round % PROBES_PER_TRIAL == 0 {
                server.begin_trial();
            }
        }))
        .await;
    }
}

async fn run_health_checks(server_set: &ServerSet, check: &HealthCheck) {
    // For each server, the number of consecutive checks that disagreed with its current up or down state.
    let mut streaks = HashMap::new();
    loop {
        let servers = server_set.all();
        let results = join_all(servers.iter().map(|server| check_server(server_set, server, check))).await;
        let previous = std::mem::take(&mut streaks);
        for (server, result) in servers.iter().zip(results) {
            let Some(result) = result else { continue };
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

/// `None` if this node lacked the resources for the check.
async fn check_server(server_set: &ServerSet, server: &Arc<Server>, check: &HealthCheck) -> Option<Result<(), String>> {
    Some(match timeout(check.timeout, probe::get(server_set, server, &check.path, None)).await {
        Ok(Ok((status, _))) if status.is_success() || status.is_redirection() => Ok(()),
        Ok(Ok((status, _))) => Err(format!("status {status}")),
        Ok(Err(AttemptError::Connect(error))) if is_local_shortage(&error) => return None,
        Ok(Err(error)) => Err(error.to_string()),
        Err(_) => Err("no answer within its timeout".into()),
    })
}
