//! What a change in SQL to a voucher or a sale purges. The sweep brings the sale itself up to date in Redis.

use levee_shared::cdc::RowChange;

use super::{GUARD, list_group};
use crate::{
    binlog::{self, TableRule},
    db::{Db, Id, sql},
    error::Result,
    outbox::Purge,
    sale::purge::sale_group,
};

pub(crate) static TABLES: [TableRule; 2] = [
    TableRule {
        name: "tb_voucher",
        columns: &["id", "shop_id"],
        of_row: |change| {
            let groups = binlog::ids(change, 0).map(sale_group).chain(binlog::ids(change, 1).map(list_group));
            binlog::with_new_id(Purge::groups(groups), GUARD, change)
        },
        of_table: || Purge::everything().with_open_guard(GUARD),
    },
    TableRule {
        name: "tb_seckill_voucher",
        columns: &["voucher_id", "begin_time", "end_time"],
        of_row: of_sale,
        of_table: Purge::everything,
    },
];

/// A change of the stock alone purges nothing. Every order makes one, and lists take the stock from Redis.
fn of_sale(change: &RowChange) -> Purge {
    let vouchers = || binlog::ids(change, 0).filter(|_| change.old != change.new);
    let mut purge = Purge::groups(vouchers().map(sale_group));
    purge.listed_vouchers.extend(vouchers());
    purge
}

/// Adds the lists that show the purge's `listed_vouchers`. A sale's row does not name its shop.
pub(crate) async fn with_voucher_lists(db: &Db, mut purge: Purge) -> Result<Purge> {
    for voucher in std::mem::take(&mut purge.listed_vouchers) {
        let select = "SELECT shop_id FROM tb_voucher WHERE id = ?";
        let shop: Option<Option<Id>> =
            sql!(db, |conn| sqlx::query_scalar(select).bind(voucher).fetch_optional(conn).await?);
        purge.merge(Purge::groups(shop.flatten().map(list_group)));
    }
    Ok(purge)
}
