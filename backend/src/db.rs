//! The database: SQLite or MySQL behind one handle, and a macro that writes a query once for both.

pub(crate) mod failover;
mod lenient;
mod migrate;
mod number;
mod open;
mod timestamp;

use std::{io, time::Duration};

pub(crate) use lenient::{Lenient, readable};
pub(crate) use number::{Id, Int};
pub(crate) use open::open;
use sqlx::{
    AssertSqlSafe, MySql, MySqlConnection, MySqlPool, Sqlite, SqliteConnection, SqlitePool, Transaction,
    mysql::MySqlQueryResult, sqlite::SqliteQueryResult,
};
pub(crate) use timestamp::Timestamp;

/// sqlx sets no TCP keepalive, so without this timeout a statement would wait forever for a host that has vanished.
const STATEMENT_TIMEOUT: Duration = Duration::from_secs(30);

/// Either the SQLite or the MySQL variant of a pool, a transaction or a connection.
#[derive(Clone)]
pub(crate) enum Driver<S, M> {
    Sqlite(S),
    MySql(M),
}

/// The connection pool. Cheap to clone.
pub(crate) type Db = Driver<SqlitePool, MySqlPool>;

/// A transaction, rolled back when dropped.
pub(crate) type Tx = Driver<Transaction<'static, Sqlite>, Transaction<'static, MySql>>;

/// Runs a query on a [`Db`] or a [`Tx`]: `sql!(db, |conn| sqlx::query("…").execute(conn).await?.rows_affected())`.
///
/// The expression is compiled once for each driver, and both must yield the same type. If the statement times out, the
/// macro returns the error from the enclosing function, as `?` does.
macro_rules! sql {
    ($handle:expr, |$conn:ident| $query:expr) => {
        $crate::db::with_timeout(async {
            Ok(match $handle.executor() {
                $crate::db::Driver::Sqlite($conn) => $query,
                $crate::db::Driver::MySql($conn) => $query,
            })
        })
        .await?
    };
}
pub(crate) use sql;

pub(crate) async fn with_timeout<T>(statement: impl Future<Output = sqlx::Result<T>>) -> sqlx::Result<T> {
    tokio::time::timeout(STATEMENT_TIMEOUT, statement).await.map_err(io::Error::from)?
}

impl<S, M> Driver<S, M> {
    /// Picks the SQLite or the MySQL version of a statement.
    pub(crate) fn dialect<T>(&self, sqlite: T, mysql: T) -> T {
        match self {
            Self::Sqlite(_) => sqlite,
            Self::MySql(_) => mysql,
        }
    }

    /// The SQL for the database's clock in Unix milliseconds. Deadlines go by it, so the backends' own need not agree.
    pub(crate) fn now(&self) -> &'static str {
        self.dialect(
            "CAST((julianday('now') - 2440587.5) * 86400000 AS INTEGER)",
            "CAST(UNIX_TIMESTAMP(NOW(3)) * 1000 AS SIGNED)",
        )
    }

    /// The start of an `INSERT` that skips a row whose key is taken.
    pub(crate) fn insert_ignore(&self) -> &'static str {
        self.dialect("INSERT OR IGNORE", "INSERT IGNORE")
    }

    /// The end of a `SELECT` that locks its rows. On SQLite a transaction has locked everything already.
    pub(crate) fn for_update(&self) -> &'static str {
        self.dialect("", "FOR UPDATE")
    }

    /// Follows a table's name. For a long list of ids MySQL might otherwise scan the table, and lock all its rows.
    pub(crate) fn by_primary_key(&self) -> &'static str {
        self.dialect("", "FORCE INDEX (PRIMARY)")
    }
}

impl Db {
    pub(crate) fn executor(&self) -> Driver<&SqlitePool, &MySqlPool> {
        match self {
            Self::Sqlite(pool) => Driver::Sqlite(pool),
            Self::MySql(pool) => Driver::MySql(pool),
        }
    }

    /// Begins a transaction that may write. On SQLite it takes the write lock at once, because upgrading from a read
    /// lock later fails without waiting if the database is busy.
    pub(crate) async fn begin(&self) -> sqlx::Result<Tx> {
        Ok(match self {
            Self::Sqlite(pool) => Driver::Sqlite(pool.begin_with("BEGIN IMMEDIATE").await?),
            // Spawned, so that a client's disconnect cannot cancel it. If cancelled during `BEGIN`, sqlx returns the
            // connection to the pool with the transaction open, and all later reads on it see one old snapshot.
            Self::MySql(pool) => {
                let pool = pool.clone();
                let begun = tokio::spawn(async move { with_timeout(pool.begin()).await });
                Driver::MySql(begun.await.map_err(|_| sqlx::Error::WorkerCrashed)??)
            }
        })
    }

    pub(crate) async fn close(&self) {
        match self {
            Self::Sqlite(pool) => pool.close().await,
            Self::MySql(pool) => pool.close().await,
        }
    }
}

impl Tx {
    pub(crate) fn executor(&mut self) -> Driver<&mut SqliteConnection, &mut MySqlConnection> {
        match self {
            Self::Sqlite(tx) => Driver::Sqlite(tx),
            Self::MySql(tx) => Driver::MySql(tx),
        }
    }

    /// Runs a statement as text, without preparing it, and returns how many rows it matched. Use it for batches, since a
    /// prepared statement would fit only one batch size. It must not contain anybody's text.
    pub(crate) async fn run(&mut self, statement: String) -> sqlx::Result<u64> {
        Ok(sql!(self, |conn| sqlx::raw_sql(AssertSqlSafe(statement)).execute(conn).await?.rows_affected()))
    }

    /// The same for a query whose one column is an id.
    pub(crate) async fn ids(&mut self, select: String) -> sqlx::Result<Vec<Id>> {
        sql!(self, |conn| sqlx::query_scalar(AssertSqlSafe(select)).persistent(false).fetch_all(conn).await)
    }

    pub(crate) async fn commit(self) -> sqlx::Result<()> {
        match self {
            Self::Sqlite(tx) => tx.commit().await,
            Self::MySql(tx) => with_timeout(tx.commit()).await,
        }
    }
}

/// For `IN (…)` and `VALUES`.
pub(crate) fn comma_separated(items: impl IntoIterator<Item = impl ToString>) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(",")
}

/// The id that an `INSERT` gave its row.
pub(crate) trait NewId {
    fn new_id(&self) -> Id;
}

impl NewId for SqliteQueryResult {
    fn new_id(&self) -> Id {
        Id(self.last_insert_rowid())
    }
}

impl NewId for MySqlQueryResult {
    fn new_id(&self) -> Id {
        Id(self.last_insert_id().cast_signed())
    }
}
