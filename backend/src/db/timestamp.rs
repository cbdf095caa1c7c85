//! A time in a row. SQLite stores whatever text it is given, so there a date without a time is read as midnight.

use chrono::{DateTime, NaiveDate, NaiveTime, Utc};
use sqlx::{
    Database, Decode, MySql, Sqlite, Type, Value, ValueRef, error::BoxDynError, mysql::MySqlValueRef,
    sqlite::SqliteValueRef,
};

#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Timestamp(pub DateTime<Utc>);

impl<DB: Database> Type<DB> for Timestamp
where
    DateTime<Utc>: Type<DB>,
{
    fn type_info() -> DB::TypeInfo {
        DateTime::<Utc>::type_info()
    }

    fn compatible(column: &DB::TypeInfo) -> bool {
        DateTime::<Utc>::compatible(column)
    }
}

impl Decode<'_, Sqlite> for Timestamp {
    fn decode(value: SqliteValueRef<'_>) -> Result<Self, BoxDynError> {
        let value = ValueRef::to_owned(&value);
        let midnight = |date: NaiveDate| date.and_time(NaiveTime::MIN).and_utc();
        Ok(Self(value.try_decode().or_else(|error| value.try_decode().map(midnight).or(Err(error)))?))
    }
}

impl Decode<'_, MySql> for Timestamp {
    fn decode(value: MySqlValueRef<'_>) -> Result<Self, BoxDynError> {
        <DateTime<Utc> as Decode<MySql>>::decode(value).map(Self)
    }
}
