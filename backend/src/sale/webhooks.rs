//! Posts the feed's events to the shop's other systems, as the Standard Webhooks specification describes.
//!
//! Each webhook has a position in the feed, in `levee_webhook`, which moves only past events that were taken. One backend
//! at a time delivers. If it dies, another goes on from the position, so an event may arrive twice but is never lost.

mod config;

use std::{collections::HashSet, sync::Arc, time::Duration};

use anyhow::{Context, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use chrono::{DateTime, Utc};
use futures::future::join_all;
use levee_shared::{Lock, Redis};
use prometheus_client::metrics::gauge::Gauge;
use ring::hmac;
use serde_json::json;
use sqlx::AssertSqlSafe;
use tokio::time::sleep;

pub(crate) use self::config::Webhooks;
use super::{
    events::{Event, Feed},
    status::Status,
};
use crate::{
    app::App,
    db::{Db, Id, Int, sql},
    error::{Error, Result},
    web::without_nulls,
};

const INTERVAL: Duration = Duration::from_millis(500);
const TIMEOUT: Duration = Duration::from_secs(15);
/// The pause after a failure doubles from the first to the second.
const RETRY: [Duration; 2] = [Duration::from_secs(1), Duration::from_mins(5)];
/// The most events that are on their way at once. No two of them are of the same order.
const AT_ONCE: usize = 16;
const PAGE_SIZE: u32 = 256;

struct Webhook {
    name: String,
    url: String,
    key: hmac::Key,
    client: reqwest::Client,
    feed: Feed,
    db: Db,
    redis: Redis,
    failing: Gauge,
}

/// A webhook that is new starts with the events from now on.
pub(super) async fn start(app: &App, webhooks: &Webhooks, feed: &Feed, failing: &Gauge) -> anyhow::Result<()> {
    for (name, config) in &webhooks.0 {
        register(&app.db, name).await.with_context(|| format!("cannot register the webhook {name}"))?;
        let webhook = Arc::new(Webhook {
            name: name.clone(),
            url: config.url.clone(),
            key: config.key().map_err(anyhow::Error::msg)?,
            client: reqwest::Client::builder().redirect(reqwest::redirect::Policy::none()).timeout(TIMEOUT).build()?,
            feed: feed.clone(),
            db: app.db.clone(),
            redis: app.redis.clone(),
            failing: failing.clone(),
        });
        app.tasks.repeat("delivering webhooks", INTERVAL, move || webhook.clone().deliver_all());
    }
    Ok(())
}

async fn register(db: &Db, name: &str) -> sqlx::Result<()> {
    let select = "SELECT last_seq, (SELECT COALESCE(MAX(id), 0) FROM levee_order_event) FROM levee_event_counter";
    let (seq, event): (Int, Id) = sql!(db, |conn| sqlx::query_as(select).fetch_one(conn).await?);
    let insert = AssertSqlSafe(format!(
        "{} INTO levee_webhook (name, last_seq, after_event) VALUES (?, ?, ?)",
        db.insert_ignore()
    ));
    sql!(db, |conn| sqlx::query(insert).bind(name).bind(seq).bind(event).execute(conn).await.map(drop))
}

impl Webhook {
    /// Returns once no event is left, or at once if another backend is delivering.
    async fn deliver_all(self: Arc<Self>) -> Result<()> {
        let Some(_lock) = Lock::try_acquire(&self.redis, self.redis.key(&format!("webhook:{}", self.name))).await?
        else {
            return Ok(());
        };
        loop {
            let select = "SELECT last_seq, after_event FROM levee_webhook WHERE name = ?";
            let position: Option<(Int, Id)> =
                sql!(self.db, |conn| sqlx::query_as(select).bind(&self.name).fetch_optional(conn).await?);
            let Some((seq, after_event)) = position else {
                return register(&self.db, &self.name).await.map_err(Error::from);
            };
            let (mut position, events) = (seq, self.feed.read(seq, PAGE_SIZE).await?);
            let mut rest = &events[..];
            while !rest.is_empty() {
                let mut orders = HashSet::new();
                let count = rest.iter().take(AT_ONCE).take_while(|event| orders.insert(event.order_id)).count();
                let (group, later) = rest.split_at(count);
                self.deliver(group.iter().filter(|event| event.id > after_event).collect()).await;
                // The position is another if a second backend is delivering too, or an operator has moved it.
                let (from, to) = (position, group[count - 1].seq);
                let update = "UPDATE levee_webhook SET last_seq = ? WHERE name = ? AND last_seq = ?";
                if sql!(self.db, |conn| sqlx::query(update)
                    .bind(to)
                    .bind(&self.name)
                    .bind(from)
                    .execute(conn)
                    .await?
                    .rows_affected())
                    == 0
                {
                    return Ok(());
                }
                (position, rest) = (to, later);
            }
            if events.is_empty() {
                return Ok(());
            }
        }
    }

    /// Returns once every one of them has been taken, however long that is.
    async fn deliver(&self, mut events: Vec<&Event>) {
        let mut pause = RETRY[0];
        loop {
            let outcomes = join_all(Vec::from_iter(events.iter().map(|event| self.post(event)))).await;
            let Some(error) = outcomes.iter().find_map(|outcome| outcome.as_ref().err()) else { break };
            tracing::warn!(webhook = self.name, "an event was not taken, and is sent again in {pause:?}: {error:#}");
            events = events
                .into_iter()
                .zip(&outcomes)
                .filter_map(|(event, outcome)| outcome.is_err().then_some(event))
                .collect();
            self.failing.inc_by((pause == RETRY[0]).into());
            sleep(pause).await;
            pause = (pause * 2).min(RETRY[1]);
        }
        self.failing.dec_by((pause != RETRY[0]).into());
    }

    async fn post(&self, event: &Event) -> anyhow::Result<()> {
        let (status, time) =
            (event.status.map_or("unknown", Status::name), DateTime::from_timestamp_millis(event.time_millis));
        let body =
            without_nulls(json!({ "type": format!("order.{status}"), "timestamp": time, "data": event })).to_string();
        let (id, now) = (format!("msg_{}_{}", event.order_id, event.id), Utc::now().timestamp());
        let signature = BASE64_STANDARD.encode(hmac::sign(&self.key, format!("{id}.{now}.{body}").as_bytes()));
        let request = self.client.post(&self.url).header("content-type", "application/json").header("webhook-id", id);
        let request = request.header("webhook-timestamp", now).header("webhook-signature", format!("v1,{signature}"));
        // Keep the URL out of the error, since it may contain a key.
        let status = request.body(body).send().await.map_err(reqwest::Error::without_url)?.status();
        ensure!(status.is_success(), "the answer was {status}");
        Ok(())
    }
}
