//! The rows of `tb_user`.

use levee_shared::cdc::RowChange;
use rand::distr::{Alphanumeric, SampleString};
use sqlx::FromRow;

use super::{User, phone::Phone};
use crate::{
    app::App,
    binlog::{self, TableRule},
    db::{Db, Id, NewId, sql},
    error::{Error, Result},
    outbox::Purge,
};

#[derive(FromRow)]
pub(super) struct Account {
    #[sqlx(flatten)]
    pub user: User,
    pub password: Option<String>,
}

pub(super) fn user_group(id: Id) -> String {
    format!("user-{id}")
}

pub(crate) static TABLES: [TableRule; 2] = [
    TableRule { name: "tb_user", columns: &["id"], of_row: purge_of_row, of_table: Purge::everything },
    TableRule { name: "tb_user_info", columns: &["user_id"], of_row: purge_of_row, of_table: Purge::everything },
];

fn purge_of_row(change: &RowChange) -> Purge {
    Purge::groups(binlog::ids(change, 0).map(user_group))
}

pub(super) async fn find(db: &Db, phone: &Phone) -> Result<Option<Account>> {
    let select = "SELECT id, nick_name, icon, password FROM tb_user WHERE phone = ?";
    Ok(sql!(db, |conn| sqlx::query_as(select).bind(phone.as_str()).fetch_optional(conn).await?))
}

pub(super) async fn find_or_register(app: &App, phone: &Phone) -> Result<User> {
    if let Some(account) = find(&app.db, phone).await? {
        return Ok(account.user);
    }
    let nick_name = format!("user_{}", Alphanumeric.sample_string(&mut rand::rng(), 10).to_lowercase());
    let insert = "INSERT INTO tb_user (phone, password, nick_name, icon) VALUES (?, '', ?, '')";
    let mut tx = app.db.begin().await?;
    let inserted = sql!(tx, |conn| {
        sqlx::query(insert).bind(phone.as_str()).bind(&nick_name).execute(conn).await.map(|done| done.new_id())
    });
    match inserted {
        Ok(id) => {
            // A local cache may have recorded that no user has this id.
            app.outbox.commit(tx, Purge::groups([user_group(id)])).await?;
            Ok(User { id, nick_name: Some(nick_name), icon: Some(String::new()) })
        }
        Err(sqlx::Error::Database(error)) if error.is_unique_violation() => {
            drop(tx);
            Ok(find(&app.db, phone).await?.ok_or_else(|| Error::internal(error))?.user)
        }
        Err(error) => Err(error.into()),
    }
}

/// Returns whether a row was updated. With `replacing`, the row is updated only if it still has that hash.
pub(super) async fn set_password(db: &Db, id: Id, hash: &str, replacing: Option<&str>) -> Result<bool> {
    let update = "UPDATE tb_user SET password = ?, update_time = CURRENT_TIMESTAMP
                  WHERE id = ? AND (? OR password = ?)";
    Ok(sql!(db, |conn| {
        let update = sqlx::query(update).bind(hash).bind(id).bind(replacing.is_none()).bind(replacing);
        update.execute(conn).await?.rows_affected() > 0
    }))
}
