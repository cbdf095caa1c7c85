//! Brings the schema up to date.

use std::time::Duration;

use anyhow::{Context, anyhow, bail};
use sqlx::{
    AssertSqlSafe, MySqlConnection, SqlitePool,
    migrate::{Migrate, MigrateError, Migrator},
    mysql::MySqlDatabaseError,
};
use tokio::time::sleep;

use super::Int;

const SQLITE_TRIES: u32 = 5;
/// Where sqlx records the migrations.
const TABLE: &str = "_sqlx_migrations";
/// MySQL's errors for a column and an index that exist already.
const ALREADY_DONE: [u16; 2] = [1060, 1061];

/// sqlx takes no lock while it migrates SQLite. If two backends start together, one of them fails and has to retry.
pub(super) async fn sqlite(pool: &SqlitePool) -> Result<(), MigrateError> {
    let migrator = ignore_newer(sqlx::migrate!("./migrations/sqlite"));
    for tries in 1..SQLITE_TRIES {
        if migrator.run(pool).await.is_ok() {
            return Ok(());
        }
        sleep(Duration::from_millis(100) * tries).await;
    }
    migrator.run(pool).await
}

/// Migrates under a lock of our own, which is released when the connection closes. sqlx's built-in lock uses a timeout
/// of -1, and with that MariaDB does not lock at all.
pub(super) async fn mysql(connection: &mut MySqlConnection) -> anyhow::Result<()> {
    let lock = sqlx::query_scalar::<_, Option<Int>>("SELECT GET_LOCK('levee_migrations', 3600)");
    if lock.fetch_one(&mut *connection).await? != Some(Int(1)) {
        bail!("another backend has been migrating for an hour");
    }
    let mut migrator = ignore_newer(sqlx::migrate!("./migrations/mysql"));
    connection.ensure_migrations_table(TABLE).await?;
    while let Some(version) = connection.dirty_version(TABLE).await? {
        finish(connection, &migrator, version)
            .await
            .map_err(|error| anyhow!("cannot finish migration {version}: {error}"))?;
    }
    Ok(migrator.set_locking(false).run(connection).await?)
}

/// Completes a migration that stopped halfway, which sqlx refuses to do. MySQL cannot roll back a change to the schema,
/// so every statement is run again. Each must either be safe to repeat, or fail with one of [`ALREADY_DONE`].
async fn finish(connection: &mut MySqlConnection, migrator: &Migrator, version: i64) -> anyhow::Result<()> {
    let migration = migrator.iter().find(|migration| migration.version == version);
    let migration = migration.context("it belongs to a later release, so start that one")?;
    for statement in migration.sql.as_str().split(";\n").filter(|statement| !statement.trim().is_empty()) {
        if let Err(error) = sqlx::raw_sql(AssertSqlSafe(statement)).execute(&mut *connection).await {
            let mysql = error.as_database_error().and_then(|error| error.try_downcast_ref::<MySqlDatabaseError>());
            if !mysql.is_some_and(|mysql| ALREADY_DONE.contains(&mysql.number())) {
                return Err(error.into());
            }
        }
    }
    let finished = AssertSqlSafe(format!("UPDATE {TABLE} SET success = TRUE WHERE version = ?"));
    Ok(sqlx::query(finished).bind(version).execute(connection).await.map(drop)?)
}

/// Migrations only add, so during a rolling upgrade an older backend may start on a newer schema.
fn ignore_newer(mut migrator: Migrator) -> Migrator {
    migrator.set_ignore_missing(true);
    migrator
}
