//! Remembers the sale of each order that this backend has recently accepted, so that a poll for it reads only that sale.

use parking_lot::Mutex;

use crate::db::Id;

/// A backend's order ids count up, so their low bits make this a ring of the latest orders.
const SLOTS: usize = 1 << 16;

pub(super) struct RecentOrders(Mutex<Vec<Option<(Id, Id)>>>);

impl RecentOrders {
    pub(super) fn new() -> Self {
        Self(Mutex::new(vec![None; SLOTS]))
    }

    pub(super) fn insert(&self, order: Id, voucher: Id) {
        self.0.lock()[order.0 as usize % SLOTS] = Some((order, voucher));
    }

    pub(super) fn sale_of(&self, order: Id) -> Option<Id> {
        self.0.lock()[order.0 as usize % SLOTS].filter(|(id, _)| *id == order).map(|(_, voucher)| voucher)
    }
}
