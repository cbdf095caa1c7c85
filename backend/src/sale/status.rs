//! The status of a stored order.
//!
//! ```text
//! unpaid ──▶ paid ──▶ used
//!    │         │
//!    ▼         ▼
//! cancelled  refunded      These two return the unit to the stock.
//! ```

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::db::Int;

/// Each has the number that hmdp gives it in `tb_voucher_order.status`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Status {
    Unpaid = 1,
    Paid = 2,
    Used = 3,
    Cancelled = 4,
    Refunded = 6,
}

impl Status {
    pub(super) const ALL: [Self; 5] = [Self::Unpaid, Self::Paid, Self::Used, Self::Cancelled, Self::Refunded];

    /// hmdp's 5, "being refunded", counts as refunded.
    pub(super) fn of(Int(number): Int) -> Option<Self> {
        Self::ALL.into_iter().find(|status| status.number() == number).or((number == 5).then_some(Self::Refunded))
    }

    pub(super) fn number(self) -> i64 {
        self as i64
    }

    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Unpaid => "unpaid",
            Self::Paid => "paid",
            Self::Used => "used",
            Self::Cancelled => "cancelled",
            Self::Refunded => "refunded",
        }
    }
}
