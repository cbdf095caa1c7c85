//! Changes whose rows cannot be named purge more, never less.

use levee_tests::eventually;
use levee_tests::logged_database::{Dialect, is_real_mysql};

use super::rows::{guarded, wait_for_refusal};
use super::shop::{PAGES, PRODUCT, Shop, recover, sync, uncached, warm};

on_both!(
    truncating_altering_or_replacing_a_table_purges_it,
    a_log_without_the_old_values_purges_the_table,
    a_million_rows_take_little_memory_and_one_purge,
    a_bulk_insert_opens_the_guard_until_it_has_reloaded,
);

const WITH_GROUPS: [&str; 4] = ["/g/products", "/p/1", "/p/2", "/about"];

async fn truncating_altering_or_replacing_a_table_purges_it(dialect: Dialect) {
    let shop = Shop::start(dialect).await;
    let gateway =
        shop.gateway("name = 'product'\nurls = ['http://levee.test/p/{id}']\ntable_groups = ['products']").await;
    let (first, swap) = match dialect {
        Dialect::Postgres => ("", "ALTER TABLE product RENAME TO old; ALTER TABLE fresh RENAME TO product"),
        Dialect::Mariadb => ("FIRST", "RENAME TABLE product TO old, fresh TO product"),
    };
    for (sql, purged) in [
        (&*format!("ALTER TABLE product ADD price INT DEFAULT 2 {first}"), &["/g/products"][..]),
        ("UPDATE product SET name = 'x' WHERE id = 1", &["/p/1"]),
        ("CREATE TABLE fresh (name TEXT, id INT PRIMARY KEY); INSERT INTO fresh VALUES ('a', 1), ('b', 2)", &[]),
        (swap, &["/g/products"]),
        ("UPDATE product SET name = 'x' WHERE id = 2; DELETE FROM old", &["/p/2"]),
        ("TRUNCATE product", &["/g/products"]),
    ] {
        assert_eq!(shop.purged_by(&gateway, sql, &WITH_GROUPS).await, purged, "{sql}");
    }
}

async fn a_log_without_the_old_values_purges_the_table(dialect: Dialect) {
    let shop = Shop::start(dialect).await;
    let gateway = shop.gateway(PRODUCT).await;
    let settings = match dialect {
        Dialect::Postgres => &["ALTER TABLE product REPLICA IDENTITY DEFAULT"][..],
        Dialect::Mariadb if is_real_mysql() => &["SET binlog_row_image = MINIMAL", "SET binlog_format = STATEMENT"],
        Dialect::Mariadb => &[
            "SET binlog_row_image = MINIMAL",
            "SET binlog_format = STATEMENT",
            "SET GLOBAL log_bin_compress = ON, GLOBAL log_bin_compress_min_len = 10",
        ],
    };
    for setting in settings {
        let sql = format!("{setting}; UPDATE product SET category_id = category_id + 1 WHERE id = 3");
        assert_eq!(shop.purged_by(&gateway, &sql, &PAGES).await, PAGES, "{setting}");
    }
}

/// The numbers from 100 on, as the column `n`.
fn numbers(digits: u32) -> String {
    let ten =
        format!("(SELECT 0 AS d {})", (1..10).map(|digit| format!("UNION ALL SELECT {digit} ")).collect::<String>());
    let (sum, tables): (Vec<_>, Vec<_>) =
        (0..digits).map(|i| (format!("t{i}.d * {}", 10_u32.pow(i)), format!("{ten} t{i}"))).unzip();
    format!("(SELECT 100 + {} AS n FROM {}) numbers", sum.join(" + "), tables.join(", "))
}

async fn a_million_rows_take_little_memory_and_one_purge(dialect: Dialect) {
    let shop = Shop::start(dialect).await;
    shop.database
        .execute(&format!("CREATE TABLE big (id INT, v INT); INSERT INTO big SELECT n, 0 FROM {}", numbers(6)))
        .await;
    if dialect == Dialect::Postgres {
        shop.database.execute("ALTER TABLE big REPLICA IDENTITY FULL").await;
    }
    let gateway = shop.gateway("name = 'big'\nurls = ['http://levee.test/p/{id}']\ngroups = ['big-{id}']").await;
    warm(&gateway, &PAGES).await;
    let (memory, position) = (gateway.process.resident_bytes(), gateway.metric("levee_purge_log_position", &[]).await);
    shop.database.execute("UPDATE big SET v = 1").await;
    let mut peak = 0;
    eventually("the update is purged", async || {
        peak = peak.max(gateway.process.resident_bytes());
        gateway.metric("levee_purge_log_position", &[]).await > position
    })
    .await;
    sync(&gateway).await;
    assert_eq!(uncached(&gateway, &PAGES).await, PAGES);
    assert_eq!(gateway.metric("levee_purge_log_position", &[]).await, position + 1.0);
    assert!(peak < memory + (40 << 20), "from {memory} to {peak} bytes");
}

async fn a_bulk_insert_opens_the_guard_until_it_has_reloaded(dialect: Dialect) {
    let shop = Shop::start(dialect).await;
    let gateway = shop.gateway(&guarded(&shop, "")).await;
    wait_for_refusal(&gateway, "/p/150").await;
    let pages = ["/missing/1", "/about"];
    let insert = format!("INSERT INTO product SELECT n, 1, 'bulk' FROM {} WHERE n < 12000", numbers(5));
    assert_eq!(shop.purged_by(&gateway, &insert, &pages).await, ["/missing/1"]);
    assert_eq!(gateway.get("/p/150").await.text(), "bulk");
    wait_for_refusal(&gateway, "/p/99").await;
    assert_eq!(gateway.get("/p/11999").await.text(), "bulk");
}

#[tokio::test]
async fn a_reload_with_new_templates_purges_that_table_once() {
    let shop = Shop::start(Dialect::Postgres).await;
    let gateway = shop.gateway(PRODUCT).await;
    warm(&gateway, &PAGES).await;
    gateway
        .reload(&shop.config(&format!(
            "{PRODUCT}[[databases.shop.tables]]\nname = 'other'\nurls = ['http://levee.test/about']"
        )));
    gateway.process.wait_for_log("configuration reloaded").await;
    recover(&gateway).await;
    assert_eq!(uncached(&gateway, &PAGES).await, ["/about"]);
    assert_eq!(shop.purged_by(&gateway, "INSERT INTO other VALUES (1)", &PAGES).await, ["/about"]);
}
