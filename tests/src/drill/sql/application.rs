//! An origin over one table, `item (id, version)`.
//!
//! `GET /item/ID` gives the row's version, `GET /ids` the ids, and `POST /write/ID/VERSION` raises the version.

use std::sync::Arc;
use std::time::Duration;

use futures::stream;
use parking_lot::Mutex;

use crate::logged_database::{Connector, Dialect, LoggedDatabase, Session};
use crate::{HOST, MockResponse, Origin, ReceivedRequest};

/// The rows that exist from the start have the ids from 1 to this.
pub(super) const ITEMS: u64 = 4;

pub struct Application {
    pub database: LoggedDatabase,
    pub pool: Pool,
    origin: Origin,
}

/// Connections to the database. Cheap to clone.
#[derive(Clone)]
pub struct Pool {
    connector: Connector,
    idle: Arc<Mutex<Vec<Session>>>,
}

impl Pool {
    /// Waits while the database is down, so the statement must be safe to repeat.
    pub async fn run(&self, sql: &str) -> Option<String> {
        loop {
            let idle = self.idle.lock().pop();
            let session = if let Some(idle) = idle { Ok(idle) } else { self.connector.try_session().await };
            if let Ok(mut session) = session
                && let Ok(text) = session.try_text(sql).await
            {
                self.idle.lock().push(session);
                return text;
            }
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
    }

    /// A write whose client has given up may still be carried out, and must not undo a later one.
    pub async fn raise(&self, id: u64, version: u64) {
        self.run(&format!("UPDATE item SET version = {version} WHERE id = {id} AND version < {version}")).await;
    }

    pub(super) async fn insert(&self, id: u64) {
        self.run(&format!(
            "INSERT INTO item SELECT {id}, 0 FROM (SELECT 1) one WHERE NOT EXISTS (SELECT 1 FROM item WHERE id = {id})"
        ))
        .await;
    }
}

fn respond(pool: Pool, dialect: Dialect, request: &ReceivedRequest) -> MockResponse {
    let numbers = Vec::from_iter(request.path().split('/').filter_map(|part| part.parse::<u64>().ok()));
    let select = match (&numbers[..], dialect) {
        (&[id, version], _) => return MockResponse::ok("written").when(async move { pool.raise(id, version).await }),
        (&[id], _) => format!("SELECT version FROM item WHERE id = {id}"),
        (_, Dialect::Postgres) => "SELECT string_agg(id::text, E'\\n') FROM item".into(),
        (_, Dialect::Mariadb) => {
            "SET group_concat_max_len = 10000000; SELECT GROUP_CONCAT(id SEPARATOR '\\n') FROM item".into()
        }
    };
    let body = stream::once(async move { pool.run(&select).await.unwrap_or_default().into() });
    MockResponse::status(200).cache_control("max-age=3600").body_stream(body)
}

impl Application {
    pub async fn start(dialect: Dialect) -> Self {
        let database = LoggedDatabase::start(dialect).await;
        let rows = Vec::from_iter((1..=ITEMS).map(|id| format!("({id}, 0)"))).join(", ");
        database
            .execute(&format!(
                "CREATE TABLE item (id BIGINT PRIMARY KEY, version BIGINT); INSERT INTO item VALUES {rows}"
            ))
            .await;
        let pool = Pool { connector: database.connector(), idle: Arc::default() };
        let served = pool.clone();
        Self { origin: Origin::start(move |request| respond(served.clone(), dialect, request)).await, database, pool }
    }

    /// `redis` is the `[redis]` table. Writes under `/unsynced` wait for no sync.
    pub fn gateway_config(&self, redis: &str) -> String {
        format!(
            r#"
            threads = 1
            guards.items = {{ source = "{}/ids", ids = "integer" }}
            routes = [
                {{ path = "/item/{{id}}", upstream = "origin", guard = "items" }},
                {{ path = "/write/{{*rest}}", upstream = "origin", cache = false, sync_databases = ["shop"] }},
                {{ path = "/unsynced/{{*rest}}", upstream = "origin", cache = false }},
            ]
            [databases.shop]
            url = "{}"
            tables = [{{ name = "item", urls = ["http://{HOST}/item/{{id}}"], guard = {{ name = "items", id = "{{id}}" }} }}]
            {}{redis}"#,
            self.origin.url(),
            self.database.url(),
            self.origin.upstream(),
        )
    }
}
