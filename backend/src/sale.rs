//! Vouchers and flash sales.
//!
//! During a sale Redis decides who gets a unit, and the database records the orders shortly afterwards, in batches.
//!
//! # From the buy request to the stored row
//!
//! 1. [`admission`] handles `POST /voucher-order/seckill/{id}`. A recent "sold out" or "already bought" is answered
//!    from a local cache. Otherwise the request takes an id from [`order_ids`] and runs `admit.lua`.
//! 2. That script atomically checks the sale's time window, its stock and its buyers. If all is well it decrements
//!    the stock, records the buyer, adds the [`order`] to the sale's *pending* hash and appends it to the sale's Redis
//!    Stream ([`keys`] lists them). The buyer gets the order id at once. The order's state is now `queued`.
//! 3. A [`worker`] reads a batch from the stream ([`queue`]). If [`rabbitmq`] is configured, the batch passes through
//!    it first.
//! 4. The [`writer`] has [`store`] insert the batch into `tb_voucher_order` in one transaction. The database checks
//!    stock and buyers again, and an order that it cannot take becomes a dead letter. The state is now `created` or
//!    `failed`.
//! 5. After the commit the writer removes the orders from the pending hash, and the worker acknowledges the batch. A
//!    crash before that causes a redelivery, which is harmless because storing an order is idempotent.
//! 6. The buyer learns the state through [`orders`], which also pays, cancels, refunds and redeems a stored order. Each
//!    new [`status`] is one of the [`events`], which [`webhooks`] pass on.
//!
//! # Keeping Redis in step with the database
//!
//! The database is the source of truth, and a sale's keys in Redis can always be rebuilt from it ([`rebuild`]). Each
//! rebuild starts a new *generation* of the sale. The generation is a fencing token: every order carries the one that
//! admitted it, and the database rejects an order from any other. So a rebuild cannot sell a unit twice.
//!
//! The [`loader`] starts a rebuild when a request finds a sale missing from Redis. Once a second the [`sweep`] reads
//! both sides ([`state`]) of the [`busy`] sales and of a few others, and has [`reconcile`] repair any difference. An
//! administrator sees both through [`audit`].

mod admission;
mod audit;
mod busy;
mod captcha;
mod clock;
mod config;
mod events;
mod keys;
mod ledger;
mod loader;
mod metrics;
mod order;
mod order_ids;
mod orders;
mod plain;
mod purge;
mod queue;
mod rabbitmq;
mod rebuild;
mod recent_orders;
mod reconcile;
mod refusal;
mod room;
mod state;
mod status;
mod stock;
mod store;
mod sweep;
mod vouchers;
mod webhooks;
mod worker;
mod writer;

use std::{sync::Arc, time::Duration};

use self::{
    admission::{Admission, RefusalCache, ScriptRunner},
    audit::Audit,
    busy::BusySales,
    events::Feed,
    loader::SaleLoader,
    order_ids::OrderIds,
    orders::{Lookup, OrderViews},
    plain::PlainVouchers,
    queue::OrderQueue,
    rabbitmq::RabbitMq,
    rebuild::Rebuilder,
    recent_orders::RecentOrders,
    reconcile::Reconciler,
    room::SaleRooms,
    state::SaleReader,
    sweep::Sweeper,
    worker::Worker,
    writer::OrderWriter,
};
pub(crate) use self::{
    config::SaleConfig,
    metrics::{SaleMetrics, dashboard},
    vouchers::{TABLES, add_demo, with_voucher_lists},
    webhooks::Webhooks,
};
use crate::{app::App, web::Routes};

/// Longer than the default Redis timeout, because a buyer whose admission times out cannot tell whether it succeeded.
const REDIS_TIMEOUT: Duration = Duration::from_secs(3);

/// What the server needs from this feature once it is started.
pub(crate) struct Sales {
    pub routes: Routes,
    pub metrics: Arc<SaleMetrics>,
}

/// Builds the parts, each from those above it, and starts their background tasks.
pub(crate) async fn start(app: &App, config: &SaleConfig, webhooks: &Webhooks, is_demo: bool) -> anyhow::Result<Sales> {
    let App { db, outbox, tasks, .. } = app;
    let zones = app.zones;
    let timeout = REDIS_TIMEOUT.max(app.redis.config().timeout);
    let redis = app.redis.with_timeout(timeout);
    // Large batches get a connection of their own, so that buyers' commands never queue behind them.
    let bulk_redis = app.redis.dedicated().with_timeout(timeout);
    let rabbitmq = config.amqp_uri().map_err(anyhow::Error::msg)?.map(|uri| RabbitMq::new(uri, redis.prefix()));

    let metrics = Arc::new(SaleMetrics::new(&app.metrics));
    let ids = Arc::new(OrderIds::new(db.clone()));
    let reader = Arc::new(SaleReader::new(db.clone(), redis.clone()));
    let busy = Arc::new(BusySales::new(app.redis.clone(), app.caches.log.clone(), reader.clone()));
    let recent = Arc::new(RecentOrders::new());
    let queue = Arc::new(OrderQueue::new(bulk_redis.clone()));
    let writer = Arc::new(OrderWriter { db: db.clone(), redis: bulk_redis.clone(), metrics: metrics.clone() });
    let rebuilder = Arc::new(Rebuilder {
        db: db.clone(),
        redis: redis.clone(),
        bulk_redis,
        zones,
        reader: reader.clone(),
        writer: writer.clone(),
        rabbitmq: rabbitmq.clone(),
        outbox: outbox.clone(),
        metrics: metrics.clone(),
    });
    let loader = Arc::new(SaleLoader::new(redis.clone(), zones, reader.clone(), rebuilder.clone()));
    let refusals = Arc::new(RefusalCache::new(&app.caches));
    let scripts = Arc::new(ScriptRunner::new(redis.clone(), config, refusals.clone(), loader.clone()));
    let views = OrderViews { db: db.clone(), zones, has_pretend_checkout: is_demo };
    let feed = Feed(views.clone());

    webhooks::start(app, webhooks, &feed, &metrics.failing_webhooks).await?;
    outbox.register_step(purge::SYNC_STEP, move |voucher| loader.clone().sync(voucher));
    for _ in 0..config.writers {
        let (worker, rabbitmq) = (Worker { queue: queue.clone(), writer: writer.clone() }, rabbitmq.clone());
        tasks.supervise("order writer", move || worker.clone().run(rabbitmq.clone()));
    }
    let topped_up = ids.clone();
    tasks.supervise("reserving order ids", move || topped_up.clone().keep_topped_up());
    let sweeper = Sweeper {
        db: db.clone(),
        log: app.caches.log.clone(),
        reader: reader.clone(),
        busy: busy.clone(),
        queue: queue.clone(),
        reconciler: Arc::new(Reconciler {
            zones,
            reader: reader.clone(),
            writer,
            rebuilder: rebuilder.clone(),
            outbox: outbox.clone(),
        }),
        metrics: metrics.clone(),
        tasks: tasks.clone(),
        writes_orders: config.writers > 0,
    };
    tasks.supervise("checking sales", move || sweeper.clone().run());

    let admission = Admission {
        refusals,
        plain: PlainVouchers::new(app, ids.clone()),
        ids,
        scripts: scripts.clone(),
        queue,
        reader: reader.clone(),
        busy: busy.clone(),
        recent: recent.clone(),
        metrics: metrics.clone(),
    };
    let routes = Routes::new()
        .merge(admission.routes())
        .merge(captcha::routes(redis.clone(), scripts))
        .merge(orders::start(app, Lookup { views, redis, reader: reader.clone(), busy, recent }, metrics.clone()))
        .merge(feed.routes())
        .merge(SaleRooms { db: db.clone(), zones, reader: reader.clone() }.routes())
        .merge(Audit { db: db.clone(), zones, reader }.routes())
        .merge(clock::routes(app.redis.clone()))
        .merge(vouchers::routes(app, rebuilder));
    Ok(Sales { routes, metrics })
}
