//! Streams a table's ids, one a line, for a gateway's guard.

use std::fmt::Write;

use axum::{
    body::Body,
    response::{IntoResponse, Response},
};
use futures::{StreamExt, stream};
use http::header;
use sqlx::AssertSqlSafe;

use crate::{
    db::{Db, Id, sql},
    error::{Error, Result},
};

/// Read in batches, so that a slow reader holds no database connection.
const BATCH: usize = 10_000;

/// An error after the first batch aborts the response, so the client can tell that the list is incomplete.
pub(crate) async fn id_list(db: &Db, table: &'static str) -> Result<Response> {
    let (first, next) = batch(db, table, Id(-1)).await?;
    let db = db.clone();
    let rest = stream::try_unfold(next, move |after| {
        let db = db.clone();
        async move {
            match after {
                Some(after) => batch(&db, table, after).await.map(Some),
                None => Ok(None),
            }
        }
    });
    let lines = stream::iter([Ok::<_, Error>(first)]).chain(rest);
    Ok(([(header::CONTENT_TYPE, "text/plain")], Body::from_stream(lines)).into_response())
}

/// Returns one batch as lines, and the id to continue after if there may be more.
async fn batch(db: &Db, table: &str, after: Id) -> Result<(String, Option<Id>)> {
    let query = AssertSqlSafe(format!("SELECT id FROM {table} WHERE id > ? ORDER BY id LIMIT {BATCH}"));
    let ids: Vec<Id> = sql!(db, |conn| sqlx::query_scalar(query).bind(after).fetch_all(conn).await?);
    let mut lines = String::new();
    for id in &ids {
        writeln!(lines, "{id}").map_err(Error::internal)?;
    }
    Ok((lines, ids.get(BATCH - 1).copied()))
}
