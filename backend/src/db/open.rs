//! Connects to the database and runs the migrations.

use std::{io, str::FromStr, time::Duration};

use anyhow::{Context, anyhow, bail};
use sqlx::{
    ConnectOptions, Connection,
    mysql::{MySqlConnectOptions, MySqlPoolOptions},
    sqlite::{SqliteConnectOptions, SqliteJournalMode, SqlitePoolOptions},
};
use tokio::time::timeout;

use super::{Db, failover, migrate};

/// How long a request waits for a connection, when the pool is exhausted or the database is down.
const ACQUIRE_TIMEOUT: Duration = Duration::from_secs(3);
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const SQLITE_LOCK_TIMEOUT: Duration = Duration::from_secs(10);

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
    migrate::sqlite(&pool).await.map_err(|error| anyhow!("cannot open the database {file}: {error}"))?;
    Ok(Db::Sqlite(pool))
}

async fn open_mysql(url: &str, connections: u32) -> anyhow::Result<Db> {
    let options =
        MySqlConnectOptions::from_str(url).map_err(|error| anyhow!("cannot read the database URL: {error}"))?;
    let address =
        format!("{}:{}/{}", options.get_host(), options.get_port(), options.get_database().unwrap_or_default());

    // Connect once without the pool, which would retry a refused connection and then report only a timeout.
    let mut first = match timeout(CONNECT_TIMEOUT, options.connect()).await {
        Ok(connected) => connected
            .map_err(|error| anyhow!("cannot connect to the database {address}: {error}{}", tls_advice(&error)))?,
        Err(_) => bail!("cannot connect to the database {address}: no answer in {CONNECT_TIMEOUT:?}"),
    };
    let migrated = migrate::mysql(&mut first).await;
    migrated.map_err(|error| anyhow!("cannot migrate the database {address}: {error}"))?;
    first.close().await?;

    let pool = MySqlPoolOptions::new().max_connections(connections).acquire_timeout(ACQUIRE_TIMEOUT);
    // sqlx pings a returned connection without a timeout, so one that hangs would occupy its place in the pool forever.
    let pool = pool.after_release(|connection, _| {
        Box::pin(async { timeout(ACQUIRE_TIMEOUT, connection.ping()).await.map_err(io::Error::from)?.map(|()| true) })
    });
    let pool = pool.before_acquire(|_, metadata| Box::pin(async move { Ok(!failover::is_retired(metadata.age)) }));
    Ok(Db::MySql(pool.connect_lazy_with(options)))
}

/// Stock MySQL 5.7 offers TLS, but only with ciphers that rustls refuses. A failed handshake arrives as an I/O error.
fn tls_advice(error: &sqlx::Error) -> &'static str {
    let is_handshake = match error {
        sqlx::Error::Io(error) => matches!(error.kind(), io::ErrorKind::InvalidData | io::ErrorKind::UnexpectedEof),
        error => matches!(error, sqlx::Error::Tls(_)),
    };
    if is_handshake {
        ". If the server offers only old kinds of TLS, as MySQL 5.7 does, give it TLS 1.2 with ECDHE ciphers or, on a \
         trusted network, add ?ssl-mode=disabled to the URL"
    } else {
        ""
    }
}
