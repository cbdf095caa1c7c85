//! `auth.basic`, and limits by user.

use levee_tests::{GatewayBuilder, MockResponse, Origin, ReceivedRequest};

use super::{Site, credentials, htpasswd, service};
use crate::site::{Way, every_way, route};

fn greeting(request: &ReceivedRequest) -> MockResponse {
    MockResponse::ok(request.header("x-user").unwrap_or("nobody").to_owned())
}

#[tokio::test]
async fn only_the_right_password_gets_in_and_the_origin_learns_the_user() {
    let config = "log.access = true\n".to_owned()
        + &route("/", "auth = { basic = 'users', realm = 'Staff', user_header = 'X-User' }");
    every_way(async |way| {
        let Site { origin, gateway, .. } = Site::start(way, &config, service, greeting).await;
        for _ in 0..2 {
            let request = gateway.get("/").header("authorization", credentials("ann", "pw"));
            assert_eq!(request.header("x-user", "root").header("x_user", "root").await.text(), "ann");
            assert_eq!(origin.last().header("x_user"), None);
        }
        let wrong = [("ann", "wrong"), ("ann", ""), ("ann", "pw "), ("eve", "pw"), ("", "pw")];
        for wrong in wrong
            .map(|(user, password)| credentials(user, password))
            .into_iter()
            .chain(["", "Basic", "Basic !", "Bearer a"].map(String::from))
        {
            let refused = gateway.get("/").header("authorization", &wrong).await;
            let challenge = Some(r#"Basic realm="Staff", charset="UTF-8""#);
            assert_eq!((refused.status, refused.header("www-authenticate")), (401, challenge), "{wrong}");
        }
        let twice = gateway.get("/").header("authorization", credentials("ann", "pw"));
        assert_eq!(twice.append_header("authorization", credentials("bob", "")).await.status, 401);
        assert_eq!((gateway.post("/").body("a").await.status, origin.total()), (401, 2));
        gateway.process.wait_for_log(r#"user="ann""#).await;
    })
    .await;
}

#[tokio::test]
async fn the_file_reads_the_same_however_it_was_saved_and_a_reload_removes_a_user() {
    let origin = Origin::start(greeting).await;
    let config = route("/", "auth.basic = 'users'");
    let saved = format!("\u{feff}# Staff\n\n{}{}:Bob Smith", htpasswd("zoë", "pä:ss"), htpasswd("bob", "pw").trim());
    let gateway = Way::HitLane.builder(&config, &origin).file("users", saved.replace('\n', " \r\n")).start().await;
    let status =
        async |user, password| gateway.get("/").header("authorization", credentials(user, password)).await.status;
    assert_eq!([status("zoë", "pä:ss").await, status("bob", "pw").await], [200, 200]);

    std::fs::write(gateway.builder.folder.path().join("users"), htpasswd("bob", "new")).unwrap();
    gateway.reload(&(config + &origin.upstream()));
    gateway.process.wait_for_log("configuration reloaded").await;

    assert_eq!([status("zoë", "pä:ss").await, status("bob", "pw").await, status("bob", "new").await], [401, 401, 200]);
}

#[tokio::test]
async fn a_slow_hash_does_not_hold_up_the_worker() {
    // The highest cost. No password matches, and a check takes many seconds.
    let slow = htpasswd("ann", "pw").replace("$05$", "$17$");
    let config =
        "threads = 1\n[[routes]]\nrespond = {}\n[[routes]]\npath = '/staff'\nauth.basic = 'users'\nrespond = {}";
    let gateway = GatewayBuilder::config(config).file("users", slow).start().await;
    let checked = gateway.get("/staff").header("authorization", credentials("ann", "pw")).into_future();

    let others = async {
        for _ in 0..50 {
            assert_eq!(gateway.get("/").await.status, 200);
        }
    };

    tokio::select! {
        () = others => {}
        _ = checked => panic!("the other requests waited for the hash"),
    }
}

#[tokio::test]
async fn a_limit_counts_by_the_verified_user_and_by_several_values_together() {
    let limits = "[limits.each]\nrate = '2/h'\nby = ['user', { parameter = 'id' }]\n[limits.missing]\nrate = '1/h'\nby = { header = 'X-User' }\ncount = 'not_found'\n";
    let config = route("/a/{id}", "auth.basic = 'users'\nlimits = ['each']")
        + &route("/b", "auth = { basic = 'users', user_header = 'X-User' }\nlimits = ['missing']")
        + limits;
    let handler = |request: &ReceivedRequest| MockResponse::status(if request.path() == "/b" { 404 } else { 200 });
    let Site { gateway, origin: _origin, .. } = Site::start(Way::HitLane, &config, service, handler).await;
    for (user, password, target, status) in [
        ("ann", "wrong", "/a/1", 401),
        ("ann", "wrong", "/a/1", 401),
        ("ann", "pw", "/a/1", 200),
        ("ann", "pw", "/a/01", 200),
        ("ann", "pw", "/a/1", 429),
        ("ann", "pw", "/a/2", 200),
        ("bob", "pw", "/a/1", 200),
        ("ann", "pw", "/b", 404),
        ("ann", "pw", "/b", 429),
        ("bob", "pw", "/b", 404),
    ] {
        let request = gateway.get(target).header("authorization", credentials(user, password));
        let request = request.header("x-user", rand::random::<u64>().to_string());
        assert_eq!(
            request.header("levee-user", rand::random::<u64>().to_string()).await.status,
            status,
            "{user} {target}"
        );
    }
}

#[tokio::test]
async fn a_mistake_is_an_error_that_shows_no_password() {
    let twice = htpasswd("ann", "a").repeat(2);
    for (keys, users, cause) in [
        ("auth.basic = 'users'", "\nann:hunter2", "line 2 is not a user with a bcrypt hash"),
        ("auth.basic = 'users'", "ann:$apr1$hunter2$a", "htpasswd -B"),
        ("auth.basic = 'users'", &twice, "repeats the user"),
        ("auth.basic = 'none'", "", "cannot read"),
        ("auth = {}", "", "either `basic` or `forward`"),
        ("auth.forward = '/check?hunter2'", "", "expected a URL"),
        ("auth.forward = 'http://a:hunter2@a/'", "", "user or password"),
        ("auth = { forward = 'http://a/', copy_headers = ['Host'] }", "", "Levee's own"),
        ("auth.forward = 'http://a/'\nlimits = ['a']\n[limits.a]\nrate = '1/s'\nby = 'user'", "", "with user_header"),
        ("[limits.a]\nrate = '1/s'\nby = { header = 'a', cookie = 'b' }", "", "a table for each"),
    ] {
        let config = format!("[[routes]]\nrespond = {{}}\n{keys}");
        let said = GatewayBuilder::config(&config).file("users", users).check().await.stderr;
        assert!(said.contains(cause) && !said.contains("hunter2"), "{keys}: {said}");
    }
}
