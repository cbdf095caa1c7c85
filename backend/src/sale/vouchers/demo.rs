//! The vouchers and sales of `--demo-data`.

use chrono::{TimeDelta, Utc};

use super::{
    GUARD,
    create::{NewSale, insert},
    fields::VoucherFields,
};
use crate::{
    db::{Id, Tx},
    error::Result,
    outbox::Purge,
    sale::purge::SYNC_STEP,
    time::TimeZones,
};

/// Adds the demo vouchers to the first shop. Returns `purge`, extended to tell the guard of their ids and to load the
/// sales into Redis.
pub(crate) async fn add_demo(tx: &mut Tx, zones: TimeZones, mut purge: Purge) -> Result<Purge> {
    let sale = |stock, starts_in, captcha| {
        let begin = Utc::now() + TimeDelta::minutes(starts_in);
        Some(NewSale {
            stock,
            begin: zones.at(begin),
            end: zones.at(begin + TimeDelta::days(365)),
            captcha,
            queue_rate: None,
        })
    };
    let vouchers = [
        ("100元代金券 · Flash sale", 100, 10_000, sale(100, -1, false)),
        ("200元代金券 · Flash sale with a captcha", 9_900, 20_000, sale(20, -1, true)),
        ("80元代金券 · Flash sale with a countdown", 800, 8_000, sale(50, 5, false)),
        ("50元代金券 · Everyday voucher", 4_750, 5_000, None),
    ];
    for (title, pay_value, actual_value, sale) in vouchers {
        let fields = VoucherFields {
            shop_id: Some(Id(1)),
            title: Some(title.into()),
            sub_title: Some("每天可用 · Valid every day".into()),
            rules: Some("每人限购一张 · One per person".into()),
            pay_value: Some(pay_value),
            actual_value: Some(actual_value),
            pay_within: Some(15 * 60),
            ..VoucherFields::default()
        };
        let id = insert(tx, zones, &fields, sale.as_ref()).await?;
        purge = purge.with_guard_id(GUARD, id).with_step(SYNC_STEP, id);
    }
    Ok(purge)
}
