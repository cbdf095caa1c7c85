//! Weights, and least connections.

use levee_tests::{Barrier, Gateway, GatewayBuilder, MockResponse, Origin, eventually};

use super::{origin_named, proxy_to, proxy_to_listed};

async fn servers_of_users(gateway: &Gateway, users: usize) -> String {
    let mut names = String::new();
    for user in 0..users {
        names += gateway.get("/").header("x-user", user.to_string()).await.text();
    }
    names
}

#[tokio::test]
async fn round_robin_follows_the_weights_and_mixes_the_turns() {
    let (a, b) = (origin_named("a").await, origin_named("b").await);
    let servers = [format!("{} weight=30", a.address), format!("{} weight=20", b.address)];

    let names = servers_of_users(&Gateway::start(&proxy_to_listed(&servers, "")).await, 50).await;

    assert!(names.matches('a').count() == 30 && !names.contains("aaaa") && !names.contains("bbb"), "{names}");
}

#[tokio::test]
async fn sticky_users_follow_the_weights_however_they_are_written() {
    let (a, b) = (origin_named("a").await, origin_named("b").await);
    let sticky = "sticky = { header = 'X-User' }";
    let weighted = proxy_to_listed(&[format!("{} weight=9", a.address), b.address.to_string()], sticky);
    let repeated = proxy_to(&[[a.address; 9].as_slice(), &[b.address]].concat(), sticky);

    let names = servers_of_users(&Gateway::start(&weighted).await, 400).await;

    assert!((10..=80).contains(&names.matches('b').count()), "{names}");
    assert_eq!(servers_of_users(&Gateway::start(&repeated).await, 60).await, names[..60]);
}

#[tokio::test]
async fn least_connections_avoids_a_busy_server_until_its_response_has_ended() {
    let barrier = Barrier::new();
    let start = |name: &'static str| {
        let barrier = barrier.clone();
        Origin::start(move |request| match request.path() {
            "/slow" => MockResponse::ok("").body_held(name, &barrier, "."),
            _ => MockResponse::ok(name),
        })
    };
    let (a, b) = (start("a").await, start("b").await);
    let gateway = Gateway::start(&proxy_to(&[a.address, b.address], "balance = 'least_connections'")).await;

    let slow = gateway.get("/slow").send_streaming().await.unwrap();

    let (busy, idle) = if a.total() == 1 { ("a", "b") } else { ("b", "a") };
    assert_eq!(servers_of_users(&gateway, 30).await, idle.repeat(30));
    barrier.open();
    slow.bytes().await.unwrap();
    eventually("it is used again", async || gateway.get("/").await.text() == busy).await;
}

#[tokio::test]
async fn a_weight_out_of_range_is_an_error() {
    for weight in ["0", "1001", "1.5"] {
        let config = proxy_to_listed(&[format!("127.0.0.1:1 weight={weight}")], "");
        let said = GatewayBuilder::config(&config).check().await.stderr;
        assert!(said.contains("levee.toml:6") && said.contains("from 1 to 1000"), "{said}");
    }
}
