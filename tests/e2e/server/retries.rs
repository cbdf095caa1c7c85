use levee_tests::{Barrier, Gateway, GatewayBuilder, MockResponse, Origin, free_address};

use super::{origin_named, proxy_to};

async fn hanging_up() -> Origin {
    Origin::start(|_| MockResponse::raw("")).await
}

#[tokio::test]
async fn a_dead_origin_gives_502_and_is_used_the_moment_that_it_is_back() {
    let address = free_address();
    let gateway = Gateway::start(&proxy_to(&[address], "")).await;
    assert_eq!(gateway.get("/").await.status, 502);
    gateway.process.wait_for_log("refused").await;
    let _origin = Origin::start_at(address, |_| MockResponse::ok("back")).await;
    assert_eq!(gateway.get("/").await.text(), "back");
}

#[tokio::test]
async fn a_slow_origin_gives_504_and_the_request_is_not_sent_again() {
    let slow = |_: &_| MockResponse::ok("never").after(&Barrier::new());
    let (a, b) = (Origin::start(slow).await, Origin::start(slow).await);
    let gateway = Gateway::start(&proxy_to(&[a.address, b.address], "read_timeout = \"500ms\"")).await;
    assert_eq!(gateway.get("/").await.status, 504);
    levee_tests::eventually("the request has arrived", async || a.total() + b.total() > 0).await;
    assert_eq!(a.connections() + b.connections(), 1);
}

#[tokio::test]
async fn any_request_moves_on_from_a_server_that_refuses_the_connection() {
    let origin = origin_named("alive").await;
    for body in ["", "order"] {
        let gateway = Gateway::start(&proxy_to(&[free_address(), origin.address], "")).await;
        for _ in 0..2 {
            assert_eq!(gateway.post("/").body(body).await.text(), "alive");
            assert_eq!(origin.last().body, body);
        }
    }
    assert_eq!(origin.total(), 4);
}

#[tokio::test]
async fn after_a_hang_up_a_get_is_sent_to_another_server_but_a_post_is_not() {
    let (broken, sound) = (hanging_up().await, origin_named("sound").await);
    let gateway = Gateway::start(&proxy_to(&[broken.address], &format!("backup = [\"{}\"]", sound.address))).await;
    assert_eq!(gateway.get("/read").await.text(), "sound");
    for body in ["", "order"] {
        assert_eq!(gateway.post("/write").body(body).await.status, 502);
    }
    assert_eq!((broken.count("/read"), broken.count("/write"), sound.count("/write")), (1, 2, 0));
}

#[tokio::test]
async fn a_request_tries_only_as_many_servers_as_retries_allows() {
    let servers = [hanging_up().await, hanging_up().await, hanging_up().await];
    let gateway = Gateway::start(&proxy_to(&servers.each_ref().map(|server| server.address), "retries = 1")).await;
    assert_eq!(gateway.get("/").await.status, 502);
    assert_eq!(servers.iter().map(Origin::total).sum::<usize>(), 2);
}

#[tokio::test]
async fn a_kept_connection_that_the_origin_closes_under_a_get_is_replaced() {
    let origin =
        Origin::start(|request| if request.nth == 2 { MockResponse::raw("") } else { MockResponse::ok("page") }).await;
    let gateway =
        GatewayBuilder::config(&proxy_to(&[origin.address], "retries = 0")).args(&["--threads", "1"]).start().await;
    assert_eq!(gateway.get("/").await.text(), "page");
    assert_eq!(gateway.get("/").await.text(), "page");
    assert_eq!((origin.total(), origin.connections()), (3, 2));
}

#[tokio::test]
async fn a_post_is_not_sent_on_a_connection_that_the_origin_may_be_closing_as_idle() {
    let origin = origin_named("page").await;
    let gateway = GatewayBuilder::flags(&["--upstream", &origin.url(), "--threads", "1"]).start().await;
    gateway.get("/").await;
    tokio::time::sleep(std::time::Duration::from_millis(1500)).await;
    assert_eq!(gateway.post("/").await.status, 200);
    assert_eq!(origin.connections(), 2);
}

#[tokio::test]
async fn a_malformed_response_gives_502_and_is_not_quoted_in_the_log() {
    let origin =
        Origin::start(|_| MockResponse::raw("HTTP/1.1 200 OK\r\nSet-Cookie: session=s3cret\r\nbad\0line\r\n\r\n"))
            .await;
    let gateway = Gateway::in_front_of(&origin).await;
    assert_eq!(gateway.get("/").await.status, 502);
    gateway.process.wait_for_log("malformed").await;
    let logs = gateway.process.logs();
    assert!(!logs.contains("s3cret"), "{logs}");
}
