//! The shipped Prometheus and Grafana files, against the shipped stack and a real Prometheus.

use std::collections::BTreeSet;
use std::fs::{self, File};

use levee_tests::backend::{ADMIN_TOKEN, BackendBuilder};
use levee_tests::logged_database::{Dialect, LoggedDatabase};
use levee_tests::redis::TestRedis;
use levee_tests::sale::{Sale, log_in};
use levee_tests::{Client, Gateway, GatewayBuilder, Origin, Process, binary, command, eventually, free_address, run};
use serde_json::{Value, json};
use tempfile::{NamedTempFile, TempDir};

use super::origin_handler;

const CONFIG: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../config");

fn shipped(name: &str) -> String {
    fs::read_to_string(format!("{CONFIG}/{name}")).unwrap()
}

/// The names of Levee's metrics in a text.
fn metrics_in(text: &str) -> BTreeSet<&str> {
    let words = text.split(|letter: char| !letter.is_ascii_alphanumeric() && letter != '_');
    words.filter(|word| word.starts_with("levee_") && !word.ends_with('_')).collect()
}

async fn check_metrics(client: &Client) -> String {
    let (text, file) = (client.get("/metrics").await.text().to_owned(), NamedTempFile::new().unwrap());
    fs::write(&file, &text).unwrap();
    let output = command("promtool").args(["check", "metrics"]).stdin(File::open(&file).unwrap()).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    text
}

#[tokio::test]
async fn each_alert_fires_for_its_fault_and_not_before() {
    let mut promtool = command("promtool");
    promtool.current_dir(CONFIG).args(["test", "rules", "alerts.test.yml"]);
    let finished = run(promtool).await;
    assert_eq!(finished.code, Some(0), "{finished:?}");
}

#[tokio::test]
async fn requests_add_no_series_and_a_route_s_name_stays_a_label() {
    let origin = Origin::start(origin_handler).await;
    let route = r#"routes = [{ name = 'say "hi" \o/', path = '/{*rest}', upstream = 'origin' }]"#;
    let gateway = Gateway::start(&format!("{route}\n{}", origin.upstream())).await;
    let before = check_metrics(&gateway.admin).await;
    for nth in 0..50 {
        gateway
            .request(["GET", "POST", "ODD"][nth % 3], &format!("/{nth}"))
            .header("host", format!("{nth}.test"))
            .await;
    }
    let label = [r#"route="say \"hi\" \\o/""#];
    eventually("all are counted", async || gateway.metric("levee_requests_total", &label).await == 50.0).await;
    let series = |text: &str| text.lines().filter(|line| !line.starts_with("levee_not_stored")).count();
    assert_eq!(series(&check_metrics(&gateway.admin).await), series(&before));
}

#[tokio::test]
async fn prometheus_has_data_for_every_query_of_grafana_and_of_the_alerts() {
    let (redis, database) = (TestRedis::plain().await, LoggedDatabase::start(Dialect::Mariadb).await);
    let backend =
        BackendBuilder::new(&database.url(), &redis.toml()).config("follow_binlog = true").demo().start().await;
    let at_backend = |text: String| text.replace("127.0.0.1:8081", &backend.address.to_string());
    let followed = format!(
        "[disk]\npath = 'cache'\nsize = '9MiB'\n[databases.shop]\nurl = '{}'\ntables = [{{ name = 'tb_user', groups = ['a'] }}]",
        database.url()
    );
    let builder =
        GatewayBuilder::config(&(at_backend(shipped("levee.toml")) + &followed)).args(&["--redis", &redis.url()]);
    // The TLS listener gives it a certificate to report.
    let gateway = builder.token(ADMIN_TOKEN).http2().start().await;

    let (folder, address) = (TempDir::with_prefix("levee-prometheus-").unwrap(), free_address());
    let config = at_backend(shipped("prometheus.yml"))
        .replace("127.0.0.1:8090", &gateway.admin_address.to_string())
        .replace("../.dev/token", "token")
        .replace("15s", "1s");
    for (name, text) in [("prometheus.yml", &*config), ("alerts.yml", &shipped("alerts.yml")), ("token", ADMIN_TOKEN)] {
        fs::write(folder.path().join(name), text).unwrap();
    }
    let flags =
        ["--config.file=prometheus.yml", "--storage.tsdb.path=data", &format!("--web.listen-address={address}")];
    let process = Process::spawn("prometheus", command("prometheus").current_dir(&folder).args(flags));
    let prometheus = Client::new(address);
    let has_data = async |query: &str| {
        let mut url = reqwest::Url::parse("http://prometheus/api/v1/query").unwrap();
        url.query_pairs_mut().append_pair("query", query);
        let response = prometheus.get(&format!("{}?{}", url.path(), url.query().unwrap())).try_send().await.ok();
        let series =
            response.filter(|response| response.status == 200).map(|response| response.json()["data"]["result"].take());
        series.iter().flat_map(|series| series.as_array().unwrap()).any(|series| series["value"][1] != "NaN")
    };
    process.wait_until("scrapes both", async || has_data("sum(up) == 2").await).await;

    let mut traffic = command(binary("levee-bench"));
    traffic.args(["traffic", "--requests", "1500", "--gateway", &gateway.address.to_string(), "--token", ADMIN_TOKEN]);
    let sent = run(traffic).await;
    for part in ["1500 requests", "bloom", "memory", "origin"] {
        assert!(sent.stdout.contains(part), "no {part:?} in {sent:?}");
    }
    let sale = Sale::create(&backend.admin, "", &Sale::fields(1, 5)).await;
    sale.buy(&backend.client, &log_in(&redis.client(), 1..2).await[0]).await.data();
    let mut with_queue = Sale::fields(1, 5);
    with_queue["queue"] = true.into();
    Sale::create(&backend.admin, "", &with_queue).await;
    gateway.purge(json!({"all": true})).await;

    let grafana: Value = serde_json::from_str(&shipped("grafana.json")).unwrap();
    let targets = grafana["panels"].as_array().unwrap().iter().flat_map(|panel| panel["targets"].as_array()).flatten();
    let mut queries: Vec<_> = targets
        .map(|target| target["expr"].as_str().unwrap().replace("$instance", ".+").replace("$__rate_interval", "10m"))
        .collect();
    assert!(queries.len() > 25);
    queries.extend(metrics_in(&shipped("alerts.yml")).into_iter().map(str::to_owned));
    for query in queries {
        process.wait_until(&format!("has data for {query}"), async || has_data(&query).await).await;
    }

    let exposed = check_metrics(&gateway.admin).await + &check_metrics(&backend.client).await;
    let described = exposed.lines().filter_map(|line| line.strip_prefix("# TYPE ")?.split(' ').next());
    let manual = fs::read_to_string(format!("{CONFIG}/../docs/monitoring.md")).unwrap();
    assert_eq!(metrics_in(&manual), described.collect(), "the manual lists exactly the metrics that exist");
}
