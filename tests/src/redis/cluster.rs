//! A cluster of three primaries, each with a replica.

use futures::future::join_all;

use super::Server;
use crate::{eventually, free_port};

const SHARDS: usize = 3;
const SLOTS: usize = 16_384;

pub async fn start(file: &str, arguments: &[&str]) -> Vec<Server> {
    let buses: Vec<_> = (0..2 * SHARDS).map(|_| free_port().to_string()).collect();
    let servers = join_all(buses.iter().map(|bus| async move {
        let cluster = "cluster-enabled yes\ncluster-node-timeout 2000\ncluster-replica-validity-factor 0";
        Server::start(&format!("{file}{cluster}\ncluster-port {bus}\n"), arguments).await
    }))
    .await;
    for (index, server) in servers.iter().enumerate() {
        server.run::<()>(&["CLUSTER", "SET-CONFIG-EPOCH", &(index + 1).to_string()]).await;
        if index < SHARDS {
            let (first, last) = (index * SLOTS / SHARDS, (index + 1) * SLOTS / SHARDS - 1);
            server.run::<()>(&["CLUSTER", "ADDSLOTSRANGE", &first.to_string(), &last.to_string()]).await;
        }
    }
    for (index, server) in servers.iter().enumerate() {
        for (other, bus) in servers.iter().zip(&buses).take(index) {
            server.run::<()>(&["CLUSTER", "MEET", "127.0.0.1", &other.address.port().to_string(), bus]).await;
        }
    }
    for (primary, replica) in servers.iter().zip(&servers[SHARDS..]) {
        let id = id(primary).await;
        let follows = async || replica.try_run::<()>(&["CLUSTER", "REPLICATE", &id]).await.is_ok();
        eventually("a replica follows its primary", follows).await;
    }
    wait_until_healthy(&servers).await;
    servers
}

async fn id(server: &Server) -> String {
    server.run(&["CLUSTER", "MYID"]).await
}

/// Waits until every running node reports the cluster as up, and every replica is in sync.
pub async fn wait_until_healthy(servers: &[Server]) {
    for server in servers.iter().filter(|server| server.is_running()) {
        eventually("the cluster is healthy", async || {
            server.output_contains(&["CLUSTER", "INFO"], "cluster_state:ok").await
                && (server.is_primary().await || server.is_synced_replica().await)
        })
        .await;
    }
}

/// Primaries vote only for a replica that they know as one.
pub async fn wait_until_able_to_fail_over(servers: &[Server]) {
    wait_until_healthy(servers).await;
    for server in servers {
        eventually("every node knows the replicas", async || {
            server.run::<String>(&["CLUSTER", "NODES"]).await.matches("slave ").count() == SHARDS
        })
        .await;
    }
}

/// The running node that serves this key, if one does.
pub async fn owner<'a>(servers: &'a [Server], key: &str) -> Option<&'a Server> {
    for server in servers {
        if server.try_run::<()>(&["EXISTS", key]).await.is_ok() {
            return Some(server);
        }
    }
    None
}

/// Moves a key's slot a key at a time, so that clients meet a slot that is half moved.
pub async fn migrate(key: &str, from: &Server, to: &Server, primaries: &[&Server]) {
    let slot = from.run::<u16>(&["CLUSTER", "KEYSLOT", key]).await.to_string();
    let (from_id, to_id, port) = (id(from).await, id(to).await, to.address.port().to_string());
    to.run::<()>(&["CLUSTER", "SETSLOT", &slot, "IMPORTING", &from_id]).await;
    from.run::<()>(&["CLUSTER", "SETSLOT", &slot, "MIGRATING", &to_id]).await;
    while let Some(key) = from.run::<Vec<Vec<u8>>>(&["CLUSTER", "GETKEYSINSLOT", &slot, "1"]).await.pop() {
        let mut migrate = redis::cmd("MIGRATE");
        migrate.arg("127.0.0.1").arg(&port).arg(key).arg(0).arg(5000).arg("REPLACE");
        from.try_send::<()>(&migrate).await.expect("the key moves");
    }
    for server in [to, from].iter().chain(primaries) {
        server.run::<()>(&["CLUSTER", "SETSLOT", &slot, "NODE", &to_id]).await;
    }
}
