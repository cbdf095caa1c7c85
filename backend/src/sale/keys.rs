//! A sale's keys in Redis. The braces put them all in one Cluster slot.

use levee_shared::Redis;

use crate::db::Id;

pub struct Keys {
    /// A hash: `open`, `generation`, `stock`, `restocked`, `begin`, `end` and `captcha`.
    pub sale: String,
}

impl Keys {
    pub fn new(redis: &Redis, voucher: Id) -> Self {
        Self { sale: redis.key(&format!("sale:{{{voucher}}}")) }
    }

    /// A hash from buyer to order id.
    pub fn buyers(&self) -> String {
        format!("{}:buyers", self.sale)
    }

    /// A hash from buyer to the message of an order that the database does not have yet.
    pub fn pending(&self) -> String {
        format!("{}:pending", self.sale)
    }

    pub fn stream(&self) -> String {
        format!("{}:orders", self.sale)
    }

    pub fn lock(&self) -> String {
        format!("{}:lock", self.sale)
    }

    /// One of a buyer's short-lived keys: `attempts`, `captcha` or `path`.
    pub fn of_buyer(&self, name: &str, buyer: Id) -> String {
        format!("{}:{name}:{buyer}", self.sale)
    }
}
