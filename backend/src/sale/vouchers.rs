//! Vouchers: their lists, and the administrator's writes.

mod changes;
mod control;
mod create;
mod demo;
mod edit;
mod fields;
mod list;
mod rows;
mod view;

use std::sync::Arc;

use axum::{extract::State, response::Response};
pub(crate) use changes::{TABLES, with_voucher_lists};
pub(crate) use demo::add_demo;

use self::list::VoucherLists;
use super::{
    rebuild::{Draft, Rebuilder},
    refusal::NOT_FOUND,
    room::ROOMS_GROUP,
};
use crate::{
    admin::AdminWrite,
    app::App,
    db::{Db, Id},
    error::Result,
    outbox::{Outbox, Purge},
    time::TimeZones,
    web::{Admin, ApiResponse, Routes, id_list, routes},
};

/// The name of the gateways' guard for voucher ids.
const GUARD: &str = "vouchers";

/// The cache group of a shop's voucher list.
fn list_group(shop: Id) -> String {
    format!("vouchers-{shop}")
}

pub(super) fn routes(app: &App, rebuilder: Arc<Rebuilder>) -> Routes {
    let admin = VoucherAdmin { db: app.db.clone(), zones: app.zones, outbox: app.outbox.clone(), rebuilder };
    VoucherLists::new(app).routes().merge(routes![Arc::new(admin) =>
        ids, create::plain, create::sale, edit::edit, control::pause, control::resume, control::end, control::change_stock,
    ])
}

#[utoipa::path(
    get, path = "/internal/ids/vouchers", summary = "Every voucher's id, for a guard",
    responses((status = 200, description = "One id a line", content_type = "text/plain")), security(("admin" = [])),
)]
async fn ids(_: Admin, State(vouchers): State<Arc<VoucherAdmin>>) -> Result<Response> {
    id_list(vouchers.db.clone(), "tb_voucher").await
}

struct VoucherAdmin {
    db: Db,
    zones: TimeZones,
    outbox: Arc<Outbox>,
    rebuilder: Arc<Rebuilder>,
}

impl VoucherAdmin {
    async fn begin_change(&self, sale: Id) -> Result<Draft> {
        self.rebuilder.reader.row(sale).await?.stock.ok_or(NOT_FOUND)?;
        self.rebuilder.begin_change(sale).await
    }

    /// `new_shop` is given if the change moves the sale.
    async fn finish_change(&self, write: AdminWrite, mut draft: Draft, new_shop: Option<Id>) -> Result<Response> {
        let response = ApiResponse::data(());
        write.record(&mut draft.tx, &response).await?;
        let groups = draft.row.shop_id.into_iter().chain(new_shop).map(list_group).chain([ROOMS_GROUP.to_owned()]);
        self.rebuilder.finish_change(draft, Purge::groups(groups)).await?.respond(response)
    }
}
