//! Writes orders as CSV for a spreadsheet. No I/O.

use csv::{Terminator, WriterBuilder};

use super::view::Order;
use crate::error::{Error, Result};

type Column = (&'static str, fn(&Order) -> Option<String>);

const COLUMNS: [Column; 20] = [
    ("id", |order| Some(order.id.to_string())),
    ("status", |order| Some(order.status?.name().into())),
    ("voucherId", |order| Some(order.voucher_id?.to_string())),
    ("title", |order| text(&order.title)),
    ("shopId", |order| Some(order.shop_id?.to_string())),
    ("shopName", |order| text(&order.shop_name)),
    ("userId", |order| Some(order.buyer.as_ref()?.user_id.to_string())),
    ("nickName", |order| text(&order.buyer.as_ref()?.nick_name)),
    ("phone", |order| text(&order.buyer.as_ref()?.phone)),
    ("externalId", |order| text(&order.buyer.as_ref()?.external_id)),
    ("price", |order| Some(order.price?.to_string())),
    ("currency", |order| text(&order.currency)),
    ("reference", |order| text(&order.reference)),
    ("createTime", |order| Some(order.create_time?.to_string())),
    ("payBy", |order| Some(order.pay_by?.to_string())),
    ("payTime", |order| Some(order.pay_time?.to_string())),
    ("useTime", |order| Some(order.use_time?.to_string())),
    ("refundTime", |order| Some(order.refund_time?.to_string())),
    ("cancelTime", |order| Some(order.cancel_time?.to_string())),
    ("cancelledBy", |order| text(&order.cancelled_by)),
];

/// The first part of a file has a byte-order mark, without which Excel misreads UTF-8, and the header.
pub(super) fn write(orders: impl Iterator<Item = Order>, is_first: bool) -> Result<Vec<u8>> {
    let start = if is_first { "\u{feff}" } else { "" };
    let mut file = WriterBuilder::new().terminator(Terminator::CRLF).from_writer(Vec::from(start));
    let rows = orders.map(|order| COLUMNS.map(|(_, cell)| cell(&order).unwrap_or_default()));
    for row in is_first.then(|| COLUMNS.map(|(name, _)| name.to_owned())).into_iter().chain(rows) {
        file.write_record(row).map_err(Error::internal)?;
    }
    file.into_inner().map_err(Error::internal)
}

/// Puts an apostrophe before whatever a spreadsheet would run as a formula. One that expects other separators than
/// commas may begin a cell after a semicolon, a tab or a line break too.
fn text(cell: &Option<String>) -> Option<String> {
    let (mut safe, mut may_begin_cell) = (String::new(), true);
    for letter in cell.as_ref()?.chars() {
        if may_begin_cell && "=+-@＝＋－＠".contains(letter) {
            safe.push('\'');
        }
        safe.push(letter);
        may_begin_cell = ";\t\r\n".contains(letter) || may_begin_cell && (letter.is_whitespace() || letter == '"');
    }
    Some(safe)
}
