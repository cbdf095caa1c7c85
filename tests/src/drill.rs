//! The freshness checker and the fault drill: three gateways and two backends under load, judged from the outside.

mod fault;
mod history;
mod load;
mod round;
mod sale;
mod soak;
mod stack;

use std::time::Duration;

pub use self::fault::Fault;
pub use self::history::Counts;
use self::load::Load;
pub use self::round::{Outcome, run_faults};
pub use self::sale::Books;
pub use self::soak::{Usage, soak};
pub use self::stack::Setup;
use self::stack::Stack;

/// On a single Redis, one gateway and one backend hear of purges this much later than the rest. On loopback alone even
/// a fleet that waited for nobody would seldom be caught.
const LAG: Duration = Duration::from_millis(3);

/// Reads and writes on a healthy fleet until both counts are reached, and tells `progress` on the way.
pub async fn check_freshness(setup: Setup, reads: u64, writes: u64, mut progress: impl FnMut(&Counts)) -> Counts {
    let stack = Stack::start(setup).await;
    stack.links.iter().for_each(|link| link.slow(LAG));
    let load = Load::start(&stack, Duration::ZERO).await;
    crate::eventually_within(Duration::from_secs(3600), "the counts are reached", async || {
        let counts = load.counts();
        progress(&counts);
        counts.reads >= reads && counts.writes >= writes || counts.failed_writes > writes
    })
    .await;
    load.counts()
}
