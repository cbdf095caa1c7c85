//! The freshness checker and the fault drill: three gateways and two backends under load, checked from their clients'
//! side.

mod fault;
mod history;
mod load;
mod payments;
pub mod room;
mod round;
mod sale;
mod soak;
pub mod sql;
mod stack;
mod upgrade;
mod warm_pages;

use std::time::Duration;

pub use self::fault::Fault;
pub use self::history::Counts;
use self::load::Load;
pub use self::round::{Outcome, run_faults};
pub use self::sale::SaleAudit;
pub use self::soak::{Usage, soak};
pub use self::stack::Setup;
use self::stack::Stack;
pub use self::upgrade::{UpgradeStep, upgrade};
pub use self::warm_pages::WARM_PAGES;

/// The size and pace of a freshness check.
#[derive(Clone, Copy)]
pub struct Workload {
    pub reads: u64,
    pub writes: u64,
    /// How long each reader pauses between reads.
    pub pause: Duration,
    /// On a single Redis, one gateway and one backend hear of purges this much later than the rest. Without a lag,
    /// even a fleet that waited for no acknowledgement would seldom serve a stale read on loopback.
    pub lag: Duration,
}

/// Reads and writes on a healthy fleet until both counts are reached, and calls `progress` meanwhile.
pub async fn check_freshness(setup: Setup, workload: Workload, mut progress: impl FnMut(&Counts)) -> Counts {
    let Workload { reads, writes, pause, lag } = workload;
    let stack = Stack::start(setup).await;
    stack.links.iter().for_each(|link| link.slow(lag));
    let load = Load::start(&stack, pause).await;
    crate::eventually_within(Duration::from_secs(3600), "the counts are reached", async || {
        let counts = load.counts();
        progress(&counts);
        counts.reads >= reads && counts.writes >= writes || counts.failed_writes > writes
    })
    .await;
    load.counts()
}
