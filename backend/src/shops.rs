//! Shops and their types: public reads through the local cache, and the administrator's writes.

mod nearby;
mod read;
mod write;

use std::sync::Arc;

use axum::{
    Router,
    extract::State,
    response::Response,
    routing::{get, post},
};
use serde::Deserialize;
pub(crate) use write::{ShopFields, insert};

use self::{nearby::Coordinates, read::List};
use crate::{
    app::App,
    binlog::{self, TableRule},
    cache::LocalCache,
    db::Id,
    error::{Error, Refusal, Result},
    outbox::Purge,
    web::{Admin, ApiResponse, CacheableResponse, PathId, Query, check_range, check_text, id_list},
};

const NOT_FOUND: Refusal = Refusal { code: "shop_not_found", message: "店铺不存在" };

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

pub(crate) fn routes(app: &Arc<App>) -> Router {
    let (entries, ttl) = (app.caches.config.entries, app.caches.config.local_ttl);
    let shops = Shops {
        app: app.clone(),
        shops: app.caches.create("shops", entries, ttl),
        lists: app.caches.create("shop_lists", entries / 10, ttl),
        types: app.caches.create("shop_types", entries, ttl),
    };
    Router::new()
        .route("/shop/{id}", get(by_id))
        .route("/shop/of/type", get(of_type))
        .route("/shop/of/name", get(of_name))
        .route("/shop-type/list", get(types))
        .route("/internal/ids/shops", get(ids))
        .with_state(Arc::new(shops))
        .route("/shop", post(write::create).put(write::update))
        .with_state(app.clone())
}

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

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct OfType {
    type_id: Id,
    current: Option<u32>,
    x: Option<f64>,
    y: Option<f64>,
}

async fn of_type(State(state): State<Arc<Shops>>, Query(query): Query<OfType>) -> Result<CacheableResponse> {
    let list = match (query.x, query.y) {
        (None, None) => List::OfType(query.type_id),
        (Some(x), Some(y)) => List::Near(query.type_id, Coordinates::new(x, y)?),
        (None, Some(_)) => return Err(Error::invalid("x", "is required with y")),
        (Some(_), None) => return Err(Error::invalid("y", "is required with x")),
    };
    state.page(list, query.current).await
}

#[derive(Deserialize)]
struct OfName {
    #[serde(default)]
    name: String,
    current: Option<u32>,
}

async fn of_name(State(state): State<Arc<Shops>>, Query(query): Query<OfName>) -> Result<CacheableResponse> {
    check_text("name", &query.name, 0..=write::MAX_NAME)?;
    state.page(List::Named(query.name.trim().to_owned()), query.current).await
}

async fn types(State(state): State<Arc<Shops>>) -> Result<CacheableResponse> {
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

async fn ids(_: Admin, State(state): State<Arc<Shops>>) -> Result<Response> {
    id_list(&state.app.db, "tb_shop").await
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
