//! Purges from a database's own log, on real PostgreSQL and MariaDB servers.

/// Makes two tests of each `async fn(Dialect)`.
macro_rules! on_both {
    ($($test:ident),+ $(,)?) => {$(
        mod $test {
            use levee_tests::logged_database::Dialect;

            #[tokio::test]
            async fn on_postgres() {
                super::$test(Dialect::Postgres).await;
            }

            #[tokio::test]
            async fn on_mariadb() {
                super::$test(Dialect::Mariadb).await;
            }
        }
    )+};
}

mod backend;
mod drill;
mod failures;
mod rows;
mod set_up;
mod shop;
mod sync;
mod tls;
mod whole_tables;
