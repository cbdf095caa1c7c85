//! Reads a sale's state from the database ([`SaleRow`]) and from Redis ([`RedisSnapshot`]).

use std::sync::{Arc, LazyLock};

use levee_shared::{Redis, Script};
use parking_lot::Mutex;
use sqlx::{AssertSqlSafe, FromRow};

use super::{
    keys::Keys,
    ledger::{DEFAULT_CURRENCY, Offer},
    refusal::{ENDED, NOT_FOUND, PAUSED},
};
use crate::{
    db::{Db, Id, Int, Lenient, Timestamp, Tx, readable, sql},
    error::{Refusal, Result},
    time::TimeZones,
};

static SNAPSHOT: LazyLock<Script> = LazyLock::new(|| Script::new(include_str!("state/snapshot.lua")));

const ONE: &str = "SELECT voucher_id FROM levee_sale WHERE voucher_id = ?
                   UNION SELECT voucher_id FROM tb_seckill_voucher WHERE voucher_id = ?";
const LIVE: &str = "SELECT voucher_id FROM levee_sale WHERE live = 1";

/// A sale in the database, joined from `tb_voucher`, `tb_seckill_voucher`, `levee_sale` and `levee_terms`.
///
/// An unreadable status or time takes the sale off sale, and does not keep its orders from being written. Any other
/// unreadable value fails the row, and its orders wait.
#[derive(Clone, PartialEq, FromRow)]
pub(crate) struct SaleRow {
    pub voucher: Id,
    #[sqlx(try_from = "Lenient<String>")]
    pub title: Option<String>,
    /// 1 while the voucher is listed.
    status: Lenient<Int>,
    /// 1 while it is delisted only for a pause. Earlier releases know no pause, and this way they do not sell it either.
    paused: Int,
    #[sqlx(try_from = "Lenient<Id>")]
    pub shop_id: Option<Id>,
    #[sqlx(try_from = "Lenient<Int>")]
    pub pay_value: Option<Int>,
    /// `pay_value` when this generation began. `None` if an earlier release began it.
    generation_price: Option<Int>,
    currency: Option<String>,
    pay_within: Option<Int>,
    /// `None` if the row in `tb_seckill_voucher` has been deleted.
    pub stock: Option<Int>,
    begin_time: Lenient<Timestamp>,
    end_time: Lenient<Timestamp>,
    captcha: Int,
    /// Only orders admitted in this generation may be written. It is 0 until the first rebuild.
    pub generation: Int,
    /// The running total of restocked units.
    pub restocked: Int,
    /// 1 if an order of this generation failed: only a rebuild returns its unit to Redis. The column is `spoiled`.
    pub needs_rebuild: Int,
    /// 1 while the sale may have keys in Redis. The sweep checks only live sales.
    pub live: Int,
}

/// Selects a [`SaleRow`] for each id that the subquery `vouchers` returns.
fn select(vouchers: &str) -> AssertSqlSafe<String> {
    AssertSqlSafe(format!(
        "SELECT k.voucher_id AS voucher, v.title, v.status, s.stock, s.begin_time, s.end_time,
             v.shop_id, v.pay_value, t.currency, t.pay_within, COALESCE(l.paused, 0) AS paused,
             CASE WHEN l.price_generation = l.generation THEN l.price END AS generation_price,
             COALESCE(l.captcha, 0) AS captcha, COALESCE(l.generation, 0) AS generation,
             COALESCE(l.restocked, 0) AS restocked, COALESCE(l.spoiled, 0) AS needs_rebuild, COALESCE(l.live, 0) AS live
         FROM ({vouchers}) k
         LEFT JOIN tb_voucher v ON v.id = k.voucher_id
         LEFT JOIN tb_seckill_voucher s ON s.voucher_id = k.voucher_id
         LEFT JOIN levee_sale l ON l.voucher_id = k.voucher_id
         LEFT JOIN levee_terms t ON t.voucher_id = k.voucher_id
         ORDER BY k.voucher_id DESC"
    ))
}

impl SaleRow {
    /// Locks the sale's row in `levee_sale` until the transaction ends, creating it if necessary, and reads the sale.
    ///
    /// This must be the transaction's first statement. Otherwise MySQL would keep reading from a snapshot taken before
    /// the lock.
    pub(crate) async fn lock(tx: &mut Tx, voucher: Id) -> sqlx::Result<Self> {
        let lock = tx.dialect(
            "INSERT INTO levee_sale (voucher_id, live) VALUES (?, 1) ON CONFLICT DO UPDATE SET live = 1",
            "INSERT INTO levee_sale (voucher_id, live) VALUES (?, 1) ON DUPLICATE KEY UPDATE live = 1",
        );
        sql!(tx, |conn| sqlx::query(lock).bind(voucher).execute(conn).await.map(drop)?);
        sql!(tx, |conn| sqlx::query_as(select(ONE)).bind(voucher).bind(voucher).fetch_one(conn).await)
    }

    /// The units in stock. A missing or negative stock counts as 0.
    pub(crate) fn units(&self) -> i64 {
        self.stock.unwrap_or_default().0.max(0)
    }

    /// Whether an order has failed or the price was changed in SQL. Only a new generation mends either.
    pub(crate) fn is_outdated(&self) -> bool {
        self.needs_rebuild != Int(0) || self.offer().price != self.pay_value
    }

    pub(super) fn offer(&self) -> Offer<'_> {
        let currency = self.currency.as_deref().unwrap_or(DEFAULT_CURRENCY);
        Offer {
            voucher: self.voucher,
            price: self.generation_price.or(self.pay_value),
            currency,
            pay_within: self.pay_within,
        }
    }

    /// The sale's settings, or a refusal if it is missing, delisted, paused or over at `now`.
    pub(crate) fn settings(&self, zones: TimeZones, now: i64) -> Result<SaleSettings, Refusal> {
        let is_paused = (self.status, self.paused) == (Lenient::Value(Int(2)), Int(1));
        match self.schedule(zones)? {
            _ if self.status != Lenient::Value(Int(1)) && !is_paused => Err(NOT_FOUND),
            settings if now > settings.end => Err(ENDED),
            _ if is_paused => Err(PAUSED),
            settings => Ok(settings),
        }
    }

    /// The settings, whether it is on sale or not. hmdp's zero date (`0000-00-00`) counts as a time long past.
    pub(crate) fn schedule(&self, zones: TimeZones) -> Result<SaleSettings, Refusal> {
        self.stock.ok_or(NOT_FOUND)?;
        let millis = |time| match time {
            Lenient::Value(Timestamp(time)) => Ok(zones.read(time).epoch_millis()),
            Lenient::Null => Ok(0),
            Lenient::Unreadable => Err(NOT_FOUND),
        };
        Ok(SaleSettings { begin: millis(self.begin_time)?, end: millis(self.end_time)?, captcha: self.captcha.0 })
    }
}

/// The settings that a rebuild copies to Redis. `begin` and `end` are in epoch milliseconds, and `captcha` is 0 or 1.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct SaleSettings {
    pub begin: i64,
    pub end: i64,
    pub captcha: i64,
}

/// A sale's state in Redis, read atomically. Whatever is missing reads as 0.
#[derive(Clone, Copy)]
pub(crate) struct RedisSnapshot {
    pub open: bool,
    pub generation: i64,
    pub stock: i64,
    pub restocked: i64,
    pub settings: SaleSettings,
    /// How many buyers have an order, whether it is written yet or not.
    pub buyers: i64,
    /// How many accepted orders are not in the database yet.
    pub pending: i64,
    /// How many messages the stream holds.
    pub in_stream: i64,
    /// Redis's clock, in epoch milliseconds.
    pub now: i64,
}

impl RedisSnapshot {
    /// Whether the sale is open in Redis, with the row's generation and settings. Stock is not compared.
    pub(crate) fn matches(&self, row: &SaleRow, zones: TimeZones) -> bool {
        self.open && self.generation == row.generation.0 && row.settings(zones, self.now) == Ok(self.settings)
    }
}

pub(super) struct SaleReader {
    db: Db,
    redis: Redis,
    last_live_sales: Mutex<Arc<[SaleRow]>>,
}

impl SaleReader {
    pub(super) fn new(db: Db, redis: Redis) -> Self {
        Self { db, redis, last_live_sales: Mutex::default() }
    }

    pub(super) async fn row(&self, voucher: Id) -> Result<SaleRow> {
        let row = sql!(self.db, |conn| {
            sqlx::query_as(select(ONE)).bind(voucher).bind(voucher).fetch_optional(conn).await?
        });
        Ok(row.ok_or(NOT_FOUND)?)
    }

    /// Reads the sales that may have keys in Redis, newest first, and caches the result.
    pub(super) async fn live_sales(&self) -> Result<Arc<[SaleRow]>> {
        let rows: Arc<[SaleRow]> =
            sql!(self.db, |conn| readable(sqlx::query(select(LIVE)).fetch_all(conn).await?)).into();
        *self.last_live_sales.lock() = rows.clone();
        Ok(rows)
    }

    /// The last result of [`Self::live_sales`], without a query.
    pub(super) fn cached_live_sales(&self) -> Arc<[SaleRow]> {
        self.last_live_sales.lock().clone()
    }

    /// Applies `read` to the sale's row among the cached live sales, if it is there.
    pub(super) fn with_cached<T>(&self, voucher: Id, read: impl FnOnce(&SaleRow) -> T) -> Option<T> {
        let rows = self.last_live_sales.lock();
        rows.binary_search_by(|row| voucher.cmp(&row.voucher)).ok().map(|index| read(&rows[index]))
    }

    pub(super) async fn snapshot(&self, voucher: Id) -> Result<RedisSnapshot> {
        let keys = Keys::new(&self.redis, voucher);
        let mut call = SNAPSHOT.key(&keys.sale);
        call.key(keys.buyers()).key(keys.pending()).key(keys.stream());
        let (open, generation, stock, restocked, begin, end, captcha, buyers, pending, in_stream, now) =
            call.invoke_async(&mut self.redis.clone()).await?;
        let settings = SaleSettings { begin, end, captcha };
        Ok(RedisSnapshot { open, generation, stock, restocked, settings, buyers, pending, in_stream, now })
    }
}
