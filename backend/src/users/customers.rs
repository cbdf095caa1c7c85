//! Users as an administrator sees them: finding one, and logging in a customer of the shop's own system.

use std::sync::Arc;

use axum::extract::State;
use serde::{Deserialize, Serialize};
use sqlx::{AssertSqlSafe, FromRow};
use utoipa::{IntoParams, ToSchema};

use super::{
    Users,
    account::{self, EXTERNAL_PREFIX, Identity, NO_PHONE, PHONE_PREFIX},
    phone::Phone,
};
use crate::{
    admin::AdminWrite,
    db::{Db, Id, sql},
    error::{Error, Result},
    web::{Admin, ApiResponse, ExactQuery, Json, check_text},
};

const PAGE_SIZE: u32 = 100;

/// The columns of a [`CustomerRow`], apart from `user_id`. They need `tb_user u` and `levee_identity i`.
pub(crate) const CUSTOMER_COLUMNS: &str = "u.nick_name, u.phone, i.identity";

#[derive(FromRow)]
pub(crate) struct CustomerRow {
    pub user_id: Id,
    nick_name: Option<String>,
    phone: Option<String>,
    /// MySQL reports a binary column as bytes.
    identity: Option<Vec<u8>>,
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Customer {
    pub user_id: Id,
    pub nick_name: Option<String>,
    pub phone: Option<String>,
    pub external_id: Option<String>,
}

impl From<CustomerRow> for Customer {
    fn from(CustomerRow { user_id, nick_name, phone, identity }: CustomerRow) -> Self {
        let identity = String::from_utf8_lossy(identity.as_deref().unwrap_or_default());
        let part = |prefix| identity.strip_prefix(prefix).map(String::from);
        let phone = phone.filter(|phone| !phone.starts_with(NO_PHONE)).or(part(PHONE_PREFIX));
        Self { user_id, nick_name, phone, external_id: part(EXTERNAL_PREFIX) }
    }
}

/// The id that a search has to match: `None` for any, and one that nobody has if there is no such user.
pub(crate) async fn sought_user(
    db: &Db,
    id: Option<Id>,
    phone: Option<&str>,
    external_id: Option<&str>,
) -> Result<Option<Id>> {
    let malformed =
        |_| Error::invalid("phone", "is no phone number: write it with its country code, such as +447700900220");
    let phone = phone.map(|text| Phone::parse(Some(text)).map_err(malformed)).transpose()?;
    let identity = match (id, &phone, external_id) {
        (id, None, None) => return Ok(id),
        (None, Some(phone), None) => Identity::Phone(phone),
        (None, None, Some(id)) => Identity::External(id),
        _ => return Err(Error::invalid("query", "give only one of userId, phone and externalId")),
    };
    Ok(Some(account::find(db, identity).await?.map_or(Id(-1), |account| account.user.id)))
}

#[derive(Deserialize, IntoParams)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub(super) struct Search {
    user_id: Option<Id>,
    phone: Option<String>,
    external_id: Option<String>,
    /// Only those who are banned.
    banned: Option<bool>,
    /// The last `userId` of the previous page.
    before: Option<Id>,
}

#[derive(FromRow)]
struct ListedRow {
    #[sqlx(flatten)]
    customer: CustomerRow,
    ban: Option<Id>,
}

#[derive(Serialize, ToSchema)]
struct ListedCustomer {
    #[serde(flatten)]
    customer: Customer,
    banned: bool,
}

#[utoipa::path(
    get, path = "/internal/users", summary = "Find users, newest first, 100 a page", params(Search),
    responses((status = 200, body = Vec<ListedCustomer>)), security(("admin" = [])),
)]
pub(super) async fn list(
    _: Admin,
    State(users): State<Arc<Users>>,
    ExactQuery(search): ExactQuery<Search>,
) -> Result<ApiResponse> {
    let db = &users.app.db;
    let user = sought_user(db, search.user_id, search.phone.as_deref(), search.external_id.as_deref()).await?;
    let select = AssertSqlSafe(format!(
        "SELECT u.id AS user_id, {CUSTOMER_COLUMNS}, b.id AS ban FROM tb_user u
         LEFT JOIN levee_identity i ON i.user_id = u.id {} JOIN levee_ban b ON b.user_id = u.id
         WHERE u.id BETWEEN ? AND ? ORDER BY u.id DESC LIMIT {PAGE_SIZE}",
        if search.banned == Some(true) { "" } else { "LEFT" }
    ));
    let (first, last) = (user.unwrap_or(Id(0)), user.or(search.before.map(|id| Id(id.0 - 1))).unwrap_or(Id(i64::MAX)));
    let rows: Vec<ListedRow> = sql!(db, |conn| sqlx::query_as(select).bind(first).bind(last).fetch_all(conn).await?);
    let listed =
        rows.into_iter().map(|row| ListedCustomer { customer: row.customer.into(), banned: row.ban.is_some() });
    Ok(ApiResponse::data(Vec::from_iter(listed)))
}

#[derive(Deserialize, ToSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(super) struct ExternalLogin {
    /// The customer's id in your own system. Case matters.
    #[schema(min_length = 1, max_length = 128)]
    external_id: String,
    /// The name of a new user.
    #[schema(min_length = 1, max_length = 32)]
    nick_name: Option<String>,
}

/// Its response is a secret, so it is not stored under an `Idempotency-Key`. A repeat only gives one more token.
#[utoipa::path(
    post, path = "/internal/logins", summary = "Get a login token for a customer of your own",
    request_body = ExternalLogin, responses((status = 200, body = String)), security(("admin" = [])),
)]
pub(super) async fn log_in(
    _: AdminWrite,
    State(users): State<Arc<Users>>,
    Json(login): Json<ExternalLogin>,
) -> Result<ApiResponse> {
    check_text("externalId", &login.external_id, 1..=128)?;
    login.nick_name.as_deref().map(|name| check_text("nickName", name, 1..=32)).transpose()?;
    let account =
        account::find_or_register(&users.app, Identity::External(&login.external_id), login.nick_name).await?;
    users.log_in(account).await.map(ApiResponse::data)
}
