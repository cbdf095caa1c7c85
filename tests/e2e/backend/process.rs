//! The backend as a program: starting, reporting, failing and stopping.

use std::fs;
use std::net::TcpListener;

use levee_tests::backend::BackendBuilder;
use levee_tests::database::{Database, Engine};
use levee_tests::redis::TestRedis;
use levee_tests::{Barrier, MockResponse, Origin, Signal, binary, command, eventually, free_address, run};
use serde_json::Value;

use super::Site;

on_both_databases!(demo_data_is_added_once_however_many_backends_start);

async fn demo_data_is_added_once_however_many_backends_start(engine: Engine) {
    let site = Site::start(engine).await;
    let (first, second) = tokio::join!(site.backend().demo().start(), site.backend().demo().start());
    assert_eq!(second.get("/shop/1").await.data()["typeId"], 1);
    let _first = first.restart().await;
    assert_eq!(site.database.numbers("SELECT id FROM tb_shop ORDER BY id").await, Vec::from_iter(1..=24));
}

#[tokio::test]
async fn a_mistake_at_start_gets_one_message_that_names_it() {
    let site = Site { database: Database::start(Engine::Sqlite).await, redis: TestRedis::plain().await };
    let locked = TestRedis::with(&["--requirepass", "right"]).await;
    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    let mut on_a_taken_port = site.backend();
    on_a_taken_port.address = taken.local_addr().unwrap();
    let on = |database: &str| BackendBuilder::new(database, &site.redis.toml());
    let nowhere = free_address();

    let cases = [
        (site.backend().config("\nlisen = 1"), "lisen".to_owned()),
        (site.backend().config("time_zone = 'Mars/Olympus'"), "time_zone".to_owned()),
        (site.backend().config("[login]\nsms_webhook = 'hush'"), "login.sms_webhook".to_owned()),
        (on_a_taken_port, format!("cannot listen on {}", taken.local_addr().unwrap())),
        (on(&format!("mysql://root:hush@{nowhere}/shop")), format!("cannot connect to the database {nowhere}/shop")),
        (on("sqlite://no/such/folder/levee.db"), "no/such/folder/levee.db".to_owned()),
        (on("postgres://root:hush@localhost/shop"), "mysql://".to_owned()),
        (site.backend().args(&["--redis", &format!("redis://:hush@{}", locked.address())]), "password".to_owned()),
    ];
    for (builder, cause) in cases {
        let ended = run(builder.command()).await;
        assert_eq!(ended.code, Some(1), "{ended:?}");
        let (_log, message) = ended.stderr.split_once("levee-backend: ").unwrap();
        assert!(message.contains(&cause), "{cause}: {ended:?}");
        assert!(!ended.stderr.contains("hush"), "{ended:?}");
    }
}

#[tokio::test]
async fn it_describes_itself_and_accepts_its_shipped_files() {
    let says = async |arguments: &[&str]| {
        let mut backend = command(binary("levee-backend"));
        backend.args(arguments);
        let ended = run(backend).await;
        assert_eq!(ended.code, Some(0), "{ended:?}");
        ended.stdout
    };
    assert!(says(&["--help"]).await.contains("levee-backend --demo-data"));
    assert_eq!(says(&["--version"]).await.trim(), concat!("levee-backend ", env!("CARGO_PKG_VERSION")));
    assert!(says(&["completions", "bash"]).await.contains("--database"));

    for name in ["backend.toml", "hmdp-backend.toml"] {
        let shipped = fs::read_to_string(format!("{}/../config/{name}", env!("CARGO_MANIFEST_DIR"))).unwrap();
        let saved = tempfile::NamedTempFile::new().unwrap();
        fs::write(&saved, format!("\u{feff}{}", shipped.replace('\n', " \r\n"))).unwrap();
        assert!(says(&["check", "--config", saved.path().to_str().unwrap()]).await.contains("is valid"));
    }
}

#[tokio::test]
async fn a_request_is_logged_under_its_id_and_counted_by_its_route() {
    let site = Site::start(Engine::Sqlite).await;
    let backend = site.backend().config("log = { access = true, format = 'json' }").start().await;
    backend.get("/shop/7").header("x-request-id", r#"id "with" quotes"#).await;
    backend.get("/no/such/route").await;

    backend.process.wait_for_log(r#""route":"other""#).await;
    let lines: Vec<Value> = backend.process.logs().lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    let line = lines.iter().find(|line| line["span"]["request_id"] == r#"id "with" quotes"#).unwrap();
    assert_eq!((line["span"]["route"].as_str(), line["status"].as_u64()), (Some("/shop/{id}"), Some(200)));

    let metrics = backend.get("/metrics").await;
    for series in [
        r#"levee_backend_requests_total{route="/shop/{id}",status="200"} 1"#,
        r#"levee_backend_requests_total{route="other",status="404"} 1"#,
        r#"levee_backend_cache_misses_total{cache="shops"} 1"#,
    ] {
        assert!(metrics.text().lines().any(|line| line == series), "{series} in {}", metrics.text());
    }
}

#[tokio::test]
async fn sigterm_lets_a_request_under_way_finish() {
    let barrier = Barrier::new();
    let held = barrier.clone();
    let webhook = Origin::start(move |_| MockResponse::ok("").after(&held)).await;
    let site = Site::start(Engine::Sqlite).await;
    let backend = site.backend().config(&format!("login.sms_webhook = '{}/sms'", webhook.url())).start().await;
    let under_way = backend.post("/user/code?phone=13800000001").spawn();
    webhook.wait_for("/sms", 1).await;

    backend.process.signal(Signal::SIGTERM);
    backend.process.wait_for_log("stopping").await;
    barrier.open();
    under_way.await.data();
    assert!(backend.process.exit().await.success());
    assert!(!backend.process.logs().contains("did not end"));
}

#[tokio::test]
async fn while_the_database_is_away_reads_answer_503_and_then_recover() {
    let site = Site::start(Engine::MariaDb).await;
    let backend = site.backend().start().await;
    backend.create_shop("Tea").await;
    assert_eq!(backend.get("/readyz").await.status, 200);

    site.database.stop().await;
    let (shop, ready) = tokio::join!(backend.get("/shop/1").spawn(), backend.get("/readyz").spawn());
    assert_eq!((shop.status, shop.header("cache-control"), ready.status), (503, Some("no-store"), 503));
    assert_eq!(backend.get("/healthz").await.status, 200);

    site.database.restart().await;
    eventually("the shop is read again", async || backend.get("/shop/1").await.status == 200).await;
}

#[tokio::test]
async fn tz_may_be_empty_or_name_a_file() {
    let site = Site::start(Engine::Sqlite).await;
    site.backend().env("TZ", ":/etc/localtime").start().await.create_shop("Tea").await;
    site.database.execute("UPDATE tb_shop SET create_time = '2024-05-01 00:00:00'").await;
    for (zone, hour) in [
        ("", "00"),
        (":Asia/Shanghai", "08"),
        ("CST-8", "08"),
        ("UTC0", "00"),
        ("/usr/share/zoneinfo/Europe/Berlin", "02"),
    ] {
        let backend = site.backend().env("TZ", zone).start().await;
        assert_eq!(backend.get("/shop/1").await.data()["createTime"], format!("2024-05-01T{hour}:00:00"));
    }
}
