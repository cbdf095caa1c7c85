//! Background clients that keep sending requests while a test reloads or upgrades the gateway.

use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};

use levee_tests::{Client, HOST, eventually};
use tokio::task::JoinSet;

const CLIENTS: usize = 8;

pub struct Traffic {
    clients: JoinSet<Vec<String>>,
    sent: Arc<AtomicUsize>,
    is_over: Arc<AtomicBool>,
}

impl Traffic {
    /// Half of the clients keep their connection, and half open one for each request.
    pub fn start(address: SocketAddr, targets: &'static [&'static str]) -> Self {
        let mut traffic = Self { clients: JoinSet::new(), sent: Arc::default(), is_over: Arc::default() };
        for number in 0..CLIENTS {
            let connection = if number % 2 == 0 { "keep-alive" } else { "close" };
            let client = Client::new(address).with_header("host", HOST).with_header("connection", connection);
            let (sent, is_over) = (traffic.sent.clone(), traffic.is_over.clone());
            traffic.clients.spawn(async move {
                let mut failures = Vec::new();
                while !is_over.load(Relaxed) {
                    let target = targets[sent.fetch_add(1, Relaxed) % targets.len()];
                    match client.get(target).try_send().await {
                        Ok(response) if response.status == 200 => {}
                        other => failures.push(format!("{target}: {other:?}")),
                    }
                    tokio::time::sleep(std::time::Duration::from_millis(2)).await;
                }
                failures
            });
        }
        traffic
    }

    /// Waits until five more requests for each client have been sent.
    pub async fn wait_for_more(&self) {
        let enough = self.sent.load(Relaxed) + 5 * CLIENTS;
        eventually("requests go on", async || self.sent.load(Relaxed) >= enough).await;
    }

    /// Stops, and gives every request that did not get a 200.
    pub async fn failures(self) -> Vec<String> {
        self.wait_for_more().await;
        self.is_over.store(true, Relaxed);
        self.clients.join_all().await.concat()
    }
}
