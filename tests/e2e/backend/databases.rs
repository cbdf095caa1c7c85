//! Databases that fail over, were left half migrated, offer only old TLS, or hold unreadable values.

use levee_tests::backend::BackendBuilder;
use levee_tests::database::Engine;
use levee_tests::{free_address, run};
use serde_json::json;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpListener;

use super::{Site, ids};

#[tokio::test]
async fn connections_to_a_mariadb_that_has_become_read_only_are_replaced() {
    let site = Site::start(Engine::MariaDb).await;
    let backend = site.backend().start().await;
    let shop = json!({ "name": "Tea", "typeId": 1, "x": 120.15, "y": 30.33 });
    for number in [1290, 1792, 1836] {
        // Refuses the connections that are open now, as the old primary would, and lets new ones write.
        let newest = site.database.number("SELECT CONNECTION_ID()").await;
        let trigger = format!(
            "CREATE TRIGGER refuse_{number} BEFORE INSERT ON tb_shop FOR EACH ROW
             IF CONNECTION_ID() < {newest} THEN SIGNAL SQLSTATE 'HY000' SET MYSQL_ERRNO = {number}; END IF"
        );
        site.database.execute(&trigger).await;
        let create = async || backend.admin.post("/shop").json(&shop).await.status;
        // The first write may happen to get a connection that was opened since.
        assert!([200, 503].contains(&create().await), "{number}");
        let statuses = [create().await, create().await, create().await];
        assert!(statuses.iter().filter(|&&status| status == 200).count() >= 2, "{number}: {statuses:?}");
        site.database.execute(&format!("DROP TRIGGER refuse_{number}")).await;
    }
}

#[tokio::test]
async fn the_next_start_finishes_a_migration_that_mariadb_was_left_in() {
    let site = Site::start(Engine::MariaDb).await;
    let backend = site.backend().start().await;
    backend.create_shop("Tea").await;
    backend.kill();
    // Migration 2 has run the first of its two statements, and the others have only not been marked as done.
    site.database
        .execute("DROP INDEX levee_voucher_by_shop ON tb_voucher; UPDATE _sqlx_migrations SET success = 0")
        .await;

    let backend = backend.restart().await;
    assert_eq!(backend.get("/shop/1").await.data()["name"], "Tea");
    assert_eq!(site.database.number("SELECT COUNT(*) FROM _sqlx_migrations WHERE NOT success").await, 0);
    site.database.execute("SELECT id FROM tb_voucher FORCE INDEX (levee_voucher_by_shop)").await;
}

#[tokio::test]
async fn a_failed_tls_handshake_with_mysql_is_reported_with_its_remedy() {
    let listener = TcpListener::bind(free_address()).await.unwrap();
    let url = format!("mysql://root@{}/shop", listener.local_addr().unwrap());
    // Greets as MySQL 5.7 does, with every capability, and answers the client's TLS hello with `handshake_failure`.
    let server = async {
        let mut client = listener.accept().await?.0;
        let greeting = [
            &b"\x0a5.7.44\0\x01\0\0\0saltsalt\0\xff\xff\x08\x02\0\xff\x00\x15"[..],
            &[0; 10],
            b"saltsaltsalt\0mysql_native_password\0",
        ]
        .concat();
        client.write_all(&[&[greeting.len() as u8, 0, 0, 0], &greeting[..]].concat()).await?;
        client.read_exact(&mut [0; 40]).await?;
        client.write_all(&[21, 3, 3, 0, 2, 2, 40]).await?;
        client.read_to_end(&mut Vec::new()).await
    };
    let backend = BackendBuilder::new(&url, "");
    let (ended, _) = tokio::join!(run(backend.command()), server);
    assert!(ended.stderr.contains("HandshakeFailure") && ended.stderr.contains("ssl-mode=disabled"), "{ended:?}");
}

#[tokio::test]
async fn a_shop_with_an_unreadable_value_is_left_out_of_lists_and_a_date_is_read_as_midnight() {
    let site = Site::start(Engine::Sqlite).await;
    let backend = site.backend().start().await;
    site.insert_shops((0..3).map(|_| ("Tea".to_owned(), 1, 120.15, 30.33))).await;
    let edits =
        "UPDATE tb_shop SET create_time = '2024-05-01' WHERE id = 1; UPDATE tb_shop SET sold = 'many' WHERE id = 2";
    site.database.execute(edits).await;

    assert_eq!(backend.get("/shop/1").await.data()["createTime"], "2024-05-01T00:00:00");
    for list in ["/shop/of/type?typeId=1", "/shop/of/type?typeId=1&x=120.15&y=30.33", "/shop/of/name?name=Tea"] {
        assert_eq!(ids(backend.get(list).await.data()), [1, 3], "{list}");
    }
    backend.process.wait_for_log("\"sold\"").await;
}
