//! Connects to the database and runs the migrations.

use std::{io, str::FromStr, time::Duration};

use anyhow::{Context, anyhow, bail};
use sqlx::{
    ConnectOptions, Connection, MySqlConnection,
    migrate::Migrator,
    mysql::{MySqlConnectOptions, MySqlPoolOptions},
    sqlite::{SqliteConnectOptions, SqliteJournalMode, SqlitePoolOptions},
};
use tokio::time::{sleep, timeout};

use super::{Db, Int};

/// How long a request waits for a connection, when the pool is exhausted or the database is down.
const ACQUIRE_TIMEOUT: Duration = Duration::from_secs(3);
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const SQLITE_LOCK_TIMEOUT: Duration = Duration::from_secs(10);
const SQLITE_MIGRATION_TRIES: u32 = 5;

/// Connects and migrates. No error quotes the URL, which may contain a password.
pub(crate) async fn open(url: &str, connections: u32) -> anyhow::Result<Db> {
    match url.split_once(':') {
        Some(("sqlite", _)) => open_sqlite(url, connections).await,
        Some(("mysql" | "mariadb", _)) => open_mysql(url, connections).await,
        _ => bail!("the database URL must look like sqlite://levee.db or mysql://user:password@host/name"),
    }
}

async fn open_sqlite(url: &str, connections: u32) -> anyhow::Result<Db> {
    let options = SqliteConnectOptions::from_str(url)
        .context("cannot read the database URL")?
        .create_if_missing(true)
        .journal_mode(SqliteJournalMode::Wal)
        .busy_timeout(SQLITE_LOCK_TIMEOUT);
    let file = options.get_filename().display().to_string();
    let pool = SqlitePoolOptions::new().max_connections(connections).test_before_acquire(false);
    let pool = pool.acquire_timeout(SQLITE_LOCK_TIMEOUT).connect_lazy_with(options);

    // sqlx takes no lock while it migrates SQLite. If two backends start together, one of them fails and has to retry.
    let migrator = ignore_newer_migrations(sqlx::migrate!("./migrations/sqlite"));
    let mut tries = 1;
    while let Err(error) = migrator.run(&pool).await {
        if tries == SQLITE_MIGRATION_TRIES {
            bail!("cannot open the database {file}: {error}");
        }
        sleep(Duration::from_millis(100) * tries).await;
        tries += 1;
    }
    Ok(Db::Sqlite(pool))
}

async fn open_mysql(url: &str, connections: u32) -> anyhow::Result<Db> {
    let options =
        MySqlConnectOptions::from_str(url).map_err(|error| anyhow!("cannot read the database URL: {error}"))?;
    let address =
        format!("{}:{}/{}", options.get_host(), options.get_port(), options.get_database().unwrap_or_default());

    // Connect once without the pool, which would retry a refused connection and then report only a timeout.
    let mut first = match timeout(CONNECT_TIMEOUT, options.connect()).await {
        Ok(connected) => connected.map_err(|error| anyhow!("cannot connect to the database {address}: {error}"))?,
        Err(_) => bail!("cannot connect to the database {address}: no answer in {CONNECT_TIMEOUT:?}"),
    };
    let migrated = migrate_mysql(&mut first).await;
    migrated.map_err(|error| anyhow!("cannot migrate the database {address}: {error}"))?;
    first.close().await?;

    let pool = MySqlPoolOptions::new().max_connections(connections).acquire_timeout(ACQUIRE_TIMEOUT);
    // sqlx pings a returned connection without a timeout, so one that hangs would occupy its place in the pool forever.
    let pool = pool.after_release(|connection, _| {
        Box::pin(async { timeout(ACQUIRE_TIMEOUT, connection.ping()).await.map_err(io::Error::from)?.map(|()| true) })
    });
    Ok(Db::MySql(pool.connect_lazy_with(options)))
}

/// Migrates under a lock of our own, which is released when the connection closes. sqlx's built-in lock uses a timeout
/// of -1, and with that MariaDB does not lock at all.
async fn migrate_mysql(connection: &mut MySqlConnection) -> anyhow::Result<()> {
    let lock = sqlx::query_scalar::<_, Option<Int>>("SELECT GET_LOCK('levee_migrations', 3600)");
    if lock.fetch_one(&mut *connection).await? != Some(Int(1)) {
        bail!("another backend has been migrating for an hour");
    }
    Ok(ignore_newer_migrations(sqlx::migrate!("./migrations/mysql")).set_locking(false).run(connection).await?)
}

/// Migrations only add, so during a rolling upgrade an older backend may start on a newer schema.
fn ignore_newer_migrations(mut migrator: Migrator) -> Migrator {
    migrator.set_ignore_missing(true);
    migrator
}
