//! Reads shops and types from the database.

use serde::Serialize;
use sqlx::{AssertSqlSafe, FromRow};
use utoipa::ToSchema;

use super::{
    name_search,
    nearby::{self, Coordinates, Ranking},
};
use crate::{
    app::App,
    db::{Db, Id, Int, Timestamp, readable, sql},
    error::Result,
    time::{Time, TimeZones},
};

const TYPE_PAGE: u32 = 5;
const NAME_PAGE: u32 = 10;

#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) enum List {
    OfType(Id, Option<Ranking>),
    Near(Id, Coordinates, Option<Ranking>),
    Named(String),
}

#[derive(FromRow, Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
#[schema(as = ShopColumns)]
struct Row {
    id: Id,
    name: String,
    type_id: Id,
    images: String,
    area: Option<String>,
    address: String,
    x: f64,
    y: f64,
    avg_price: Option<Int>,
    sold: Int,
    comments: Int,
    score: Int,
    open_hours: Option<String>,
    #[serde(skip)]
    create_time: Option<Timestamp>,
    #[serde(skip)]
    update_time: Option<Timestamp>,
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub(super) struct Shop {
    #[serde(flatten)]
    row: Row,
    create_time: Option<Time>,
    update_time: Option<Time>,
    /// In metres.
    distance: Option<f64>,
}

impl Shop {
    fn new(row: Row, zones: TimeZones) -> Self {
        let read = |stored: Option<Timestamp>| stored.map(|stored| zones.read(stored.0));
        Self { create_time: read(row.create_time), update_time: read(row.update_time), distance: None, row }
    }
}

macro_rules! select_shops {
    ($($rest:tt)+) => {
        sqlx::query(AssertSqlSafe(format!(
            "SELECT id, name, type_id, images, area, address, x, y, avg_price, sold, comments, score, open_hours,
                 create_time, update_time FROM tb_shop {}",
            format!($($rest)+)
        )))
    };
}

pub(super) async fn shop(app: &App, id: Id) -> Result<Option<Shop>> {
    let row = sql!(app.db, |conn| {
        select_shops!("WHERE id = ?").bind(id).fetch_optional(conn).await?.as_ref().map(Row::from_row).transpose()?
    });
    Ok(row.map(|row| Shop::new(row, app.zones)))
}

/// Pages count from 1.
pub(super) async fn page(app: &App, list: &List, page: u32) -> Result<Vec<Shop>> {
    let rows: Vec<Row> = match list {
        List::OfType(type_id, ranking) => sql!(app.db, |conn| {
            let first = ranking.map_or(String::new(), |Ranking(column)| format!("{column} DESC,"));
            let query = select_shops!("WHERE type_id = ? ORDER BY {first} id LIMIT ? OFFSET ?");
            readable(query.bind(type_id).bind(TYPE_PAGE).bind((page - 1) * TYPE_PAGE).fetch_all(conn).await?)
        }),
        List::Named(name) => sql!(app.db, |conn| {
            let (condition, pattern) = name_search::condition(&app.db, name);
            let query = select_shops!("WHERE {condition} ORDER BY id LIMIT ? OFFSET ?");
            let query = query.bind(pattern).bind(NAME_PAGE).bind((page - 1) * NAME_PAGE);
            readable(query.fetch_all(conn).await?)
        }),
        List::Near(type_id, centre, ranking) => {
            let mut shops = Vec::new();
            for (id, metres) in
                nearby::find(&app.db, *type_id, *centre, *ranking, TYPE_PAGE, (page - 1) * TYPE_PAGE).await?
            {
                let rows: Vec<Row> =
                    sql!(app.db, |conn| readable(select_shops!("WHERE id = ?").bind(id).fetch_all(conn).await?));
                shops.extend(rows.into_iter().map(|row| Shop { distance: Some(metres), ..Shop::new(row, app.zones) }));
            }
            return Ok(shops);
        }
    };
    Ok(rows.into_iter().map(|row| Shop::new(row, app.zones)).collect())
}

#[derive(FromRow, Serialize, ToSchema)]
pub(super) struct ShopType {
    id: Id,
    name: Option<String>,
    icon: Option<String>,
    sort: Option<Int>,
}

pub(super) async fn types(db: &Db) -> Result<Vec<ShopType>> {
    let select = "SELECT id, name, icon, sort FROM tb_shop_type ORDER BY sort, id";
    Ok(sql!(db, |conn| readable(sqlx::query(select).fetch_all(conn).await?)))
}
