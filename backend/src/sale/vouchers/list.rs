//! The lists of vouchers: a shop's for its customers, from the local cache, and all of them for the administrator.
//! Each sale's stock comes from Redis.

use std::{sync::Arc, time::Duration};

use axum::extract::State;
use futures::future::try_join_all;
use levee_shared::Redis;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::{
    list_group,
    view::{Voucher, VoucherRow},
};
use crate::{
    app::App,
    cache::{CacheConfig, LocalCache},
    db::{Db, Id, Int, Lenient, sql},
    error::Result,
    sale::{keys::Keys, purge::sale_group},
    time::TimeZones,
    web::{Admin, ApiResponse, CacheableResponse, Freshness, PathId, Query, Routes, routes},
};

const PAGE_SIZE: u32 = 100;
/// How long a gateway may cache a list that shows stock. Orders change the stock without a purge.
const STOCK_MAX_AGE: Duration = Duration::from_secs(1);

#[utoipa::path(
    get, path = "/voucher/list/{shopId}", summary = "A shop's vouchers and sales",
    responses((status = 200, body = Vec<Voucher>)),
)]
async fn list(PathId(shop): PathId, State(lists): State<Arc<VoucherLists>>) -> Result<CacheableResponse> {
    let listed = "v.shop_id = ? AND (v.status = 1 OR v.status = 2 AND l.paused = 1) ORDER BY v.id";
    let load = async { Ok(VoucherRow::read(&lists.db, listed, &[shop]).await?.into()) };
    let mut groups = vec![list_group(shop)];
    let vouchers = lists.cache.get(shop, &groups, load).await?;
    let on_sale: Vec<_> = vouchers.iter().map(|voucher| voucher.sale).collect();
    let stocks = try_join_all(on_sale.iter().copied().map(|sale| lists.stock(sale))).await?;

    let items = vouchers.iter().zip(stocks).map(|(voucher, stock)| voucher.show(lists.zones, stock));
    groups.extend(on_sale.into_iter().flatten().map(sale_group));
    let mut freshness = lists.config.freshness(lists.config.ttl);
    if groups.len() > 1 {
        freshness = Freshness { max_age: STOCK_MAX_AGE, stale_while_revalidate: Duration::ZERO, ..freshness };
    }
    CacheableResponse::new(ApiResponse::data(items.collect::<Vec<_>>()), &groups, freshness)
}

#[derive(Deserialize, IntoParams)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[into_params(parameter_in = Query)]
struct Search {
    shop_id: Option<Id>,
    /// The last `id` of the previous page.
    before: Option<Id>,
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
struct VoucherInFull<'a> {
    #[serde(flatten)]
    voucher: Voucher<'a>,
    /// 1 listed, 2 delisted or paused, 3 expired.
    status: Int,
    pay_url: Option<&'a str>,
    queue_rate: Option<Int>,
}

#[utoipa::path(
    get, path = "/internal/vouchers", summary = "All vouchers and sales, newest first, 100 a page", params(Search),
    responses((status = 200, body = Vec<VoucherInFull>)), security(("admin" = [])),
)]
async fn list_all(
    _: Admin,
    State(lists): State<Arc<VoucherLists>>,
    Query(search): Query<Search>,
) -> Result<ApiResponse> {
    let of_shop = if search.shop_id.is_some() { "AND v.shop_id = ?" } else { "" };
    let ids = Vec::from_iter([search.before.unwrap_or(Id(i64::MAX))].into_iter().chain(search.shop_id));
    let rows =
        VoucherRow::read(&lists.db, &format!("v.id < ? {of_shop} ORDER BY v.id DESC LIMIT {PAGE_SIZE}"), &ids).await?;
    let stocks = try_join_all(Vec::from_iter(rows.iter().map(|row| lists.stock(row.sale)))).await?;
    let items = rows.iter().zip(stocks).map(|(row, stock)| VoucherInFull {
        voucher: row.show(lists.zones, stock),
        status: row.status,
        pay_url: row.pay_url.as_deref(),
        queue_rate: row.queue_rate,
    });
    Ok(ApiResponse::data(Vec::from_iter(items)))
}

pub(super) struct VoucherLists {
    db: Db,
    redis: Redis,
    zones: TimeZones,
    config: CacheConfig,
    /// Each shop's vouchers, without their stock.
    cache: LocalCache<Id, Arc<[VoucherRow]>>,
}

impl VoucherLists {
    pub(super) fn new(app: &App) -> Self {
        let config = app.caches.config.clone();
        let cache = app.caches.create("vouchers", config.entries / 10, config.local_ttl);
        Self { db: app.db.clone(), redis: app.redis.clone(), zones: app.zones, config, cache }
    }

    pub(super) fn routes(self) -> Routes {
        routes![Arc::new(self) => list, list_all]
    }

    /// A sale's stock. Falls back to the database if Redis is down or does not have the sale.
    async fn stock(&self, sale: Option<Id>) -> Result<Option<i64>> {
        let Some(voucher) = sale else { return Ok(None) };
        let mut get = redis::cmd("HGET");
        get.arg(Keys::new(&self.redis, voucher).sale).arg("stock");
        if let Ok(Some(stock)) = get.query_async(&mut self.redis.clone()).await {
            return Ok(Some(stock));
        }
        let select = "SELECT stock FROM tb_seckill_voucher WHERE voucher_id = ?";
        let stock: Option<Lenient<Int>> =
            sql!(self.db, |conn| sqlx::query_scalar(select).bind(voucher).fetch_optional(conn).await?);
        Ok(Some(stock.and_then(Option::<Int>::from).unwrap_or_default().0.max(0)))
    }
}
