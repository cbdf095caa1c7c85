//! Refusals that this backend repeats from memory. They are cache entries, so a purge of the sale ends them.

use std::time::Duration;

use levee_shared::Position;

use super::{ALREADY_BOUGHT, Refused, SOLD_OUT};
use crate::{
    cache::{Caches, LocalCache},
    db::Id,
    sale::{ENDED, NOT_FOUND, sale_group},
};

pub const LIFETIME: Duration = Duration::from_secs(30);

pub struct Marks {
    sales: LocalCache<Id, Refused>,
    buyers: LocalCache<(Id, Id), Refused>,
}

impl Marks {
    pub fn new(caches: &Caches) -> Self {
        Self {
            sales: caches.create("sale_marks", caches.config.entries / 10, LIFETIME),
            buyers: caches.create("buyer_marks", caches.config.entries, LIFETIME),
        }
    }

    pub async fn find(&self, voucher: Id, buyer: Id) -> Option<Refused> {
        let holds = |refused: &Refused| !refused.time_left().is_zero();
        match self.sales.peek(&voucher).await.filter(holds) {
            None => self.buyers.peek(&(voucher, buyer)).await.filter(holds),
            found => found,
        }
    }

    pub fn position(&self) -> Position {
        self.sales.position()
    }

    /// `position` is from before the attempt began, so a restock that overtook it voids the mark.
    pub async fn remember(&self, voucher: Id, buyer: Id, refused: Refused, position: Position) {
        let groups = [sale_group(voucher)];
        match refused.refusal {
            SOLD_OUT | ENDED | NOT_FOUND => self.sales.insert(voucher, refused, &groups, position).await,
            ALREADY_BOUGHT => self.buyers.insert((voucher, buyer), refused, &groups, position).await,
            _ => {}
        }
    }
}
