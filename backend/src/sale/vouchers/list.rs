//! A shop's listed vouchers. The rows come from the local cache, a sale's stock from Redis.

use std::{sync::Arc, time::Duration};

use axum::extract::State;
use chrono::{DateTime, Utc};
use futures::future::try_join_all;
use serde_json::json;
use sqlx::FromRow;

use super::list_group;
use crate::{
    cache::LocalCache,
    db::{Id, Int, sql},
    error::Result,
    sale::{Sales, keys::Keys, sale_group},
    time::Time,
    web::{ApiResponse, CacheableResponse, Freshness, PathId},
};

const STOCK_LIFETIME: Duration = Duration::from_secs(1);

pub type Lists = LocalCache<Id, Arc<[Voucher]>>;

#[derive(FromRow)]
pub struct Voucher {
    id: Id,
    title: String,
    sub_title: Option<String>,
    rules: Option<String>,
    pay_value: Int,
    actual_value: Int,
    kind: Int,
    sale: Option<Id>,
    begin_time: Option<DateTime<Utc>>,
    end_time: Option<DateTime<Utc>>,
    captcha: Option<Int>,
}

pub async fn list(PathId(shop): PathId, State(sales): State<Arc<Sales>>) -> Result<CacheableResponse> {
    let app = &sales.app;
    let load = async {
        let select = "SELECT v.id, v.title, v.sub_title, v.rules, v.pay_value, v.actual_value, v.type AS kind,
                          s.voucher_id AS sale, s.begin_time, s.end_time, l.captcha
                      FROM tb_voucher v
                      LEFT JOIN tb_seckill_voucher s ON s.voucher_id = v.id
                      LEFT JOIN levee_sale l ON l.voucher_id = v.id
                      WHERE v.shop_id = ? AND v.status = 1 ORDER BY v.id";
        Ok(sql!(app.db, |conn| sqlx::query_as(select).bind(shop).fetch_all(conn).await?).into())
    };
    let mut groups = vec![list_group(shop)];
    let vouchers = sales.lists.get(shop, &groups, load).await?;
    let on_sale: Vec<_> = vouchers.iter().map(|voucher| voucher.sale).collect();
    let stocks = try_join_all(on_sale.iter().copied().map(|sale| sales.stock(sale))).await?;

    let shown = vouchers.iter().zip(stocks).map(|(voucher, stock)| {
        let [begin, end] = [voucher.begin_time, voucher.end_time].map(|time| time.map(|time| app.zones.read(time)));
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
        })
    });
    groups.extend(on_sale.into_iter().flatten().map(sale_group));
    let mut freshness = app.caches.config.freshness(app.caches.config.ttl);
    if groups.len() > 1 {
        freshness = Freshness { max_age: STOCK_LIFETIME, stale_while_revalidate: Duration::ZERO, ..freshness };
    }
    CacheableResponse::new(ApiResponse::data(shown.collect::<Vec<_>>()), &groups, freshness)
}

impl Sales {
    /// The database answers for a sale that Redis does not hold, and while Redis is away.
    async fn stock(&self, sale: Option<Id>) -> Result<Option<i64>> {
        let Some(voucher) = sale else { return Ok(None) };
        let mut get = redis::cmd("HGET");
        get.arg(Keys::new(&self.redis, voucher).sale).arg("stock");
        if let Ok(Some(stock)) = get.query_async(&mut self.app.redis.clone()).await {
            return Ok(Some(stock));
        }
        let select = "SELECT stock FROM tb_seckill_voucher WHERE voucher_id = ?";
        let stock: Option<Int> =
            sql!(self.app.db, |conn| sqlx::query_scalar(select).bind(voucher).fetch_optional(conn).await?);
        Ok(Some(stock.unwrap_or_default().0.max(0)))
    }
}
