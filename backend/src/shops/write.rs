//! Creates and changes shops.

use std::sync::Arc;

use axum::{extract::State, response::Response};
use serde::{Deserialize, de::IgnoredAny};
use sqlx::mysql::MySqlDatabaseError;
use utoipa::ToSchema;

use super::{
    LISTS_GROUP, NOT_FOUND, SHOPS,
    nearby::{LATITUDES, LONGITUDES},
    shop_group,
};
use crate::{
    admin::AdminWrite,
    app::App,
    db::{Id, NewId, Tx, sql},
    error::{Error, Refusal, Result},
    outbox::Purge,
    web::{ApiResponse, Json, check_range, check_text, require},
};

pub(super) const MAX_NAME: usize = 128;
const ID_REQUIRED: Refusal = Refusal::new("shop_id_required", "A shop's id is required.", "店铺id不能为空");

/// A shop as a client sends it. A null field counts as not given.
#[derive(Deserialize, ToSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(crate) struct ShopFields {
    id: Option<Id>,
    #[schema(min_length = 1, max_length = 128)]
    name: Option<String>,
    type_id: Option<Id>,
    #[schema(max_length = 1024)]
    images: Option<String>,
    #[schema(max_length = 128)]
    area: Option<String>,
    #[schema(max_length = 255)]
    address: Option<String>,
    #[schema(minimum = -180, maximum = 180)]
    x: Option<f64>,
    #[schema(minimum = -90, maximum = 90)]
    y: Option<f64>,
    avg_price: Option<u32>,
    sold: Option<u32>,
    comments: Option<u32>,
    #[schema(maximum = 50)]
    score: Option<u32>,
    #[schema(max_length = 32)]
    open_hours: Option<String>,
    // Accepted and ignored, so that a client can send back a shop exactly as it read it.
    #[serde(rename = "createTime")]
    #[schema(value_type = Option<Value>)]
    _create_time: Option<IgnoredAny>,
    #[serde(rename = "updateTime")]
    #[schema(value_type = Option<Value>)]
    _update_time: Option<IgnoredAny>,
    #[serde(rename = "distance")]
    #[schema(value_type = Option<Value>)]
    _distance: Option<IgnoredAny>,
}

impl ShopFields {
    pub(super) fn check_new(&self) -> Result<()> {
        self.check()?;
        require("name", self.name.as_ref())?;
        require("typeId", self.type_id)?;
        require("x", self.x)?;
        require("y", self.y).map(drop)
    }

    /// Whether a shop with this name and type is at this place already.
    pub(super) async fn is_listed(&self, tx: &mut Tx) -> Result<bool> {
        let select = "SELECT id FROM tb_shop WHERE type_id = ? AND y = ? AND x = ? AND name = ?";
        Ok(sql!(tx, |conn| {
            let query = sqlx::query(select).bind(self.type_id).bind(self.y).bind(self.x).bind(&self.name);
            query.fetch_optional(conn).await?.is_some()
        }))
    }

    /// The response to a write of these fields. hmdp accepts a type that does not exist, so that is only a warning.
    async fn response(&self, tx: &mut Tx, data: Option<Id>) -> Result<ApiResponse> {
        let response = ApiResponse::data(data);
        match self.type_id {
            Some(id) if tx.ids(format!("SELECT id FROM tb_shop_type WHERE id = {id}")).await?.is_empty() => {
                Ok(response
                    .with("warning", format!("typeId: there is no type {id}, so no list of a type shows this shop")))
            }
            _ => Ok(response),
        }
    }

    fn check(&self) -> Result<()> {
        let texts = [
            ("name", &self.name, 1..=MAX_NAME),
            ("images", &self.images, 0..=1024),
            ("area", &self.area, 0..=128),
            ("address", &self.address, 0..=255),
            ("openHours", &self.open_hours, 0..=32),
        ];
        for (field, text, length) in texts {
            text.as_deref().map(|text| check_text(field, text, length)).transpose()?;
        }
        self.x.map(|x| check_range("x", x, LONGITUDES)).transpose()?;
        self.y.map(|y| check_range("y", y, LATITUDES)).transpose()?;
        self.score.map(|score| check_range("score", score, 0..=50)).transpose()?;
        Ok(())
    }
}

/// Binds the twelve columns in the order that both statements name them.
macro_rules! with_columns {
    ($statement:expr, $shop:expr) => {{
        let query = sqlx::query($statement).bind(&$shop.name).bind($shop.type_id).bind(&$shop.images);
        let query = query.bind(&$shop.area).bind(&$shop.address).bind($shop.x).bind($shop.y).bind($shop.avg_price);
        query.bind($shop.sold).bind($shop.comments).bind($shop.score).bind(&$shop.open_hours)
    }};
}

#[utoipa::path(
    post, path = "/shop", summary = "Create a shop. It needs name, typeId, x and y", request_body = ShopFields,
    responses((status = 200, body = Id)), security(("admin" = [])),
)]
pub(super) async fn create(
    write: AdminWrite,
    State(app): State<Arc<App>>,
    Json(shop): Json<ShopFields>,
) -> Result<Response> {
    shop.check_new()?;
    let mut tx = app.db.begin().await?;
    let id = insert(&mut tx, &shop).await?;
    let response = shop.response(&mut tx, Some(id)).await?;
    write.commit(&app.outbox, tx, purge_of(id).with_guard_id(SHOPS, id), response).await
}

pub(crate) async fn insert(tx: &mut Tx, shop: &ShopFields) -> Result<Id> {
    let insert = "INSERT INTO tb_shop (name, type_id, images, area, address, x, y, avg_price, sold, comments, score,
                                       open_hours)
                  VALUES (?, ?, COALESCE(?, ''), ?, COALESCE(?, ''), ?, ?, ?, COALESCE(?, 0), COALESCE(?, 0),
                          COALESCE(?, 0), ?)";
    sql!(tx, |conn| with_columns!(insert, shop).execute(conn).await.map(|done| done.new_id())).map_err(map_write_error)
}

#[utoipa::path(
    put, path = "/shop", summary = "Change the given fields of the shop with this id", request_body = ShopFields,
    security(("admin" = [])),
)]
pub(super) async fn update(
    write: AdminWrite,
    State(app): State<Arc<App>>,
    Json(shop): Json<ShopFields>,
) -> Result<Response> {
    let id = shop.id.ok_or(ID_REQUIRED)?;
    shop.check()?;
    let update = "UPDATE tb_shop SET name = COALESCE(?, name), type_id = COALESCE(?, type_id),
                      images = COALESCE(?, images), area = COALESCE(?, area), address = COALESCE(?, address),
                      x = COALESCE(?, x), y = COALESCE(?, y), avg_price = COALESCE(?, avg_price),
                      sold = COALESCE(?, sold), comments = COALESCE(?, comments), score = COALESCE(?, score),
                      open_hours = COALESCE(?, open_hours), update_time = CURRENT_TIMESTAMP
                  WHERE id = ?";
    let mut tx = app.db.begin().await?;
    let matched =
        sql!(tx, |conn| with_columns!(update, shop).bind(id).execute(conn).await.map(|done| done.rows_affected()));
    if matched.map_err(map_write_error)? == 0 {
        return Err(NOT_FOUND.into());
    }
    let response = shop.response(&mut tx, None).await?;
    write.commit(&app.outbox, tx, purge_of(id), response).await
}

fn purge_of(id: Id) -> Purge {
    Purge::groups([shop_group(id), LISTS_GROUP.to_owned()])
}

/// Reports MySQL's error 1264, "out of range value", as invalid input; its message names the column. A negative
/// coordinate causes it in a table that hmdp created, where coordinates are unsigned.
fn map_write_error(error: sqlx::Error) -> Error {
    match error.as_database_error().and_then(|error| error.try_downcast_ref::<MySqlDatabaseError>()) {
        Some(cause) if cause.number() == 1264 => Error::Invalid(cause.message().to_owned()),
        _ => error.into(),
    }
}
