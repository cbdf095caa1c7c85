//! The access log of a running gateway.

use std::process::Stdio;

use futures::{StreamExt, stream};
use levee_tests::{Client, Gateway, GatewayBuilder, Origin, eventually};
use serde_json::Value;

use super::origin_handler;

fn config(origin: &Origin, format: &str) -> String {
    let route = "[[routes]]\npath = '/{*rest}'\nupstream = 'origin'";
    format!("threads = 1\n[log]\naccess = true\nformat = '{format}'\n{}\n{route}", origin.upstream())
}

#[tokio::test]
async fn each_request_is_one_json_line_with_the_id_that_the_origin_saw() {
    const TRACE: &str = "00-0123456789abcdef0123456789abcdef-0123456789abcdef-01";
    let origin = Origin::start(origin_handler).await;
    let gateway = Gateway::start(&config(&origin, "json")).await;
    for _ in 0..2 {
        let call = gateway.get("/a?token=hunter2").header("traceparent", TRACE).header("cookie", "id=hunter2");
        call.header("user-agent", r#"a "quoted" \ agent"#).await;
    }
    gateway.process.stop().await;

    let logs = gateway.process.logs();
    assert!(!logs.contains("hunter2"), "{logs}");
    let lines = logs.lines().map(|line| serde_json::from_str::<Value>(line).expect(line));
    let requests: Vec<_> = lines.filter(|line| line["message"] == "request").collect();
    assert_eq!(requests.iter().map(|line| &line["source"]).collect::<Vec<_>>(), ["origin", "memory"]);
    assert_eq!(requests[0]["request_id"].as_str(), origin.last().header("x-request-id"));
    assert_eq!(origin.last().header("traceparent"), Some(TRACE));
    for line in requests {
        assert_eq!((&line["uri"], &line["bytes"]), (&"/a?token=***".into(), &9.into()));
        assert_eq!(line["user_agent"], r#"a "quoted" \ agent"#);
    }
}

#[tokio::test]
async fn a_log_that_nobody_reads_drops_lines_and_fails_no_request() {
    let origin = Origin::start(origin_handler).await;
    let builder = GatewayBuilder::config(&config(&origin, "text"));
    let mut command = tokio::process::Command::from(builder.command());
    let _unread = command.stderr(Stdio::piped()).kill_on_drop(true).spawn().unwrap();
    let (client, admin) = (Client::new(builder.address), Client::new(builder.admin_address));
    eventually("it serves", async || client.get("/a").try_send().await.is_ok()).await;

    // 16 MB of lines: more than the pipe, the write under way and the buffer hold together.
    let calls = stream::iter(0..2_000).map(|_| client.get("/a").header("user-agent", "x".repeat(8_000)).into_future());
    calls.buffer_unordered(8).for_each(async |response| assert_eq!(response.source(), "memory")).await;
    let metrics = admin.get("/metrics").await;
    let dropped = metrics.text().lines().find_map(|line| line.strip_prefix("levee_access_log_dropped_lines_total "));
    assert!(dropped.unwrap().parse::<u64>().unwrap() > 0);
}
