//! Ends the logins of users who are banned or deleted. A request never waits for the database to find that out.

use std::{collections::HashSet, sync::Arc};

use arc_swap::ArcSwap;
use axum::extract::State;
use parking_lot::Mutex;
use sqlx::AssertSqlSafe;

use super::Users;
use crate::{
    admin::AdminWrite,
    db::{Db, Id, Int, comma_separated, sql},
    error::{Error, Refusal, Result},
    web::{ApiResponse, PathId},
};

pub(super) const BANNED: Refusal = Refusal::new("banned", "This account is blocked.", "账号已被封禁");
const NO_USER: Refusal = Refusal::new("user_not_found", "There is no such user.", "用户不存在");
const NOT_BANNED: Refusal = Refusal::new("not_banned", "This user is not banned.", "该用户未被封禁");
/// Every backend keeps them all in memory.
const MAX_BANS: i64 = 100_000;

/// A copy of `levee_ban`. It catches the tokens that a ban cannot find and delete, such as those that hmdp issued.
#[derive(Default)]
pub(super) struct Bans {
    users: ArcSwap<HashSet<Id>>,
    /// The number of rows and the highest id when they were last read. Any change alters one of the two.
    version: Mutex<(Int, Option<Id>)>,
    /// Where the check for deleted users goes on.
    cursor: Mutex<u64>,
}

impl Bans {
    pub(super) fn contains(&self, user: Id) -> bool {
        self.users.load().contains(&user)
    }

    async fn reload(&self, db: &Db) -> Result<()> {
        let version =
            sql!(db, |conn| sqlx::query_as("SELECT COUNT(*), MAX(id) FROM levee_ban").fetch_one(conn).await?);
        if *self.version.lock() != version {
            let select = "SELECT user_id FROM levee_ban ORDER BY id DESC LIMIT ?";
            let users: Vec<Id> = sql!(db, |conn| sqlx::query_scalar(select).bind(MAX_BANS).fetch_all(conn).await?);
            let mut known = self.version.lock();
            self.users.store(Arc::new(users.into_iter().collect()));
            *known = version;
        }
        Ok(())
    }
}

/// Reloads the bans, and looks for the next thousand users who have logged in. Those who are gone lose their logins.
pub(super) async fn check(users: Arc<Users>) -> Result<()> {
    let Users { app, bans, tokens, .. } = &*users;
    bans.reload(&app.db).await?;
    let cursor = *bans.cursor.lock();
    let (next, logged_in) = tokens.holders(cursor).await?;
    if !logged_in.is_empty() {
        let select = AssertSqlSafe(format!("SELECT id FROM tb_user WHERE id IN ({})", comma_separated(&logged_in)));
        let existing: Vec<Id> =
            sql!(app.db, |conn| sqlx::query_scalar(select).persistent(false).fetch_all(conn).await?);
        let existing: HashSet<Id> = existing.into_iter().collect();
        for user in logged_in {
            if !existing.contains(&user) || bans.contains(user) {
                tokens.revoke_all(user).await?;
            }
        }
    }
    *bans.cursor.lock() = next;
    Ok(())
}

#[utoipa::path(
    post, path = "/internal/users/{id}/ban", summary = "Ban a user, and end the user's logins",
    security(("admin" = [])),
)]
pub(super) async fn ban(write: AdminWrite, PathId(id): PathId, State(users): State<Arc<Users>>) -> Result<ApiResponse> {
    let mut tx = users.app.db.begin().await?;
    tx.ids(format!("SELECT id FROM tb_user WHERE id = {id}")).await?.pop().ok_or(NO_USER)?;
    if users.bans.version.lock().0 >= Int(MAX_BANS) {
        return Err(Error::Invalid(format!("{MAX_BANS} users are banned already; lift some bans first")));
    }
    tx.run(format!("{} INTO levee_ban (user_id) VALUES ({id})", tx.insert_ignore())).await?;
    write.record(&mut tx, &ApiResponse::data(())).await?;
    tx.commit().await?;
    users.bans.reload(&users.app.db).await?;
    users.tokens.revoke_all(id).await.map(ApiResponse::data)
}

#[utoipa::path(post, path = "/internal/users/{id}/unban", summary = "Lift a ban", security(("admin" = [])))]
pub(super) async fn unban(
    write: AdminWrite,
    PathId(id): PathId,
    State(users): State<Arc<Users>>,
) -> Result<ApiResponse> {
    let mut tx = users.app.db.begin().await?;
    if tx.run(format!("DELETE FROM levee_ban WHERE user_id = {id}")).await? == 0 {
        return Err(NOT_BANNED.into());
    }
    write.record(&mut tx, &ApiResponse::data(())).await?;
    tx.commit().await?;
    users.bans.reload(&users.app.db).await.map(ApiResponse::data)
}
