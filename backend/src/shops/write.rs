//! Creates and changes shops.

use std::sync::Arc;

use axum::{extract::State, response::Response};
use serde::{Deserialize, de::IgnoredAny};
use sqlx::mysql::MySqlDatabaseError;

use super::{
    LISTS_GROUP, NOT_FOUND, SHOPS,
    nearby::{LATITUDES, LONGITUDES},
    shop_group,
};
use crate::{
    app::App,
    db::{Id, NewId, Tx, sql},
    error::{Error, Refusal, Result},
    outbox::Purge,
    web::{Admin, Json, check_range, check_text, require},
};

pub(super) const MAX_NAME: usize = 128;
const ID_REQUIRED: Refusal = Refusal { code: "shop_id_required", message: "店铺id不能为空" };

/// A shop as a client sends it. A null field counts as not given.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(crate) struct ShopFields {
    id: Option<Id>,
    name: Option<String>,
    type_id: Option<Id>,
    images: Option<String>,
    area: Option<String>,
    address: Option<String>,
    x: Option<f64>,
    y: Option<f64>,
    avg_price: Option<u32>,
    sold: Option<u32>,
    comments: Option<u32>,
    score: Option<u32>,
    open_hours: Option<String>,
    // Accepted and ignored, so that a client can send back a shop exactly as it read it.
    #[serde(rename = "createTime")]
    _create_time: Option<IgnoredAny>,
    #[serde(rename = "updateTime")]
    _update_time: Option<IgnoredAny>,
    #[serde(rename = "distance")]
    _distance: Option<IgnoredAny>,
}

impl ShopFields {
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

pub(super) async fn create(_: Admin, State(app): State<Arc<App>>, Json(shop): Json<ShopFields>) -> Result<Response> {
    shop.check()?;
    require("name", shop.name.as_ref())?;
    require("typeId", shop.type_id)?;
    require("x", shop.x)?;
    require("y", shop.y)?;
    let mut tx = app.db.begin().await?;
    let id = insert(&mut tx, &shop).await?;
    app.outbox.commit(tx, purge_of(id).with_guard_id(SHOPS, id)).await?.respond(id)
}

pub(crate) async fn insert(tx: &mut Tx, shop: &ShopFields) -> Result<Id> {
    let insert = "INSERT INTO tb_shop (name, type_id, images, area, address, x, y, avg_price, sold, comments, score,
                                       open_hours)
                  VALUES (?, ?, COALESCE(?, ''), ?, COALESCE(?, ''), ?, ?, ?, COALESCE(?, 0), COALESCE(?, 0),
                          COALESCE(?, 0), ?)";
    sql!(tx, |conn| with_columns!(insert, shop).execute(conn).await.map(|done| done.new_id())).map_err(map_write_error)
}

pub(super) async fn update(_: Admin, State(app): State<Arc<App>>, Json(shop): Json<ShopFields>) -> Result<Response> {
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
    app.outbox.commit(tx, purge_of(id)).await?.respond(())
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
