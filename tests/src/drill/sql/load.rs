//! Writers that raise versions and then sync, and readers that check them on every gateway.

use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::future::join_all;
use parking_lot::Mutex;
use tokio::task::JoinSet;
use tokio::time::sleep;

use super::application::{Application, ITEMS, Pool};
use crate::drill::history::{Counts, History};
use crate::{Client, Gateway};

const READERS_PER_GATEWAY: usize = 3;
const BETWEEN_WRITES: Duration = Duration::from_millis(25);
const BETWEEN_INSERTS: Duration = Duration::from_millis(200);
const AFTER_FAILED_READ: Duration = Duration::from_millis(20);

/// Runs until it is dropped.
pub(super) struct Load {
    shared: Arc<Shared>,
    _tasks: JoinSet<()>,
}

struct Shared {
    /// Each gateway's public and admin client.
    gateways: Vec<(Client, Client)>,
    pool: Pool,
    syncs: bool,
    history: Mutex<History>,
    /// When a sync last succeeded, and the longest time without one.
    pause: Mutex<(Instant, Duration)>,
}

impl Load {
    pub(super) fn start(gateways: &[Gateway], application: &Application, syncs: bool) -> Self {
        let gateways = Vec::from_iter(gateways.iter().map(|gateway| (gateway.client.clone(), gateway.admin.clone())));
        let (pool, pause) = (application.pool.clone(), Mutex::new((Instant::now(), Duration::ZERO)));
        let (shared, mut tasks) =
            (Arc::new(Shared { gateways, pool, syncs, history: Mutex::default(), pause }), JoinSet::new());
        for gateway in (0..shared.gateways.len()).cycle().take(shared.gateways.len() * READERS_PER_GATEWAY) {
            tasks.spawn(shared.clone().keep_reading(gateway));
        }
        for id in 1..=ITEMS {
            tasks.spawn(shared.clone().keep_writing(id));
        }
        tasks.spawn(shared.clone().keep_inserting());
        Self { shared, _tasks: tasks }
    }

    pub(super) fn reads(&self) -> u64 {
        self.shared.history.lock().counts.reads
    }

    pub(super) fn restart_pause(&self, now: Instant) {
        *self.shared.pause.lock() = (now, Duration::ZERO);
    }

    /// The counts since the last call, and the longest pause.
    pub(super) fn take_results(&self) -> (Counts, Duration) {
        (std::mem::take(&mut self.shared.history.lock().counts), self.shared.pause.lock().1)
    }
}

impl Shared {
    async fn keep_reading(self: Arc<Self>, gateway: usize) {
        loop {
            self.read(gateway, rand::random_range(1..=ITEMS)).await;
        }
    }

    /// Every id here exists.
    async fn read(&self, gateway: usize, id: u64) {
        let began = Instant::now();
        match self.gateways[gateway].0.get(&format!("/item/{id}")).try_send().await {
            Ok(response) if response.status < 500 => match response.text().parse() {
                Ok(version) => self.history.lock().read(began, [(id, version)]),
                Err(_) => self.history.lock().counts.refused += 1,
            },
            _ => {
                self.history.lock().counts.failed_refills += 1;
                sleep(AFTER_FAILED_READ).await;
            }
        }
    }

    /// A stale read is most likely right after a write.
    async fn read_everywhere(&self, id: u64) {
        join_all((0..self.gateways.len()).map(|gateway| self.read(gateway, id))).await;
    }

    fn any_gateway(&self) -> &(Client, Client) {
        &self.gateways[rand::random_range(0..self.gateways.len())]
    }

    async fn sync(&self) -> bool {
        !self.syncs
            || self.any_gateway().1.post("/databases/shop/sync").try_send().await.is_ok_and(|it| it.status == 200)
    }

    /// Half of the rows are written directly, and half by the application behind a gateway.
    async fn keep_writing(self: Arc<Self>, id: u64) {
        for version in 1.. {
            let is_synced = if id.is_multiple_of(2) && self.syncs {
                let response = self.any_gateway().0.post(&format!("/write/{id}/{version}")).try_send().await;
                response.is_ok_and(|it| it.status == 200 && it.cache_parameter("detail").is_none())
            } else {
                self.pool.raise(id, version).await;
                self.sync().await
            };
            if is_synced {
                let now = Instant::now();
                self.history.lock().wrote(id, version, now);
                self.count_pause(now);
                // Only one writer does this, so that the others go on while a gateway is frozen.
                if id == 1 {
                    self.read_everywhere(id).await;
                }
            } else {
                self.history.lock().counts.failed_writes += 1;
            }
            sleep(BETWEEN_WRITES).await;
        }
    }

    fn count_pause(&self, now: Instant) {
        let mut pause = self.pause.lock();
        *pause = (now, pause.1.max(now.saturating_duration_since(pause.0)));
    }

    async fn keep_inserting(self: Arc<Self>) {
        for id in ITEMS + 1.. {
            self.pool.insert(id).await;
            if self.sync().await {
                self.history.lock().counts.created += 1;
                self.read_everywhere(id).await;
            }
            sleep(BETWEEN_INSERTS).await;
        }
    }
}
