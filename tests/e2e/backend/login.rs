//! Logging in, staying logged in, and what users may see of each other.

use std::time::{Duration, Instant};

use levee_tests::backend::Backend;
use levee_tests::database::{Database, Engine};
use levee_tests::redis::{TestRedis, Topology};
use levee_tests::{Response, eventually};
use serde_json::json;

use super::Site;

const PHONE: &str = "13800000001";
const LOG_CODES: &str = "login.log_codes = true";

on_both_databases!(a_password_logs_in_once_it_is_set, a_user_sees_of_another_only_the_name_and_the_profile);

async fn by_password(backend: &Backend, phone: &str, password: &str) -> Response {
    backend.post("/user/login").json(&json!({ "phone": phone, "password": password })).await
}

async fn a_login_works_on_every_backend_until_logout(kind: Topology) {
    let site = Site { database: Database::start(Engine::Sqlite).await, redis: TestRedis::start(kind).await };
    let (first, second) = tokio::join!(site.backend().config(LOG_CODES).start(), site.backend().start());
    first.post(&format!("/user/code?phone={PHONE}")).await.data();
    let code = first.logged_code(PHONE).await;
    assert_eq!(site.redis.run::<String>(&["GET", &format!("login:code:{PHONE}")]).await, code);

    let login = second.post("/user/login").json(&json!({ "phone": PHONE, "code": code })).await;
    let token = login.data().as_str().unwrap().to_owned();
    assert!(token.len() == 32 && token.bytes().all(|byte| byte.is_ascii_hexdigit()));
    assert_eq!(login.header("set-cookie").unwrap(), format!("levee_token={token}; Path=/; HttpOnly; SameSite=Strict"));
    let key = format!("login:token:{token}");
    assert_eq!(site.redis.run::<String>(&["HGET", &key, "id"]).await, "1");

    let (bearer, cookie) = (format!("Bearer {token}"), format!("theme=dark; levee_token={token}"));
    for (name, value) in [("authorization", &token), ("authorization", &bearer), ("cookie", &cookie)] {
        let me = first.get("/user/me").header(name, value).await;
        assert_eq!((&me.data()["id"], me.header("cache-control")), (&json!(1), Some("no-store")));
    }
    for target in ["/user/me", "/shop/1"] {
        site.redis.run::<()>(&["EXPIRE", &key, "100"]).await;
        first.get(target).header("authorization", &token).await;
        eventually(target, async || (1700..=1800).contains(&site.redis.run::<i64>(&["TTL", &key]).await)).await;
    }

    let logout = first.post("/user/logout").header("cookie", &cookie).await;
    assert!(logout.header("set-cookie").unwrap().starts_with("levee_token=; Max-Age=0"));
    assert_eq!(second.get("/user/me").header("authorization", &token).await.status, 401);
    assert!(!first.process.logs().contains(&token) && !second.process.logs().contains(&token));
}

#[tokio::test]
async fn logins_work_on_one_redis() {
    a_login_works_on_every_backend_until_logout(Topology::Plain).await;
}

#[tokio::test]
async fn logins_work_on_sentinel() {
    a_login_works_on_every_backend_until_logout(Topology::Sentinel).await;
}

#[tokio::test]
async fn logins_work_on_cluster() {
    a_login_works_on_every_backend_until_logout(Topology::Cluster).await;
}

async fn a_password_logs_in_once_it_is_set(engine: Engine) {
    let site = Site::start(engine).await;
    let backend = site.backend().config(LOG_CODES).start().await;
    let token = backend.log_in(PHONE).await;
    assert_eq!(by_password(&backend, PHONE, "").await.error_code(), "bad_password");

    let set = |password| backend.client.request("PUT", "/user/password").json(&json!({ "password": password }));
    assert_eq!(set("long enough 密码").await.status, 401);
    assert_eq!(set("short").header("authorization", &token).await.status, 400);
    set("long enough 密码").header("authorization", &token).await.data();
    assert!(site.database.texts("SELECT password FROM tb_user").await[0].starts_with("$argon2id$"));

    assert_ne!(by_password(&backend, PHONE, "long enough 密码").await.data(), token);
    let wrong = by_password(&backend, PHONE, "long enough").await;
    assert_eq!(wrong.error_code(), "bad_password");
    assert_eq!(by_password(&backend, "13800000002", "long enough 密码").await.text(), wrong.text());
    assert_eq!(site.database.number("SELECT COUNT(*) FROM tb_user").await, 1);
}

#[tokio::test]
async fn installations_under_different_prefixes_share_no_logins() {
    let site = Site::start(Engine::Sqlite).await;
    let under = |prefix| {
        let redis = format!("{}\ntimeout = '5s'\nprefix = '{prefix}'\n", site.redis.toml());
        Backend::builder(&site.database, &redis).config(LOG_CODES)
    };
    let (usual, other, joined) = tokio::join!(
        under("levee:").start(),
        under("other:").start(),
        under("joined:").config("login.key_prefix = 'login:'").start()
    );
    let me = async |backend: &Backend, token: &str| backend.get("/user/me").header("authorization", token).await.status;

    let token = other.log_in(PHONE).await;
    assert_eq!((me(&other, &token).await, me(&usual, &token).await), (200, 401));
    usual.post(&format!("/user/code?phone={PHONE}")).await.data();
    let login = json!({ "phone": PHONE, "code": usual.logged_code(PHONE).await });
    assert_eq!(other.post("/user/login").json(&login).await.error_code(), "bad_code");
    let token = usual.log_in("13800000002").await;
    assert_eq!((me(&other, &token).await, me(&joined, &token).await), (401, 200));
}

#[tokio::test]
async fn a_new_password_or_twenty_newer_logins_end_a_login() {
    let site = Site::start(Engine::Sqlite).await;
    let backend = site.backend().config(LOG_CODES).start().await;
    let stranger = backend.log_in("13800000002").await;
    let mut tokens = Vec::new();
    for _ in 0..21 {
        site.redis.run::<()>(&["SET", &format!("login:code:{PHONE}"), "123456"]).await;
        let login = backend.post("/user/login").json(&json!({ "phone": PHONE, "code": "123456" })).await;
        tokens.push(login.data().as_str().unwrap().to_owned());
    }
    let me = async |token: &str| backend.get("/user/me").header("authorization", token).await.status;
    let before = [me(&tokens[0]).await, me(&tokens[1]).await];

    let set = backend.client.request("PUT", "/user/password").json(&json!({ "password": "a new password" }));
    set.header("authorization", &tokens[5]).await.data();
    let after = [me(&tokens[1]).await, me(&tokens[20]).await, me(&tokens[5]).await, me(&stranger).await];
    assert_eq!((before, after), ([401, 200], [401, 401, 200, 200]));
}

#[tokio::test]
async fn a_login_that_the_database_fails_is_not_counted_as_a_guess() {
    let site = Site::start(Engine::Sqlite).await;
    let backend = site.backend().config("login.failures_per_address = 1\nlogin.failures_per_phone = 1").start().await;
    site.database.execute("ALTER TABLE tb_user RENAME TO away").await;
    assert_eq!(by_password(&backend, PHONE, "a password").await.status, 500);
    site.database.execute("ALTER TABLE away RENAME TO tb_user").await;
    assert_eq!(by_password(&backend, PHONE, "a password").await.error_code(), "bad_password");
    assert_eq!(by_password(&backend, PHONE, "a password").await.error_code(), "too_many_attempts");
}

#[tokio::test]
async fn wrong_passwords_are_limited_and_right_ones_are_not_counted() {
    let site = Site::start(Engine::Sqlite).await;
    let backend = site.backend().config(LOG_CODES).config("login.failures_per_phone = 2").start().await;
    let token = backend.log_in(PHONE).await;
    let set = backend.client.request("PUT", "/user/password").json(&json!({ "password": "the right one" }));
    set.header("authorization", &token).await.data();

    let mut outcomes = Vec::new();
    for password in ["wrong", "the right one", "the right one", "wrong", "the right one"] {
        outcomes.push(by_password(&backend, PHONE, password).await.error_code());
    }
    assert_eq!(outcomes, ["bad_password", "", "", "bad_password", "too_many_attempts"]);
}

async fn a_user_sees_of_another_only_the_name_and_the_profile(engine: Engine) {
    let site = Site::start(engine).await;
    let backend = site.backend().config(LOG_CODES).start().await;
    let token = backend.log_in(PHONE).await;
    let read = async |target| backend.get(target).header("authorization", &token).await;
    assert_eq!(read("/user/2").await.json(), json!({ "success": true }));

    backend.log_in("13800000002").await;
    let other = read("/user/2").await;
    assert_eq!(Vec::from_iter(other.data().as_object().unwrap().keys()), ["icon", "id", "nickName"]);
    assert_eq!((other.header("cache-control"), other.header("levee-cache-control")), (Some("no-store"), None));

    let profile =
        "INSERT INTO tb_user_info (user_id, city, gender, birthday, level) VALUES (2, '杭州', 1, '2000-02-29', 3)";
    site.database.execute(profile).await;
    let expected = json!({
        "userId": 2, "city": "杭州", "fans": 0, "followee": 0, "gender": 1, "birthday": "2000-02-29", "credits": 0,
        "level": 3,
    });
    assert_eq!(read("/user/info/2").await.data(), expected);
    assert_eq!(read("/user/info/1").await.json(), json!({ "success": true }));
    for target in ["/user/me", "/user/2", "/user/info/2"] {
        assert_eq!(backend.get(target).await.status, 401, "{target}");
    }
}

#[tokio::test]
async fn while_redis_hangs_login_fails_quickly_and_browsing_goes_on() {
    let site = Site::start(Engine::Sqlite).await;
    let backend = Backend::builder(&site.database, &site.redis.toml()).demo().start().await;
    let token = "a".repeat(32);
    site.redis.run::<()>(&["HSET", &format!("login:token:{token}"), "id", "1"]).await;

    site.redis.pause();
    let began = Instant::now();
    let me = || backend.get("/user/me").header("authorization", &token);
    let login = backend.post("/user/login").json(&json!({ "phone": PHONE, "code": "123456" }));
    for call in [me(), login, backend.post(&format!("/user/code?phone={PHONE}"))] {
        let response = call.await;
        assert_eq!((response.status, response.header("cache-control")), (503, Some("no-store")));
    }
    assert_eq!(backend.get("/shop/1").header("authorization", &token).await.data()["id"], 1);
    assert!(began.elapsed() < Duration::from_secs(10));

    site.redis.resume();
    eventually("the login works again", async || me().await.status == 200).await;
}
