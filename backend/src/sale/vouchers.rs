//! Vouchers: a shop's list, and an administrator's writes.

mod demo;
mod list;
mod write;

pub use demo::add_demo;
pub use list::{Lists, list};
pub use write::{create, create_sale, restock};

use crate::db::Id;

/// The name of the gateways' guard.
const GUARD: &str = "vouchers";

fn list_group(shop: Id) -> String {
    format!("vouchers-{shop}")
}
