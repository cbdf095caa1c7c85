//! Turns a value in the binary log into the text that a query would give. No I/O.

use encoding_rs::Encoding;
use mysql_async::Value;
use uuid::Uuid;

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Kind {
    Integer {
        bits: u32,
        is_unsigned: bool,
    },
    Text(&'static Encoding),
    /// MariaDB's `UUID`, or `BINARY(16)`.
    Uuid,
    Enum(Vec<String>),
    Date,
    /// `DATETIME`, as SQL writes it, or `TIMESTAMP`, in seconds since 1970. Both without a fraction.
    Time,
}

impl Kind {
    /// From `information_schema.columns`. `None` if a template cannot use the type.
    pub(super) fn parse(column_type: &str, charset: Option<&str>) -> Option<Self> {
        let integer = |bits| Some(Self::Integer { bits, is_unsigned: column_type.contains("unsigned") });
        match column_type.split(['(', ' ']).next()? {
            "tinyint" => integer(8),
            "smallint" => integer(16),
            "mediumint" => integer(24),
            "int" => integer(32),
            "bigint" => integer(64),
            "char" | "varchar" | "tinytext" | "text" | "mediumtext" | "longtext" => {
                let label = charset?.trim_end_matches("mb4").trim_end_matches("mb3");
                // MySQL's `utf16` is big-endian, and not one of the web's labels.
                Encoding::for_label(label.as_bytes()).filter(|encoding| encoding.is_ascii_compatible()).map(Self::Text)
            }
            _ if matches!(column_type, "uuid" | "binary(16)") => Some(Self::Uuid),
            "enum" => Some(Self::Enum(enum_labels(column_type.strip_prefix("enum(")?))),
            "date" => Some(Self::Date),
            "datetime" | "timestamp" => Some(Self::Time),
            _ => None,
        }
    }

    /// `None` if the value is not of this kind.
    pub(super) fn text(&self, value: &Value) -> Option<String> {
        match (self, value) {
            // The log need not say which integers are unsigned, so only their bits count.
            (Self::Integer { .. }, Value::Int(number)) => self.text(&Value::UInt(number.cast_unsigned())),
            (Self::Integer { bits, is_unsigned }, Value::UInt(number)) => {
                let (top, unused) = (number << (64 - bits), 64 - bits);
                Some(if *is_unsigned { (top >> unused).to_string() } else { (top.cast_signed() >> unused).to_string() })
            }
            (Self::Text(encoding), Value::Bytes(bytes)) => {
                encoding.decode_without_bom_handling_and_without_replacement(bytes).map(Into::into)
            }
            (Self::Uuid, Value::Bytes(bytes)) => {
                // The log leaves out trailing zeros.
                let mut padded = [0; 16];
                padded.get_mut(..bytes.len())?.copy_from_slice(bytes);
                Some(Uuid::from_bytes(padded).to_string())
            }
            (Self::Enum(labels), Value::Int(number)) => {
                labels.get(usize::try_from(*number).ok()?.checked_sub(1)?).cloned()
            }
            (Self::Date, Value::Date(year, month, day, ..)) => Some(format!("{year:04}-{month:02}-{day:02}")),
            (Self::Time, Value::Date(year, month, day, hour, minute, second, _)) => {
                Some(format!("{year:04}-{month:02}-{day:02} {hour:02}:{minute:02}:{second:02}"))
            }
            (Self::Time, Value::Bytes(seconds)) => str::from_utf8(seconds).ok()?.split('.').next().map(Into::into),
            (Self::Time, Value::Int(seconds)) => Some(seconds.to_string()),
            _ => None,
        }
    }
}

/// Reads `'a','it''s')`.
fn enum_labels(list: &str) -> Vec<String> {
    let (mut labels, mut label, mut is_quoted, mut characters) =
        (Vec::new(), String::new(), false, list.chars().peekable());
    while let Some(character) = characters.next() {
        match character {
            '\'' | '\\' if is_quoted && characters.next_if_eq(&character).is_some() => label.push(character),
            '\'' => is_quoted = !is_quoted,
            _ if is_quoted => label.push(character),
            _ => labels.push(std::mem::take(&mut label)),
        }
    }
    labels
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn an_integer_has_the_sign_of_its_column_however_it_was_decoded(number: u32) {
            for value in [Value::Int(number.into()), Value::Int(number.cast_signed().into()), Value::UInt(number.into())] {
                let text = |column_type| Kind::parse(column_type, None).unwrap().text(&value).unwrap();
                prop_assert_eq!([text("int(10) unsigned"), text("int")], [number.to_string(), number.cast_signed().to_string()]);
            }
        }

        #[test]
        fn the_labels_of_an_enum_are_read_back(labels in prop::collection::vec(r"[a',()\\é ]{0,5}", 1..5)) {
            let quoted = Vec::from_iter(labels.iter().map(|label| format!("'{}'", label.replace('\\', r"\\").replace('\'', "''"))));
            prop_assert_eq!(Kind::parse(&format!("enum({})", quoted.join(",")), None), Some(Kind::Enum(labels)));
        }
    }
}
