//! Vouchers: the public list of a shop's vouchers, and the administrator's writes.

mod changes;
mod demo;
mod list;
mod write;

use axum::{Router, extract::State, routing::get};
pub(crate) use changes::{TABLES, with_voucher_lists};
pub(crate) use demo::add_demo;

use self::{list::VoucherLists, write::VoucherAdmin};
use crate::{
    app::App,
    db::{Db, Id},
    web::{Admin, id_list},
};

/// The name of the gateways' guard for voucher ids.
const GUARD: &str = "vouchers";

/// The cache group of a shop's voucher list.
fn list_group(shop: Id) -> String {
    format!("vouchers-{shop}")
}

pub(super) fn routes(app: &App) -> Router {
    let ids = async |_: Admin, State(db): State<Db>| id_list(&db, "tb_voucher").await;
    Router::new()
        .route("/internal/ids/vouchers", get(ids).with_state(app.db.clone()))
        .merge(VoucherLists::new(app).routes())
        .merge(VoucherAdmin { db: app.db.clone(), zones: app.zones, outbox: app.outbox.clone() }.routes())
}
