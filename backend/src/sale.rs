//! Vouchers and flash sales. One Redis script admits an order, a queue carries it, and the ledger writes it to SQL.

mod admission;
mod audit;
mod captcha;
mod config;
mod keys;
mod metrics;
mod order;
mod order_ids;
mod polling;
mod queue;
mod rabbitmq;
mod rebuild;
mod state;
mod store;
mod sweep;
mod vouchers;

use std::{sync::Arc, time::Duration};

use axum::{
    Router,
    extract::State,
    routing::{get, post},
};
pub use config::SaleConfig;
use levee_shared::Redis;
use parking_lot::Mutex;
pub use vouchers::add_demo;

use crate::{
    app::App,
    db::Id,
    error::Refusal,
    outbox::Purge,
    web::{Admin, id_list},
};

const NOT_FOUND: Refusal = Refusal { code: "voucher_not_found", message: "优惠券不存在" };
const ENDED: Refusal = Refusal { code: "ended", message: "秒杀已经结束！" };

/// The outbox step that brings a sale's keys in Redis up to date.
const CATCH_UP: &str = "sale";
/// Longer than a cache would wait: an admission that times out leaves its buyer in doubt.
const REDIS_TIMEOUT: Duration = Duration::from_secs(3);

pub struct Sales {
    app: Arc<App>,
    config: SaleConfig,
    /// For buyers' requests.
    redis: Redis,
    /// For batches, which would hold buyers up on a shared connection.
    bulk: Redis,
    ids: order_ids::OrderIds,
    marks: admission::Marks,
    openings: rebuild::Openings,
    waiting: queue::Waiting,
    lists: vouchers::Lists,
    /// The sales that had keys in Redis when the database was last asked.
    live: Mutex<Arc<[state::Row]>>,
    figures: metrics::Figures,
}

impl Sales {
    pub fn start(app: &Arc<App>, config: &SaleConfig) -> anyhow::Result<Arc<Self>> {
        let timeout = REDIS_TIMEOUT.max(app.redis.config().timeout);
        let sales = Arc::new(Self {
            app: app.clone(),
            config: config.clone(),
            redis: app.redis.with_timeout(timeout),
            bulk: app.redis.dedicated().with_timeout(timeout),
            ids: order_ids::OrderIds::new(app.db.clone()),
            marks: admission::Marks::new(&app.caches),
            openings: rebuild::Openings::default(),
            waiting: queue::Waiting::default(),
            lists: app.caches.create("vouchers", app.caches.config.entries / 10, app.caches.config.local_ttl),
            live: Mutex::default(),
            figures: metrics::Figures::new(&app.metrics),
        });
        app.outbox.register_step(CATCH_UP, {
            let sales = sales.clone();
            move |voucher| sales.clone().catch_up(voucher)
        });
        sales.start_writers()?;
        app.tasks.spawn(sales.clone().sweep());
        Ok(sales)
    }

    pub fn routes(self: &Arc<Self>) -> Router {
        let ids = async |_: Admin, State(sales): State<Arc<Self>>| id_list(&sales.app.db, "tb_voucher").await;
        Router::new()
            .route("/voucher/list/{shopId}", get(vouchers::list))
            .route("/voucher", post(vouchers::create))
            .route("/voucher/seckill", post(vouchers::create_sale))
            .route("/voucher/seckill/{id}/stock", post(vouchers::restock))
            .route("/voucher/seckill/{id}/audit", get(audit::audit))
            .route("/voucher-order/captcha/{id}", get(captcha::pose))
            .route("/voucher-order/path/{id}", post(captcha::solve))
            .route("/voucher-order/seckill/{id}", post(admission::buy))
            .route("/voucher-order/seckill/{id}/{path}", post(admission::buy_by_path))
            .route("/voucher-order/of/me", get(polling::mine))
            .route("/voucher-order/{orderId}", get(polling::one))
            .route("/time", get(admission::time))
            .route("/internal/ids/vouchers", get(ids))
            .route("/internal/dead-letters", get(audit::dead_letters))
            .with_state(self.clone())
    }
}

/// The group of a sale's marks, its repeated "sold out" and the lists that show its stock.
fn sale_group(voucher: Id) -> String {
    format!("sale-{voucher}")
}

/// Redis first. Purged the other way round, a "sold out" would be marked again before the stock arrives.
fn sale_purge(voucher: Id) -> Purge {
    Purge::groups([sale_group(voucher)]).with_step(CATCH_UP, voucher)
}
