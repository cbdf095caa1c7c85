//! A sale whose orders race their deadlines through a fault, and the check that every unit is in exactly one place.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::task::JoinSet;
use tokio::time::sleep;

use super::stack::{Stack, as_admin};
use crate::sale::{Buyer, Sale, log_in};
use crate::{Client, RequestBuilder, eventually};

const STOCK: u64 = 30;
const BUYERS: std::ops::Range<u64> = 10_000..10_400;
const BETWEEN_BUYERS: Duration = Duration::from_millis(70);
const PAY_WITHIN: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, Debug, Default)]
pub struct PaymentAudit {
    /// The orders that were paid, and those that were cancelled.
    pub paid: u64,
    pub cancelled: u64,
    /// Units that are in two places or in none, and audits during the fault that did not balance.
    pub misplaced: u64,
    /// Orders whose status is not what their payer was told, or whose events a reader of the feed did not get exactly.
    pub contradicted: u64,
}

/// What the clients have seen.
#[derive(Default)]
struct Seen {
    /// By order: whether its payment was taken, or else refused as too late.
    payments: HashMap<String, bool>,
    /// By order: the statuses in the feed.
    events: HashMap<String, Vec<String>>,
    last_seq: u64,
    unbalanced: u64,
}

pub struct RacingPayments {
    sale: Sale,
    admin: Client,
    seen: Arc<Mutex<Seen>>,
    tasks: JoinSet<()>,
}

impl RacingPayments {
    pub async fn open(stack: &Stack) -> Self {
        let (admin, mut fields) = (as_admin(&stack.gateways[0].client), Sale::fields(4, STOCK));
        fields["payWithin"] = PAY_WITHIN.as_secs().into();
        let (sale, buyers) = (Sale::create(&admin, "", &fields).await, log_in(&stack.redis.client(), BUYERS).await);
        let (seen, mut tasks) = (Arc::<Mutex<Seen>>::default(), JoinSet::new());
        tasks.spawn(keep_ordering(sale.clone(), stack.clients(), buyers, seen.clone()));
        let (watched, reader, noted) = (sale.clone(), admin.clone(), seen.clone());
        tasks.spawn(async move {
            loop {
                let is_unbalanced = watched.audit().await["units"]["balanced"] == false;
                noted.lock().unbalanced += u64::from(is_unbalanced);
                read_feed(&reader, &noted).await;
                sleep(Duration::from_millis(200)).await;
            }
        });
        Self { sale, admin, seen, tasks }
    }

    pub async fn close(mut self, stack: &Stack) -> PaymentAudit {
        self.tasks.shutdown().await;
        let (id, database) = (self.sale.id, &stack.database);
        let end = || self.admin.post(&format!("/voucher/seckill/{id}/end"));
        eventually("the sale has ended", async || answer(end()).await["success"] == true).await;
        let select = format!("SELECT CONCAT(id, ' ', status) FROM tb_voucher_order WHERE voucher_id = {id}");
        let (mut orders, mut stock) = (Vec::new(), 0);
        // A refund that was on its way may still commit, so the orders are read before and after the rest.
        eventually("no order is unpaid, and the feed is read to its end", async || {
            orders = database.texts(&select).await;
            let is_read = read_feed(&self.admin, &self.seen).await == Some(0);
            stock = database.number(&format!("SELECT stock FROM tb_seckill_voucher WHERE voucher_id = {id}")).await;
            is_read && !orders.iter().any(|order| order.ends_with(" 1")) && orders == database.texts(&select).await
        })
        .await;

        let (seen, mut audit, mut live) = (self.seen.lock(), PaymentAudit::default(), 0);
        for (order, status) in orders.iter().filter_map(|order| order.split_once(' ')) {
            let life = match status {
                "2" => "unpaid paid",
                "6" => "unpaid paid refunded",
                _ => "unpaid cancelled",
            };
            let was_paid = status != "4";
            live += u64::from(status == "2");
            *if was_paid { &mut audit.paid } else { &mut audit.cancelled } += 1;
            let is_as_told = seen.payments.get(order).is_none_or(|&told| told == was_paid);
            audit.contradicted +=
                u64::from(!is_as_told || seen.events.get(order).is_none_or(|it| it.join(" ") != life));
        }
        PaymentAudit { misplaced: (stock + live as i64).abs_diff(STOCK as i64) + seen.unbalanced, ..audit }
    }
}

/// Null if the request fails.
async fn answer(request: RequestBuilder) -> Value {
    request.try_send().await.ok().and_then(|response| serde_json::from_slice(&response.body).ok()).unwrap_or_default()
}

/// Returns how many events were new.
async fn read_feed(admin: &Client, seen: &Mutex<Seen>) -> Option<usize> {
    let after = seen.lock().last_seq;
    let page = answer(admin.get(&format!("/internal/order-events?after={after}"))).await;
    let (events, mut seen) = (page["data"].as_array()?, seen.lock());
    for event in events {
        seen.last_seq = event["seq"].as_u64()?;
        seen.events.entry(event["orderId"].as_str()?.into()).or_default().push(event["status"].as_str()?.into());
    }
    Some(events.len())
}

/// Each buyer pays within a moment of the deadline. Some cancel at the same time, and most payments are refunded, so that
/// units keep coming back.
async fn keep_ordering(sale: Sale, gateways: Vec<Client>, buyers: Vec<Buyer>, seen: Arc<Mutex<Seen>>) {
    let mut lives = JoinSet::new();
    for (turn, buyer) in buyers.into_iter().enumerate() {
        let [one, other] = [turn, turn + 1].map(|nth| as_admin(&gateways[nth % gateways.len()]));
        let (buy, seen) = (sale.buy(&gateways[turn % gateways.len()], &buyer), seen.clone());
        lives.spawn(async move {
            let (began, bought) = (Instant::now(), answer(buy).await);
            let Some(order) = bought["data"].as_str() else { return };
            sleep((PAY_WITHIN * (17 + turn as u32 % 7) / 20).saturating_sub(began.elapsed())).await;
            let step = |client: &Client, name| client.post(&format!("/voucher-order/{order}/{name}"));
            let pay = answer(step(&one, "payment").json(&json!({ "reference": order, "amount": 100 })));
            let cancel = async { if turn % 3 == 0 { answer(step(&other, "cancel")).await } else { Value::Null } };
            let (paid, _) = tokio::join!(pay, cancel);
            if paid["success"] == true || paid["errorCode"] == "order_cancelled" {
                seen.lock().payments.insert(order.into(), paid["success"] == true);
            }
            if turn % 8 != 0 {
                tokio::join!(answer(step(&one, "refund")), answer(step(&other, "refund")));
            }
        });
        sleep(BETWEEN_BUYERS).await;
    }
    lives.join_all().await;
}
