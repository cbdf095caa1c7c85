//! Creates, changes and deletes the types of shop.

use std::sync::Arc;

use axum::{extract::State, response::Response};
use serde::Deserialize;
use utoipa::ToSchema;

use super::TYPES_GROUP;
use crate::{
    admin::AdminWrite,
    app::App,
    db::{Id, NewId, sql},
    error::{Refusal, Result},
    outbox::Purge,
    web::{ApiResponse, Json, PathId, check_text, require},
};

const NOT_FOUND: Refusal = Refusal::new("type_not_found", "There is no such type.", "店铺类型不存在");
const IN_USE: Refusal = Refusal::new("type_in_use", "Some shops still have this type.", "仍有店铺属于该类型");

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct TypeFields {
    #[schema(min_length = 1, max_length = 32)]
    name: Option<String>,
    #[schema(max_length = 255)]
    icon: Option<String>,
    /// The lowest comes first.
    sort: Option<u32>,
}

impl TypeFields {
    fn check(&self) -> Result<()> {
        self.name.as_deref().map(|name| check_text("name", name, 1..=32)).transpose()?;
        check_text("icon", self.icon.as_deref().unwrap_or_default(), 0..=255)
    }
}

#[utoipa::path(
    post, path = "/shop-type", summary = "Create a type of shop. It needs a name", request_body = TypeFields,
    responses((status = 200, body = Id)), security(("admin" = [])),
)]
pub(super) async fn create(
    write: AdminWrite,
    State(app): State<Arc<App>>,
    Json(fields): Json<TypeFields>,
) -> Result<Response> {
    fields.check()?;
    let (name, mut tx) = (require("name", fields.name)?, app.db.begin().await?);
    let insert = "INSERT INTO tb_shop_type (name, icon, sort) VALUES (?, COALESCE(?, ''), COALESCE(?, 0))";
    let id = sql!(tx, |conn| sqlx::query(insert)
        .bind(name)
        .bind(fields.icon)
        .bind(fields.sort)
        .execute(conn)
        .await?
        .new_id());
    write.commit(&app.outbox, tx, Purge::groups([TYPES_GROUP]), ApiResponse::data(id)).await
}

#[utoipa::path(
    put, path = "/shop-type/{id}", summary = "Change the given fields of a type", request_body = TypeFields,
    security(("admin" = [])),
)]
pub(super) async fn update(
    write: AdminWrite,
    PathId(id): PathId,
    State(app): State<Arc<App>>,
    Json(fields): Json<TypeFields>,
) -> Result<Response> {
    fields.check()?;
    let update = "UPDATE tb_shop_type SET name = COALESCE(?, name), icon = COALESCE(?, icon), sort = COALESCE(?, sort),
                      update_time = CURRENT_TIMESTAMP WHERE id = ?";
    let mut tx = app.db.begin().await?;
    let matched = sql!(tx, |conn| {
        sqlx::query(update)
            .bind(fields.name)
            .bind(fields.icon)
            .bind(fields.sort)
            .bind(id)
            .execute(conn)
            .await?
            .rows_affected()
    });
    if matched == 0 {
        return Err(NOT_FOUND.into());
    }
    write.commit(&app.outbox, tx, Purge::groups([TYPES_GROUP]), ApiResponse::data(())).await
}

#[utoipa::path(delete, path = "/shop-type/{id}", summary = "Delete a type that no shop has", security(("admin" = [])))]
pub(super) async fn delete(write: AdminWrite, PathId(id): PathId, State(app): State<Arc<App>>) -> Result<Response> {
    let mut tx = app.db.begin().await?;
    if tx.run(format!("DELETE FROM tb_shop_type WHERE id = {id}")).await? == 0 {
        return Err(NOT_FOUND.into());
    }
    if !tx.ids(format!("SELECT id FROM tb_shop WHERE type_id = {id} LIMIT 1")).await?.is_empty() {
        return Err(IN_USE.into());
    }
    write.commit(&app.outbox, tx, Purge::groups([TYPES_GROUP]), ApiResponse::data(())).await
}
