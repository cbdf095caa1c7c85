//! An accepted order, and its form as a queue message: `voucher:buyer:order:generation`.

use std::fmt;

use crate::db::Id;

/// The most orders that are read from a queue, or written in one transaction, at a time.
pub(super) const MAX_BATCH: usize = 1000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Order {
    pub voucher: Id,
    pub buyer: Id,
    pub id: Id,
    /// The generation of the sale that admitted this order.
    pub generation: i64,
}

impl Order {
    pub(super) fn parse(message: &[u8]) -> Option<Self> {
        let mut parts = str::from_utf8(message).ok()?.split(':');
        let mut next = || parts.next()?.parse::<Id>().ok();
        let order = Self { voucher: next()?, buyer: next()?, id: next()?, generation: next()?.0 };
        parts.next().is_none().then_some(order)
    }
}

impl fmt::Display for Order {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}:{}:{}:{}", self.voucher, self.buyer, self.id, self.generation)
    }
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn an_order_round_trips_as_text([voucher, buyer, id, generation] in prop::array::uniform4(0..=i64::MAX)) {
            let order = Order { voucher: Id(voucher), buyer: Id(buyer), id: Id(id), generation };
            prop_assert_eq!(Order::parse(order.to_string().as_bytes()), Some(order));
        }

        #[test]
        fn only_four_plain_numbers_are_an_order(parts in prop::collection::vec("[0-9]{0,3}|[-+ x][0-9]", 0..6)) {
            let plain = parts.len() == 4 && parts.iter().all(|part| part.starts_with(|c: char| c.is_ascii_digit()));
            prop_assert_eq!(Order::parse(parts.join(":").as_bytes()).is_some(), plain);
        }
    }
}
