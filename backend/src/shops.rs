//! Shops and their types: public reads through the local cache, and the administrator's writes.

mod import;
mod name_search;
mod nearby;
mod read;
mod sheet;
mod types;
mod write;

use std::sync::Arc;

use axum::{extract::State, response::Response};
use serde::Deserialize;
use utoipa::IntoParams;
pub(crate) use write::{ShopFields, insert};

use self::{
    nearby::{Coordinates, Ranking},
    read::{List, Shop, ShopType},
};
use crate::{
    app::App,
    binlog::{self, TableRule},
    cache::LocalCache,
    db::Id,
    error::{Error, Refusal, Result},
    outbox::Purge,
    web::{Admin, ApiResponse, CacheableResponse, PathId, Query, Routes, check_range, check_text, id_list, routes},
};

const NOT_FOUND: Refusal = Refusal::new("shop_not_found", "There is no such shop.", "店铺不存在");

/// The name of the gateways' guard for shop ids, and of the cache group that holds every shop and list of shops.
const SHOPS: &str = "shops";
/// Any write can move a shop into or out of any list, so all lists share one group.
const LISTS_GROUP: &str = "shop-lists";
const TYPES_GROUP: &str = "shop-types";

const MAX_PAGE: u32 = 1_000_000;

fn shop_group(id: Id) -> String {
    format!("shop-{id}")
}

pub(crate) static TABLES: [TableRule; 2] = [
    TableRule {
        name: "tb_shop",
        columns: &["id"],
        of_row: |change| {
            let groups = binlog::ids(change, 0).map(shop_group).chain([LISTS_GROUP.to_owned()]);
            binlog::with_new_id(Purge::groups(groups), SHOPS, change)
        },
        of_table: || Purge::groups([SHOPS]).with_open_guard(SHOPS),
    },
    TableRule {
        name: "tb_shop_type",
        columns: &[],
        of_row: |_| Purge::groups([TYPES_GROUP]),
        of_table: || Purge::groups([TYPES_GROUP]),
    },
];

struct Shops {
    app: Arc<App>,
    shops: LocalCache<Id, CacheableResponse>,
    lists: LocalCache<(List, u32), CacheableResponse>,
    types: LocalCache<(), CacheableResponse>,
}

pub(crate) fn routes(app: &Arc<App>) -> Routes {
    let (entries, ttl) = (app.caches.config.entries, app.caches.config.local_ttl);
    let shops = Shops {
        app: app.clone(),
        shops: app.caches.create("shops", entries, ttl),
        lists: app.caches.create("shop_lists", entries / 10, ttl),
        types: app.caches.create("shop_types", entries, ttl),
    };
    let writes = routes![app.clone() => write::create, write::update, import::import, types::create, types::update, types::delete];
    routes![Arc::new(shops) => by_id, of_type, of_name, list_types, ids].merge(writes)
}

#[utoipa::path(get, path = "/shop/{id}", summary = "A shop", responses((status = 200, body = Shop)))]
async fn by_id(State(state): State<Arc<Shops>>, PathId(id): PathId) -> Result<CacheableResponse> {
    let (groups, config) = ([&shop_group(id), SHOPS], &state.app.caches.config);
    let load = async {
        match read::shop(&state.app, id).await? {
            Some(shop) => CacheableResponse::new(ApiResponse::data(shop), &groups, config.freshness(config.ttl)),
            None => CacheableResponse::new(NOT_FOUND, &groups, config.freshness(config.not_found_ttl)),
        }
    };
    state.shops.get(id, &groups, load).await
}

#[derive(Deserialize, IntoParams)]
#[serde(rename_all = "camelCase")]
#[into_params(parameter_in = Query)]
struct OfType {
    type_id: Id,
    /// The page.
    #[param(minimum = 1, maximum = 1_000_000)]
    current: Option<u32>,
    /// With `y`: only shops within 5 km of this longitude, nearest first.
    #[param(minimum = -180, maximum = 180)]
    x: Option<f64>,
    #[param(minimum = -90, maximum = 90)]
    y: Option<f64>,
    /// `comments` or `score`, to have the highest first.
    sort_by: Option<String>,
}

#[utoipa::path(
    get, path = "/shop/of/type", summary = "The shops of a type, 5 a page", params(OfType),
    responses((status = 200, body = Vec<Shop>)),
)]
async fn of_type(State(state): State<Arc<Shops>>, Query(query): Query<OfType>) -> Result<CacheableResponse> {
    let ranking = query.sort_by.as_deref().and_then(Ranking::named);
    let list = match (query.x, query.y) {
        (None, None) => List::OfType(query.type_id, ranking),
        (Some(x), Some(y)) => List::Near(query.type_id, Coordinates::new(x, y)?, ranking),
        (None, Some(_)) => return Err(Error::invalid("x", "is required with y")),
        (Some(_), None) => return Err(Error::invalid("y", "is required with x")),
    };
    state.page(list, query.current).await
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct OfName {
    #[serde(default)]
    #[param(required = false, max_length = 128)]
    name: String,
    /// The page.
    #[param(minimum = 1, maximum = 1_000_000)]
    current: Option<u32>,
}

#[utoipa::path(
    get, path = "/shop/of/name", summary = "The shops whose name contains a text, 10 a page", params(OfName),
    responses((status = 200, body = Vec<Shop>)),
)]
async fn of_name(State(state): State<Arc<Shops>>, Query(query): Query<OfName>) -> Result<CacheableResponse> {
    check_text("name", &query.name, 0..=write::MAX_NAME)?;
    state.page(List::Named(query.name.trim().to_owned()), query.current).await
}

#[utoipa::path(
    get, path = "/shop-type/list", summary = "The types of shop", responses((status = 200, body = Vec<ShopType>)),
)]
async fn list_types(State(state): State<Arc<Shops>>) -> Result<CacheableResponse> {
    let config = &state.app.caches.config;
    let load = async {
        CacheableResponse::new(
            ApiResponse::data(read::types(&state.app.db).await?),
            &[TYPES_GROUP],
            config.freshness(config.ttl),
        )
    };
    state.types.get((), &[TYPES_GROUP], load).await
}

#[utoipa::path(
    get, path = "/internal/ids/shops", summary = "Every shop's id, for a guard",
    responses((status = 200, description = "One id a line", content_type = "text/plain")), security(("admin" = [])),
)]
async fn ids(_: Admin, State(state): State<Arc<Shops>>) -> Result<Response> {
    id_list(state.app.db.clone(), "tb_shop").await
}

impl Shops {
    async fn page(&self, list: List, current: Option<u32>) -> Result<CacheableResponse> {
        let page = check_range("current", current.unwrap_or(1), 1..=MAX_PAGE)?;
        let (groups, config) = ([LISTS_GROUP, SHOPS], &self.app.caches.config);
        let load = async {
            CacheableResponse::new(
                ApiResponse::data(read::page(&self.app, &list, page).await?),
                &groups,
                config.freshness(config.ttl),
            )
        };
        self.lists.get((list.clone(), page), &groups, load).await
    }
}
