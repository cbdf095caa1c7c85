//! TLS to the databases.

use levee_tests::logged_database::Dialect;
use levee_tests::{CertificateAuthority, GatewayBuilder};

use super::set_up::check;
use super::shop::{PAGES, PRODUCT, Shop, sync};

on_both!(the_log_is_read_over_tls_as_strictly_as_the_url_asks);

async fn the_log_is_read_over_tls_as_strictly_as_the_url_asks(dialect: Dialect) {
    let (authority, stranger) = (CertificateAuthority::new(), CertificateAuthority::new());
    let ([certificate, key], [own, own_key]) = (authority.issue("localhost"), authority.issue("levee"));
    let rules =
        "host all postgres 127.0.0.1/32 trust\nhostssl all all 127.0.0.1/32 scram-sha-256 clientcert=verify-ca\n";
    let files =
        [("server.crt", &*certificate), ("server.key", &key), ("ca.pem", &authority.pem()), ("pg_hba.conf", rules)];
    let (settings, user) = match dialect {
        Dialect::Postgres => (&["ssl=on", "ssl_ca_file=ca.pem"][..], "CREATE ROLE levee SUPERUSER LOGIN PASSWORD 'p'"),
        Dialect::Mariadb => (
            &["ssl_cert=server.crt", "ssl_key=server.key", "ssl_ca=ca.pem"][..],
            "CREATE USER levee IDENTIFIED BY 'p' REQUIRE X509; GRANT ALL ON *.* TO levee",
        ),
    };
    let shop = Shop::start_with(dialect, settings, &files).await;
    shop.database.execute(user).await;
    let builder = |host: &str, query: &str| {
        let url = format!(
            "{}?sslcert=own.pem&sslkey=own.key&{query}",
            shop.database.url_for("levee:p").replace("127.0.0.1", host)
        );
        let builder =
            GatewayBuilder::config(&shop.config_for(&url, PRODUCT)).file("own.pem", &own).file("own.key", &own_key);
        builder.file("ca.pem", authority.pem()).file("stranger.pem", stranger.pem())
    };
    for (host, query, is_accepted) in [
        ("127.0.0.1", "", true),
        ("127.0.0.1", "sslmode=require", true),
        ("127.0.0.1", "sslmode=disable", false),
        ("127.0.0.1", "sslmode=verify-ca&sslrootcert=ca.pem", dialect == Dialect::Postgres),
        ("127.0.0.1", "sslmode=verify-full&sslrootcert=ca.pem", false),
        ("localhost", "sslmode=verify-full", false),
        ("localhost", "sslmode=require&sslrootcert=stranger.pem", false),
    ] {
        let checked = check(&builder(host, query)).await;
        assert_eq!(checked.code == Some(0), is_accepted, "{host} {query}: {}", checked.stderr);
    }
    let gateway = builder("localhost", "ssl-ca=ca.pem").start().await;
    sync(&gateway).await;
    assert_eq!(shop.purged_by(&gateway, "DELETE FROM product WHERE id = 3", &PAGES).await, ["/p/3"]);
}
