//! Integer types that work with both drivers. SQLite cannot bind `u64`, and sqlx will not read an unsigned MySQL column
//! as `i64`.

use std::{fmt, str::FromStr};

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};
use sqlx::{
    Database, Decode, Encode, MySql, Sqlite, Type, ValueRef,
    encode::IsNull,
    error::BoxDynError,
    mysql::{MySqlTypeInfo, MySqlValueRef},
    sqlite::{SqliteTypeInfo, SqliteValueRef},
};
use utoipa::{
    PartialSchema, ToSchema,
    openapi::{ObjectBuilder, RefOr, Schema, Type as SchemaKind, schema::AnyOfBuilder},
};

/// A row's id. In input it is a number or a string of digits.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
pub(crate) struct Id(pub i64);

/// Any integer column, whatever its width and sign.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, ToSchema)]
pub(crate) struct Int(pub i64);

impl ToSchema for Id {}

impl PartialSchema for Id {
    fn schema() -> RefOr<Schema> {
        let number = ObjectBuilder::new().schema_type(SchemaKind::Integer).minimum(Some(0)).maximum(Some(i64::MAX));
        let digits = ObjectBuilder::new().schema_type(SchemaKind::String).pattern(Some("^[0-9]{1,18}$"));
        AnyOfBuilder::new().item(number).item(digits).into()
    }
}

impl Id {
    /// Serializes an order's id as a string, because it is too large for a JavaScript number.
    pub(crate) fn as_text<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        out.collect_str(self)
    }
}

macro_rules! integer_column {
    ($name:ident) => {
        impl Type<Sqlite> for $name {
            fn type_info() -> SqliteTypeInfo {
                <i64 as Type<Sqlite>>::type_info()
            }

            fn compatible(column: &SqliteTypeInfo) -> bool {
                <i64 as Type<Sqlite>>::compatible(column)
            }
        }

        impl Type<MySql> for $name {
            fn type_info() -> MySqlTypeInfo {
                <i64 as Type<MySql>>::type_info()
            }

            fn compatible(column: &MySqlTypeInfo) -> bool {
                <i64 as Type<MySql>>::compatible(column) || <u64 as Type<MySql>>::compatible(column)
            }
        }

        impl<'q, DB: Database> Encode<'q, DB> for $name
        where
            i64: Encode<'q, DB>,
        {
            fn encode_by_ref(&self, buffer: &mut DB::ArgumentBuffer) -> Result<IsNull, BoxDynError> {
                self.0.encode_by_ref(buffer)
            }
        }

        impl Decode<'_, Sqlite> for $name {
            fn decode(value: SqliteValueRef<'_>) -> Result<Self, BoxDynError> {
                <i64 as Decode<Sqlite>>::decode(value).map(Self)
            }
        }

        impl Decode<'_, MySql> for $name {
            fn decode(value: MySqlValueRef<'_>) -> Result<Self, BoxDynError> {
                if <u64 as Type<MySql>>::compatible(&value.type_info()) {
                    return Ok(Self(<u64 as Decode<MySql>>::decode(value)?.try_into()?));
                }
                <i64 as Decode<MySql>>::decode(value).map(Self)
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
                self.0.fmt(out)
            }
        }
    };
}

integer_column!(Id);
integer_column!(Int);

const EXPECTED: &str = "a whole number from 0 to 9223372036854775807";

impl FromStr for Id {
    type Err = String;

    /// Accepts digits only. Otherwise `+7` would be another spelling of 7, which the gateway's guard would have to
    /// know.
    fn from_str(text: &str) -> Result<Self, String> {
        let digits = text.bytes().all(|byte| byte.is_ascii_digit());
        text.parse().ok().filter(|_| digits).map(Self).ok_or_else(|| format!("expected {EXPECTED}"))
    }
}

impl<'de> Deserialize<'de> for Id {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        struct NumberOrDigits;

        impl de::Visitor<'_> for NumberOrDigits {
            type Value = Id;

            fn expecting(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
                out.write_str(EXPECTED)
            }

            fn visit_u64<E: de::Error>(self, number: u64) -> Result<Id, E> {
                number.try_into().map(Id).map_err(|_| E::invalid_value(de::Unexpected::Unsigned(number), &self))
            }

            fn visit_i64<E: de::Error>(self, number: i64) -> Result<Id, E> {
                if number < 0 { Err(E::invalid_value(de::Unexpected::Signed(number), &self)) } else { Ok(Id(number)) }
            }

            fn visit_str<E: de::Error>(self, text: &str) -> Result<Id, E> {
                text.parse().map_err(E::custom)
            }
        }

        input.deserialize_any(NumberOrDigits)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_id_is_digits_only() {
        assert_eq!("007".parse(), Ok(Id(7)));
        for text in ["", "+7", "-7", " 7", "7.0", "0x7", "９", "9223372036854775808"] {
            assert!(text.parse::<Id>().is_err(), "{text:?}");
        }
    }
}
