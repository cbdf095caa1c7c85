use std::collections::HashSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use levee_tests::{Barrier, Gateway, GatewayBuilder, MockResponse, Origin, eventually};
use tokio::net::{TcpStream, UnixListener};

use super::{GET, origin_named, proxy_to, proxy_to_listed};

/// Sends requests one after the other, and returns the sorted names of the servers that responded.
async fn responding_servers(gateway: &Gateway, requests: usize) -> String {
    let mut names = Vec::new();
    for _ in 0..requests {
        names.push(gateway.get("/").await.text().to_owned());
    }
    names.sort();
    names.concat()
}

#[tokio::test]
async fn servers_take_turns_and_one_listed_twice_gets_two() {
    let (a, b) = (origin_named("a").await, origin_named("b").await);
    let gateway = Gateway::start(&proxy_to(&[a.address, b.address, b.address], "")).await;
    assert_eq!(responding_servers(&gateway, 6).await, "aabbbb");
}

#[tokio::test]
async fn a_sticky_client_keeps_its_server_on_every_node_and_moves_only_when_that_dies() {
    for (sticky, header, prefix) in
        [("{ cookie = \"user\" }", "cookie", "theme=dark; user="), ("{ header = \"X-User\" }", "x-user", "")]
    {
        let (a, b, c) = (origin_named("a").await, origin_named("b").await, origin_named("c").await);
        let keys = format!("sticky = {sticky}");
        let one = Gateway::start(&proxy_to(&[a.address, b.address, c.address], &keys)).await;
        let other = Gateway::start(&proxy_to(&[c.address, a.address, b.address], &keys)).await;
        let servers_of_users = async |gateway: &Gateway| {
            let mut names = Vec::new();
            for user in 0..60 {
                names.push(gateway.get("/").header(header, format!("{prefix}{user}")).await.text().to_owned());
            }
            names
        };
        let before = servers_of_users(&one).await;
        assert_eq!(before.iter().collect::<HashSet<_>>().len(), 3);
        assert_eq!(servers_of_users(&other).await, before);

        c.stop().await;
        for (before, after) in before.iter().zip(servers_of_users(&one).await) {
            assert!(if before == "c" { after == "a" || after == "b" } else { after == *before }, "{before} to {after}");
        }
    }
}

#[tokio::test]
async fn a_backup_serves_only_until_the_server_is_back() {
    let (main, spare) = (origin_named("m").await, origin_named("s").await);
    let gateway = Gateway::start(&proxy_to(&[main.address], &format!("backup = [\"{}\"]", spare.address))).await;
    assert_eq!(responding_servers(&gateway, 3).await, "mmm");
    main.stop().await;
    assert_eq!(responding_servers(&gateway, 3).await, "sss");
    let _main = Origin::start_at(main.address, |_| MockResponse::ok("m")).await;
    eventually("the server is used again", async || responding_servers(&gateway, 3).await == "mmm").await;
}

#[tokio::test]
async fn a_server_that_fails_its_health_check_is_left_out_until_it_passes() {
    let is_ill = Arc::new(AtomicBool::new(false));
    let ill = is_ill.clone();
    let a = Origin::start(move |request| match request.path() {
        "/healthz" if ill.load(Relaxed) => MockResponse::status(503),
        _ => MockResponse::ok("a"),
    })
    .await;
    let b = origin_named("b").await;
    let keys = "health_check = { path = \"/healthz\", interval = \"50ms\", timeout = \"30s\" }";
    let gateway = Gateway::start(&proxy_to(&[a.address, b.address], keys)).await;
    assert_eq!(responding_servers(&gateway, 4).await, "aabb");

    is_ill.store(true, Relaxed);
    gateway.process.wait_for_log("health check: status 503").await;
    assert_eq!(responding_servers(&gateway, 4).await, "bbbb");
    is_ill.store(false, Relaxed);
    gateway.process.wait_for_log("server is up again").await;
    assert_eq!(responding_servers(&gateway, 4).await, "aabb");
}

#[tokio::test]
async fn a_server_is_reached_by_name() {
    let origin = origin_named("page").await;
    let gateway = Gateway::start(&proxy_to_listed(&[format!("localhost:{}", origin.address.port())], "")).await;
    assert_eq!(responding_servers(&gateway, 2).await, "pagepage");
}

#[tokio::test]
async fn a_server_is_reached_by_a_unix_socket_beside_the_file() {
    let origin = origin_named("page").await;
    let builder = GatewayBuilder::config(&proxy_to_listed(&["unix:app.sock".into()], ""));
    let (socket, address) = (UnixListener::bind(builder.folder.path().join("app.sock")).unwrap(), origin.address);
    tokio::spawn(async move {
        let (mut near, mut far) = (socket.accept().await?.0, TcpStream::connect(address).await?);
        tokio::io::copy_bidirectional(&mut near, &mut far).await
    });
    assert_eq!(builder.start().await.get("/").await.text(), "page");
}

#[tokio::test]
async fn connections_to_a_server_are_reused_until_they_have_been_idle_too_long() {
    let origin = origin_named("page").await;
    let gateway = Gateway::start(&proxy_to(&[origin.address], "")).await;
    let mut client = gateway.raw().await;
    for _ in 0..20 {
        client.round_trip(GET).await;
    }
    assert!(origin.connections() <= 2, "{} connections", origin.connections());

    let server = tokio::net::TcpListener::bind(levee_tests::free_address()).await.unwrap();
    let gateway = Gateway::start(&proxy_to(&[server.local_addr().unwrap()], "idle_timeout = \"100ms\"")).await;
    let response = gateway.get("/").spawn();
    let mut connection =
        levee_tests::RawConnection { stream: tokio::io::BufReader::new(server.accept().await.unwrap().0) };
    connection.stream.get_ref().readable().await.unwrap();
    connection.send("HTTP/1.1 204 No Content\r\n\r\n").await;
    assert_eq!(response.await.status, 204);
    assert!(connection.read_until_closed().await.starts_with(b"GET / "));
}

#[tokio::test]
async fn past_the_cap_a_request_waits_in_the_queue_and_past_the_queue_it_is_refused() {
    let barrier = Barrier::new();
    let held = barrier.clone();
    let origin = Origin::start(move |_| MockResponse::ok("page").after(&held)).await;
    let keys = "max_in_flight = 2\nqueue = 1\nqueue_timeout = \"10m\"";
    let gateway = Gateway::start(&proxy_to(&[origin.address], keys)).await;
    let flying = [gateway.get("/1").spawn(), gateway.get("/2").spawn()];
    eventually("both are at the origin", async || origin.total() == 2).await;

    let late = ["/3", "/4"].map(|target| Box::pin(gateway.get(target).spawn()));
    let (refused, _, queued) = futures::future::select_all(late).await;
    assert_eq!((refused.status, refused.header("retry-after").is_some(), origin.total()), (503, true, 2));

    barrier.open();
    for response in futures::future::join_all(flying).await.into_iter().chain(futures::future::join_all(queued).await) {
        assert_eq!(response.text(), "page");
    }
}

#[tokio::test]
async fn a_request_is_refused_when_it_has_queued_too_long() {
    let origin = Origin::start(|_| MockResponse::ok("never").after(&Barrier::new())).await;
    let gateway = Gateway::start(&proxy_to(&[origin.address], "max_in_flight = 1\nqueue_timeout = \"100ms\"")).await;
    let mut first = gateway.raw().await;
    first.send(GET).await;
    origin.wait_for("/", 1).await;
    assert_eq!(gateway.get("/second").await.status, 503);
    assert_eq!(origin.total(), 1);
}

#[tokio::test]
async fn a_server_that_accepts_and_never_answers_is_left_out_until_it_answers() {
    let barrier = Barrier::new();
    let held = barrier.clone();
    let (hung, well) = (Origin::start(move |_| MockResponse::ok("a").after(&held)).await, origin_named("b").await);
    let gateway = Gateway::start(&proxy_to(&[hung.address, well.address], "read_timeout = '2s'")).await;
    futures::future::join_all((0..6).map(|page| gateway.get(&format!("/{page}")).spawn())).await;
    // That the server accepts connections must not bring it back.
    tokio::time::sleep(std::time::Duration::from_millis(1500)).await;
    assert_eq!(responding_servers(&gateway, 4).await, "bbbb");

    barrier.open();
    eventually("the server is used again", async || responding_servers(&gateway, 4).await == "aabb").await;
}

#[tokio::test]
async fn running_out_of_file_descriptors_marks_no_server_down() {
    for keys in ["", "health_check = { interval = '50ms', timeout = '30s' }"] {
        let origin = origin_named("page").await;
        let builder = GatewayBuilder::config(&proxy_to(&[origin.address], keys)).args(&["--threads", "1"]);
        let gateway = builder.prelude("ulimit -n 64").start().await;
        let mut clients = Vec::new();
        for _ in 0..100 {
            clients.push(gateway.raw().await);
        }
        // A health check can free a descriptor just then, so ask on new connections to the origin until one fails.
        let handshake = "GET / HTTP/1.1\r\nHost: levee.test\r\nAuthorization: NTLM abc\r\n\r\n";
        gateway.process.wait_for_log("cannot accept a connection").await;
        let mut accepted = clients.iter_mut();
        while accepted.next().unwrap().round_trip(handshake).await.status != 502 {}
        tokio::time::sleep(std::time::Duration::from_millis(500)).await;

        drop(clients);
        gateway.process.wait_for_log("this node cannot open a connection").await;
        eventually("it serves again", async || gateway.get("/").await.status == 200).await;
        assert!(!gateway.process.logs().contains("server is down"), "{keys}");
    }
}
