//! The names of a sale's keys in Redis. The voucher id is their hash tag (`{7}`), which puts them all in one Cluster
//! slot, so that one script can use them together.

use levee_shared::Redis;

use crate::db::Id;

pub(super) struct Keys {
    /// A hash: `open`, `generation`, `stock`, `restocked`, `begin`, `end` and `captcha`.
    pub sale: String,
}

impl Keys {
    pub(super) fn new(redis: &Redis, voucher: Id) -> Self {
        Self { sale: redis.key(&format!("sale:{{{voucher}}}")) }
    }

    /// A hash from buyer to order id.
    pub(super) fn buyers(&self) -> String {
        format!("{}:buyers", self.sale)
    }

    /// A hash from buyer to queue message, for the orders that are accepted but not yet in the database.
    pub(super) fn pending(&self) -> String {
        format!("{}:pending", self.sale)
    }

    /// The Redis Stream that queues the orders for the workers.
    pub(super) fn stream(&self) -> String {
        format!("{}:orders", self.sale)
    }

    /// The lock that a rebuild holds.
    pub(super) fn lock(&self) -> String {
        format!("{}:lock", self.sale)
    }

    /// One of a buyer's short-lived keys: `attempts`, `captcha` or `path`.
    pub(super) fn of_buyer(&self, name: &str, buyer: Id) -> String {
        format!("{}:{name}:{buyer}", self.sale)
    }
}
