//! The backend with its demo data, behind a gateway that runs the shipped configuration.

use levee_tests::Gateway;
use levee_tests::backend::Backend;
use levee_tests::browser::{Browser, key};
use levee_tests::database::Engine;
use serde_json::{Value, json};

use super::{SHIPPED_GATEWAY, Site};

pub struct Market {
    pub gateway: Gateway,
    pub backend: Backend,
    pub site: Site,
}

impl Market {
    pub async fn start() -> Self {
        let site = Site::start(Engine::Sqlite).await;
        let backend = site.backend().demo().start().await;
        Self { gateway: site.gateway(SHIPPED_GATEWAY, &backend).start().await, backend, site }
    }

    pub fn url(&self, fragment: &str) -> String {
        format!("http://{}/#{fragment}", self.gateway.address)
    }

    /// Adds a running sale of one unit, but for `changes`, and gives its ticket's selector.
    pub async fn add_sale(&self, shop: u64, changes: Value) -> String {
        let mut sale = json!({
            "shopId": shop, "title": "<b>Last pot</b>", "payValue": 950, "actualValue": 2000, "stock": 1,
            "beginTime": "2022-01-01T00:00:00", "endTime": "2037-01-01T00:00:00",
        });
        sale.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
        format!("#voucher-{}", self.backend.admin.post("/voucher/seckill").json(&sale).await.data())
    }

    /// Fills in the open login dialog.
    pub async fn log_in(&self, browser: &Browser, phone: &str) {
        browser.fill("#phone", phone).await;
        browser.click("#send-code").await;
        browser.text("#login-note.notice").await;
        browser.press(&format!("{}{}", self.backend.logged_code(phone).await, key::ENTER)).await;
        browser.text("#my-orders").await;
    }
}
