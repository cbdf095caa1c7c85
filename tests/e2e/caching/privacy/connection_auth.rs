//! NTLM and Negotiate log in a connection to the origin, so that connection must never serve another client.

use std::collections::HashMap;

use levee_tests::{MockResponse, Origin, ReceivedRequest};
use parking_lot::Mutex;

use crate::site::{Handler, every_way, head, route};

/// Like IIS: `SCHEME hello` gets a challenge, and `SCHEME NAME` on that same connection logs the connection in.
/// Kerberos needs no challenge, which `SCHEME ticket-NAME` imitates.
fn windows_server() -> impl Handler {
    let connections = Mutex::new(HashMap::<usize, Option<String>>::new());
    move |request: &ReceivedRequest| {
        let mut connections = connections.lock();
        let token = request.header("authorization").and_then(|value| value.split_once(' ')).map(|(_, token)| token);
        match token {
            Some("hello") => drop(connections.insert(request.connection, None)),
            Some(name) if name.starts_with("ticket-") || connections.contains_key(&request.connection) => {
                connections.insert(request.connection, Some(name.trim_start_matches("ticket-").to_owned()));
            }
            _ => {}
        }
        match connections.get(&request.connection) {
            Some(Some(user)) => MockResponse::ok(format!("{user}'s page")),
            _ => MockResponse::status(401).header("WWW-Authenticate", "NTLM").body("log in"),
        }
    }
}

#[tokio::test]
async fn a_connection_that_a_user_logged_in_serves_nobody_else() {
    every_way(async |way| {
        let (_origin, gateway) = way.plain(windows_server()).await;

        for scheme in ["NTLM", "Negotiate", "negotiate", "Kerberos"] {
            for (method, body) in [("GET", ""), ("POST", "form")] {
                let login = gateway.request(method, "/").header("authorization", format!("{scheme} ticket-alice"));
                assert_eq!(login.body(body).await.text(), "alice's page");
                // On the same client connection, as when a load balancer in front carries many users over one.
                assert_eq!(gateway.get("/").await.text(), "log in", "after {method} with {scheme}");
            }
        }
    })
    .await;
}

#[tokio::test]
async fn handshakes_that_overlap_each_keep_their_own_connection_and_server() {
    every_way(async |way| {
        let servers = [Origin::start(windows_server()).await, Origin::start(windows_server()).await];
        let upstream = format!("[upstreams.pair]\nservers = ['{}', '{}']\n", servers[0].address, servers[1].address);
        let config = route("/{*rest}", "").replace("'origin'", "'pair'") + &upstream;
        let gateway = way.builder(&config, &servers[0]).args(&["--threads", "1"]).start().await;
        let step = |token: &str| head("GET", "/", &format!("Authorization: NTLM {token}\r\n"));

        let mut users = Vec::new();
        for name in ["alice", "bob", "carol"] {
            let mut client = gateway.connect().await;
            assert_eq!(client.round_trip(step("hello")).await.status, 401);
            users.push((name, client));
        }
        for _ in 0..servers.len() {
            assert_eq!(gateway.connect().await.round_trip(step("mallory")).await.status, 401, "she had no challenge");
        }
        for (name, client) in &mut users {
            assert_eq!(client.round_trip(step(name)).await.text(), format!("{name}'s page"));
        }
    })
    .await;
}
