//! An origin behind a room, on one node or on two that share a Redis.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use futures::future::join_all;
use levee_tests::redis::TestRedis;
use levee_tests::{Gateway, GatewayBuilder, MockResponse, Origin, ReceivedRequest, Response, Visitor, eventually};
use serde_json::{Value, json};

use crate::fleet::site::LONG_TIMEOUT;

pub const TOKEN: &str = "0123456789abcdef0123456789abcdef";

#[derive(Clone, Copy, PartialEq)]
pub enum Store {
    Local,
    Redis,
}

pub struct Venue {
    pub gateways: Vec<Gateway>,
    pub origin: Origin,
    pub redis: Option<TestRedis>,
    turn: AtomicUsize,
}

/// `/say/WORD` answers with that `Levee-Room`, `/who` is an auth service that believes `X-Name`, and `/page` is cacheable.
fn respond(request: &ReceivedRequest) -> MockResponse {
    let inside = MockResponse::ok(format!("<h1>{} {}</h1>", request.method, String::from_utf8_lossy(&request.body)));
    match (request.path(), request.header("x-name")) {
        ("/page", _) => {
            MockResponse::ok(request.header("cookie").unwrap_or("no cookie").to_owned()).cache_control("max-age=600")
        }
        ("/who", Some(name)) => MockResponse::ok("").header("x-user", name),
        ("/who", None) => MockResponse::status(401),
        ("/form", _) => {
            MockResponse::ok("<form method=post action=/><input name=note value=hello><button>Send</button>")
                .header("content-type", "text/html")
        }
        (path, _) => path
            .strip_prefix("/say/")
            .into_iter()
            .fold(inside, |it, word| it.header("levee-room", word))
            .header("content-type", "text/html"),
    }
}

impl Venue {
    /// `room` and `route` are more keys of the room `drop` and of its route.
    pub async fn start(store: Store, room: &str, route: &str) -> Self {
        Self::start_with(store, room, route, |builder| builder).await
    }

    pub async fn start_with(
        store: Store,
        room: &str,
        route: &str,
        change: impl Fn(GatewayBuilder) -> GatewayBuilder,
    ) -> Self {
        let redis = if store == Store::Redis { Some(TestRedis::plain().await) } else { None };
        let mut venue =
            Self { gateways: Vec::new(), origin: Origin::start(respond).await, redis, turn: AtomicUsize::new(0) };
        let (config, nodes) = (venue.config(room, route), if store == Store::Redis { 2 } else { 1 });
        venue.gateways =
            join_all((0..nodes).map(|_| change(GatewayBuilder::config(&config).token(TOKEN)).start())).await;
        venue
    }

    pub fn config(&self, room: &str, route: &str) -> String {
        let redis = self.redis.as_ref().map(|redis| redis.toml() + LONG_TIMEOUT).unwrap_or_default();
        let open = "[[routes]]\npath = '/form'\nupstream = 'origin'\n";
        format!(
            "threads = 1\n{}[rooms.drop]\n{room}\n{open}[[routes]]\nupstream = 'origin'\nroom = 'drop'\n{route}\n{redis}",
            self.origin.upstream()
        )
    }

    /// Each call gives the next node.
    pub fn node(&self) -> &Gateway {
        &self.gateways[self.turn.fetch_add(1, Relaxed) % self.gateways.len()]
    }

    pub async fn visit(&self, visitor: &mut Visitor) -> Response {
        visitor.send(self.node().get("/")).await
    }

    /// A new visitor, who has made one request.
    pub async fn arrive(&self) -> (Visitor, Response) {
        let mut visitor = Visitor::default();
        let response = self.visit(&mut visitor).await;
        (visitor, response)
    }

    pub async fn wait_until_inside(&self, visitor: &mut Visitor) {
        eventually("the visitor is let in", async || self.visit(visitor).await.status == 200).await;
    }

    /// Returns the room's status once every node has the change.
    pub async fn steer(&self, action: &str, body: Value) -> Value {
        let changed = self.node().admin.post(&format!("/rooms/drop/{action}")).json(&body).await;
        assert_eq!(changed.status, 200, "{}", changed.text());
        for key in ["state", "rate"] {
            self.wait_for_status(key, changed.json()[key].clone()).await;
        }
        changed.json()
    }

    pub async fn act(&self, action: &str) {
        self.steer(action, json!({})).await;
    }

    pub async fn wait_for_status(&self, key: &str, value: impl Into<Value>) {
        let value = value.into();
        for gateway in &self.gateways {
            eventually(&format!("{key} is {value}"), async || {
                gateway.admin.get("/rooms/drop").await.json()[key] == value
            })
            .await;
        }
    }
}

/// A room's answer, as its status, `state` and `position`.
pub fn told(response: &Response) -> (u16, String, Option<u64>) {
    let body: Value = serde_json::from_slice(&response.body).unwrap_or_default();
    (response.status, body["state"].as_str().unwrap_or_default().into(), body["position"].as_u64())
}

pub fn waiting(position: u64) -> (u16, String, Option<u64>) {
    (429, "waiting".into(), Some(position))
}
