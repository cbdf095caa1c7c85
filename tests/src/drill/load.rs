//! Writers that raise version numbers, readers that check them on every gateway, and a creator of shops.

use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::json;
use tokio::task::JoinSet;
use tokio::time::sleep;

use super::history::{Counts, History};
use super::stack::{GATEWAYS, Stack, as_admin};
use crate::{Client, RequestBuilder, Response, eventually};

/// Each of these shops has one writer, which names it `drill <version>`.
const WRITTEN_SHOPS: usize = 4;
const LIST: &str = "/shop/of/name?name=drill";
/// Nobody writes this one.
pub const CACHED_PAGE: &str = "/shop/1";
const READERS_PER_GATEWAY: usize = 4;
const BETWEEN_WRITES: Duration = Duration::from_millis(25);
const BETWEEN_CREATIONS: Duration = Duration::from_millis(200);
/// A write that failed on its way may still be carried out, and must not overtake the next.
const AFTER_FAILED_WRITE: Duration = Duration::from_secs(1);

/// Runs until it is dropped.
pub struct Load {
    shared: Arc<Shared>,
    _tasks: JoinSet<()>,
}

struct Shared {
    gateways: Vec<Client>,
    shops: Vec<u64>,
    history: Mutex<History>,
    /// A gateway that is dead on purpose, whose failures do not count.
    killed_gateway: Mutex<Option<usize>>,
}

#[derive(Deserialize)]
struct Page {
    data: Shops,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum Shops {
    Many(Vec<Shop>),
    One(Shop),
}

#[derive(Deserialize)]
struct Shop {
    id: u64,
    name: String,
}

impl Load {
    /// Each reader rests for `pause` between reads.
    pub async fn start(stack: &Stack, pause: Duration) -> Self {
        let mut shops = Vec::new();
        for _ in 0..WRITTEN_SHOPS {
            shops.push(stack.backends[0].create_shop("drill 0").await);
        }
        for gateway in &stack.gateways {
            eventually("the page is cached", async || {
                matches!(gateway.get(CACHED_PAGE).await.source(), "memory" | "disk")
            })
            .await;
        }
        let shared = Arc::new(Shared {
            gateways: stack.clients(),
            shops,
            history: Mutex::default(),
            killed_gateway: Mutex::default(),
        });
        let mut tasks = JoinSet::new();
        for reader in 0..GATEWAYS * READERS_PER_GATEWAY {
            tasks.spawn(shared.clone().keep_reading(reader % GATEWAYS, pause));
        }
        for shop in &shared.shops {
            tasks.spawn(shared.clone().keep_writing(*shop));
        }
        tasks.spawn(shared.clone().keep_creating());
        Self { shared, _tasks: tasks }
    }

    pub fn counts(&self) -> Counts {
        self.shared.history.lock().counts
    }

    /// The counts since the last call.
    pub fn take_counts(&self) -> Counts {
        std::mem::take(&mut self.shared.history.lock().counts)
    }

    pub fn ignore_failures_of(&self, gateway: Option<usize>) {
        *self.shared.killed_gateway.lock() = gateway;
    }
}

impl Shared {
    async fn keep_reading(self: Arc<Self>, gateway: usize, pause: Duration) {
        loop {
            let target = match rand::random_range(0..10) {
                0 | 1 => CACHED_PAGE.to_owned(),
                2 => LIST.to_owned(),
                _ => format!("/shop/{}", self.shops[rand::random_range(0..WRITTEN_SHOPS)]),
            };
            if !self.read(gateway, &target).await {
                sleep(Duration::from_millis(20)).await;
            } else if !pause.is_zero() {
                sleep(pause).await;
            }
        }
    }

    /// Every target here is of shops that exist.
    async fn read(&self, gateway: usize, target: &str) -> bool {
        let is_killed = || *self.killed_gateway.lock() == Some(gateway);
        let (was_killed, began) = (is_killed(), Instant::now());
        let response = self.gateways[gateway].get(target).try_send().await;
        let page = response.as_ref().ok().and_then(|response| serde_json::from_slice::<Page>(&response.body).ok());
        let mut history = self.history.lock();
        let Some(page) = page else {
            match response {
                Ok(response) if response.status < 500 => history.counts.refused += 1,
                _ if was_killed || is_killed() => {}
                _ if target == CACHED_PAGE => history.counts.failed_reads += 1,
                _ => history.counts.failed_refills += 1,
            }
            return false;
        };
        let shops = match page.data {
            Shops::Many(shops) => shops,
            Shops::One(shop) => vec![shop],
        };
        history.read(
            began,
            shops.iter().filter_map(|shop| Some((shop.id, shop.name.strip_prefix("drill ")?.parse().ok()?))),
        );
        true
    }

    async fn read_everywhere(&self, target: &str) {
        futures::future::join_all((0..GATEWAYS).map(|gateway| self.read(gateway, target))).await;
    }

    /// Gives the answer if the write was acknowledged.
    async fn write(&self, call: impl FnOnce(Client) -> RequestBuilder) -> Option<Response> {
        let response = call(as_admin(&self.gateways[rand::random_range(0..GATEWAYS)])).try_send().await;
        let response = response.ok().filter(is_acknowledged);
        if response.is_none() {
            self.history.lock().counts.failed_writes += 1;
            sleep(AFTER_FAILED_WRITE).await;
        }
        response
    }

    async fn keep_writing(self: Arc<Self>, shop: u64) {
        for version in 1.. {
            let change = json!({ "id": shop, "name": format!("drill {version}") });
            if self.write(|admin| admin.request("PUT", "/shop").json(&change)).await.is_some() {
                self.history.lock().wrote(shop, version, Instant::now());
                // A stale read is most likely right after a write, and this also caches the page for the next write.
                // Only one writer does it, so that the others go on while a gateway is frozen.
                if shop == self.shops[0] {
                    self.read_everywhere(&format!("/shop/{shop}")).await;
                }
            }
            sleep(BETWEEN_WRITES).await;
        }
    }

    async fn keep_creating(self: Arc<Self>) {
        loop {
            let shop = json!({ "name": "new", "typeId": 1, "x": 120.15, "y": 30.33 });
            if let Some(response) = self.write(|admin| admin.post("/shop").json(&shop)).await {
                self.history.lock().counts.created += 1;
                self.read_everywhere(&format!("/shop/{}", response.data())).await;
            }
            sleep(BETWEEN_CREATIONS).await;
        }
    }
}

/// A success from the backend is enough: it has purged the gateways itself, even if the gateway's own purge failed.
pub fn is_acknowledged(response: &Response) -> bool {
    response.status == 200 && response.json()["success"] == true
}
