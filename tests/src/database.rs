//! A fresh, empty database: an SQLite file, or a MariaDB server of its own.
//!
//! With `LEVEE_TEST_MYSQL=mysql://root@127.0.0.1:3306`, that server replaces MariaDB, and each test gets a
//! database of its own on it.

use std::ffi::OsString;
use std::fs::{self, DirEntry};
use std::net::SocketAddr;
use std::time::Duration;
use std::{env, thread};

use parking_lot::Mutex;
use reqwest::Url;
use sqlx::sqlite::{SqliteConnectOptions, SqliteJournalMode};
use sqlx::{AssertSqlSafe, ConnectOptions, Connection, MySqlConnection, Row, SqliteConnection};
use tempfile::TempDir;
use tokio::sync::OnceCell;

use crate::redis::Link;
use crate::{Process, WAIT_TIMEOUT, command, free_address};

/// MySQL 8's default, which is stricter than MariaDB's.
const SQL_MODE: &str = "ONLY_FULL_GROUP_BY,STRICT_TRANS_TABLES,NO_ZERO_IN_DATE,NO_ZERO_DATE,\
                        ERROR_FOR_DIVISION_BY_ZERO,NO_ENGINE_SUBSTITUTION";

/// The files of an empty MariaDB, which every server starts from. They are kept in memory, so no folder outlives a run.
static MARIADB_FILES: OnceCell<Vec<(OsString, Vec<u8>)>> = OnceCell::const_new();

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Engine {
    Sqlite,
    MariaDb,
}

enum Server {
    /// While it is stopped, this connection holds the write lock.
    Sqlite(Mutex<Option<SqliteConnection>>),
    Spawned {
        address: SocketAddr,
        process: Mutex<Option<Process>>,
    },
    /// The server in `LEVEE_TEST_MYSQL`. It cannot be killed, so it is reached through a link that can be cut.
    External {
        url: Url,
        link: Link,
    },
}

pub struct Database {
    server: Server,
    name: String,
    folder: TempDir,
}

impl Database {
    pub async fn start(engine: Engine) -> Self {
        let server = match (engine, env::var("LEVEE_TEST_MYSQL")) {
            (Engine::Sqlite, _) => Server::Sqlite(Mutex::default()),
            (Engine::MariaDb, Err(_)) => Server::Spawned { address: free_address(), process: Mutex::default() },
            (Engine::MariaDb, Ok(url)) => {
                let url: Url = url.parse().expect("LEVEE_TEST_MYSQL is a URL");
                let addresses = url.socket_addrs(|| Some(3306)).expect("LEVEE_TEST_MYSQL names a host");
                Server::External { link: Link::to(addresses[0]).await, url }
            }
        };
        let folder = TempDir::with_prefix("levee-database-").expect("a folder for the database");
        let database = Self { server, name: format!("levee_test_{:08x}", rand::random::<u32>()), folder };
        if let Server::Spawned { address, .. } = database.server {
            for (name, contents) in MARIADB_FILES.get_or_init(|| database.initialize_mariadb(address)).await {
                fs::write(database.folder.path().join(name), contents).expect("the folder is writable");
            }
        }
        database.restart().await;
        if let Some(server) = database.server_url() {
            on_server(&server, format!("CREATE DATABASE {}", database.name)).await.expect("a database is created");
        }
        database
    }

    pub fn engine(&self) -> Engine {
        if matches!(self.server, Server::Sqlite(_)) { Engine::Sqlite } else { Engine::MariaDb }
    }

    /// For `levee-backend --database`.
    pub fn url(&self) -> String {
        let Some(mut url) = self.direct_url() else {
            return format!("sqlite://{}", self.folder.path().join("levee.db").display());
        };
        if let Server::External { link, .. } = &self.server {
            url.set_ip_host(link.address.ip()).and(url.set_port(Some(link.address.port()))).expect("it has a host");
        }
        url.into()
    }

    /// Runs statements, separated by semicolons.
    pub async fn execute(&self, sql: &str) {
        self.try_execute(sql).await.unwrap_or_else(|error| panic!("{error} in {sql:.300}"));
    }

    pub async fn try_execute(&self, sql: &str) -> sqlx::Result<()> {
        let sql = sqlx::raw_sql(AssertSqlSafe(sql));
        match self.direct_url() {
            Some(url) => sql.execute(&mut MySqlConnection::connect(url.as_str()).await?).await.map(drop),
            None => sql.execute(&mut self.open_sqlite().await).await.map(drop),
        }
    }

    /// The first column of a query's rows, as text. NULL is empty.
    pub async fn texts(&self, sql: &str) -> Vec<String> {
        self.column(sql, 0).await
    }

    /// Like [`Self::texts`], for any column.
    pub async fn column(&self, sql: &str, nth: usize) -> Vec<String> {
        // Unprepared, so that MySQL sends numbers as text too.
        let query = sqlx::raw_sql(AssertSqlSafe(sql));
        let cells: sqlx::Result<Vec<Option<String>>> = match self.direct_url() {
            Some(url) => {
                let mut connection = MySqlConnection::connect(url.as_str()).await.expect("the database answers");
                let rows = query.fetch_all(&mut connection).await;
                rows.and_then(|rows| rows.iter().map(|row| row.try_get_unchecked(nth)).collect())
            }
            None => {
                let rows = query.fetch_all(&mut self.open_sqlite().await).await;
                rows.and_then(|rows| rows.iter().map(|row| row.try_get_unchecked(nth)).collect())
            }
        };
        cells.unwrap_or_else(|error| panic!("{error} in {sql}")).into_iter().map(Option::unwrap_or_default).collect()
    }

    /// The first column of a query's rows.
    pub async fn numbers(&self, sql: &str) -> Vec<i64> {
        let parse = |text: String| text.parse().unwrap_or_else(|_| panic!("{text:?} is not a number, in {sql}"));
        self.texts(sql).await.into_iter().map(parse).collect()
    }

    /// The first column of a query's first row.
    pub async fn number(&self, sql: &str) -> i64 {
        *self.numbers(sql).await.first().unwrap_or_else(|| panic!("no row for {sql}"))
    }

    /// Takes the database away: MariaDB is killed, an external server is cut off, and SQLite refuses writes.
    pub async fn stop(&self) {
        match &self.server {
            Server::Sqlite(lock) => {
                let mut connection = self.open_sqlite().await;
                sqlx::raw_sql("BEGIN EXCLUSIVE").execute(&mut connection).await.expect("the write lock is free");
                *lock.lock() = Some(connection);
            }
            Server::Spawned { process, .. } => *process.lock() = None,
            Server::External { link, .. } => link.cut(),
        }
    }

    /// Brings it back with its data. A MariaDB that still runs is killed first.
    pub async fn restart(&self) {
        match &self.server {
            Server::Sqlite(lock) => *lock.lock() = None,
            Server::Spawned { address, process } => {
                *process.lock() = None;
                let started = self.start_mariadb(*address).await;
                *process.lock() = Some(started);
            }
            Server::External { link, .. } => link.restore(),
        }
    }

    /// Starts MariaDB on the empty folder and stops it cleanly, since InnoDB cannot recover from a kill until it has
    /// once written out its new files. Returns those files.
    async fn initialize_mariadb(&self, address: SocketAddr) -> Vec<(OsString, Vec<u8>)> {
        self.start_mariadb(address).await.stop().await;
        let read = |file: DirEntry| (file.file_name(), fs::read(file.path()).expect("MariaDB has left only files"));
        fs::read_dir(&self.folder).expect("the folder is readable").flatten().map(read).collect()
    }

    /// Without grant tables it starts on an empty folder, which spares each test the seconds of an installation.
    async fn start_mariadb(&self, address: SocketAddr) -> Process {
        let folder = self.folder.path().display();
        let mut mariadb = command("mariadbd");
        mariadb.args(["--no-defaults", "--skip-grant-tables", "--skip-name-resolve", "--bind-address=127.0.0.1"]);
        mariadb.args(["--innodb-buffer-pool-size=64M", "--innodb-log-file-size=16M", "--innodb-undo-tablespaces=0"]);
        mariadb.args(["--innodb-stats-persistent=0", "--default-time-zone=+00:00", "--socket=mariadb.sock"]);
        mariadb.args(["datadir", "tmpdir", "secure-file-priv"].map(|option| format!("--{option}={folder}")));
        // MariaDB refuses to run as root without this flag, and ignores it for other users.
        mariadb.args([
            "--user=root".to_owned(),
            format!("--port={}", address.port()),
            format!("--sql-mode={SQL_MODE}"),
        ]);
        let process = Process::spawn("mariadbd", &mut mariadb).without_children();
        let url = self.server_url().expect("MariaDB has a URL");
        let responses = async || {
            let ping = tokio::time::timeout(Duration::from_secs(5), on_server(&url, "SELECT 1".into()));
            matches!(ping.await, Ok(Ok(())))
        };
        process.wait_until("answers", responses).await;
        process
    }

    fn server_url(&self) -> Option<Url> {
        match &self.server {
            Server::Sqlite(_) => None,
            Server::Spawned { address, .. } => format!("mysql://root@{address}").parse().ok(),
            Server::External { url, .. } => Some(url.clone()),
        }
    }

    fn direct_url(&self) -> Option<Url> {
        let mut url = self.server_url()?;
        url.set_path(&self.name);
        Some(url)
    }

    async fn open_sqlite(&self) -> SqliteConnection {
        let options = SqliteConnectOptions::new().filename(self.folder.path().join("levee.db"));
        let options = options.create_if_missing(true).journal_mode(SqliteJournalMode::Wal).busy_timeout(WAIT_TIMEOUT);
        options.connect().await.expect("the SQLite file opens")
    }
}

async fn on_server(url: &Url, sql: String) -> sqlx::Result<()> {
    sqlx::raw_sql(AssertSqlSafe(sql)).execute(&mut MySqlConnection::connect(url.as_str()).await?).await.map(drop)
}

impl Drop for Database {
    fn drop(&mut self) {
        let Server::External { url, .. } = &self.server else { return };
        // On a thread of its own, since a drop cannot await.
        let remove = on_server(url, format!("SET lock_wait_timeout = 5; DROP DATABASE {}", self.name));
        let run = || tokio::runtime::Builder::new_current_thread().enable_all().build().ok()?.block_on(remove).ok();
        if !thread::scope(|scope| matches!(scope.spawn(run).join(), Ok(Some(())))) {
            eprintln!("the database {} is left on the server", self.name);
        }
    }
}
