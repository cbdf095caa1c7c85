//! The SQL that both creating and changing a voucher need.

use sqlx::AssertSqlSafe;

use super::fields::VoucherFields;
use crate::{
    db::{Id, Tx, sql},
    error::{Error, Result},
    sale::ledger::DEFAULT_CURRENCY,
};

pub(super) async fn check_shop(tx: &mut Tx, shop: Id) -> Result<()> {
    let found = tx.ids(format!("SELECT id FROM tb_shop WHERE id = {shop}")).await?;
    if found.is_empty() { Err(Error::invalid("shopId", format!("there is no shop {shop}"))) } else { Ok(()) }
}

/// Stores those of `currency`, `payWithin` and `payUrl` that are given.
pub(super) async fn set_terms(tx: &mut Tx, voucher: Id, fields: &VoucherFields) -> Result<()> {
    let insert = format!("{} INTO levee_terms (voucher_id, currency) VALUES (?, ?)", tx.insert_ignore());
    sql!(tx, |conn| sqlx::query(AssertSqlSafe(insert))
        .bind(voucher)
        .bind(DEFAULT_CURRENCY)
        .execute(conn)
        .await
        .map(drop)?);
    let update =
        "UPDATE levee_terms SET currency = COALESCE(?, currency), pay_within = NULLIF(COALESCE(?, pay_within), 0),
                      pay_url = NULLIF(COALESCE(?, pay_url), '') WHERE voucher_id = ?";
    let currency = fields.currency.as_deref().map(str::to_ascii_uppercase);
    Ok(sql!(tx, |conn| {
        sqlx::query(update)
            .bind(currency)
            .bind(fields.pay_within)
            .bind(&fields.pay_url)
            .bind(voucher)
            .execute(conn)
            .await
            .map(drop)?
    }))
}
