use std::fs;
use std::net::SocketAddr;

use levee_tests::{
    Barrier, CertificateAuthority, GatewayBuilder, MockResponse, Origin, Response, Signal, eventually, free_address,
};
use reqwest::Version;
use tokio::net::TcpStream;

use super::reload::reload;
use super::startup::assert_refused;
use super::{origin_named, proxy_to, proxy_to_listed};

/// A gateway that serves TLS at `address` from these files, each a certificate with its key.
pub fn tls_config(origin: &Origin, address: SocketAddr, files: &[&str], keys: &str) -> String {
    let certificates: Vec<_> = files.iter().map(|file| format!("{{ certificate = \"{file}\" }}")).collect();
    let tls = format!("[tls]\nlisten = \"{address}\"\ncertificates = [{}]\n{keys}", certificates.join(", "));
    proxy_to(&[origin.address], &tls)
}

/// Whether a new connection for `name` is shown a certificate for it from this authority.
async fn has_certificate_from(authority: &CertificateAuthority, name: &str, address: SocketAddr) -> bool {
    let client = authority.client(name, address).build().unwrap();
    client
        .get(format!("https://{name}:{}/", address.port()))
        .send()
        .await
        .is_ok_and(|response| response.status() == 200)
}

#[tokio::test]
async fn the_certificate_is_chosen_by_name_then_wildcard_then_order() {
    let (origin, address) = (origin_named("page").await, free_address());
    let [first, wildcard, exact] =
        [CertificateAuthority::new(), CertificateAuthority::new(), CertificateAuthority::new()];
    let as_saved_on_windows = format!("\u{feff}{}", exact.issue("www.b.test").concat().replace('\n', "\r\n"));
    let _gateway =
        GatewayBuilder::config(&tls_config(&origin, address, &["first.pem", "wildcard.pem", "exact.pem"], ""))
            .file("first.pem", first.issue("127.0.0.1").concat())
            .file("wildcard.pem", wildcard.issue("*.b.test").concat())
            .file("exact.pem", as_saved_on_windows)
            .start()
            .await;
    assert!(has_certificate_from(&exact, "www.b.test", address).await);
    assert!(!has_certificate_from(&wildcard, "www.b.test", address).await);
    assert!(has_certificate_from(&wildcard, "shop.b.test", address).await);
    assert!(has_certificate_from(&first, "127.0.0.1", address).await, "a client that sends no name");
}

#[tokio::test]
async fn a_large_body_that_is_read_often_stays_encrypted() {
    let origin = Origin::start(|_| MockResponse::cacheable(vec![7; 50_000])).await;
    let (authority, address) = (CertificateAuthority::new(), free_address());
    let builder = GatewayBuilder::config(&tls_config(&origin, address, &["a.pem"], ""));
    let _gateway = builder.file("a.pem", authority.issue("a.test").concat()).start().await;
    let client = authority.client("a.test", address).http1_only().build().unwrap();
    for _ in 0..200 {
        let response = client.get(format!("https://a.test:{}/", address.port())).send().await.unwrap();
        assert!(response.bytes().await.unwrap() == vec![7; 50_000]);
    }
}

#[tokio::test]
async fn http2_and_http1_share_entries_that_plain_http_does_not() {
    let origin = Origin::start(|request| {
        MockResponse::cacheable(format!("{}{}", request.header("x-forwarded-proto").unwrap(), request.body_length))
    })
    .await;
    let (authority, address) = (CertificateAuthority::new(), free_address());
    let builder = GatewayBuilder::config(&tls_config(&origin, address, &["a.pem"], ""));
    let gateway = builder.file("a.pem", authority.issue("a.test").concat()).start().await;
    let host = format!("a.test:{}", address.port());
    let url = format!("https://{host}/page");
    let (http2, http1) = (authority.client("a.test", address), authority.client("a.test", address).http1_only());
    let (http2, http1) = (http2.build().unwrap(), http1.build().unwrap());

    for (client, version, source) in
        [(&http2, Version::HTTP_2, "origin"), (&http1, Version::HTTP_11, "memory"), (&http2, Version::HTTP_2, "memory")]
    {
        let response = client.get(&url).send().await.unwrap();
        assert_eq!(response.version(), version);
        let response = Response::read(response).await.unwrap();
        assert_eq!((response.text(), response.source()), ("https0", source));
    }
    assert_eq!(origin.last().header("host"), Some(host.as_str()));
    assert_eq!(gateway.get("/page").header("host", &host).await.text(), "http0");
    for client in [&http2, &http1] {
        let upload = client.post(&url).body(vec![7; 3_000_000]).send().await.unwrap();
        assert_eq!(upload.text().await.unwrap(), "https3000000");
    }
}

#[tokio::test]
async fn http2_can_be_turned_off() {
    let (origin, authority, address) = (origin_named("page").await, CertificateAuthority::new(), free_address());
    let builder = GatewayBuilder::config(&tls_config(&origin, address, &["a.pem"], "http2 = false"));
    let _gateway = builder.file("a.pem", authority.issue("a.test").concat()).start().await;
    let client = authority.client("a.test", address).build().unwrap();
    let response = client.get(format!("https://a.test:{}/", address.port())).send().await.unwrap();
    assert_eq!(response.version(), Version::HTTP_11);
}

#[tokio::test]
async fn a_drain_finishes_an_http2_stream_and_does_not_wait_for_idle_tls_clients() {
    let barrier = Barrier::new();
    let held = barrier.clone();
    let origin = Origin::start(move |request| {
        if request.path() == "/slow" { MockResponse::ok("late").after(&held) } else { MockResponse::ok("") }
    })
    .await;
    let (authority, address) = (CertificateAuthority::new(), free_address());
    let builder =
        GatewayBuilder::config(&tls_config(&origin, address, &["a.pem"], "[process]\ndrain_timeout = \"10m\""));
    let gateway = builder.file("a.pem", authority.issue("a.test").concat()).start().await;
    let [idle, busy] = [(); 2].map(|()| authority.client("a.test", address).build().unwrap());
    let url = format!("https://a.test:{}", address.port());
    idle.get(&url).send().await.unwrap();
    let _silent = TcpStream::connect(address).await.unwrap();
    let slow = tokio::spawn(busy.get(format!("{url}/slow")).send());
    origin.wait_for("/slow", 1).await;

    gateway.process.signal(Signal::SIGTERM);
    eventually("the port closes", async || TcpStream::connect(address).await.is_err()).await;
    barrier.open();
    assert_eq!(slow.await.unwrap().unwrap().text().await.unwrap(), "late");
    assert!(gateway.process.exit().await.success());
}

#[tokio::test]
async fn a_reload_takes_a_renewed_certificate_but_not_a_broken_one() {
    let (origin, address) = (origin_named("page").await, free_address());
    let (old, new) = (CertificateAuthority::new(), CertificateAuthority::new());
    let text = tls_config(&origin, address, &["a.pem"], "");
    let gateway = GatewayBuilder::config(&text).file("a.pem", old.issue("a.test").concat()).start().await;
    let file = gateway.builder.folder.path().join("a.pem");

    fs::write(&file, "half written").unwrap();
    gateway.reload(&text);
    gateway.process.wait_for_log("holds no PEM certificate").await;
    assert!(has_certificate_from(&old, "a.test", address).await);

    fs::write(&file, new.issue("a.test").concat()).unwrap();
    reload(&gateway, &text).await;
    assert!(has_certificate_from(&new, "a.test", address).await);
}

#[tokio::test]
async fn check_names_a_missing_file_and_a_key_that_does_not_fit() {
    let authority = CertificateAuthority::new();
    let ([certificate, key], [_, other_key]) = (authority.issue("a.test"), authority.issue("a.test"));
    let check = async |files: &str| {
        let tls = format!("[tls]\nlisten = [\"{}\"]\ncertificates = [{{ {files} }}]", free_address());
        let builder = GatewayBuilder::config(&proxy_to(&[free_address()], &tls));
        builder.file("a.crt", &certificate).file("a.key", &key).file("other.key", &other_key).check().await
    };
    assert_eq!(check("certificate = 'a.crt', key = 'a.key'").await.code, Some(0));
    assert_refused(&check("certificate = 'b.crt'").await, &["tls.certificates", "cannot read", "b.crt"]);
    assert_refused(&check("certificate = 'a.crt'").await, &["a.crt", "private key"]);
    assert_refused(&check("certificate = 'a.crt', key = 'other.key'").await, &["other.key", "does not belong"]);
}

#[tokio::test]
async fn an_upstream_is_used_only_if_its_certificate_is_trusted_and_for_its_name() {
    let (origin, authority) = (origin_named("page").await, CertificateAuthority::new());
    let servers = [format!("https://{}", authority.tls_proxy("app.test", origin.address, false).await)];
    for (tls, status, logged) in [
        ("ca = 'other.pem', server_name = 'app.test'", 502, "UnknownIssuer"),
        ("ca = 'ca.pem', server_name = 'shop.test'", 502, "not valid for name"),
        ("ca = 'ca.pem'", 502, "not valid for name"),
        ("ca = 'ca.pem', server_name = 'app.test'", 200, "listening"),
    ] {
        let builder = GatewayBuilder::config(&proxy_to_listed(&servers, &format!("tls = {{ {tls} }}")));
        let gateway =
            builder.file("ca.pem", authority.pem()).file("other.pem", CertificateAuthority::new().pem()).start().await;
        assert_eq!(gateway.get("/").await.status, status, "{tls}");
        gateway.process.wait_for_log(logged).await;
    }
    assert_eq!(origin.total(), 1);
}

#[tokio::test]
async fn an_https_upstream_given_by_flag_is_verified_by_the_systems_authorities() {
    let (origin, authority) = (origin_named("page").await, CertificateAuthority::new());
    let url = format!("https://localhost:{}", authority.tls_proxy("localhost", origin.address, false).await.port());
    for (system, status) in [(CertificateAuthority::new().pem(), 502), (authority.pem(), 200)] {
        let builder = GatewayBuilder::flags(&["--upstream", &url]).file("system.pem", system);
        let file = builder.folder.path().join("system.pem");
        let gateway = builder.env("SSL_CERT_FILE", file.to_str().unwrap()).start().await;
        assert_eq!(gateway.get("/").await.status, status);
    }
}

#[tokio::test]
async fn a_client_certificate_is_shown_to_the_upstream_and_read_again_on_reload() {
    let (origin, authority) = (origin_named("page").await, CertificateAuthority::new());
    let servers = [format!("https://{}", authority.tls_proxy("127.0.0.1", origin.address, true).await)];
    let text = proxy_to_listed(&servers, "tls = { ca = 'ca.pem', certificate = 'own.pem' }");
    let builder = GatewayBuilder::config(&text).file("ca.pem", authority.pem());
    let gateway = builder.file("own.pem", CertificateAuthority::new().issue("levee.test").concat()).start().await;
    assert_eq!(gateway.get("/").await.status, 502);

    fs::write(gateway.builder.folder.path().join("own.pem"), authority.issue("levee.test").concat()).unwrap();
    reload(&gateway, &text).await;
    assert_eq!(gateway.get("/").await.text(), "page");
}
