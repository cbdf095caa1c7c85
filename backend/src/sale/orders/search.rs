//! The routes by which the shop finds stored orders, as JSON or as CSV.

use axum::{
    extract::State,
    response::{IntoResponse, Response},
};
use http::header;
use serde::Deserialize;
use utoipa::IntoParams;

use super::{
    code, export,
    view::{Order, OrderViews},
};
use crate::{
    db::{Db, Id, sql},
    error::Result,
    sale::status::Status,
    users::sought_user,
    web::{Admin, ApiResponse, ExactQuery, Routes, in_batches, routes},
};

const PAGE_SIZE: usize = 100;
const CSV_BATCH: usize = 1000;

pub(super) fn routes(views: OrderViews) -> Routes {
    routes![views => list, download]
}

/// A misspelt key is refused, because ignoring it would show other people's orders.
#[derive(Deserialize, IntoParams)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[into_params(parameter_in = Query)]
struct Search {
    id: Option<Id>,
    code: Option<String>,
    user_id: Option<Id>,
    phone: Option<String>,
    external_id: Option<String>,
    voucher_id: Option<Id>,
    status: Option<Status>,
    /// The last `id` of the previous page.
    before: Option<Id>,
}

impl Search {
    /// An SQL condition that has only numbers in it.
    async fn condition(&self, db: &Db) -> Result<String> {
        let buyer = sought_user(db, self.user_id, self.phone.as_deref(), self.external_id.as_deref()).await?;
        let coded = match &self.code {
            Some(code) => Some(by_code(db, code).await?.unwrap_or(Id(-1))),
            None => None,
        };
        let status = self.status.map(|status| Id(status.number()));
        let tests = [
            ("id =", self.id),
            ("id =", coded),
            ("user_id =", buyer),
            ("voucher_id =", self.voucher_id),
            ("status =", status),
            ("id <", self.before),
        ];
        let given = tests.into_iter().filter_map(|(test, value)| Some(format!(" AND o.{test} {}", value?)));
        Ok(given.fold("1 = 1".to_owned(), |all, test| all + &test))
    }
}

pub(super) async fn by_code(db: &Db, typed: &str) -> Result<Option<Id>> {
    let select = "SELECT order_id FROM levee_order WHERE code = ?";
    Ok(sql!(db, |conn| sqlx::query_scalar(select).bind(code::canonical(typed)).fetch_optional(conn).await?))
}

#[utoipa::path(
    get, path = "/internal/orders", summary = "Find orders, newest first, 100 a page", params(Search),
    responses((status = 200, body = Vec<Order>)), security(("admin" = [])),
)]
async fn list(
    _: Admin,
    State(views): State<OrderViews>,
    ExactQuery(search): ExactQuery<Search>,
) -> Result<ApiResponse> {
    let rows = views
        .read(&format!("{} ORDER BY o.id DESC LIMIT {PAGE_SIZE}", search.condition(&views.db).await?), &[])
        .await?;
    Ok(ApiResponse::data(Vec::from_iter(rows.into_iter().map(|row| views.for_shop(row)))))
}

#[utoipa::path(
    get, path = "/internal/orders.csv", summary = "All the orders that match, oldest first", params(Search),
    responses((status = 200, description = "A CSV file", content_type = "text/csv")), security(("admin" = [])),
)]
async fn download(
    _: Admin,
    State(views): State<OrderViews>,
    ExactQuery(search): ExactQuery<Search>,
) -> Result<Response> {
    const START: Id = Id(i64::MIN);
    let condition = search.condition(&views.db).await?;
    let batch = move |after: Id| {
        let (views, rest) = (views.clone(), format!("{condition} AND o.id > {after} ORDER BY o.id LIMIT {CSV_BATCH}"));
        async move {
            let rows = views.read(&rest, &[]).await?;
            let next = rows.get(CSV_BATCH - 1).map(|row| row.id);
            Ok((export::write(rows.into_iter().map(|row| views.for_shop(row)), after == START)?, next))
        }
    };
    let headers = [
        (header::CONTENT_TYPE, "text/csv; charset=utf-8"),
        (header::CONTENT_DISPOSITION, "attachment; filename=orders.csv"),
    ];
    Ok((headers, in_batches(START, batch).await?).into_response())
}
