//! The list of a shop's vouchers. The rows come from the local cache, and each sale's stock from Redis.

use std::{sync::Arc, time::Duration};

use axum::{Router, extract::State, routing::get};
use futures::future::try_join_all;
use levee_shared::Redis;
use serde_json::json;
use sqlx::FromRow;

use super::list_group;
use crate::{
    app::App,
    cache::{CacheConfig, LocalCache},
    db::{Db, Id, Int, Lenient, Timestamp, readable, sql},
    error::Result,
    sale::{keys::Keys, purge::sale_group},
    time::{Time, TimeZones},
    web::{ApiResponse, CacheableResponse, Freshness, PathId},
};

/// How long a gateway may cache a list that shows stock. Orders change the stock without a purge.
const STOCK_MAX_AGE: Duration = Duration::from_secs(1);

#[derive(FromRow)]
struct Voucher {
    id: Id,
    title: String,
    sub_title: Option<String>,
    rules: Option<String>,
    pay_value: Int,
    actual_value: Int,
    kind: Int,
    sale: Option<Id>,
    begin_time: Option<Timestamp>,
    end_time: Option<Timestamp>,
    captcha: Option<Int>,
    queue_rate: Option<Int>,
}

async fn list(PathId(shop): PathId, State(lists): State<Arc<VoucherLists>>) -> Result<CacheableResponse> {
    let load = async {
        let select = "SELECT v.id, v.title, v.sub_title, v.rules, v.pay_value, v.actual_value, v.type AS kind,
                          s.voucher_id AS sale, s.begin_time, s.end_time, l.captcha, r.rate AS queue_rate
                      FROM tb_voucher v
                      LEFT JOIN tb_seckill_voucher s ON s.voucher_id = v.id
                      LEFT JOIN levee_sale l ON l.voucher_id = v.id
                      LEFT JOIN levee_sale_room r ON r.voucher_id = v.id
                      WHERE v.shop_id = ? AND v.status = 1 ORDER BY v.id";
        Ok(sql!(lists.db, |conn| readable(sqlx::query(select).bind(shop).fetch_all(conn).await?)).into())
    };
    let mut groups = vec![list_group(shop)];
    let vouchers = lists.cache.get(shop, &groups, load).await?;
    let on_sale: Vec<_> = vouchers.iter().map(|voucher| voucher.sale).collect();
    let stocks = try_join_all(on_sale.iter().copied().map(|sale| lists.stock(sale))).await?;

    let items = vouchers.iter().zip(stocks).map(|(voucher, stock)| {
        let [begin, end] = [voucher.begin_time, voucher.end_time].map(|time| time.map(|time| lists.zones.read(time.0)));
        json!({
            "id": voucher.id,
            "shopId": shop,
            "title": voucher.title,
            "subTitle": voucher.sub_title,
            "rules": voucher.rules,
            "payValue": voucher.pay_value,
            "actualValue": voucher.actual_value,
            "type": voucher.kind,
            "stock": stock,
            "beginTime": begin,
            "endTime": end,
            "beginMillis": begin.map(Time::epoch_millis),
            "endMillis": end.map(Time::epoch_millis),
            "captcha": (voucher.captcha == Some(Int(1))).then_some(true),
            "queue": voucher.queue_rate.map(|_| true),
        })
    });
    groups.extend(on_sale.into_iter().flatten().map(sale_group));
    let mut freshness = lists.config.freshness(lists.config.ttl);
    if groups.len() > 1 {
        freshness = Freshness { max_age: STOCK_MAX_AGE, stale_while_revalidate: Duration::ZERO, ..freshness };
    }
    CacheableResponse::new(ApiResponse::data(items.collect::<Vec<_>>()), &groups, freshness)
}

pub(super) struct VoucherLists {
    db: Db,
    redis: Redis,
    zones: TimeZones,
    config: CacheConfig,
    /// Each shop's vouchers, without their stock.
    cache: LocalCache<Id, Arc<[Voucher]>>,
}

impl VoucherLists {
    pub(super) fn new(app: &App) -> Self {
        let config = app.caches.config.clone();
        let cache = app.caches.create("vouchers", config.entries / 10, config.local_ttl);
        Self { db: app.db.clone(), redis: app.redis.clone(), zones: app.zones, config, cache }
    }

    pub(super) fn routes(self) -> Router {
        Router::new().route("/voucher/list/{shopId}", get(list)).with_state(Arc::new(self))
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
