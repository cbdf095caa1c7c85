//! Creating, listing and restocking.

use serde_json::json;

use super::*;

on_both_databases!(a_list_shows_new_vouchers_and_the_stock_of_sales, bad_input_names_its_field_and_stores_nothing);

async fn a_list_shows_new_vouchers_and_the_stock_of_sales(engine: Engine) {
    let shop = Shop::with(engine, TestRedis::plain().await, "time_zone = 'Asia/Shanghai'").await;
    let (admin, list) = (&shop.backend.admin, async || shop.backend.get("/voucher/list/1").await);
    assert_eq!(list().await.data(), json!([]));

    let mut plain = json!({ "shopId": 1, "title": "<b>'五折'", "rules": "a\nb", "payValue": 50, "actualValue": 100 });
    assert_eq!(admin.post("/voucher").json(&plain).await.data(), 1);
    assert!(list().await.header("levee-cache-control").unwrap().contains("max-age=300,"));
    let sale = shop.sale(5).await;
    shop.order(&sale, &shop.buyer(1).await).await;

    (plain["id"], plain["type"]) = (json!(1), json!(0));
    let mut flash = Sale::fields(1, 4);
    (flash["id"], flash["type"]) = (json!(2), json!(1));
    (flash["beginMillis"], flash["endMillis"]) = (json!(1_640_966_400_000_u64), json!(2_114_352_000_000_u64));
    (plain["currency"], flash["currency"]) = (json!("CNY"), json!("CNY"));
    let listed = list().await;
    assert_eq!(listed.data(), json!([plain, flash]));
    assert!(listed.header("levee-cache-control").unwrap().contains("max-age=1, stale-while-revalidate=0,"));
    assert_eq!(admin.get("/internal/ids/vouchers").await.text(), "1\n2\n");
}

async fn bad_input_names_its_field_and_stores_nothing(engine: Engine) {
    let shop = Shop::open(engine).await;
    let admin = &shop.backend.admin;
    let assert_names = |response: levee_tests::Response, field: &str| {
        let named = response.json()["errorMsg"].as_str().is_some_and(|message| message.starts_with(field));
        assert!(response.status == 400 && named, "{field}: {}", response.text());
    };
    for (field, value) in [
        ("stock", json!(-1)),
        ("stock", json!(1_u64 << 31)),
        ("stock", json!(null)),
        ("endTime", json!("2021-01-01T00:00:00")),
        ("endTime", json!("2040-01-01T00:00:00")),
        ("beginTime", json!("soon")),
        ("shopId", json!(2)),
        ("title", json!("长".repeat(256))),
        ("title", json!(" ")),
        ("payValue", json!(-1)),
        ("type", json!(0)),
        ("stok", json!(1)),
    ] {
        let mut fields = Sale::fields(1, 5);
        fields[field] = value;
        assert_names(admin.post("/voucher/seckill").json(&fields).await, field);
    }
    assert_names(admin.post("/voucher/seckill").body("{\"title\": ").await, "title");
    assert_names(admin.post("/voucher").json(&Sale::fields(1, 5)).await, "stock");
    assert_eq!(shop.backend.post("/voucher/seckill").json(&Sale::fields(1, 5)).await.status, 401);
    assert_eq!(Sale::existing(admin, "", 1).restock(1).await.error_code(), "voucher_not_found");
    for table in ["tb_voucher", "tb_seckill_voucher", "levee_sale"] {
        assert_eq!(shop.database.number(&format!("SELECT COUNT(*) FROM {table}")).await, 0);
    }

    let sale = shop.sale(5).await;
    for add in [0, -1, i32::MAX.into()] {
        assert_names(sale.restock(add).await, "add");
    }
    assert_eq!(Sale::existing(&shop.backend.client, "", sale.id).restock(1).await.status, 401);
    assert_eq!(shop.backend.get("/voucher/seckill/1/audit").await.status, 401);
    assert_eq!(shop.backend.post("/voucher-order/seckill/1").await.status, 401);
    shop.assert_orders_and_stock(&sale, 0, 5).await;
}

#[tokio::test]
async fn the_demo_has_a_running_sale_even_on_a_redis_that_knew_an_earlier_one() {
    let redis = TestRedis::plain().await;
    for _ in 0..2 {
        let database = Database::start(Engine::Sqlite).await;
        let backend = Backend::builder(&database, &redis.toml()).demo().start().await;
        let buyer =
            Buyer { id: 1, token: backend.log_in(&format!("138{:08}", rand::random_range(0..100_000_000))).await };
        assert_eq!(backend.get("/voucher/list/1").await.data()[0]["stock"], 100);

        let sale = Sale::existing(&backend.admin, "", 1);
        assert!(sale.buy(&backend.client, &buyer).await.data().is_string());
        assert_eq!(sale.settled().await["database"], json!({ "stock": 99, "orders": 1, "buyers": 1, "failed": 0 }));
    }
}
