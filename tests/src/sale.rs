//! The admin API of a flash sale, and load from many buyers.

mod buyers;

use serde_json::{Value, json};

pub use self::buyers::{Buyer, PurchaseLoad, PurchaseResults, log_in};
use crate::{Client, RequestBuilder, Response, eventually};

#[derive(Clone)]
pub struct Sale {
    pub id: u64,
    admin: Client,
    /// The prefix of the backend's paths: `/api` through a gateway.
    base: String,
}

impl Sale {
    /// The body that creates a running sale.
    pub fn fields(shop: u64, stock: u64) -> Value {
        json!({
            "shopId": shop, "title": "Rush", "payValue": 100, "actualValue": 10_000, "stock": stock,
            "beginTime": "2022-01-01T00:00:00", "endTime": "2037-01-01T00:00:00",
        })
    }

    /// `admin` sends the admin token.
    pub async fn create(admin: &Client, base: &str, fields: &Value) -> Self {
        let id = admin.post(&format!("{base}/voucher/seckill")).json(fields).await.data();
        Self::existing(admin, base, id.as_u64().expect("a voucher's id is a number"))
    }

    pub fn existing(admin: &Client, base: &str, id: u64) -> Self {
        Self { id, admin: admin.clone(), base: base.to_owned() }
    }

    /// The prefix of its keys in Redis, under the default prefix.
    pub fn key(&self) -> String {
        format!("levee:sale:{{{}}}", self.id)
    }

    pub fn buy(&self, client: &Client, buyer: &Buyer) -> RequestBuilder {
        client.post(&format!("{}/voucher-order/seckill/{}", self.base, self.id)).header("authorization", &buyer.token)
    }

    /// `queued`, `created`, `failed` or `unknown`, as this buyer is told; empty if the request fails.
    pub async fn state(&self, client: &Client, buyer: &Buyer, order: &str) -> String {
        let response =
            client.get(&format!("{}/voucher-order/{order}", self.base)).header("authorization", &buyer.token);
        response.await.json()["data"]["state"].as_str().unwrap_or_default().to_owned()
    }

    pub fn restock(&self, add: i64) -> RequestBuilder {
        self.admin.post(&format!("{}/voucher/seckill/{}/stock", self.base, self.id)).json(&json!({ "add": add }))
    }

    /// Null if the request fails.
    pub async fn audit(&self) -> Value {
        let response = self.admin.get(&format!("{}/voucher/seckill/{}/audit", self.base, self.id)).try_send().await;
        response.ok().filter(|response| response.status == 200).as_ref().map(Response::data).unwrap_or_default()
    }

    /// Waits until Redis and the database agree, and gives that audit.
    pub async fn settled(&self) -> Value {
        let mut audit = Value::Null;
        eventually("Redis and the database agree on the sale", async || {
            audit = self.audit().await;
            audit["agree"] == true
        })
        .await;
        audit
    }
}
