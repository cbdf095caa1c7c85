//! `follow_binlog`: purges what is changed directly in SQL.
//!
//! The backend follows the log itself instead of leaving that to a gateway, because its own caches have to be purged
//! first. Its own writes come through the log as well, and are purged a second time, which does no harm.

use std::{path::Path, sync::Arc, time::Duration};

use anyhow::anyhow;
use axum::extract::State;
use futures::FutureExt;
use levee_shared::cdc::{Changes, DatabaseUrl, Follower, RowChange, Source, Table};
use tokio::runtime::Handle;

use crate::{
    app::App,
    db::Id,
    error::{Error, Result},
    outbox::Purge,
    sale, shops, users,
    web::{Admin, ApiResponse, Routes, routes},
};

const SYNC_TIMEOUT: Duration = Duration::from_secs(5);

/// What the changes to one table purge. Each feature lists those of its own tables.
pub(crate) struct TableRule {
    pub name: &'static str,
    pub columns: &'static [&'static str],
    pub of_row: fn(&RowChange) -> Purge,
    /// For when the changed rows cannot be named.
    pub of_table: fn() -> Purge,
}

/// The old and the new value of a column of ids.
pub(crate) fn ids(change: &RowChange, column: usize) -> impl Iterator<Item = Id> {
    change.rows().filter_map(move |row| row[column].as_deref()?.parse().ok().map(Id))
}

/// Adds the id in the first column to a guard, if the table did not have it before.
pub(crate) fn with_new_id(purge: Purge, guard: &str, change: &RowChange) -> Purge {
    let id = change.new_value(0).and_then(|id| id.parse().ok());
    id.into_iter().fold(purge, |purge, id| purge.with_guard_id(guard, Id(id)))
}

fn rules() -> Vec<&'static TableRule> {
    shops::TABLES.iter().chain(&users::TABLES).chain(&sale::TABLES).collect()
}

pub(crate) fn source(url: &str) -> anyhow::Result<Source> {
    anyhow::ensure!(!url.starts_with("sqlite:"), "follow_binlog needs MySQL or MariaDB, and the database is SQLite");
    let url = DatabaseUrl::parse(url, Path::new(""))
        .map_err(|cause| anyhow!("for follow_binlog, the database's URL {cause}"))?;
    let table = |rule: &TableRule| Table {
        name: rule.name.into(),
        columns: rule.columns.iter().map(|&column| column.into()).collect(),
        rules: String::new(),
    };
    let tables = rules().into_iter().map(table).collect();
    Ok(Source { name: "backend".into(), url, tables, slot: String::new(), publication: String::new() })
}

pub(crate) fn follow(app: &Arc<App>, source: Source) -> Arc<Follower> {
    let purging = app.clone();
    let purge = move |changes| purge(purging.clone(), changes).boxed();
    Arc::new(Follower::start(source, Some(app.redis.clone()), "binlog", Box::new(purge), None, &Handle::current()))
}

async fn purge(app: Arc<App>, changes: Changes) -> anyhow::Result<()> {
    let (rules, mut purge) = (rules(), Purge::default());
    changes.tables.iter().for_each(|&table| purge.merge((rules[table].of_table)()));
    changes.rows.iter().for_each(|change| purge.merge((rules[change.table].of_row)(change)));
    let purged = async { app.outbox.purge(&sale::with_voucher_lists(&app.db, purge).await?).await };
    purged.await.map_err(|error| anyhow!("{error}"))
}

pub(crate) fn routes(follower: Option<Arc<Follower>>) -> Routes {
    routes![follower => sync]
}

#[utoipa::path(
    post, path = "/internal/sync", summary = "Wait until every change made in SQL is purged",
    security(("admin" = [])),
)]
async fn sync(_: Admin, State(follower): State<Option<Arc<Follower>>>) -> Result<ApiResponse> {
    let follower = follower.ok_or_else(|| Error::Invalid("a sync needs follow_binlog = true".into()))?;
    follower.sync(SYNC_TIMEOUT).await.map_err(|cause| Error::unavailable("the binary log", cause))?;
    Ok(ApiResponse::data(()))
}
