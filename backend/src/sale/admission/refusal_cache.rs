//! Caches refusals in this backend's memory, so that a sold-out sale or a repeat buyer does not run the script again.
//!
//! The entries belong to the sale's cache group, so the purge that follows a restock invalidates them on every backend.

use std::time::Duration;

use levee_shared::Position;

use crate::{
    cache::{Caches, LocalCache},
    db::Id,
    sale::{
        purge::sale_group,
        refusal::{ALREADY_BOUGHT, ENDED, NOT_FOUND, PAUSED, SOLD_OUT, TimedRefusal},
    },
};

pub(super) const MAX_TTL: Duration = Duration::from_secs(30);

pub(crate) struct RefusalCache {
    /// Refusals that apply to every buyer, by voucher.
    sales: LocalCache<Id, TimedRefusal>,
    /// "Already bought", by voucher and buyer.
    buyers: LocalCache<(Id, Id), TimedRefusal>,
}

impl RefusalCache {
    pub(crate) fn new(caches: &Caches) -> Self {
        Self {
            sales: caches.create("sale_marks", caches.config.entries / 10, MAX_TTL),
            buyers: caches.create("buyer_marks", caches.config.entries, MAX_TTL),
        }
    }

    pub(crate) async fn get(&self, voucher: Id, buyer: Id) -> Option<TimedRefusal> {
        let unexpired = |refused: &TimedRefusal| !refused.time_left().is_zero();
        match self.sales.peek(&voucher).await.filter(unexpired) {
            None => self.buyers.peek(&(voucher, buyer)).await.filter(unexpired),
            found => found,
        }
    }

    /// The purge log's current position, to pass to [`Self::insert`].
    pub(crate) fn position(&self) -> Position {
        self.sales.position()
    }

    /// Caches the refusal if it is of a lasting kind. Take `position` before running the script: a restock that is
    /// purged while the script runs then invalidates this entry too.
    pub(crate) async fn insert(&self, voucher: Id, buyer: Id, refused: TimedRefusal, position: Position) {
        let groups = [sale_group(voucher)];
        match refused.refusal {
            SOLD_OUT | ENDED | PAUSED | NOT_FOUND => self.sales.insert(voucher, refused, &groups, position).await,
            ALREADY_BOUGHT => self.buyers.insert((voucher, buyer), refused, &groups, position).await,
            _ => {}
        }
    }
}
