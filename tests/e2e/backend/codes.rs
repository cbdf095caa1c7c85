//! Sending and guessing login codes.

use futures::future::join_all;
use levee_tests::backend::Backend;
use levee_tests::database::Engine;
use levee_tests::{MockResponse, Origin, RequestBuilder};
use serde_json::{Value, json};

use super::Site;

const PHONE: &str = "13800000001";

fn send(backend: &Backend, phone: &str) -> RequestBuilder {
    backend.post(&format!("/user/code?phone={phone}"))
}

fn guess(backend: &Backend, phone: &str, code: &str) -> RequestBuilder {
    backend.post("/user/login").json(&json!({ "phone": phone, "code": code }))
}

async fn start(config: &str) -> (Site, Backend) {
    let site = Site::start(Engine::Sqlite).await;
    let backend = site.backend().config(config).config("login.log_codes = true").start().await;
    (site, backend)
}

/// Deletes the keys that allow one code a minute, so that the test need not wait.
async fn end_the_pause(site: &Site) {
    for key in site.redis.keys("*login:pause:*").await {
        assert!((1..=60).contains(&site.redis.run::<i64>(&["TTL", &key]).await));
        site.redis.run::<()>(&["DEL", &key]).await;
    }
}

#[tokio::test]
async fn a_code_works_once_and_only_for_its_phone() {
    let (site, backend) = start("").await;
    send(&backend, PHONE).await.data();
    let code = backend.logged_code(PHONE).await;
    assert!((60..=120).contains(&site.redis.run::<i64>(&["TTL", &format!("login:code:{PHONE}")]).await));

    assert_eq!(guess(&backend, "13800000002", &code).await.json()["errorMsg"], "验证码错误");
    assert_eq!(backend.post("/user/login").json(&json!({ "phone": PHONE })).await.error_code(), "bad_code");
    let logins = join_all((0..20).map(|_| guess(&backend, PHONE, &code).spawn())).await;
    assert_eq!(logins.iter().filter(|login| login.error_code().is_empty()).count(), 1);

    end_the_pause(&site).await;
    backend.log_in(PHONE).await;
    assert_eq!(site.database.texts("SELECT phone FROM tb_user").await, [PHONE]);
}

#[tokio::test]
async fn five_wrong_tries_void_a_code() {
    let (_site, backend) = start("").await;
    for (phone, wrong_tries, outcome) in [("13800000004", 4, ""), ("13800000005", 5, "bad_code")] {
        send(&backend, phone).await.data();
        for _ in 0..wrong_tries {
            assert_eq!(guess(&backend, phone, "wrong").await.error_code(), "bad_code");
        }
        assert_eq!(guess(&backend, phone, &backend.logged_code(phone).await).await.error_code(), outcome);
    }
}

#[tokio::test]
async fn a_phone_is_sent_one_code_a_minute_and_few_in_an_hour() {
    let (site, backend) = start("").await;
    let sends = join_all((0..5).map(|_| send(&backend, PHONE).spawn())).await;
    assert_eq!(sends.iter().filter(|sent| sent.error_code() == "too_soon").count(), 4);

    for expected in [""; 10].into_iter().chain(["too_many_attempts"]) {
        assert_eq!(send(&backend, "13800000002").await.error_code(), expected);
        end_the_pause(&site).await;
    }
}

#[tokio::test]
async fn sends_and_guesses_are_limited_by_the_address_that_a_trusted_gateway_reports() {
    let (_site, backend) = start("login.codes_per_address = 1\nlogin.failures_per_address = 1").await;
    let addresses = ["192.0.2.1", "203.0.113.9, 192.0.2.1", "192.0.2.2", "2001:db8::1", "2001:db8::2"];
    for (nth, (address, limited)) in addresses.into_iter().zip([false, true, false, false, true]).enumerate() {
        let phone = format!("1390000000{nth}");
        for call in [send(&backend, &phone), guess(&backend, &phone, "wrong")] {
            let outcome = call.header("x-forwarded-for", address).await.error_code();
            assert_eq!(outcome == "too_many_attempts", limited, "{address}");
        }
    }
}

#[tokio::test]
async fn an_untrusted_client_cannot_choose_its_address() {
    let (_site, backend) = start("trusted_proxies = ['10.0.0.0/8']\nlogin.codes_per_address = 1").await;
    send(&backend, PHONE).header("x-forwarded-for", "192.0.2.1").await.data();
    let second = send(&backend, "13800000002").header("x-forwarded-for", "192.0.2.2").await;
    assert_eq!(second.error_code(), "too_many_attempts");
}

#[tokio::test]
async fn a_malformed_phone_is_refused() {
    let (site, backend) = start("").await;
    for phone in ["", "12800000001", "1380000000", "138000000011", "1380000000x", "1380000000１"] {
        let refusal = json!({ "success": false, "errorMsg": "手机号格式错误", "errorCode": "bad_phone" });
        assert_eq!(send(&backend, phone).await.json(), refusal, "{phone}");
        assert_eq!(guess(&backend, phone, "123456").await.json(), refusal, "{phone}");
    }
    assert!(site.redis.keys("login:*").await.is_empty());
}

#[tokio::test]
async fn the_webhook_gets_the_code_and_the_log_does_not() {
    let webhook = Origin::start(|request| MockResponse::status(if request.nth == 1 { 500 } else { 200 })).await;
    let site = Site::start(Engine::Sqlite).await;
    let builder = site.backend().config(&format!("login.sms_webhook = '{}/sms?key=hush'", webhook.url()));
    let backend = builder.demo().env("LEVEE_SMS_TOKEN", "hush").start().await;

    assert_eq!(send(&backend, PHONE).await.status, 503);
    assert!(site.redis.keys("login:code:*").await.is_empty());
    assert_eq!(send(&backend, PHONE).await.json(), json!({ "success": true }));

    assert_eq!(webhook.last().header("authorization"), Some("Bearer hush"));
    let message: Value = serde_json::from_slice(&webhook.last().body).unwrap();
    guess(&backend, message["phone"].as_str().unwrap(), message["code"].as_str().unwrap()).await.data();
    webhook.stop().await;
    assert_eq!(send(&backend, "13800000002").await.status, 503);
    let logs = backend.process.logs();
    assert!(!logs.contains("hush") && !logs.contains(PHONE), "{logs}");
}

#[tokio::test]
async fn by_default_a_code_goes_nowhere() {
    let site = Site::start(Engine::Sqlite).await;
    let backend = site.backend().start().await;
    assert_eq!(send(&backend, PHONE).await.status, 503);
    assert!(!backend.process.logs().contains(PHONE) && site.redis.keys("login:code:*").await.is_empty());
}
