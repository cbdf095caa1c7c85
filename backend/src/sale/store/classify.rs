//! Sorts a batch into orders to insert, orders that fail, and duplicates to skip. No I/O.

use std::collections::HashSet;

use crate::{db::Id, sale::order::Order};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Failure {
    /// The order is from an older generation. The sale was rebuilt without it, so its unit may have been sold again.
    Superseded,
    IdTaken,
    AlreadyBought,
    NoStock,
    /// Rejected by a constraint or trigger that is not Levee's.
    Refused,
}

impl Failure {
    /// The value for `levee_dead_letter.reason`.
    pub(super) fn reason(self) -> &'static str {
        match self {
            Self::Superseded => "superseded",
            Self::IdTaken => "id_taken",
            Self::AlreadyBought => "already_bought",
            Self::NoStock => "no_stock",
            Self::Refused => "refused",
        }
    }
}

/// Order id, buyer and voucher.
type OrderKey = (Id, Id, Id);

/// What the database already holds for a batch's order ids and buyers.
pub(super) struct ExistingRows {
    /// The orders that are stored already, as orders or as dead letters.
    recorded: HashSet<OrderKey>,
    ids: HashSet<Id>,
    buyers: HashSet<Id>,
}

impl ExistingRows {
    /// Takes the matching rows of `tb_voucher_order`, `levee_dead_letter` and `levee_buyer`.
    pub(super) fn new(stored: Vec<OrderKey>, failed: Vec<OrderKey>, bought: Vec<OrderKey>) -> Self {
        Self {
            ids: stored.iter().map(|&(id, ..)| id).collect(),
            buyers: bought.iter().map(|&(_, buyer, _)| buyer).collect(),
            recorded: stored.into_iter().chain(failed).collect(),
        }
    }

    /// Returns the orders to create and the orders that fail. A duplicate of a recorded order is in neither list.
    pub(super) fn classify(
        mut self,
        orders: &[Order],
        generation: i64,
        units: i64,
    ) -> (Vec<Order>, Vec<(Order, Failure)>) {
        let (mut created, mut failed) = (Vec::new(), Vec::new());
        for &order in orders {
            if !self.recorded.insert((order.id, order.buyer, order.voucher)) {
                continue;
            }
            let checks = [
                (order.generation != generation, Failure::Superseded),
                (self.ids.contains(&order.id), Failure::IdTaken),
                (self.buyers.contains(&order.buyer), Failure::AlreadyBought),
                (created.len() as i64 >= units, Failure::NoStock),
            ];
            if let Some((_, failure)) = checks.into_iter().find(|&(fails, _)| fails) {
                failed.push((order, failure));
            } else {
                self.ids.insert(order.id);
                self.buyers.insert(order.buyer);
                created.push(order);
            }
        }
        (created, failed)
    }
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    fn order_keys<'a>(orders: impl IntoIterator<Item = &'a Order>) -> Vec<OrderKey> {
        orders.into_iter().map(|order| (order.id, order.buyer, order.voucher)).collect()
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn a_batch_never_oversells_and_its_replay_changes_nothing(
            batch in prop::collection::vec((0..12_i64, 0..12_i64, 1..3_i64), 0..30),
            units in 0..8_i64,
        ) {
            let order = |&(id, buyer, generation)| Order { voucher: Id(1), buyer: Id(buyer), id: Id(id), generation };
            let orders: Vec<_> = batch.iter().map(order).collect();
            let (created, failed) = ExistingRows::new(Vec::new(), Vec::new(), Vec::new()).classify(&orders, 2, units);

            prop_assert!(created.len() as i64 <= units && created.iter().all(|order| order.generation == 2));
            prop_assert_eq!(created.iter().map(|order| order.buyer).collect::<HashSet<_>>().len(), created.len());
            prop_assert_eq!(created.iter().map(|order| order.id).collect::<HashSet<_>>().len(), created.len());

            let failed = order_keys(failed.iter().map(|(order, _)| order));
            let existing = ExistingRows::new(order_keys(&created), failed, order_keys(&created));
            prop_assert_eq!(existing.classify(&orders, 2, 100), (Vec::new(), Vec::new()));
        }
    }
}
