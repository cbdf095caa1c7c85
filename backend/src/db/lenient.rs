//! Keeps one bad value from failing a whole query. People edit these tables by hand, and SQLite checks no types.

use std::{
    fmt::Display,
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use sqlx::{Database, Decode, FromRow, Row, Type, Value, ValueRef, error::BoxDynError};

const WARNING_INTERVAL: Duration = Duration::from_secs(10);

static WARNED_AT: Mutex<Option<Instant>> = Mutex::new(None);

/// Decodes the rows, and leaves out those that cannot be decoded.
pub(crate) fn readable<R: Row, T: for<'r> FromRow<'r, R>>(rows: Vec<R>) -> Vec<T> {
    rows.iter()
        .filter_map(|row| T::from_row(row).inspect_err(|error| warn("a list leaves out a row", error)).ok())
        .collect()
}

/// A column that decodes whatever it holds.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Lenient<T> {
    Value(T),
    Null,
    Unreadable,
}

impl<T> From<Lenient<T>> for Option<T> {
    fn from(column: Lenient<T>) -> Self {
        if let Lenient::Value(value) = column { Some(value) } else { None }
    }
}

impl<DB: Database, T: Type<DB>> Type<DB> for Lenient<T> {
    fn type_info() -> DB::TypeInfo {
        T::type_info()
    }

    fn compatible(_: &DB::TypeInfo) -> bool {
        true
    }
}

impl<DB: Database, T: Type<DB> + for<'v> Decode<'v, DB>> Decode<'_, DB> for Lenient<T> {
    fn decode(value: DB::ValueRef<'_>) -> Result<Self, BoxDynError> {
        if value.is_null() {
            return Ok(Self::Null);
        }
        let decoded = ValueRef::to_owned(&value).try_decode().inspect_err(|error| warn("a value is ignored", error));
        Ok(decoded.map_or(Self::Unreadable, Self::Value))
    }
}

fn warn(effect: &str, cause: &impl Display) {
    let mut warned_at = WARNED_AT.lock();
    if warned_at.is_none_or(|at| at.elapsed() > WARNING_INTERVAL) {
        *warned_at = Some(Instant::now());
        tracing::warn!("the database holds something unreadable, so {effect}: {cause}");
    }
}
