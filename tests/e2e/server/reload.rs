use levee_tests::{
    Barrier, Gateway, GatewayBuilder, MockResponse, Origin, ReceivedRequest, Signal, eventually, free_address, run,
};

use super::startup::assert_refused;
use super::traffic::Traffic;
use super::{origin_named, proxy_to};
use crate::edge::guards::{guarded, is_refused, origin_with};

const TARGETS: &[&str] = &["/cached", "/uncached"];

fn site(request: &ReceivedRequest) -> MockResponse {
    if request.path() == "/cached" { MockResponse::cacheable("cached") } else { MockResponse::ok("uncached") }
}

/// Reloads, and waits until the gateway says that it has.
pub async fn reload(gateway: &Gateway, toml: &str) {
    let reloads = || gateway.process.logs().matches("configuration reloaded").count();
    let before = reloads();
    gateway.reload(toml);
    eventually("the gateway reloads", async || reloads() > before).await;
}

#[tokio::test]
async fn twenty_reloads_and_the_loss_of_a_server_fail_no_get() {
    let (a, b) = (Origin::start(site).await, Origin::start(site).await);
    let version = |round: u32| {
        let route = format!("[[routes]]\npath = \"/version\"\nrespond = {{ status = 200, body = \"{round}\" }}");
        proxy_to(&[a.address, b.address], &format!("queue = {}\n{route}", 100 + round))
    };
    let gateway = Gateway::start(&version(0)).await;
    gateway.get("/cached").await;
    let traffic = Traffic::start(gateway.address, TARGETS);
    for round in 1..=20 {
        traffic.wait_for_more().await;
        if round == 10 {
            assert!(b.total() > 0);
            b.stop().await;
        }
        reload(&gateway, &version(round)).await;
        assert_eq!(gateway.get("/version").await.text(), round.to_string());
    }
    assert_eq!(traffic.failures().await, [""; 0]);
    assert_eq!(a.count("/cached") + b.count("/cached"), 1, "the cache is kept");
}

#[tokio::test]
async fn a_request_in_flight_outlives_its_upstream() {
    let barrier = Barrier::new();
    let held = barrier.clone();
    let (old, new) = (Origin::start(move |_| MockResponse::ok("old").after(&held)).await, origin_named("new").await);
    let gateway = Gateway::start(&proxy_to(&[old.address], "")).await;
    let slow = gateway.get("/slow").spawn();
    old.wait_for("/slow", 1).await;
    reload(&gateway, &proxy_to(&[new.address], "")).await;
    assert_eq!(gateway.get("/").await.text(), "new");
    barrier.open();
    assert_eq!(slow.await.text(), "old");
}

#[tokio::test]
async fn a_bad_file_is_reported_and_the_old_one_stays() {
    let (old, new) = (origin_named("old").await, origin_named("new").await);
    let gateway = Gateway::start(&proxy_to(&[old.address], "")).await;
    gateway.reload(&proxy_to(&[new.address], "retrys = 1"));
    gateway.process.wait_for_log("retrys").await;
    assert_eq!(gateway.get("/").await.text(), "old");
    reload(&gateway, &proxy_to(&[new.address], "")).await;
    assert_eq!(gateway.get("/").await.text(), "new");
}

#[tokio::test]
async fn a_key_that_takes_a_restart_is_named() {
    let gateway = Gateway::start(&proxy_to(&[free_address()], "")).await;
    reload(&gateway, &format!("threads = 7\n{}", proxy_to(&[free_address()], ""))).await;
    assert!(gateway.process.logs().contains("`threads` changed"));
}

#[tokio::test]
async fn guards_and_limits_come_with_a_reload() {
    let origin = Origin::start(|request| MockResponse::ok(if request.path() == "/ids" { "1\n" } else { "page" })).await;
    let gateway = Gateway::start(&proxy_to(&[origin.address], "")).await;
    assert_eq!(gateway.get("/shop/2").await.status, 200);
    let additions = format!(
        "[guards.shops]\nsource = \"{}/ids\"\nids = \"integer\"\n\
         [limits.once]\nrate = \"1/h\"\nburst = 1\n\
         [[routes]]\npath = \"/shop/{{id}}\"\nupstream = \"app\"\nguard = \"shops\"\n\
         [[routes]]\npath = \"/limited\"\nupstream = \"app\"\nlimits = [\"once\"]",
        origin.url()
    );
    reload(&gateway, &proxy_to(&[origin.address], &additions)).await;
    eventually("the guard refuses", async || gateway.get("/shop/2").await.source() == "bloom").await;
    assert_eq!([gateway.get("/limited").await.status, gateway.get("/limited").await.status], [200, 429]);
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn two_upgrades_in_a_row_refuse_no_connection() {
    let origin = Origin::start(site).await;
    let gateway = Gateway::start(&proxy_to(&[origin.address], "[process]\nupgrade_socket = \"upgrade.sock\"")).await;
    let traffic = Traffic::start(gateway.address, TARGETS);
    let successor = || levee_tests::Process::spawn("the new levee", gateway.builder.command().arg("--upgrade"));
    let replace = async |old: &levee_tests::Process| {
        traffic.wait_for_more().await;
        let new = successor();
        new.wait_for_log("send SIGQUIT").await;
        old.signal(Signal::SIGQUIT);
        assert!(old.exit().await.success());
        new
    };
    let second = replace(&gateway.process).await;
    let _third = replace(&second).await;
    assert_eq!(traffic.failures().await, [""; 0]);
    gateway.wait_until_ready().await;
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn an_upgrade_that_lacks_one_side_leaves_the_old_process_serving() {
    let origin = origin_named("page").await;
    let text = |socket: &str| proxy_to(&[origin.address], &format!("[process]\nupgrade_socket = \"{socket}\""));
    let gateway = Gateway::start(&text("upgrade.sock")).await;
    gateway.process.signal(Signal::SIGQUIT);
    for (socket, cause) in [("levee.toml", "not a socket"), ("missing/a.sock", "cannot create"), ("a.sock", "SIGQUIT")]
    {
        let builder = GatewayBuilder::config(&text(socket)).args(&["--upgrade"]);
        assert_refused(&run(builder.command()).await, &[cause]);
    }
    gateway.process.wait_for_log("upgrade failed").await;
    assert_eq!(gateway.get("/").await.text(), "page");
}

#[tokio::test]
async fn a_route_that_moves_to_another_upstream_does_not_serve_the_old_upstreams_entries() {
    let site = |name: &'static str| {
        Origin::start(move |request| match request.method.as_str() {
            "GET" => MockResponse::cacheable(name).header("Cache-Groups", "\"pages\""),
            _ => MockResponse::ok("").header("Cache-Group-Invalidation", "\"pages\""),
        })
    };
    let (blue, green) = (site("blue").await, site("green").await);
    let gateway = Gateway::start(&proxy_to(&[blue.address], "")).await;
    assert_eq!(gateway.get("/page").await.text(), "blue");
    reload(&gateway, &proxy_to(&[green.address], "").replace("app", "green")).await;
    gateway.post("/write").await;
    assert_eq!(gateway.get("/page").await.text(), "green");
}

#[tokio::test]
async fn an_unreadable_error_page_fails_the_check_and_the_whole_reload() {
    let origin = origin_with(|_| MockResponse::ok("1\n")).await;
    let config = |keys: &str| origin.upstream() + &guarded(&origin, keys);
    let gateway = Gateway::start(&config("")).await;
    // It is a small file, and not even root can read it.
    let page = "[[routes]]\npath = '/page'\nupstream = 'origin'\nerror_pages = { 502 = '/proc/self/mem' }";
    gateway.reload(&config(&format!("before_redis = true\n{page}")));
    gateway.process.wait_for_log("reload failed").await;

    assert!(is_refused(&gateway, 2).await);
    let check = gateway.builder.check().await;
    assert!(check.code == Some(1) && check.stderr.contains("error_pages"), "{check:?}");
}
