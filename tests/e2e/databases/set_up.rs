//! `levee check --connect` names what is wrong, and the statements that it prints mend it.

use levee_tests::logged_database::{Dialect, is_real_mysql};
use levee_tests::{CommandOutput, Gateway, GatewayBuilder, binary, command, run};

use super::shop::{PAGES, PRODUCT, Shop, recover};

on_both!(running_the_printed_statements_sets_a_default_server_up, a_wrong_name_or_type_is_an_error_that_names_it);

async fn levee(builder: &GatewayBuilder, arguments: &[&str]) -> CommandOutput {
    let mut levee = command(binary("levee"));
    levee.args(arguments).arg("--config").arg(builder.config_path());
    run(levee).await
}

pub async fn check(builder: &GatewayBuilder) -> CommandOutput {
    levee(builder, &["check", "--connect"]).await
}

async fn running_the_printed_statements_sets_a_default_server_up(dialect: Dialect) {
    let shop = Shop::start(dialect).await;
    let (spoil, expected) = match dialect {
        Dialect::Postgres => (
            "CREATE ROLE levee LOGIN PASSWORD 'hunter2'; ALTER TABLE product REPLICA IDENTITY DEFAULT",
            &["ALTER ROLE levee REPLICATION;", "ALTER TABLE public.product REPLICA IDENTITY FULL;", "CREATE PUBLICATION"][..],
        ),
        Dialect::Mariadb => (
            &*format!(
                "CREATE USER levee IDENTIFIED BY 'hunter2'; SET GLOBAL binlog_format = MIXED, GLOBAL binlog_row_image = MINIMAL,
                 GLOBAL binlog_row_metadata = MINIMAL; {}",
                if is_real_mysql() { "SET GLOBAL gtid_mode = ON_PERMISSIVE; SET GLOBAL gtid_mode = OFF_PERMISSIVE" } else { "DO 1" }
            ),
            &["GRANT REPLICATION SLAVE ON *.* TO 'levee'@'%';", "GRANT SELECT ON `shop`.`product`", "binlog_format = 'ROW'"][..],
        ),
    };
    shop.database.execute(spoil).await;
    let builder = GatewayBuilder::config(&shop.config_for(&shop.database.url_for("levee:hunter2"), PRODUCT));
    let checked = check(&builder).await;
    assert_eq!(checked.code, Some(1));
    assert!(expected.iter().all(|statement| checked.stderr.contains(statement)), "{}", checked.stderr);

    let gateway = builder.start().await;
    gateway.process.wait_for_log(if dialect == Dialect::Postgres { expected[0] } else { expected[1] }).await;
    assert_eq!(gateway.admin.post("/databases/shop/sync").await.status, 503);
    for statement in checked.stderr.lines().filter_map(|line| line.strip_prefix("    ")) {
        shop.database.execute(statement.split(" -- ").next().unwrap()).await;
    }
    let checked = check(&gateway.builder).await;
    assert!(checked.code == Some(0) && !checked.stderr.contains("Run:"), "{}", checked.stderr);
    recover(&gateway).await;
    assert_eq!(shop.purged_by(&gateway, "DELETE FROM product WHERE id = 1", &PAGES).await, ["/p/1", "/g/category-10"]);
    assert!(!gateway.process.logs().contains("hunter2"));
}

async fn a_wrong_name_or_type_is_an_error_that_names_it(dialect: Dialect) {
    let shop = Shop::start(dialect).await;
    shop.database.execute("CREATE VIEW seen AS SELECT id FROM product; ALTER TABLE product ADD weight FLOAT").await;
    for (url, table, expected) in [
        (shop.database.url(), "name = 'prodcut'\ngroups = ['a']", "there is no table \"prodcut\""),
        (shop.database.url(), "name = 'seen'\ngroups = ['a']", "follow the tables that it reads"),
        (
            shop.database.url(),
            "name = 'product'\ngroups = ['{ident}']",
            "\"ident\", so each change purges the whole table. Its columns are id, category_id",
        ),
        (shop.database.url(), "name = 'product'\ngroups = ['{weight}']", "product.weight is "),
        (shop.database.url_for("nobody:hunter2"), PRODUCT, "cannot connect to 127.0.0.1"),
    ] {
        let checked = check(&GatewayBuilder::config(&shop.config_for(&url, table))).await;
        assert!(
            checked.code == Some(1) && checked.stderr.contains(expected) && !checked.stderr.contains("hunter2"),
            "{checked:?}"
        );
    }
}

#[tokio::test]
async fn postgres_is_not_harmed() {
    let settings =
        ["max_slot_wal_keep_size=-1", "synchronous_standby_names=*", "synchronous_commit=local", "wal_level=replica"];
    let shop = Shop::start_with(Dialect::Postgres, &settings, &[]).await;
    shop.database.execute("CREATE TABLE keyless (id INT)").await;
    let config = shop.config(&format!("{PRODUCT}[[databases.shop.tables]]\nname = 'keyless'\ngroups = ['a']"));
    let checked = check(&GatewayBuilder::config(&config)).await;
    for expected in
        ["SET wal_level = logical;", "would take Levee for a standby", "SET max_slot_wal_keep_size", "no primary key"]
    {
        assert!(checked.stderr.contains(expected), "{}", checked.stderr);
    }
    shop.database.set(&[]);
    shop.database.restart().await;
    let count = async |catalog: &str| shop.database.text(&format!("SELECT count(*) FROM {catalog}")).await.unwrap();
    drop(Gateway::start(&config).await);
    shop.database.execute("DELETE FROM keyless").await;
    let builder = GatewayBuilder::config(&shop.config(PRODUCT));
    assert_eq!(check(&builder).await.code, Some(0));
    assert_eq!([count("pg_replication_slots").await, count("pg_publication").await], ["0", "0"]);

    let gateway = builder.start().await;
    recover(&gateway).await;
    assert!(levee(&gateway.builder, &["drop-slot", "shop"]).await.stderr.contains("first stop every node"));
    assert!(check(&gateway.builder).await.stderr.contains("a gateway is reading the slot"));
    let second = Gateway::start(&shop.config(PRODUCT)).await;
    second.process.wait_for_log("each need a `slot` of their own").await;
    drop(second);
    gateway.process.stop().await;
    levee_tests::eventually("the slot is free", async || count("pg_replication_slots WHERE active").await == "0").await;
    assert_eq!(levee(&gateway.builder, &["drop-slot", "shop"]).await.code, Some(0));
    assert_eq!(count("pg_replication_slots").await, "0");
    assert!(levee(&gateway.builder, &["drop-slot", "shop"]).await.stderr.contains("there is no slot named levee_shop"));
}

#[tokio::test]
async fn mariadb_s_cascades_filters_and_missing_log_are_reported() {
    let shop = Shop::start_with(Dialect::Mariadb, &["binlog_ignore_db=shop"], &[]).await;
    shop.database.execute("ALTER TABLE other ADD FOREIGN KEY (id) REFERENCES product (id) ON DELETE CASCADE").await;
    let builder = GatewayBuilder::config(&shop.config("name = 'other'\ngroups = ['a']"));
    let found = check(&builder).await.stderr;
    assert!(
        found.contains("cascades from product to other") && found.contains("keeps other out of the log"),
        "{found}"
    );
    shop.database.set(&["skip-log-bin"]);
    shop.database.restart().await;
    assert!(check(&builder).await.stderr.contains("the binary log is off"));
}

#[tokio::test]
async fn a_mistake_in_the_file_is_named_with_its_line() {
    let file = |keys: &str| format!("[[routes]]\nrespond = {{ status = 404 }}\n[databases.shop]\n{keys}");
    let table = |keys: &str| {
        file(&format!("url = 'mysql://a:hunter2@127.0.0.1/b'\n[[databases.shop.tables]]\nname = 't'\n{keys}"))
    };
    for (config, expected) in [
        (file("url = 'sqlite://a:hunter2@b'"), ":4: databases.shop.url: must be a URL such as postgres://"),
        (file("url = 'mysql://a:hunter2@127.0.0.1/b'"), "give from 1 to 500 [[databases.shop.tables]]"),
        (table(""), "a table needs from 1 to 32 templates"),
        (table("groups = ['a-{id']"), ":7: databases.shop.tables.0.groups: \"a-{id\" has a brace"),
        (table("urls = ['http://a.test/p/:id']"), "a column is written {id}"),
        (table("urls = ['/p/{id}']"), "it must start with http://"),
        (table("guard = { name = 'g', id = '{id}' }"), "unknown guard \"g\""),
        (
            table(
                "groups = ['a']\n[upstreams.o]\nservers = ['127.0.0.1:1']\n[[routes]]\npath = '/a'\nupstream = 'o'\nsync_databases = ['x']",
            ),
            "unknown database \"x\"",
        ),
    ] {
        let checked = GatewayBuilder::config(&config).check().await;
        assert!(checked.stderr.contains(expected) && !checked.stderr.contains("hunter2"), "{checked:?}");
    }
}
