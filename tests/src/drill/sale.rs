//! A sale that runs through a fault, and the audit of its orders afterwards.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::future::join_all;
use parking_lot::Mutex;
use tokio::task::JoinSet;
use tokio::time::sleep;

use super::stack::{Stack, as_admin};
use crate::sale::{Buyer, Sale, log_in};
use crate::{Client, eventually};

const BETWEEN_BUYERS: Duration = Duration::from_millis(40);
/// Buyers beyond the stock.
const EXTRA_BUYERS: u64 = 200;
/// How long Redis and the database are given to agree.
const SETTLE_TIMEOUT: Duration = Duration::from_secs(30);

#[derive(Clone, Copy, Debug)]
pub struct SaleAudit {
    pub stored: u64,
    /// Orders beyond the stock, and second orders of one buyer.
    pub oversold: u64,
    /// Accepted and never stored.
    pub lost: u64,
    /// Lost orders whose buyer is not told so.
    pub hidden: u64,
    /// Everything is sold, and Redis and the database agree on it.
    pub balanced: bool,
}

impl SaleAudit {
    pub fn is_consistent(&self) -> bool {
        self.oversold == 0 && self.hidden == 0 && self.balanced
    }
}

type Accepted = Arc<Mutex<HashMap<String, Buyer>>>;

pub struct RunningSale {
    sale: Sale,
    /// Nobody buys here until the fault is over.
    spare: Sale,
    spare_orders: usize,
    stock: u64,
    buyers: Vec<Buyer>,
    accepted: Accepted,
    buying: JoinSet<()>,
}

impl RunningSale {
    pub async fn open(stack: &Stack, stock: u64) -> Self {
        let (admin, fields) = (as_admin(&stack.gateways[0].client), Sale::fields(3, stock));
        let (sale, spare) = tokio::join!(Sale::create(&admin, "", &fields), Sale::create(&admin, "", &fields));
        let buyers = log_in(&stack.redis.client(), 1..1 + stock + EXTRA_BUYERS).await;
        let (accepted, mut buying) = (Accepted::default(), JoinSet::new());
        buying.spawn(keep_buying(sale.clone(), stack.clients(), buyers.clone(), accepted.clone()));
        Self { sale, spare, spare_orders: 0, stock, buyers, accepted, buying }
    }

    /// Returns when an order that was placed after the call is in the database.
    pub async fn wait_for_an_order(&self, stack: &Stack) {
        let (buyer, clients) = (&self.buyers[0], stack.clients());
        buyer.log_in(&stack.redis.client()).await;
        let stored = format!("SELECT COUNT(*) FROM tb_voucher_order WHERE voucher_id = {}", self.spare.id);
        eventually("a new order is stored", async || {
            self.spare.buy(&clients[0], buyer).await;
            stack.database.number(&stored).await > 0
        })
        .await;
    }

    /// Orders at each backend, and waits until the orders are stored. Returns false if another backend did not know of one.
    pub async fn order_at_each_backend(&mut self, stack: &Stack) -> bool {
        let mut was_known = true;
        for backend in &stack.backends {
            self.spare_orders += 1;
            let buyer = &self.buyers[self.spare_orders];
            let order = self.spare.buy(&backend.client, buyer).await.data();
            let order = order.as_str().expect("an order id is a string");
            for other in &stack.backends {
                was_known &= matches!(&*self.spare.state(&other.client, buyer, order).await, "queued" | "created");
            }
            let stored = format!("SELECT COUNT(*) FROM tb_voucher_order WHERE id = {order}");
            eventually("the order is stored", async || stack.database.number(&stored).await == 1).await;
        }
        was_known
    }

    /// Lets the buyers, logged in again if Redis has forgotten them, take what is left.
    pub async fn close(mut self, stack: &Stack) -> SaleAudit {
        let redis = stack.redis.client();
        join_all(self.buyers.iter().map(|buyer| buyer.log_in(&redis))).await;
        let (began, mut balanced) = (Instant::now(), false);
        while !balanced && began.elapsed() < SETTLE_TIMEOUT {
            sleep(Duration::from_millis(200)).await;
            let audit = self.sale.audit().await;
            balanced = audit["agree"] == true && audit["database"]["stock"] == 0;
        }
        self.buying.shutdown().await;

        let column = |name| format!("SELECT {name} FROM tb_voucher_order WHERE voucher_id = {}", self.sale.id);
        let orders = HashSet::<_>::from_iter(stack.database.texts(&column("id")).await);
        let owners = stack.database.number(&column("COUNT(DISTINCT user_id)")).await as u64;
        let stored = orders.len() as u64;
        let oversold = stored.saturating_sub(self.stock) + (stored - owners);
        let mut audit = SaleAudit { stored, oversold, lost: 0, hidden: 0, balanced: balanced && stored == self.stock };
        let accepted = std::mem::take(&mut *self.accepted.lock());
        for (order, buyer) in accepted.iter().filter(|(order, _)| !orders.contains(*order)) {
            let state = self.sale.state(&stack.gateways[0].client, buyer, order).await;
            audit.lost += 1;
            audit.hidden += u64::from(state != "unknown" && state != "failed");
        }
        audit
    }
}

/// Buyers arrive at a steady rate, however slow the responses are. Each sends its request to two gateways at once.
async fn keep_buying(sale: Sale, gateways: Vec<Client>, buyers: Vec<Buyer>, accepted: Accepted) {
    let mut asking = JoinSet::new();
    for (turn, buyer) in buyers.iter().cycle().enumerate() {
        for gateway in [turn, turn + 1] {
            let (call, buyer, accepted) =
                (sale.buy(&gateways[gateway % gateways.len()], buyer), buyer.clone(), accepted.clone());
            asking.spawn(async move {
                if let Some(response) = call.try_send().await.ok().filter(|response| response.status == 200)
                    && let Some(order) = response.json()["data"].as_str()
                {
                    accepted.lock().insert(order.to_owned(), buyer);
                }
            });
        }
        while asking.try_join_next().is_some() {}
        sleep(BETWEEN_BUYERS).await;
    }
}
