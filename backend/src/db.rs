//! The database: SQLite or MySQL behind one handle, and a macro that writes a query once for both.

mod number;
mod open;

use std::{io, time::Duration};

pub use number::{Id, Int};
pub use open::open;
use sqlx::{
    MySql, MySqlConnection, MySqlPool, Sqlite, SqliteConnection, SqlitePool, Transaction, mysql::MySqlQueryResult,
    sqlite::SqliteQueryResult,
};

/// sqlx sets no TCP keepalive, so without this a statement would wait for ever on a host that has vanished.
const STATEMENT_TIMEOUT: Duration = Duration::from_secs(30);

/// One thing in its SQLite or its MySQL form.
#[derive(Clone)]
pub enum Driver<S, M> {
    Sqlite(S),
    MySql(M),
}

/// The connection pool. Cheap to clone.
pub type Db = Driver<SqlitePool, MySqlPool>;

/// A transaction, rolled back when dropped.
pub type Tx = Driver<Transaction<'static, Sqlite>, Transaction<'static, MySql>>;

/// Runs a query on a [`Db`] or a [`Tx`]: `sql!(db, |on| sqlx::query("…").execute(on).await?.rows_affected())`.
/// The expression is compiled for each driver, and both must yield the same type. A timeout leaves by `?`.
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

pub async fn with_timeout<T>(statement: impl Future<Output = sqlx::Result<T>>) -> sqlx::Result<T> {
    tokio::time::timeout(STATEMENT_TIMEOUT, statement).await.map_err(io::Error::from)?
}

impl<S, M> Driver<S, M> {
    /// Chooses between two spellings of a statement, where the dialects disagree.
    pub fn dialect<T>(&self, sqlite: T, mysql: T) -> T {
        match self {
            Self::Sqlite(_) => sqlite,
            Self::MySql(_) => mysql,
        }
    }
}

impl Db {
    pub fn executor(&self) -> Driver<&SqlitePool, &MySqlPool> {
        match self {
            Self::Sqlite(pool) => Driver::Sqlite(pool),
            Self::MySql(pool) => Driver::MySql(pool),
        }
    }

    /// Begins a transaction that may write. SQLite takes its write lock at once: it would not wait for it later.
    pub async fn begin(&self) -> sqlx::Result<Tx> {
        Ok(match self {
            Self::Sqlite(pool) => Driver::Sqlite(pool.begin_with("BEGIN IMMEDIATE").await?),
            // A task of its own, which a client that hangs up cannot cancel. Dropped during `BEGIN`, sqlx returns the
            // connection to the pool inside the transaction, and all later reads on it see one old snapshot.
            Self::MySql(pool) => {
                let pool = pool.clone();
                let begun = tokio::spawn(async move { with_timeout(pool.begin()).await });
                Driver::MySql(begun.await.map_err(|_| sqlx::Error::WorkerCrashed)??)
            }
        })
    }

    pub async fn close(&self) {
        match self {
            Self::Sqlite(pool) => pool.close().await,
            Self::MySql(pool) => pool.close().await,
        }
    }
}

impl Tx {
    pub fn executor(&mut self) -> Driver<&mut SqliteConnection, &mut MySqlConnection> {
        match self {
            Self::Sqlite(tx) => Driver::Sqlite(tx),
            Self::MySql(tx) => Driver::MySql(tx),
        }
    }

    pub async fn commit(self) -> sqlx::Result<()> {
        match self {
            Self::Sqlite(tx) => tx.commit().await,
            Self::MySql(tx) => with_timeout(tx.commit()).await,
        }
    }
}

/// The id that an `INSERT` gave its row.
pub trait NewId {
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
