//! A voucher as an administrator sends it, to create or to change it. No I/O.

use serde::Deserialize;
use utoipa::ToSchema;

use crate::{
    db::Id,
    error::{Error, Result},
    sale::{room::Queue, stock::MAX_STOCK},
    time::TimeInput,
    web::{check_range, check_text, is_http_url},
};

/// The largest price that a JavaScript number holds exactly.
const MAX_PRICE: i64 = (1 << 53) - 1;
const MAX_PAY_WITHIN: i64 = 366 * 24 * 3600;

/// A null field counts as not given.
#[derive(Default, PartialEq, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(super) struct VoucherFields {
    pub shop_id: Option<Id>,
    #[schema(min_length = 1, max_length = 255)]
    pub title: Option<String>,
    #[schema(max_length = 255)]
    pub sub_title: Option<String>,
    #[schema(max_length = 1024)]
    pub rules: Option<String>,
    /// The price, in the currency's smallest unit.
    #[schema(minimum = 0)]
    pub pay_value: Option<i64>,
    /// What it is worth in the shop.
    #[schema(minimum = 0)]
    pub actual_value: Option<i64>,
    /// 1 for a sale, and otherwise 0.
    #[serde(rename = "type")]
    #[schema(maximum = 1)]
    pub kind: Option<u8>,
    /// 1 listed, 2 delisted, 3 expired.
    #[schema(minimum = 1, maximum = 3)]
    pub status: Option<u8>,
    /// An ISO 4217 code. `CNY` by default.
    #[schema(pattern = "^[A-Za-z]{3}$")]
    pub currency: Option<String>,
    /// The seconds in which an order has to be paid. With 0, the default, it never expires.
    #[schema(minimum = 0, maximum = 31_622_400)]
    pub pay_within: Option<i64>,
    /// Where buyers pay. `{orderId}` stands for the order's id. An empty one is none.
    #[schema(max_length = 1024)]
    pub pay_url: Option<String>,
    #[schema(minimum = 0)]
    pub stock: Option<i64>,
    #[schema(value_type = Option<String>, example = "2027-03-01T10:00:00")]
    pub begin_time: Option<TimeInput>,
    #[schema(value_type = Option<String>, example = "2027-03-02T10:00:00")]
    pub end_time: Option<TimeInput>,
    pub captcha: Option<bool>,
    pub queue: Option<Queue>,
}

impl VoucherFields {
    /// Checks each field that is given, for a sale or for a plain voucher.
    pub(super) fn check(&self, is_sale: bool) -> Result<()> {
        let texts = [
            ("title", &self.title, 1..=255),
            ("subTitle", &self.sub_title, 0..=255),
            ("rules", &self.rules, 0..=1024),
            ("payUrl", &self.pay_url, 0..=1024),
        ];
        for (field, text, length) in texts {
            text.as_deref().map(|text| check_text(field, text, length)).transpose()?;
        }
        let numbers = [
            ("payValue", self.pay_value, 0..=MAX_PRICE),
            ("actualValue", self.actual_value, 0..=MAX_PRICE),
            ("status", self.status.map(i64::from), 1..=3),
            ("payWithin", self.pay_within, 0..=MAX_PAY_WITHIN),
            ("stock", self.stock, 0..=MAX_STOCK),
        ];
        for (field, number, range) in numbers {
            number.map(|number| check_range(field, number, range)).transpose()?;
        }
        let is_code = |code: &String| code.len() == 3 && code.bytes().all(|byte| byte.is_ascii_alphabetic());
        // A link in the storefront must not be able to run a script.
        let is_page = |url: &String| url.is_empty() || is_http_url(url);
        let only_for_sales = "belongs to a flash sale, which POST /voucher/seckill creates";
        let mistakes = [
            ("currency", !self.currency.as_ref().is_none_or(is_code), "must be three letters, such as EUR"),
            ("payUrl", !self.pay_url.as_ref().is_none_or(is_page), "must be an http:// or https:// URL"),
            (
                "type",
                self.kind.is_some_and(|kind| kind != u8::from(is_sale)),
                "must be 0 for POST /voucher, and 1 for POST /voucher/seckill",
            ),
            ("stock", !is_sale && self.stock.is_some(), only_for_sales),
            ("beginTime", !is_sale && self.begin_time.is_some(), only_for_sales),
            ("endTime", !is_sale && self.end_time.is_some(), only_for_sales),
            ("queue", !is_sale && self.queue.is_some(), only_for_sales),
            ("captcha", !is_sale && self.captcha == Some(true), only_for_sales),
        ];
        mistakes
            .into_iter()
            .find(|(_, applies, _)| *applies)
            .map_or(Ok(()), |(field, _, cause)| Err(Error::invalid(field, cause)))
    }
}
