//! Taking over an installation of hmdp: its database, its logins and its web client.

use levee_tests::backend::{Backend, BackendBuilder};
use levee_tests::database::Engine;
use levee_tests::{MockResponse, Origin, eventually};
use serde_json::json;

use super::Site;

on_both_databases!(a_login_from_hmdp_browses_and_buys_through_its_configuration, an_md5_hash_logs_in_and_is_replaced);

async fn installation(engine: Engine) -> Site {
    let site = Site::start(engine).await;
    let tables = match engine {
        Engine::Sqlite => include_str!("../../../migrations/sqlite/0001_hmdp_tables.sql"),
        Engine::MariaDb => include_str!("hmdp.sql"),
    };
    site.database.execute(tables).await;
    site.database.execute(include_str!("hmdp_rows.sql")).await;
    site
}

/// The shipped file, for a database server that runs in UTC.
fn backend(site: &Site) -> BackendBuilder {
    let file = include_str!("../../../config/hmdp-backend.toml").replace("# database_time_zone", "database_time_zone");
    BackendBuilder::new(&site.database.url(), "").config(&site.adapt(&file))
}

async fn a_login_from_hmdp_browses_and_buys_through_its_configuration(engine: Engine) {
    let site = installation(engine).await;
    let tokens = ["1".repeat(32), "2".repeat(32)];
    for (id, token) in ["1", "2"].into_iter().zip(&tokens) {
        site.redis
            .run::<()>(&["HSET", &format!("login:token:{token}"), "id", id, "nickName", "小鱼", "icon", ""])
            .await;
    }
    let backend = backend(&site).start().await;
    let java = Origin::start(|request| MockResponse::ok(format!("Java: {}", request.target))).await;
    let file = include_str!("../../../config/hmdp.toml").replace("127.0.0.1:8082", &java.url().replace("http://", ""));
    let builder = site.gateway(&file, &backend);
    let gateway = builder.file("html/hmdp/index.html", "<h1>首页</h1>").start().await;
    let (old_buyer, new_buyer) = (&tokens[0], &tokens[1]);
    let read = async |target: &str| gateway.get(target).header("authorization", new_buyer).await;

    assert_eq!(read("/").await.text(), "<h1>首页</h1>");
    for kept in ["/blog/of/me", "/follow/or/not/1", "/upload/blog", "/user/sign"] {
        assert_eq!(read(&format!("/api{kept}")).await.text(), format!("Java: {kept}"));
    }
    let in_new_tab = gateway
        .get("/api/user/me")
        .header("cookie", format!("levee_token={new_buyer}"))
        .header("accept-language", "en")
        .await;
    assert_eq!((in_new_tab.status, &in_new_tab.json()["errorMsg"]), (401, &json!("请先登录")));
    assert_eq!(read("/api/user/me").await.data(), json!({ "id": 2, "nickName": "小鱼", "icon": "" }));
    assert_eq!(read("/api/user/info/2").await.data()["level"], 4);
    assert_eq!(read("/api/shop-type/list").await.data()[0]["icon"], "/types/tea.png");
    let near = read("/api/shop/of/type?&typeId=1&current=1&sortBy=&x=120.149993&y=30.334229").await.data();
    assert_eq!((&near[0]["sold"], &near[0]["distance"]), (&json!(4215), &json!(470.4)));
    assert_eq!(read("/api/shop/1").await.data()["createTime"], "2022-01-13T10:00:00");
    assert_eq!(read("/api/voucher/list/1").await.data()[0]["beginTime"], "2022-10-09T10:00:00");
    assert_eq!(read("/api/shop/404").await.text(), backend.get("/shop/404").await.text());
    assert_eq!((read("/api/metrics").await.status, read("/api/internal/stats").await.status), (404, 404));

    let buy =
        |sale: u8, token| gateway.post(&format!("/api/voucher-order/seckill/{sale}")).header("authorization", token);
    assert_eq!(buy(1, old_buyer).await.error_code(), "already_bought");
    assert_eq!(buy(9, new_buyer).await.text(), backend_refusal(&backend, new_buyer).await);
    let order = buy(1, new_buyer).await.data();
    let stored = format!("SELECT COUNT(*) FROM tb_voucher_order WHERE id = {}", order.as_str().unwrap());
    eventually("the order is stored", async || site.database.number(&stored).await == 1).await;
    assert_eq!(site.database.numbers("SELECT user_id FROM tb_voucher_order ORDER BY id").await, [1, 1, 2]);
    assert_eq!(site.database.number("SELECT stock FROM tb_seckill_voucher WHERE voucher_id = 1").await, 2);

    let old = "/voucher-order/104857600000000001";
    let seen = backend.get(old).header("authorization", old_buyer).await.data();
    assert_eq!(json!([seen["status"], seen["price"], seen["payBy"]]), json!(["unpaid", 8000, null]));
    backend.admin.post(&format!("{old}/payment")).json(&json!({ "reference": "a", "amount": 8000 })).await.data();
    assert_eq!(backend.admin.post(&format!("{old}/refund")).await.data()["status"], "refunded");
    backend.admin.post("/internal/logins").json(&json!({ "externalId": "longer than a phone number" })).await.data();
}

/// What the backend itself says to buying the sale that has no voucher.
async fn backend_refusal(backend: &Backend, token: &str) -> String {
    backend.post("/voucher-order/seckill/9").header("authorization", token).await.text().to_owned()
}

async fn an_md5_hash_logs_in_and_is_replaced(engine: Engine) {
    let site = installation(engine).await;
    let backend = backend(&site).start().await;
    let outcome = async |phone, password| {
        backend.post("/user/login").json(&json!({ "phone": phone, "password": password })).await.error_code()
    };
    let hash = async || site.database.texts("SELECT password FROM tb_user WHERE id = 1").await.remove(0);

    for (phone, password) in [("13800000001", "wrong"), ("13800000002", ""), ("13800000003", "")] {
        assert_eq!(outcome(phone, password).await, "bad_password", "{phone}");
    }
    assert!(hash().await.starts_with("salty@"));
    for _ in 0..2 {
        assert_eq!(outcome("13800000001", "old secret").await, "");
        assert!(hash().await.starts_with("$argon2id$"));
    }
}

#[tokio::test]
async fn a_coordinate_that_hmdps_table_cannot_hold_is_named() {
    let site = installation(Engine::MariaDb).await;
    let backend = backend(&site).start().await;
    let refused = backend.admin.request("PUT", "/shop").json(&json!({ "id": 1, "x": -70 })).await;
    assert!(refused.status == 400 && refused.text().contains("'x'"), "{refused:?}");
}

#[tokio::test]
async fn orders_that_hmdp_has_not_written_get_a_warning() {
    let site = Site::start(Engine::Sqlite).await;
    let steps: [(&[&str], bool); 4] = [
        (&["XGROUP", "CREATE", "stream.orders", "g1", "0", "MKSTREAM"], false),
        (&["XADD", "stream.orders", "1-1", "userId", "1"], true),
        (&["XREADGROUP", "GROUP", "g1", "c1", "STREAMS", "stream.orders", ">"], true),
        (&["XACK", "stream.orders", "g1", "1-1"], false),
    ];
    for (command, unwritten) in steps {
        site.redis.run::<()>(command).await;
        let backend = site.backend().start().await;
        backend.process.wait_for_log("listening").await;
        assert_eq!(backend.process.logs().contains("stream.orders"), unwritten, "after {command:?}");
    }
}
