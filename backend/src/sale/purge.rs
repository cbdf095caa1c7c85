//! What to purge when a sale's stock changes.

use crate::{db::Id, outbox::Purge};

/// The name of the outbox step that brings a sale's keys in Redis up to date. It is stored in outbox rows.
pub(super) const SYNC_STEP: &str = "sale";

/// The cache group of everything that depends on a sale's stock: the refusals that backends cache, the "sold out"
/// that gateways repeat, and the voucher lists.
pub(super) fn sale_group(voucher: Id) -> String {
    format!("sale-{voucher}")
}

/// Updates Redis and then purges the sale's group. In the other order, a buyer who came in between would get
/// "sold out" cached again.
pub(super) fn sale_purge(voucher: Id) -> Purge {
    Purge::groups([sale_group(voucher)]).with_step(SYNC_STEP, voucher)
}
