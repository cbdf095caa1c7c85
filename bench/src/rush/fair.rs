//! `./dev rush --fair`: people and scripts compete for one sale. Each has one account and one loopback address.

use std::time::{Duration, Instant};

use anyhow::ensure;
use chrono::{SubsecRound, Utc};
use futures::future::join_all;
use levee_tests::sale::{Buyer, PurchaseResults, Sale};
use levee_tests::{Client, Response, Visitor};
use serde_json::Value;
use tokio::time::{sleep, sleep_until};

const UNTIL_OPENING: Duration = Duration::from_secs(15);
/// People come within this time of the start, and so before the opening.
const ARRIVALS: Duration = Duration::from_secs(10);
/// From seeing that it is their turn until they buy, in milliseconds.
const REACTION: std::ops::Range<u64> = 250..1500;
/// A script has this many cookie jars, each of which tries for a ticket of its own.
const JARS: usize = 5;
const SCRIPT_PAUSE: Duration = Duration::from_millis(50);
const MAX_SCRIPT_SHARE: f64 = 0.1;
const GIVE_UP_AFTER: Duration = Duration::from_secs(180);

/// Makes the new sale open shortly, and returns when.
pub fn schedule(fields: &mut Value, has_queue: bool) -> Instant {
    let begin = (Utc::now() + UNTIL_OPENING).trunc_subsecs(0);
    (fields["beginTime"], fields["queue"]) = (begin.to_rfc3339().into(), has_queue.into());
    Instant::now() + (begin - Utc::now()).to_std().unwrap_or_default()
}

pub async fn compete(
    sale: &Sale,
    gateway: &Client,
    (people, scripts): (&[Buyer], &[Buyer]),
    opening: Instant,
    has_queue: bool,
) -> PurchaseResults {
    let play = async |(number, buyer): (usize, &Buyer)| {
        let client = Visitor::client(gateway, number as u32);
        let outcome = async {
            if number < people.len() {
                person(sale, &client, buyer, opening, has_queue).await
            } else {
                script(sale, &client, buyer, opening).await
            }
        };
        tokio::time::timeout(GIVE_UP_AFTER, outcome).await.ok()
    };
    let (outcomes, mut results) =
        (join_all(people.iter().chain(scripts).enumerate().map(play)).await, PurchaseResults::default());
    people.iter().chain(scripts).zip(outcomes).for_each(|(buyer, response)| results.count(buyer, response));
    results
}

/// Joins the line, polls when told to, and buys a moment after its turn has come.
async fn person(sale: &Sale, client: &Client, buyer: &Buyer, opening: Instant, has_queue: bool) -> Response {
    sleep(ARRIVALS.mul_f64(rand::random())).await;
    let (mut visitor, turn) = (Visitor::default(), format!("/api/voucher-order/seckill/{}", sale.id));
    let mut is_waiting = has_queue;
    while is_waiting {
        match visitor.try_send(client.get(&turn).header("authorization", &buyer.token)).await {
            Ok(response) if response.status == 200 => is_waiting = false,
            Ok(response) if response.status == 403 => return response,
            Ok(response) => sleep(Visitor::retry_after(&response)).await,
            Err(_) => sleep(Duration::from_secs(1)).await,
        }
    }
    sleep_until(opening.into()).await;
    sleep(Duration::from_millis(rand::random_range(REACTION))).await;
    loop {
        match visitor.try_send(sale.buy(client, buyer)).await {
            Ok(response) if is_final(&response) => return response,
            _ => sleep(Duration::from_secs(1)).await,
        }
    }
}

/// Takes what tickets it can get, and from just before the opening tries to buy with each of them in turn.
async fn script(sale: &Sale, client: &Client, buyer: &Buyer, opening: Instant) -> Response {
    let mut jars = vec![Visitor::default(); JARS];
    for jar in &mut jars {
        let _ = jar.try_send(sale.buy(client, buyer)).await;
    }
    sleep_until((opening - 4 * SCRIPT_PAUSE).into()).await;
    loop {
        for jar in &mut jars {
            match jar.try_send(sale.buy(client, buyer)).await {
                Ok(response) if is_final(&response) => return response,
                _ => sleep(SCRIPT_PAUSE).await,
            }
        }
    }
}

fn is_final(response: &Response) -> bool {
    response.status == 403 || response.status == 200 && response.json()["errorCode"] != "not_started"
}

pub fn report(results: &PurchaseResults, people: usize, scripts: &[Buyer], stock: u32) -> anyhow::Result<()> {
    let is_script = |buyer: &Buyer| scripts.first().is_some_and(|first| buyer.id >= first.id);
    let won = results.accepted.iter().filter(|(buyer, _)| is_script(buyer)).count();
    let (share, fair_share) = (won as f64 / f64::from(stock), scripts.len() as f64 / (people + scripts.len()) as f64);
    println!(
        "Scripts won {won} of {stock} units: {:.1}%. They are {:.1}% of the buyers.",
        share * 100.0,
        fair_share * 100.0
    );
    ensure!(results.accepted.len() == (stock as usize).min(people + scripts.len()), "some units were not sold");
    ensure!(share <= MAX_SCRIPT_SHARE.max(2.0 * fair_share), "the scripts won too much");
    Ok(())
}
