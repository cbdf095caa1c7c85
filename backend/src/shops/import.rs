//! Imports shops from a CSV file: all of them, or none.

use std::{collections::HashSet, sync::Arc};

use axum::{
    extract::{Request, State},
    response::{IntoResponse, Response},
};
use http::StatusCode;
use serde_json::{Map, Value};

use super::{
    SHOPS,
    sheet::{self, Mistake},
    write::{ShopFields, insert},
};
use crate::{
    admin::AdminWrite,
    app::App,
    db::{Id, Tx, sql},
    error::{Error, Result},
    outbox::Purge,
    web::{ApiResponse, MAX_UPLOAD, read_body},
};

const MAX_LISTED: usize = 100;

#[utoipa::path(
    post, path = "/internal/shops/import", summary = "Create the shops in a CSV file, all or none, and get their ids",
    request_body(content = String, content_type = "text/csv"), responses((status = 200, body = Vec<Id>)),
    security(("admin" = [])),
)]
pub(super) async fn import(write: AdminWrite, State(app): State<Arc<App>>, request: Request) -> Result<Response> {
    let rows = match sheet::read(&read_body(request.into_body(), MAX_UPLOAD).await?) {
        Ok(rows) => rows,
        Err(mistake) => return Ok(refuse(&[mistake])),
    };
    let mut tx = app.db.begin().await?;
    let types = sql!(tx, |conn| sqlx::query_as("SELECT id, name FROM tb_shop_type").fetch_all(conn).await?);
    // Every row is checked before any is inserted. MySQL's statistics do not count this transaction's rows, so with
    // thousands of them it would pick an index that makes each check read them all.
    let (mut shops, mut seen, mut mistakes) = (Vec::new(), HashSet::new(), Vec::new());
    for (line, fields) in rows {
        match fields {
            Ok(fields) => match check(&mut tx, fields, &types, &mut seen).await {
                Err(Error::Invalid(cause)) => mistakes.push(Mistake { line, cause }),
                shop => shops.push((line, shop?)),
            },
            Err(causes) => mistakes.extend(causes.into_iter().map(|cause| Mistake { line, cause })),
        }
    }
    if !mistakes.is_empty() {
        return Ok(refuse(&mistakes));
    }
    let mut ids = Vec::new();
    for (line, shop) in shops {
        match insert(&mut tx, &shop).await {
            Err(Error::Invalid(cause)) => return Ok(refuse(&[Mistake { line, cause }])),
            id => ids.push(id?),
        }
    }
    let purge = ids.iter().fold(Purge::groups([SHOPS]), |purge, &id| purge.with_guard_id(SHOPS, id));
    write.commit(&app.outbox, tx, purge, ApiResponse::data(ids)).await
}

/// Turns a row into a new shop. `seen` holds the name, type and place of the rows before it.
async fn check(
    tx: &mut Tx,
    mut fields: Map<String, Value>,
    types: &[(Id, Option<String>)],
    seen: &mut HashSet<String>,
) -> Result<ShopFields> {
    let given = fields.remove("type").unwrap_or_default();
    let is_given = |name: &str| given.as_str().is_some_and(|given| given.to_lowercase() == name.to_lowercase());
    let found = types.iter().filter(|(id, name)| is_given(&id.to_string()) || name.as_deref().is_some_and(is_given));
    match Vec::from_iter(found)[..] {
        [(id, _)] => fields.insert("typeId".into(), id.0.into()),
        [] => return Err(Error::invalid("type", format!("no type has the name or the id {given}"))),
        _ => return Err(Error::invalid("type", format!("several types have the name or the id {given}"))),
    };
    let is_repeated = !seen.insert(format!("{:?}", ["name", "typeId", "x", "y"].map(|name| fields.get(name))));
    let shop: ShopFields = serde_json::from_value(fields.into()).map_err(Error::internal)?;
    shop.check_new()?;
    if is_repeated || shop.is_listed(tx).await? {
        return Err(Error::invalid(
            "name",
            "this shop is at this place already, in the database or earlier in the file",
        ));
    }
    Ok(shop)
}

fn refuse(mistakes: &[Mistake]) -> Response {
    let listed = &mistakes[..mistakes.len().min(MAX_LISTED)];
    let mut lines = vec!["Nothing was imported.".to_owned()];
    lines.extend(listed.iter().map(|Mistake { line, cause }| format!("Line {line}: {cause}")));
    lines.extend(
        (mistakes.len() > MAX_LISTED).then(|| format!("There are {} more mistakes.", mistakes.len() - MAX_LISTED)),
    );
    ApiResponse::failure(StatusCode::BAD_REQUEST, "bad_request", &lines.join("\n"))
        .with("mistakes", listed)
        .into_response()
}
