//! What every administrator's write goes through: its `Idempotency-Key`, and its line in the audit log.
//!
//! The key is stored in the write's own transaction, with the response. So however often and wherever a request is
//! repeated, even after a crash, it takes effect once.

mod audit;

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use axum::{
    extract::{FromRequestParts, Request},
    middleware::Next,
    response::{IntoResponse, Response},
};
use http::{HeaderValue, StatusCode, request::Parts};
use sqlx::AssertSqlSafe;

use self::audit::AuditLine;
use crate::{
    app::App,
    db::{Db, Tx, sql},
    error::{Error, Refusal, Result},
    outbox::{Outbox, Purge},
    web::{Admin, ApiResponse, ClientAddress, MAX_UPLOAD, read_body},
};

const KEY_LIFETIME: Duration = Duration::from_hours(24);
const REPLAYED: &str = "idempotent-replayed";
const MAX_KEY: usize = 255;
const KEY_REUSED: Refusal = Refusal::new(
    "key_reused",
    "This Idempotency-Key was used for another request.",
    "此 Idempotency-Key 已用于其他请求",
);
const KEY_IN_USE: Refusal = Refusal::new(
    "key_in_use",
    "A request with this Idempotency-Key is running.",
    "使用此 Idempotency-Key 的请求正在处理",
);

/// An extractor like [`Admin`], for a handler that writes. The default is a write without a key, as a buyer's is.
#[derive(Clone, Default)]
pub(crate) struct AdminWrite(Arc<Attempt>);

#[derive(Default)]
struct Attempt {
    /// The hashes of the key and of the request.
    hashes: Option<(String, String)>,
    is_recorded: AtomicBool,
}

impl<S: Sync> FromRequestParts<S> for AdminWrite {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<Self> {
        Admin::from_request_parts(parts, state).await?;
        Ok(parts.extensions.get::<Self>().cloned().unwrap_or_default())
    }
}

impl AdminWrite {
    /// Stores the response under the request's key. It fails if a repeat of the request has committed first.
    pub(crate) async fn record(&self, tx: &mut Tx, response: &ApiResponse) -> Result<()> {
        let Some((key, request)) = &self.0.hashes else { return Ok(()) };
        let insert = AssertSqlSafe(format!(
            "INSERT INTO levee_idempotency (key_hash, request_hash, response, created) VALUES (?, ?, ?, {})",
            tx.now()
        ));
        let body = String::from_utf8_lossy(response.body());
        match sql!(tx, |conn| sqlx::query(insert).bind(key).bind(request).bind(&*body).execute(conn).await.map(drop)) {
            Err(sqlx::Error::Database(error)) if error.is_unique_violation() => {
                Err(Error::Rejected(StatusCode::CONFLICT, KEY_IN_USE))
            }
            inserted => Ok(inserted.map(|()| self.0.is_recorded.store(true, Relaxed))?),
        }
    }

    /// Records the response, commits, purges and responds.
    pub(crate) async fn commit(
        &self,
        outbox: &Outbox,
        mut tx: Tx,
        purge: Purge,
        response: ApiResponse,
    ) -> Result<Response> {
        self.record(&mut tx, &response).await?;
        outbox.commit(tx, purge).await?.respond(response)
    }

    /// The response that an earlier request with this key got.
    async fn replay(&self, db: &Db) -> Result<Option<Response>> {
        let Some((key, request)) = &self.0.hashes else { return Ok(None) };
        let select = "SELECT request_hash, response FROM levee_idempotency WHERE key_hash = ?";
        match sql!(db, |conn| sqlx::query_as::<_, (String, String)>(select).bind(key).fetch_optional(conn).await?) {
            Some((earlier, _)) if earlier != *request => {
                Err(Error::Rejected(StatusCode::UNPROCESSABLE_ENTITY, KEY_REUSED))
            }
            found => {
                Ok(found.map(|(_, body)| ([(REPLAYED, "true")], ApiResponse::success(body.into())).into_response()))
            }
        }
    }
}

/// The middleware for an admin write that has an operator's token.
pub(crate) async fn around_write(app: &App, request: Request, next: Next) -> Result<Response> {
    let (mut parts, body) = request.into_parts();
    let ClientAddress(client) = ClientAddress::from_request_parts(&mut parts, &()).await?;
    let (path, body) = (parts.uri.path().to_owned(), read_body(body, MAX_UPLOAD).await?);
    let line = AuditLine::new(client, path, &body);
    let admitted = async {
        Admin::from_request_parts(&mut parts, &()).await?;
        let hashes = parts.headers.get("idempotency-key").map(|key| hashes(key, &parts, &body)).transpose()?;
        let write = AdminWrite(Arc::new(Attempt { hashes, ..Attempt::default() }));
        Ok::<_, Error>((write.replay(&app.db).await?, write))
    };
    let write = match admitted.await {
        Ok((None, write)) => write,
        Ok((Some(replay), _)) => return Ok(line.write(replay)),
        Err(refusal) => return Ok(line.write(refusal.into_response())),
    };
    parts.extensions.insert(write.clone());
    let request = Request::from_parts(parts, body.into());
    // In a task of its own, so that a write is finished and logged even if its client hangs up.
    let handle = tracing::Instrument::in_current_span(async move { line.write(next.run(request).await) });
    let response = tokio::spawn(handle).await.map_err(Error::internal)?;
    if write.0.is_recorded.load(Relaxed) {
        return Ok(response);
    }
    // It may have been refused only because its repeat was quicker.
    Ok(write.replay(&app.db).await?.unwrap_or(response))
}

fn hashes(key: &HeaderValue, parts: &Parts, body: &[u8]) -> Result<(String, String)> {
    if !(1..=MAX_KEY).contains(&key.len()) {
        return Err(Error::invalid("Idempotency-Key", format!("must be 1 to {MAX_KEY} characters long")));
    }
    let request =
        blake3::Hasher::new().update(format!("{} {}\n", parts.method, parts.uri).as_bytes()).update(body).finalize();
    Ok((blake3::hash(key.as_bytes()).to_string(), request.to_string()))
}

pub(crate) fn forget_old_keys(app: &App) {
    let db = app.db.clone();
    app.tasks.repeat("forgetting idempotency keys", Duration::from_mins(10), move || {
        let db = db.clone();
        async move {
            let delete =
                format!("DELETE FROM levee_idempotency WHERE created < {} - {}", db.now(), KEY_LIFETIME.as_millis());
            Ok(sql!(db, |conn| sqlx::query(AssertSqlSafe(delete)).execute(conn).await.map(drop)?))
        }
    });
}
