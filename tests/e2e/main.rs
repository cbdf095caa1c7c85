//! Levee's end-to-end tests: real binaries, real servers, real sockets.

/// Makes two tests of each `async fn(Engine)`, one for each database.
macro_rules! on_both_databases {
    ($($test:ident),+ $(,)?) => {$(
        mod $test {
            use levee_tests::database::Engine;

            #[tokio::test]
            async fn on_sqlite() {
                super::$test(Engine::Sqlite).await;
            }

            #[tokio::test]
            async fn on_mariadb() {
                super::$test(Engine::MariaDb).await;
            }
        }
    )+};
}

mod acme;
mod applications;
mod auth;
mod backend;
mod browser;
mod caching;
mod configuration;
mod databases;
mod disk;
mod docs;
mod edge;
mod esi;
mod fleet;
mod http2;
mod lane;
mod layers;
mod programs;
mod proxy;
mod purging;
mod released;
mod rooms;
mod routes;
mod sale;
mod server;
mod site;
