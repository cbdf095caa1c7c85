//! A route's `auth`.

mod basic;
mod consent;
mod forward;
mod protected_pages;

use base64::prelude::{BASE64_STANDARD, Engine};
use levee_tests::{Gateway, MockResponse, Origin, ReceivedRequest, command};

use crate::site::{Handler, Way};

/// A line of an htpasswd file, by Apache's own program.
fn htpasswd(user: &str, password: &str) -> String {
    String::from_utf8(command("htpasswd").args(["-nbB", user, password]).output().unwrap().stdout).unwrap()
}

fn credentials(user: &str, password: &str) -> String {
    format!("Basic {}", BASE64_STANDARD.encode(format!("{user}:{password}")))
}

/// Lets in whoever has a cookie `session=NAME`.
fn service(request: &ReceivedRequest) -> MockResponse {
    match request.header("cookie").and_then(|cookie| cookie.strip_prefix("session=")) {
        Some(user) => {
            MockResponse::status(204).header("X-User", user).header("Cache-Groups", format!("\"user-{user}\""))
        }
        None => MockResponse::status(302).header("Location", "/login").header("Set-Cookie", "back=1").body("Log in."),
    }
}

struct Site {
    service: Origin,
    origin: Origin,
    gateway: Gateway,
}

impl Site {
    /// In `config`, `SERVICE` stands for the service's URL. The file `users` has ann and bob, each with the password `pw`.
    async fn start(way: Way, config: &str, service: impl Handler, origin: impl Handler) -> Self {
        let (service, origin) = (Origin::start(service).await, Origin::start(origin).await);
        let builder = way.builder(&config.replace("SERVICE", &format!("'{}/check?a=1'", service.url())), &origin);
        let gateway = builder.file("users", htpasswd("ann", "pw") + &htpasswd("bob", "pw")).start().await;
        Self { service, origin, gateway }
    }
}
