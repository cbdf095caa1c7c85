//! Streams a table's ids, one a line, for a gateway's guard.

use std::io::Write;

use axum::response::{IntoResponse, Response};
use http::header;
use sqlx::AssertSqlSafe;

use super::in_batches;
use crate::{
    db::{Db, Id, sql},
    error::{Error, Result},
};

const BATCH: usize = 10_000;

pub(crate) async fn id_list(db: Db, table: &'static str) -> Result<Response> {
    let lines = in_batches(Id(-1), move |after| batch(db.clone(), table, after)).await?;
    Ok(([(header::CONTENT_TYPE, "text/plain")], lines).into_response())
}

async fn batch(db: Db, table: &str, after: Id) -> Result<(Vec<u8>, Option<Id>)> {
    let query = AssertSqlSafe(format!("SELECT id FROM {table} WHERE id > ? ORDER BY id LIMIT {BATCH}"));
    let ids: Vec<Id> = sql!(db, |conn| sqlx::query_scalar(query).bind(after).fetch_all(conn).await?);
    let mut lines = Vec::new();
    for id in &ids {
        writeln!(lines, "{id}").map_err(Error::internal)?;
    }
    Ok((lines, ids.get(BATCH - 1).copied()))
}
