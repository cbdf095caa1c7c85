//! Pages that every gateway holds, and that nothing reads or purges. They show whether a cache has stayed warm.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use futures::future::join_all;

use super::load::CACHED_PAGE;
use crate::Gateway;

pub const WARM_PAGES: u64 = 100;
const AT_ONCE: usize = 50;

static SETS: AtomicU64 = AtomicU64::new(0);

pub struct WarmPages(Vec<String>);

impl WarmPages {
    pub async fn load(gateways: &[Gateway]) -> Self {
        let set = SETS.fetch_add(1, Relaxed);
        let pages = Self((0..WARM_PAGES).map(|page| format!("{CACHED_PAGE}?warm={set}-{page}")).collect());
        pages.origin_requests(gateways).await;
        pages
    }

    /// Reads each page from each gateway, and counts the requests that reach the origin.
    pub async fn origin_requests(&self, gateways: &[Gateway]) -> u64 {
        let mut requests = 0;
        for gateway in gateways {
            for targets in self.0.chunks(AT_ONCE) {
                let responses = join_all(targets.iter().map(|target| gateway.get(target).into_future())).await;
                assert!(responses.iter().all(|response| response.status == 200), "a warm page has failed");
                requests += responses.iter().filter(|response| response.source() == "origin").count() as u64;
            }
        }
        requests
    }
}
