//! An application that knows nothing of Levee: it reads and writes a table, and sets only `max-age`.

use std::time::Duration;

use futures::stream;
use levee_tests::logged_database::{Connector, Dialect, LoggedDatabase};
use levee_tests::{Cpu, Gateway, MockResponse, Origin, ReceivedRequest, eventually};

pub const SCHEMA: &str = "CREATE TABLE product (id INT PRIMARY KEY, category_id INT, name VARCHAR(100));
    CREATE TABLE other (id INT PRIMARY KEY);
    INSERT INTO product VALUES (1, 10, 'one'), (2, 20, 'two'), (3, 30, 'three')";
pub const PRODUCT: &str =
    "name = 'product'\nurls = ['http://levee.test/p/{id}']\ngroups = ['category-{category_id}']\n";
/// One page of each kind, and one that shows no row.
pub const PAGES: [&str; 6] = ["/p/1", "/p/2", "/p/3", "/g/category-10", "/g/category-20", "/about"];

pub struct Shop {
    pub database: LoggedDatabase,
    pub origin: Origin,
}

/// `/p/ID` is a product's name, `/g/NAME` a page in a group, and `/ids` the products' ids. A POST runs its body as SQL.
fn respond(connector: &Connector, dialect: Dialect, request: &ReceivedRequest) -> MockResponse {
    let (connector, page) = (connector.clone(), MockResponse::ok("page").cache_control("max-age=3600"));
    let select = match request.path().split('/').collect::<Vec<_>>()[1..] {
        _ if request.method == "POST" => {
            let sql = String::from_utf8(request.body.to_vec()).unwrap();
            return MockResponse::ok("done").when(async move {
                if !sql.is_empty() {
                    connector.session().await.execute(&sql).await;
                }
            });
        }
        ["g", group] => return page.header("surrogate-key", group),
        ["missing", _] => return MockResponse::status(404).cache_control("max-age=3600"),
        ["p", id] => format!("SELECT name FROM product WHERE id = {}", id.parse::<i32>().unwrap()),
        ["ids"] if dialect == Dialect::Postgres => "SELECT string_agg(id::text, E'\\n') FROM product".into(),
        ["ids"] => "SET group_concat_max_len = 1000000; SELECT GROUP_CONCAT(id SEPARATOR '\\n') FROM product".into(),
        _ => return page,
    };
    page.body_stream(stream::once(async move {
        connector.session().await.try_text(&select).await.unwrap().unwrap_or_default().into()
    }))
}

impl Shop {
    pub async fn start(dialect: Dialect) -> Self {
        Self::start_with(dialect, &[], &[]).await
    }

    pub async fn start_with(dialect: Dialect, settings: &[&str], files: &[(&str, &str)]) -> Self {
        Cpu::HalfCore.reserve().await;
        let database = LoggedDatabase::start_with(dialect, settings, files).await;
        database.execute(SCHEMA).await;
        if dialect == Dialect::Postgres {
            database.execute("ALTER TABLE product REPLICA IDENTITY FULL").await;
        }
        let connector = database.connector();
        Self { origin: Origin::start(move |request| respond(&connector, dialect, request)).await, database }
    }

    /// `table` is the keys of one `[[databases.shop.tables]]`, and may go on with other tables of the file.
    pub fn config_for(&self, url: &str, table: &str) -> String {
        format!(
            "threads = 1\n{}[[routes]]\nupstream = 'origin'\nsync_databases = ['shop']\n\
             [databases.shop]\nurl = '{url}'\nsync_timeout = '30s'\n[[databases.shop.tables]]\n{table}\n",
            self.origin.upstream()
        )
    }

    pub fn config(&self, table: &str) -> String {
        self.config_for(&self.database.url(), table)
    }

    pub async fn gateway(&self, table: &str) -> Gateway {
        let gateway = Gateway::start(&self.config(table)).await;
        sync(&gateway).await;
        gateway
    }

    /// Which of these pages the statements purge.
    pub async fn purged_by<'a>(&self, gateway: &Gateway, sql: &str, pages: &[&'a str]) -> Vec<&'a str> {
        warm(gateway, pages).await;
        self.database.execute(sql).await;
        sync(gateway).await;
        uncached(gateway, pages).await
    }
}

pub async fn sync(gateway: &Gateway) {
    let response = gateway.admin.post("/databases/shop/sync").await;
    assert_eq!(response.status, 200, "{}", response.text());
}

/// After an outage, a sync fails at once until the follower is back.
pub async fn recover(gateway: &Gateway) {
    eventually("a sync succeeds", async || gateway.admin.post("/databases/shop/sync").await.status == 200).await;
}

pub async fn warm(gateway: &Gateway, pages: &[&str]) {
    eventually("the pages are cached", async || uncached(gateway, pages).await.is_empty()).await;
}

pub async fn uncached<'a>(gateway: &Gateway, pages: &[&'a str]) -> Vec<&'a str> {
    let mut found = Vec::new();
    for page in pages {
        found.extend((!gateway.get(page).await.cache_status().contains("hit")).then_some(page));
    }
    found
}

/// Long enough for a follower that did not wait to have purged.
pub const WHILE_IT_WOULD_PURGE: Duration = Duration::from_millis(700);
