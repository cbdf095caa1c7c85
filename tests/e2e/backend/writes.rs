//! Creating and changing shops.

use std::time::Duration;

use levee_tests::backend::{ADMIN_TOKEN, BackendBuilder};
use levee_tests::database::Engine;
use levee_tests::eventually;
use levee_tests::redis::Link;
use serde_json::{Value, json};

use super::{Site, ids};

on_both_databases!(a_write_shows_at_once_in_every_list_on_every_backend, a_bad_shop_names_its_field_and_stores_nothing);

async fn a_write_shows_at_once_in_every_list_on_every_backend(engine: Engine) {
    let site = Site::start(engine).await;
    let (writer, reader) = tokio::join!(site.backend().start(), site.backend().start());
    let lists = ["type?typeId=1", "type?typeId=2", "type?typeId=2&x=121&y=31", "name?name=Tea", "name?name=Cake"];
    let showing = async || {
        let mut showing = Vec::new();
        for list in lists {
            showing.push(ids(reader.get(&format!("/shop/of/{list}")).await.data()) == [1]);
        }
        showing
    };
    assert_eq!(reader.get("/shop/1").await.error_code(), "shop_not_found");
    assert_eq!(showing().await, [false; 5]);

    let shop = json!({ "name": "Tea", "typeId": "1", "x": 120, "y": 30, "area": "Quay", "avgPrice": 80 });
    let created = writer.admin.post("/shop").json(&shop).await;
    assert_eq!((created.status, created.data()), (200, json!(1)));
    assert_eq!(created.header("levee-guard-add"), Some(r#"shops="1""#));
    assert_eq!(created.header("cache-group-invalidation"), Some(r#""shop-1", "shop-lists""#));
    assert_eq!(showing().await, [true, false, false, true, false]);

    let change = json!({ "id": 1, "name": "Cake", "typeId": 2, "x": 121, "y": 31, "area": null });
    assert_eq!(writer.admin.request("PUT", "/shop").json(&change).await.data(), json!(null));
    assert_eq!(showing().await, [false, true, true, false, true]);
    let shop = reader.get("/shop/1").await.data();
    assert_eq!((&shop["name"], &shop["area"], &shop["avgPrice"]), (&json!("Cake"), &json!("Quay"), &json!(80)));

    // A shop can be sent back as it was read, and a write that changes nothing is still a success.
    writer.admin.request("PUT", "/shop").json(&shop).await.data();
    assert_eq!(site.database.number("SELECT COUNT(*) FROM levee_outbox").await, 0);
}

async fn a_bad_shop_names_its_field_and_stores_nothing(engine: Engine) {
    let site = Site::start(engine).await;
    let backend = site.backend().start().await;
    let cases = [
        ("name", json!("茶".repeat(129))),
        ("name", json!("  ")),
        ("name", Value::Null),
        ("typeId", json!(-1)),
        ("x", json!(181)),
        ("y", json!("north")),
        ("avgPrice", json!(-5)),
        ("score", json!(51)),
        ("openHours", json!("9".repeat(33))),
        ("adress", json!("Quay Street")),
    ];
    let good = json!({ "name": "茶".repeat(128), "typeId": 1, "x": -70.5, "y": -33.4 });
    for (field, value) in cases {
        let mut shop = good.clone();
        shop[field] = value;
        let response = backend.admin.post("/shop").json(&shop).await;
        assert_eq!(response.status, 400, "{field}");
        assert!(response.json()["errorMsg"].as_str().unwrap().starts_with(&format!("{field}:")), "{}", response.text());
    }
    for broken in ["", "{\"name\": \"Tea\"", "7", &format!("{good} and more")] {
        assert_eq!(backend.admin.post("/shop").body(broken.to_owned()).await.status, 400, "{broken}");
    }
    assert_eq!(backend.admin.post("/shop").body(" ".repeat(65 * 1024)).await.status, 413);
    let put = async |shop| backend.admin.request("PUT", "/shop").json(&shop).await;
    assert_eq!(put(json!({ "name": "Tea" })).await.json()["errorMsg"], "店铺id不能为空");
    assert_eq!(put(json!({ "id": 9, "name": "Tea" })).await.error_code(), "shop_not_found");
    assert_eq!(site.database.number("SELECT COUNT(*) FROM tb_shop").await, 0);

    let as_an_editor_saves_it = format!("\u{feff}{good:#}\n\n").replace('\n', "\r\n");
    assert_eq!(backend.admin.post("/shop").body(as_an_editor_saves_it).await.data(), 1);
}

#[tokio::test]
async fn only_the_admin_token_may_write_and_without_one_nobody_may() {
    let site = Site::start(Engine::Sqlite).await;
    let backend = site.backend().config("login.log_codes = true").start().await;
    let shop = json!({ "name": "Tea", "typeId": 1, "x": 120, "y": 30 });
    let user = backend.log_in("13800000001").await;
    for token in ["", "Bearer", "Bearer wrong", &format!("Bearer {ADMIN_TOKEN}x"), &format!("Bearer {user}")] {
        assert_eq!(backend.post("/shop").header("authorization", token).json(&shop).await.status, 401, "{token}");
    }

    let builder = site.backend();
    let process = levee_tests::Process::spawn("levee-backend", builder.command().env_remove("LEVEE_ADMIN_TOKEN"));
    process.wait_for_log("listening").await;
    let client = levee_tests::Client::new(builder.address);
    let refused = client.post("/shop").header("authorization", "Bearer ").json(&shop).await;
    assert!(refused.status == 401 && refused.text().contains("LEVEE_ADMIN_TOKEN"), "{refused:?}");
    assert_eq!(site.database.number("SELECT COUNT(*) FROM tb_shop").await, 0);
}

#[tokio::test]
async fn a_client_that_hangs_up_as_its_transaction_begins_leaves_no_connection_reading_old_rows() {
    let site = Site::start(Engine::MariaDb).await;
    let url = site.database.url();
    let server = reqwest::Url::parse(&url).unwrap().socket_addrs(|| None).unwrap()[0];
    let link = Link::to(server).await;
    let url = url.replace(&server.to_string(), &link.address.to_string());
    let backend = BackendBuilder::new(&url, &site.redis.toml()).config("database_connections = 4").start().await;
    backend.create_shop("Tea").await;

    link.slow(Duration::from_millis(250));
    let count = "SHOW GLOBAL STATUS LIKE 'Com_begin'";
    let begun = async || site.database.column(count, 1).await;
    let before = begun().await;
    let write = async {
        loop {
            backend.admin.request("PUT", "/shop").json(&json!({ "id": 1, "name": "Coffee" })).await;
        }
    };
    tokio::select! {
        () = write => {}
        () = eventually("the database has seen BEGIN", async || begun().await != before) => {}
    }
    // Over the slow link, this takes as long as that connection needs to return to the pool.
    backend.get("/readyz").await;
    link.restore();

    for shops in 2..30 {
        site.insert_shops([("Tea".to_owned(), 1, 0.0, 0.0)]).await;
        assert_eq!(backend.admin.get("/internal/ids/shops").await.text().lines().count(), shops);
    }
}
