//! What a changed row purges.

use levee_tests::logged_database::{Dialect, is_real_mysql};
use levee_tests::{Gateway, eventually};

use super::shop::{PAGES, PRODUCT, Shop, WHILE_IT_WOULD_PURGE, recover, sync, uncached, warm};

on_both!(
    a_row_purges_the_pages_of_its_old_and_its_new_values,
    each_kind_of_value_is_escaped_for_where_it_goes,
    an_inserted_id_passes_the_guard,
    a_guard_lets_every_id_through_while_its_database_is_not_followed,
    a_row_is_purged_only_once_it_is_visible,
    a_prepared_transaction_purges_when_it_commits,
);

async fn a_row_purges_the_pages_of_its_old_and_its_new_values(dialect: Dialect) {
    let shop = Shop::start(dialect).await;
    let gateway = shop.gateway(PRODUCT).await;
    for (sql, purged) in [
        ("UPDATE product SET category_id = 20 WHERE id = 1", &["/p/1", "/g/category-10", "/g/category-20"][..]),
        ("UPDATE product SET category_id = NULL WHERE id = 2", &["/p/2", "/g/category-20"]),
        ("DELETE FROM product WHERE id = 2", &["/p/2"]),
        ("UPDATE product SET id = 2 WHERE id = 3", &["/p/2", "/p/3"]),
        ("INSERT INTO product VALUES (3, 10, 'new')", &["/p/3", "/g/category-10"]),
        ("INSERT INTO other VALUES (1)", &[]),
        ("BEGIN; DELETE FROM product; ROLLBACK", &[]),
        ("BEGIN; DELETE FROM other; SAVEPOINT a; DELETE FROM product; ROLLBACK TO a; COMMIT", &[]),
        ("CREATE TABLE product_review (id INT); ALTER TABLE product_review ADD stars INT", &[]),
    ] {
        assert_eq!(shop.purged_by(&gateway, sql, &PAGES).await, purged, "{sql}");
    }
    shop.database.execute("UPDATE product SET name = 'unasked' WHERE id = 1").await;
    eventually("it shows without a sync", async || gateway.get("/p/1").await.text() == "unasked").await;
}

async fn each_kind_of_value_is_escaped_for_where_it_goes(dialect: Dialect) {
    const UUIDS: [&str; 2] = ["123e4567-e89b-12d3-a456-426614174000", "9f1b7c52-3a0d-4e61-b7aa-5c2e8d904f13"];
    let shop = Shop::start(dialect).await;
    let (schema, big, uuid): (_, _, fn(&str) -> String) = match dialect {
        Dialect::Postgres => (
            "CREATE TYPE size AS ENUM ('small', 'it''s big');
             CREATE TABLE item (big BIGINT, small SMALLINT, slug TEXT, code CHAR(9), uid UUID, raw UUID, size size, day DATE,
                                extra JSONB, price NUMERIC);
             ALTER TABLE item REPLICA IDENTITY FULL".to_owned(),
            "-9223372036854775808",
            |uuid| format!("'{0}', '{0}'", uuid.to_uppercase()),
        ),
        Dialect::Mariadb => (
            format!(
                "CREATE TABLE item (big BIGINT UNSIGNED, small MEDIUMINT, slug TEXT, code CHAR(9) CHARACTER SET latin1, uid {},
                                    raw BINARY(16), size ENUM('small', 'it''s big'), day DATE, extra JSON, price DECIMAL(9, 2))",
                if is_real_mysql() { "CHAR(36)" } else { "UUID" }
            ),
            "18446744073709551615",
            |uuid| format!("'{uuid}', UNHEX('{}')", uuid.replace('-', "")),
        ),
    };
    shop.database.execute(&schema).await;
    let urls = ["big", "small", "slug", "code", "uid", "raw", "size", "day"]
        .map(|it| format!("http://levee.test/{it}/{{{it}}}"));
    let table = format!(
        "name = 'item'\ngroups = ['s-{{slug}}']\nurls = ['http://levee.test/find?q={{slug}}&a=1', '{}']",
        urls.join("', '")
    );
    let gateway = shop.gateway(&table).await;
    for id in UUIDS {
        let pages = [
            &format!("/big/{big}"),
            "/small/-5",
            "/slug/a%2Fb%20%26%3F%23%25%E8%8C%B6",
            "/slug/a/b%20&%3f%23%25%e8%8c%b6",
            "/find?q=a%2Fb+%26%3F%23%25%E8%8C%B6&a=1",
            "/g/s-a%2Fb%20%26%3F%23%25%E8%8C%B6",
            "/code/caf%C3%A9",
            &format!("/uid/{id}"),
            &format!("/raw/{id}"),
            "/size/it's%20big",
            "/day/2027-02-03",
            "/slug/a",
        ];
        let values =
            format!("{big}, -5, 'a/b &?#%茶', 'café', {}, 'it''s big', '2027-02-03', '{{\"a\": [1]}}', 1.5", uuid(id));
        let purged = shop.purged_by(&gateway, &format!("INSERT INTO item VALUES ({values})"), &pages).await;
        assert_eq!(purged, pages[..pages.len() - 1]);
    }
    let nulls = ["/big/", "/slug/", "/slug/NULL", "/small/0"];
    assert_eq!(shop.purged_by(&gateway, "INSERT INTO item (small) VALUES (0)", &nulls).await, ["/small/0"]);
}

pub fn guarded(shop: &Shop, keys: &str) -> String {
    let routes = ["p", "missing"]
        .map(|it| format!("[[routes]]\npath = '/{it}/{{id}}'\nupstream = 'origin'\nguard = 'products'\n"));
    let guard = format!(
        "[guards.products]\nsource = '{}/ids'\nids = 'integer'\nfalse_positive_rate = 0.000001",
        shop.origin.url()
    );
    format!("name = 'product'\nguard = {{ name = 'products', id = '{{id}}' }}\n{keys}\n{}{guard}", routes.concat())
}

pub async fn wait_for_refusal(gateway: &Gateway, page: &str) {
    eventually("the guard is in force", async || gateway.metric("levee_guard_in_force", &[]).await == 1.0).await;
    assert_eq!(gateway.get(page).await.source(), "bloom");
}

async fn an_inserted_id_passes_the_guard(dialect: Dialect) {
    let shop = Shop::start(dialect).await;
    let gateway = shop.gateway(&guarded(&shop, "")).await;
    wait_for_refusal(&gateway, "/p/7").await;
    let downloads = shop.origin.count("/ids");
    shop.database.execute("INSERT INTO product VALUES (7, 1, 'seven'); UPDATE product SET id = 8 WHERE id = 1").await;
    sync(&gateway).await;
    assert_eq!([gateway.get("/p/7").await.text(), gateway.get("/p/8").await.text()], ["seven", "one"]);
    assert_eq!((gateway.get("/p/9").await.source(), shop.origin.count("/ids")), ("bloom", downloads));
}

async fn a_guard_lets_every_id_through_while_its_database_is_not_followed(dialect: Dialect) {
    let shop = Shop::start(dialect).await;
    let gateway = shop.gateway(&guarded(&shop, "[[databases.shop.tables]]\nname = 'other'\ngroups = ['other']")).await;
    wait_for_refusal(&gateway, "/p/7").await;
    shop.database.execute("ALTER TABLE other RENAME TO away").await;
    eventually("the guard opens", async || gateway.metric("levee_guard_in_force", &[]).await == 0.0).await;
    shop.database.execute("INSERT INTO product VALUES (7, 1, 'seven')").await;
    assert_eq!(gateway.get("/p/7").await.text(), "seven");
    shop.database.execute("ALTER TABLE away RENAME TO other").await;
    recover(&gateway).await;
    wait_for_refusal(&gateway, "/p/9").await;
    assert_eq!(gateway.get("/p/7").await.text(), "seven");
}

/// A commit that waits for an absent synchronous replica is in the log, and not visible.
async fn a_row_is_purged_only_once_it_is_visible(dialect: Dialect) {
    let shop = Shop::start(dialect).await;
    let (hold, release) = match dialect {
        Dialect::Postgres => (
            &["ALTER SYSTEM SET synchronous_standby_names = 'absent'", "SELECT pg_reload_conf()", "SELECT pg_sleep(1)"]
                [..],
            &["ALTER SYSTEM RESET synchronous_standby_names", "SELECT pg_reload_conf()"][..],
        ),
        Dialect::Mariadb => {
            if is_real_mysql() {
                shop.database.execute("INSTALL PLUGIN rpl_semi_sync_master SONAME 'semisync_master.so'").await;
            }
            (
                &[
                    "SET GLOBAL rpl_semi_sync_master_wait_point = AFTER_SYNC, GLOBAL rpl_semi_sync_master_timeout = 600000",
                    "SET GLOBAL rpl_semi_sync_master_enabled = ON",
                ][..],
                &["SET GLOBAL rpl_semi_sync_master_enabled = OFF"][..],
            )
        }
    };
    let gateway = shop.gateway(PRODUCT).await;
    warm(&gateway, &["/p/1"]).await;
    for statement in hold {
        shop.database.execute(statement).await;
    }
    let meanwhile = async {
        let is_behind =
            async || gateway.metric("levee_database_lag_seconds", &[]).await > WHILE_IT_WOULD_PURGE.as_secs_f64();
        let has_purged = async || gateway.metric("levee_database_rows_total", &[]).await > 0.0;
        eventually("the commit is in the log", async || is_behind().await || has_purged().await).await;
        assert_eq!(shop.database.text("SELECT name FROM product WHERE id = 1").await.unwrap(), "one");
        // After an early purge, this read caches the old row for an hour.
        assert_eq!(gateway.get("/p/1").await.text(), "one");
        for statement in release {
            shop.database.execute(statement).await;
        }
    };
    tokio::join!(shop.database.execute("UPDATE product SET name = 'new' WHERE id = 1"), meanwhile);
    sync(&gateway).await;
    assert_eq!(gateway.get("/p/1").await.text(), "new");
}

async fn a_prepared_transaction_purges_when_it_commits(dialect: Dialect) {
    let (settings, prepare, commit) = match dialect {
        Dialect::Postgres => {
            (&["max_prepared_transactions=2"][..], "BEGIN; SQL; PREPARE TRANSACTION 'a'", "COMMIT PREPARED 'a'")
        }
        Dialect::Mariadb => (&[][..], "XA START 'a'; SQL; XA END 'a'; XA PREPARE 'a'", "XA COMMIT 'a'"),
    };
    let shop = Shop::start_with(dialect, settings, &[]).await;
    let (gateway, mut session) = (shop.gateway(PRODUCT).await, shop.database.connector().session().await);
    session.execute(&prepare.replace("SQL", "UPDATE product SET name = 'new' WHERE id = 3")).await;
    sync(&gateway).await;
    warm(&gateway, &PAGES).await;
    session.execute(commit).await;
    sync(&gateway).await;
    assert_eq!(uncached(&gateway, &PAGES).await, ["/p/3"]);
}

#[tokio::test]
async fn the_partitions_of_a_postgres_table_count_as_that_table() {
    let shop = Shop::start(Dialect::Postgres).await;
    let schema = r#"CREATE SCHEMA "Books"; CREATE TABLE "Books"."Page" (id INT PRIMARY KEY, body TEXT) PARTITION BY RANGE (id);
        CREATE TABLE low PARTITION OF "Books"."Page" FOR VALUES FROM (0) TO (10)"#;
    shop.database.execute(schema).await;
    let gateway = shop.gateway("name = 'Books.Page'\nurls = ['http://levee.test/page/{id}']").await;
    let pages = ["/page/1", "/page/11", "/about"];
    for (sql, purged) in [
        (r#"INSERT INTO "Books"."Page" VALUES (1)"#, &pages[..1]),
        (r#"CREATE TABLE high PARTITION OF "Books"."Page" FOR VALUES FROM (10) TO (20)"#, &pages),
        (r#"UPDATE "Books"."Page" SET id = 11"#, &pages[..2]),
        ("UPDATE high SET body = repeat('x', 20000000)", &pages),
        ("UPDATE high SET id = 12", &pages[1..2]),
        ("TRUNCATE high", &pages),
    ] {
        assert_eq!(shop.purged_by(&gateway, sql, &pages).await, purged, "{sql}");
    }
    shop.database.execute("ALTER PUBLICATION levee_shop SET (publish_via_partition_root = true)").await;
    gateway.process.wait_for_log("SET (publish_via_partition_root = false);").await;
}

#[tokio::test]
async fn unusual_values_and_comments_do_not_hide_a_change_on_mariadb() {
    let shop = Shop::start(Dialect::Mariadb).await;
    shop.database.execute("CREATE TABLE slot (at DATETIME(3), length TIME(2))").await;
    let gateway = shop.gateway("name = 'slot'\nurls = ['http://levee.test/at/{at}']").await;
    let pages = ["/at/2027-02-03%2000:00:00", "/about"];
    assert_eq!(shop.purged_by(&gateway, "INSERT INTO slot VALUES ('2027-02-03', NULL)", &pages).await, pages[..1]);
    assert!(shop.purged_by(&gateway, "UPDATE slot SET length = '-00:00:01.25'", &pages).await.contains(&pages[0]));
    assert_eq!(shop.purged_by(&gateway, "-- flush the old rows\nTRUNCATE slot", &pages).await, pages);
}

#[tokio::test]
async fn bytes_that_are_not_text_do_not_stop_the_stream_on_postgres() {
    let shop = Shop::start(Dialect::Postgres).await;
    shop.database
        .execute("UPDATE pg_database SET encoding = pg_char_to_encoding('SQL_ASCII') WHERE datname = 'shop'")
        .await;
    let gateway = shop.gateway(PRODUCT).await;
    let update = r"UPDATE product SET name = E'caf\xe9' WHERE id = 3; UPDATE product SET name = 'cafe' WHERE id = 3";
    assert_eq!(shop.purged_by(&gateway, update, &PAGES).await, ["/p/3"]);
}
