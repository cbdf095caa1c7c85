//! The parts of a user's account that other users may read. No query here selects a phone number or a password.

use std::sync::Arc;

use axum::extract::State;
use chrono::NaiveDate;
use serde::Serialize;
use sqlx::FromRow;
use utoipa::ToSchema;

use super::{User, Users, account::user_group};
use crate::{
    db::{Id, Int, sql},
    error::Result,
    web::{ApiResponse, PathId},
};

#[derive(FromRow, Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
struct Profile {
    user_id: Id,
    city: Option<String>,
    introduce: Option<String>,
    fans: Option<Int>,
    followee: Option<Int>,
    gender: Option<Int>,
    #[schema(value_type = Option<String>)]
    birthday: Option<NaiveDate>,
    credits: Option<Int>,
    level: Option<Int>,
}

/// A login keeps the name and the icon from when it began. With `follow_binlog` the present ones are shown instead.
#[utoipa::path(
    get, path = "/user/me", summary = "The user who is logged in", responses((status = 200, body = User)),
    security(("user" = [])),
)]
pub(super) async fn me(user: User, State(users): State<Arc<Users>>) -> ApiResponse {
    let present = if users.follows_binlog { find(&users, user.id).await.ok().flatten() } else { None };
    ApiResponse::data(present.unwrap_or(user))
}

#[utoipa::path(
    get, path = "/user/{id}", summary = "A user's name and icon", responses((status = 200, body = User)),
    security(("user" = [])),
)]
pub(super) async fn name(_: User, State(users): State<Arc<Users>>, PathId(id): PathId) -> Result<ApiResponse> {
    find(&users, id).await.map(ApiResponse::data)
}

async fn find(users: &Users, id: Id) -> Result<Option<User>> {
    let select = "SELECT id, nick_name, icon FROM tb_user WHERE id = ?";
    let load = async { Ok(sql!(users.app.db, |conn| sqlx::query_as(select).bind(id).fetch_optional(conn).await?)) };
    users.names.get(id, &[user_group(id)], load).await
}

#[utoipa::path(
    get, path = "/user/info/{id}", summary = "A user's profile", responses((status = 200, body = Profile)),
    security(("user" = [])),
)]
pub(super) async fn profile(_: User, State(users): State<Arc<Users>>, PathId(id): PathId) -> Result<ApiResponse> {
    let load = async {
        let select = "SELECT user_id, city, introduce, fans, followee, gender, birthday, credits, level
                      FROM tb_user_info WHERE user_id = ?";
        let found: Option<Profile> =
            sql!(users.app.db, |conn| sqlx::query_as(select).bind(id).fetch_optional(conn).await?);
        Ok(ApiResponse::data(found))
    };
    users.profiles.get(id, &[user_group(id)], load).await
}
