//! The gateway as a process: its start and end, listeners, TLS, upstreams, reloads and admin API.

mod admin;
mod balancing;
mod connections;
mod http2;
mod log_file;
mod proxy_protocol;
mod reload;
mod retries;
mod shutdown;
mod startup;
mod tls;
mod traffic;
mod weights;

use std::net::SocketAddr;

use levee_tests::{MockResponse, Origin};

/// One route to an upstream with these servers and these further keys.
fn proxy_to(servers: &[SocketAddr], keys: &str) -> String {
    proxy_to_listed(&servers.iter().map(SocketAddr::to_string).collect::<Vec<_>>(), keys)
}

fn proxy_to_listed(servers: &[String], keys: &str) -> String {
    format!("[[routes]]\npath = \"/{{*rest}}\"\nupstream = \"app\"\n\n[upstreams.app]\nservers = {servers:?}\n{keys}\n")
}

/// An origin that answers everything with its name, uncacheably.
async fn origin_named(name: &'static str) -> Origin {
    Origin::start(move |_| MockResponse::ok(name)).await
}

const GET: &str = "GET / HTTP/1.1\r\nHost: levee.test\r\n\r\n";
