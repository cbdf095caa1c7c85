//! One node without Redis.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;

use levee_tests::pebble::Pebble;
use levee_tests::{CertificateAuthority, GatewayBuilder, MockResponse, Origin, Signal, eventually, free_address};
use serde_json::{Value, json};

use super::{NAME, NINETY_DAYS, Node, config};

#[tokio::test]
async fn it_starts_without_a_certificate_and_orders_again_only_for_a_new_domain() {
    let plain = free_address();
    let pebble = Pebble::start(plain, NINETY_DAYS).await;
    let node = Node::start(&pebble, plain, "").await;
    let first = node.new_certificate(&pebble, &[]).await;
    let folder = fs::read_dir(node.gateway.builder.folder.path().join("acme")).unwrap().next().unwrap().unwrap().path();
    let mode = |name| folder.join(name).metadata().unwrap().permissions().mode() & 0o777;
    assert_eq!(["", "certificate.pem", "account.json"].map(mode), [0o700, 0o600, 0o600]);
    let unknown = |host| node.gateway.get("/.well-known/acme-challenge/a").header("host", host);
    assert_eq!([unknown(NAME).await.status, unknown("certbot.test").await.status], [404, 200]);

    let node = node.restart().await;
    assert_eq!((node.certificate(&pebble).await.as_ref(), pebble.orders()), (Some(&first), 1));
    node.gateway.reload(&config(&pebble.directory(), node.tls, "").replace("'Shop.test'", "'shop.test', 'new.test'"));

    let second = node.new_certificate(&pebble, &first).await;
    assert_eq!((pebble.certificate_at(node.tls, "new.test").await, pebble.orders()), (Some(second), 2));
    assert!(!node.gateway.process.logs().contains("PRIVATE"));
}

#[tokio::test]
async fn a_failed_order_keeps_the_old_certificate_and_a_reload_tries_again() {
    let plain = free_address();
    let pebble = Pebble::start(plain, NINETY_DAYS).await;
    let node = Node::start(&pebble, plain, "").await;
    let first = node.new_certificate(&pebble, &[]).await;
    // Pebble refuses a name with an underscore.
    let wrong = config(&pebble.directory(), node.tls, "").replace("www.", "w_w.");

    node.gateway.reload(&wrong);

    eventually("it warns", async || node.has_warning("the last order failed").await).await;
    assert_eq!(node.certificate(&pebble).await, Some(first));
    node.gateway.reload(&wrong);
    // Without the reload, the second pause would be of 60 s.
    eventually("it tries again", async || node.gateway.process.logs().matches("again in 15 s").count() == 2).await;
}

/// Pebble gives no such advice, so a mock serves its directory with that added.
#[tokio::test]
async fn it_is_renewed_early_once_the_authority_says_so() {
    let (plain, front) = (free_address(), free_address());
    let pebble = Pebble::start(plain, NINETY_DAYS).await;
    let mut directory: Value = serde_json::from_str(&pebble.get(&pebble.directory()).await).unwrap();
    let tls_front = pebble.own_authority.tls_proxy("127.0.0.1", front, false).await;
    directory["renewalInfo"] = format!("https://{tls_front}/advice").into();
    let is_revoking = Arc::new(AtomicBool::new(false));
    let revoking = is_revoking.clone();
    let mock = Origin::start_at(front, move |request| {
        let year = if revoking.load(SeqCst) { 2020 } else { 2200 };
        let window = json!({ "start": format!("{year}-01-01T00:00:00Z"), "end": format!("{year}-01-02T00:00:00Z") });
        MockResponse::ok(if request.path() == "/dir" {
            directory.to_string()
        } else {
            json!({ "suggestedWindow": window }).to_string()
        })
    })
    .await;
    let node = Node::start(&pebble, plain, "").await;
    let unadvised = node.new_certificate(&pebble, &[]).await;
    node.gateway.reload(&config(&format!("https://{tls_front}/dir"), node.tls, ""));
    let first = node.new_certificate(&pebble, &unadvised).await;
    eventually("it asks for advice", async || mock.last().path().starts_with("/advice/")).await;
    assert_eq!(node.certificate(&pebble).await.as_ref(), Some(&first));

    is_revoking.store(true, SeqCst);
    let node = node.restart().await;

    node.new_certificate(&pebble, &first).await;
    // The authority goes on saying "now", which must not cause further orders.
    tokio::time::sleep(std::time::Duration::from_secs(3)).await;
    assert_eq!(node.gateway.process.logs().matches("ordering a certificate").count(), 1);
}

#[tokio::test]
async fn a_reload_reads_the_trusted_authorities_again() {
    let plain = free_address();
    let pebble = Pebble::start(plain, NINETY_DAYS).await;
    let tls = free_address();
    let config = config(&pebble.directory(), tls, "");
    let mut builder = GatewayBuilder::config(&config).file("ca.pem", CertificateAuthority::new().pem());
    builder.address = plain;
    let node = Node { gateway: builder.start().await, tls };
    node.gateway.process.wait_for_log("the authority cannot be reached").await;

    fs::write(node.gateway.builder.folder.path().join("ca.pem"), pebble.own_authority.pem()).unwrap();
    node.gateway.reload(&config);

    node.new_certificate(&pebble, &[]).await;
}

#[tokio::test]
async fn a_file_serves_until_there_is_a_certificate_and_again_once_that_has_expired() {
    let (plain, tls, bought) = (free_address(), free_address(), CertificateAuthority::new());
    let pebble = Pebble::start(plain, 3).await;
    let config =
        config(&pebble.directory(), tls, "").replace("[tls]", "[tls]\ncertificates = [{ certificate = 'bought.pem' }]");
    let builder = GatewayBuilder::config(&config).file("ca.pem", pebble.own_authority.pem());
    let mut builder = builder.file("bought.pem", bought.issue(NAME).concat());
    builder.address = plain;
    let has_bought = async || {
        bought.client(NAME, tls).build().unwrap().get(format!("https://{NAME}:{}/", tls.port())).send().await.is_ok()
    };
    pebble.process.signal(Signal::SIGSTOP);
    let gateway = builder.start().await;
    assert!(has_bought().await);

    pebble.process.signal(Signal::SIGCONT);
    gateway.process.wait_for_log("a new certificate is in use").await;
    pebble.process.kill();

    eventually("it has expired", async || gateway.admin.get("/stats").await.text().contains("acme has expired")).await;
    eventually("the file is served again", has_bought).await;
}
