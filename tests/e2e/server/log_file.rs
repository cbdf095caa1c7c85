//! The access log in a file, in the combined format, and with the upstream server.

use std::fs;

use levee_tests::{Gateway, GatewayBuilder, MockResponse, Origin, Signal, command, eventually, free_address, run};
use serde_json::Value;

use super::proxy_to;
use crate::site::{Way, route};

fn read(gateway: &Gateway, name: &str) -> String {
    fs::read_to_string(gateway.builder.folder.path().join(name)).unwrap_or_default()
}

#[tokio::test]
async fn goaccess_parses_every_line_of_the_combined_format() {
    let config = format!("log = {{ format = 'combined', file = 'access.log' }}\n{}", route("/{*rest}", ""));
    let (origin, gateway) = Way::Http2.config(&config, |_| MockResponse::cacheable("page")).await;
    for _ in 0..2 {
        gateway
            .get("/a?token=hunter2")
            .header("user-agent", r#"a "quoted" \ agent"#)
            .header("referer", "https://a.test/")
            .await;
    }
    let long = format!(
        "GET /{0} HTTP/1.1\r\nHost: a\r\nReferer: {0}\r\nUser-Agent: {1}\r\n\r\n",
        "a".repeat(5000),
        "é".repeat(900)
    );
    let unusual = [
        "GET /caf\u{e9}\" HTTP/1.0\r\nHost: a\r\n\r\n",
        "ODD / HTTP/1.1\r\nHost: a\r\nUser-Agent: \r\n\r\n",
        "\0\r\n\r\n",
        &long,
    ];
    for request in unusual {
        levee_tests::RawConnection::connect(gateway.address).await.round_trip(request).await;
    }
    gateway.process.stop().await;

    let log = read(&gateway, "access.log");
    let expected =
        r#"] "GET /a?token=*** HTTP/2.0" 200 4 "https://a.test/" "a \x22quoted\x22 \x5C agent" host="levee.test" "#;
    let lines: Vec<_> =
        log.lines().filter(|line| line.starts_with("127.0.0.1 - - [") && line.contains(expected)).collect();
    assert!(lines[0].contains(&format!(r#"upstream="{}" upstream_ms="#, origin.address)), "{log}");
    assert!(lines[1].ends_with(r#"upstream="-" upstream_ms=-"#) && log.contains("HTTP/1.0\""), "{log}");
    let mut goaccess = command("goaccess");
    goaccess.current_dir(&gateway.builder.folder).args([
        "access.log",
        "--no-global-config",
        "--log-format=COMBINED",
        "-o",
        "json",
    ]);
    let report = run(goaccess).await;
    let general = &serde_json::from_str::<Value>(&report.stdout).unwrap_or_else(|_| panic!("{report:?}"))["general"];
    assert_eq!((&general["valid_requests"], &general["failed_requests"]), (&6.into(), &0.into()), "{log}");
    assert!(!gateway.process.logs().contains("/a?token"));
}

#[tokio::test]
async fn a_signal_reopens_the_file_and_no_line_is_lost() {
    let origin = Origin::start(|_| MockResponse::ok("page")).await;
    let gateway = Gateway::start(&format!("log.file = 'access.log'\n{}", proxy_to(&[origin.address], ""))).await;
    let path = |name: &str| gateway.builder.folder.path().join(name);
    fs::write(gateway.builder.config_path(), "an error").unwrap();

    for (signal, moved) in [(Signal::SIGUSR1, "access.1"), (Signal::SIGHUP, "access.2")] {
        gateway.get("/before").await;
        fs::rename(path("access.log"), path(moved)).unwrap();
        gateway.process.signal(signal);
        eventually("the file is there again", async || path("access.log").exists()).await;
    }
    gateway.process.wait_for_log("reload failed").await;
    gateway.get("/after").await;
    gateway.process.stop().await;

    let all = ["access.1", "access.2", "access.log"].map(|name| read(&gateway, name));
    assert!(all.concat().lines().count() == 3 && all[2].contains("/after"), "{all:?}");
}

#[tokio::test]
async fn a_line_names_the_server_that_answered_and_its_time() {
    let origin = Origin::start(|_| MockResponse::ok("page").delayed(std::time::Duration::from_millis(50))).await;
    let config =
        format!("log = {{ format = 'json', file = 'a.log' }}\n{}", proxy_to(&[free_address(), origin.address], ""));
    let gateway = Gateway::start(&config).await;
    gateway.get("/").await;
    gateway.process.stop().await;

    let line: Value = serde_json::from_str(&read(&gateway, "a.log")).unwrap();
    assert_eq!(line["upstream"], origin.address.to_string());
    assert!((50.0..=line["duration_ms"].as_f64().unwrap()).contains(&line["upstream_ms"].as_f64().unwrap()), "{line}");
}

#[tokio::test]
async fn a_file_that_cannot_be_written_is_an_error_or_is_counted() {
    let config = |file| format!("log.file = '{file}'\n{}", proxy_to(&[free_address()], ""));
    assert!(GatewayBuilder::config(&config("none/a.log")).check().await.stderr.contains("levee.toml:1: log.file"));

    let gateway = Gateway::start(&config("/dev/full")).await;
    gateway.get("/").await;
    eventually("it is counted", async || gateway.metric("levee_access_log_dropped_lines_total", &[]).await == 1.0)
        .await;
}
