//! The rows of `tb_user`.
//!
//! Its `phone` column holds only 11 characters, and has to be unique. So a user with a foreign number or an external id
//! has a placeholder there, and is found through `levee_identity`.

use levee_shared::cdc::RowChange;
use rand::distr::{Alphanumeric, SampleString};
use sqlx::{AssertSqlSafe, FromRow};

use super::{User, phone::Phone};
use crate::{
    app::App,
    binlog::{self, TableRule},
    db::{Db, Id, NewId, Tx, sql},
    error::{Error, Result},
    outbox::Purge,
};

#[derive(FromRow)]
pub(super) struct Account {
    #[sqlx(flatten)]
    pub user: User,
    pub password: Option<String>,
    pub ban: Option<Id>,
}

pub(super) const PHONE_PREFIX: &str = "phone:";
pub(super) const EXTERNAL_PREFIX: &str = "external:";
/// A placeholder in `tb_user.phone` starts with this.
pub(super) const NO_PHONE: char = '#';

/// What an account is found by.
#[derive(Clone, Copy)]
pub(super) enum Identity<'a> {
    Phone(&'a Phone),
    /// The id that the shop's own system has for a customer.
    External(&'a str),
}

impl Identity<'_> {
    /// Its key in `levee_identity`, or else as the error its value in `tb_user.phone`.
    fn key(self) -> Result<String, String> {
        match self {
            Self::Phone(phone) if phone.is_chinese() => Err(phone.to_string()),
            Self::Phone(phone) => Ok(format!("{PHONE_PREFIX}{phone}")),
            Self::External(id) => Ok(format!("{EXTERNAL_PREFIX}{id}")),
        }
    }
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

pub(super) async fn find(db: &Db, identity: Identity<'_>) -> Result<Option<Account>> {
    let (condition, value) = match identity.key() {
        Ok(key) => ("u.id = (SELECT user_id FROM levee_identity WHERE identity = ?)", key),
        Err(phone) => ("u.phone = ?", phone),
    };
    let select = AssertSqlSafe(format!(
        "SELECT u.id, u.nick_name, u.icon, u.password, b.id AS ban
         FROM tb_user u LEFT JOIN levee_ban b ON b.user_id = u.id WHERE {condition}"
    ));
    Ok(sql!(db, |conn| sqlx::query_as(select).bind(value).fetch_optional(conn).await?))
}

/// A new user gets `nick_name`, or else an invented one.
pub(super) async fn find_or_register(app: &App, identity: Identity<'_>, nick_name: Option<String>) -> Result<Account> {
    if let Some(account) = find(&app.db, identity).await? {
        return Ok(account);
    }
    let nick_name = nick_name.unwrap_or_else(|| format!("user_{}", random_name()));
    let mut tx = app.db.begin().await?;
    match insert(&mut tx, identity, &nick_name).await {
        Ok(id) => {
            // A local cache may have recorded that no user has this id.
            app.outbox.commit(tx, Purge::groups([user_group(id)])).await?;
            let user = User { id, nick_name: Some(nick_name), icon: Some(String::new()) };
            Ok(Account { user, password: None, ban: None })
        }
        Err(sqlx::Error::Database(error)) if error.is_unique_violation() => {
            drop(tx);
            find(&app.db, identity).await?.map_or_else(|| Err(Error::internal(error)), Ok)
        }
        Err(error) => Err(error.into()),
    }
}

async fn insert(tx: &mut Tx, identity: Identity<'_>, nick_name: &str) -> sqlx::Result<Id> {
    let phone = identity.key().err().unwrap_or_else(|| format!("{NO_PHONE}{}", random_name()));
    let insert = "INSERT INTO tb_user (phone, password, nick_name, icon) VALUES (?, '', ?, '')";
    let id = sql!(tx, |conn| sqlx::query(insert).bind(phone).bind(nick_name).execute(conn).await?.new_id());
    let Ok(key) = identity.key() else { return Ok(id) };
    // A user who was deleted in SQL has left a row behind, which the new one takes over.
    let select = "SELECT i.user_id FROM levee_identity i LEFT JOIN tb_user u ON u.id = i.user_id
                  WHERE i.identity = ? AND u.id IS NULL";
    if let Some(gone) = sql!(tx, |conn| sqlx::query_scalar::<_, Id>(select).bind(&key).fetch_optional(conn).await?) {
        tx.run(format!("DELETE FROM levee_identity WHERE user_id = {gone}")).await?;
    }
    let insert = "INSERT INTO levee_identity (identity, user_id) VALUES (?, ?)";
    sql!(tx, |conn| sqlx::query(insert).bind(key).bind(id).execute(conn).await.map(|_| id))
}

fn random_name() -> String {
    Alphanumeric.sample_string(&mut rand::rng(), 10).to_lowercase()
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
