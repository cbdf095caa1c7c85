//! A PostgreSQL or MariaDB server of its own whose log can be followed, with real users and privileges.
//!
//! It has an empty database `shop`. With `LEVEE_TEST_MYSQLD=/path/to/mysqld`, that MySQL 8 runs in place of MariaDB.

mod programs;

use std::fmt;
use std::net::SocketAddr;
use std::path::Path;

use parking_lot::Mutex;
use sqlx::{AssertSqlSafe, Connection, MySqlConnection, PgConnection, Row};
use tempfile::TempDir;

pub use self::programs::is_real_mysql;
use crate::{Process, Signal, free_address};

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Dialect {
    Postgres,
    Mariadb,
}

pub struct LoggedDatabase {
    pub dialect: Dialect,
    pub address: SocketAddr,
    settings: Mutex<Vec<String>>,
    process: Mutex<Option<Process>>,
    folder: TempDir,
}

/// One connection, as the administrator.
pub enum Session {
    Postgres(PgConnection),
    Mariadb(MySqlConnection),
}

/// Opens sessions. It stays valid over restarts.
#[derive(Clone)]
pub struct Connector(String);

impl LoggedDatabase {
    /// Set up as Levee wants it.
    pub async fn start(dialect: Dialect) -> Self {
        Self::start_with(dialect, &[], &[]).await
    }

    /// `settings` such as `wal_level=replica` override those. `files` are written into the server's data folder.
    pub async fn start_with(dialect: Dialect, settings: &[&str], files: &[(&str, &str)]) -> Self {
        let folder = TempDir::with_prefix("levee-database-").expect("a folder for the database");
        programs::install(dialect, folder.path(), files).await;
        let settings = Mutex::new(settings.iter().map(|&setting| setting.to_owned()).collect());
        let database = Self { dialect, address: free_address(), settings, process: Mutex::default(), folder };
        database.restart().await;
        database.server().session().await.execute("CREATE DATABASE shop").await;
        database
    }

    /// The administrator's, who needs no password.
    pub fn url(&self) -> String {
        self.url_for(if self.dialect == Dialect::Postgres { "postgres" } else { "root" })
    }

    /// `login` is `USER` or `USER:PASSWORD`.
    pub fn url_for(&self, login: &str) -> String {
        format!(
            "{}://{login}@{}/shop",
            if self.dialect == Dialect::Postgres { "postgres" } else { "mysql" },
            self.address
        )
    }

    pub fn folder(&self) -> &Path {
        self.folder.path()
    }

    pub fn connector(&self) -> Connector {
        Connector(self.url())
    }

    /// For use before `shop` exists.
    fn server(&self) -> Connector {
        Connector(self.url().replace("/shop", if self.dialect == Dialect::Postgres { "/postgres" } else { "" }))
    }

    /// Runs statements, separated by semicolons, on a new connection.
    pub async fn execute(&self, sql: &str) {
        self.connector().session().await.execute(sql).await;
    }

    /// The first column of the first row.
    pub async fn text(&self, sql: &str) -> Option<String> {
        self.connector().session().await.try_text(sql).await.unwrap_or_else(|error| panic!("{error} in {sql}"))
    }

    /// Ends the server as a crash does.
    pub fn kill(&self) {
        let Some(process) = self.process.lock().take().filter(Process::is_running) else { return };
        // SIGKILL would leave PostgreSQL's shared memory behind. This signal skips the checkpoint just the same.
        if self.dialect == Dialect::Postgres {
            process.signal(Signal::SIGCONT);
            process.signal(Signal::SIGQUIT);
            while process.is_running() {
                std::thread::sleep(std::time::Duration::from_millis(5));
            }
        }
    }

    /// Shuts it down cleanly, and waits for that.
    pub async fn stop(&self) {
        let process = self.process.lock().take().expect("the server is running");
        process.signal(if self.dialect == Dialect::Postgres { Signal::SIGINT } else { Signal::SIGTERM });
        process.exit().await;
    }

    /// Kills it if it still runs, and starts it with its data.
    pub async fn restart(&self) {
        self.kill();
        let process = programs::spawn(self.dialect, self.folder.path(), self.address.port(), &self.settings.lock());
        let server = self.server();
        process.wait_until("answers", async || server.try_session().await.is_ok()).await;
        *self.process.lock() = Some(process);
    }

    /// Takes effect at the next restart.
    pub fn set(&self, settings: &[&str]) {
        *self.settings.lock() = settings.iter().map(|&setting| setting.to_owned()).collect();
    }

    /// Starts a new file of the log.
    pub async fn rotate(&self) {
        self.execute(if self.dialect == Dialect::Postgres { "SELECT pg_switch_wal()" } else { "FLUSH BINARY LOGS" })
            .await;
    }
}

impl Drop for LoggedDatabase {
    fn drop(&mut self) {
        self.kill();
    }
}

impl Connector {
    pub async fn try_session(&self) -> sqlx::Result<Session> {
        Ok(match self.0.starts_with("postgres") {
            true => Session::Postgres(PgConnection::connect(&format!("{}?sslmode=disable", self.0)).await?),
            false => Session::Mariadb(MySqlConnection::connect(&format!("{}?ssl-mode=disabled", self.0)).await?),
        })
    }

    pub async fn session(&self) -> Session {
        self.try_session().await.expect("the database answers")
    }
}

impl Session {
    pub async fn execute(&mut self, sql: &str) {
        self.try_text(sql).await.unwrap_or_else(|error| panic!("{error} in {sql:.300}"));
    }

    /// Runs statements, and gives the first column of the first row if there is one.
    pub async fn try_text(&mut self, sql: &str) -> sqlx::Result<Option<String>> {
        // Unprepared, so that numbers come as text too.
        let sql = sqlx::raw_sql(AssertSqlSafe(sql.to_owned()));
        let cell = match self {
            Self::Postgres(connection) => sql.fetch_all(connection).await?.first().map(|row| row.try_get_unchecked(0)),
            Self::Mariadb(connection) => sql.fetch_all(connection).await?.first().map(|row| row.try_get_unchecked(0)),
        };
        cell.transpose().map(Option::flatten)
    }
}

impl fmt::Display for Dialect {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(if *self == Self::Postgres {
            "PostgreSQL"
        } else if is_real_mysql() {
            "MySQL"
        } else {
            "MariaDB"
        })
    }
}
