//! Many logged-in buyers, all buying at once.

use std::collections::BTreeMap;
use std::ops::Range;

use futures::{StreamExt, future::join_all, stream};
use levee_shared::Redis;

use super::Sale;
use crate::{Client, Response};

const LOG_IN: &str = "redis.call('HSET', KEYS[1], 'id', ARGV[1], 'nickName', 'buyer', 'icon', '')
                      redis.call('EXPIRE', KEYS[1], 1800)";

#[derive(Clone, Debug)]
pub struct Buyer {
    pub id: u64,
    pub token: String,
}

impl Buyer {
    pub fn login_key(&self) -> String {
        format!("login:token:{}", self.token)
    }

    /// Writes the login straight into Redis, as hmdp would have left it.
    pub async fn log_in(&self, redis: &Redis) {
        let mut eval = redis::cmd("EVAL");
        eval.arg(LOG_IN).arg(1).arg(self.login_key()).arg(self.id);
        eval.exec_async(&mut redis.clone()).await.expect("Redis takes a login");
    }
}

/// A logged-in buyer for each user id.
pub async fn log_in(redis: &Redis, ids: Range<u64>) -> Vec<Buyer> {
    let buyers: Vec<_> = ids.map(|id| Buyer { id, token: format!("{:032x}", rand::random::<u128>()) }).collect();
    for some in buyers.chunks(500) {
        join_all(some.iter().map(|buyer| buyer.log_in(redis))).await;
    }
    buyers
}

/// The responses that the buyers got.
#[derive(Debug, Default)]
pub struct PurchaseResults {
    /// Each order id that was returned, with its buyer.
    pub accepted: Vec<(Buyer, String)>,
    /// Other responses by `errorCode` or a waiting room's `state`, or else by status. A failed connection counts as `unanswered`.
    pub refused: BTreeMap<String, u64>,
    /// Responses that a gateway served from its cache.
    pub cache_hits: u64,
}

impl PurchaseResults {
    pub fn count(&mut self, buyer: &Buyer, response: Option<Response>) {
        let Some(response) = response else { return self.refuse("unanswered".into()) };
        self.cache_hits += u64::from(response.cache_parameter("hit").is_some());
        let body: serde_json::Value = serde_json::from_slice(&response.body).unwrap_or_default();
        match (body["data"].as_str(), body["errorCode"].as_str().or(body["state"].as_str())) {
            (Some(order), _) => self.accepted.push((buyer.clone(), order.to_owned())),
            (None, code) => self.refuse(code.map_or_else(|| response.status.to_string(), str::to_owned)),
        }
    }

    fn refuse(&mut self, code: String) {
        *self.refused.entry(code).or_default() += 1;
    }
}

pub struct PurchaseLoad<'a> {
    /// Requests go to these in turn.
    pub clients: &'a [Client],
    /// How many requests each buyer sends, one right after the other.
    pub repeats: usize,
    pub connections: usize,
}

impl PurchaseLoad<'_> {
    /// Calls `answered` after each response.
    pub async fn run(
        &self,
        sale: &Sale,
        buyers: &[Buyer],
        mut answered: impl FnMut(&PurchaseResults),
    ) -> PurchaseResults {
        let ask = |nth: usize| async move {
            let buyer = &buyers[nth / self.repeats];
            (buyer, sale.buy(&self.clients[nth % self.clients.len()], buyer).try_send().await.ok())
        };
        let mut responses = stream::iter(0..buyers.len() * self.repeats).map(ask).buffer_unordered(self.connections);
        let mut results = PurchaseResults::default();
        while let Some((buyer, response)) = responses.next().await {
            results.count(buyer, response);
            answered(&results);
        }
        results
    }
}
