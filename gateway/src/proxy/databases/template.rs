//! A text in which `{column}` stands for a row's value. No I/O.

use levee_shared::cdc::Row;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

/// All but the unreserved characters of RFC 3986, so that a value is safe in a path and in a query alike.
const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');

#[derive(Debug)]
pub(super) struct Template {
    /// Each column's index in a row, with the text before it.
    parts: Vec<(String, usize)>,
    end: String,
}

impl Template {
    /// Adds the columns that it names to `columns`, which are those of the rows that it will be given.
    pub(super) fn parse(text: &str, columns: &mut Vec<String>) -> Result<Self, String> {
        let malformed = || format!("{text:?} has a brace that is not part of a {{column}}");
        let (mut parts, mut rest) = (Vec::new(), text);
        while let Some((before, after)) = rest.split_once('{') {
            let (name, after) = after.split_once('}').ok_or_else(malformed)?;
            let name = name.trim();
            if name.is_empty() || name.contains('{') || before.contains('}') {
                return Err(malformed());
            }
            if before.ends_with('$') {
                return Err(format!("{text:?} would keep its $: a column is written {{{name}}}"));
            }
            if !columns.iter().any(|column| column == name) {
                columns.push(name.into());
            }
            parts.extend(columns.iter().position(|column| column == name).map(|index| (before.to_owned(), index)));
            rest = after;
        }
        match rest {
            _ if rest.contains('}') => Err(malformed()),
            _ if text.trim().is_empty() => Err("a template is blank".into()),
            end => Ok(Self { parts, end: end.into() }),
        }
    }

    /// The text, if it names no column.
    pub(super) fn constant(&self) -> Option<&str> {
        self.parts.is_empty().then_some(&self.end)
    }

    /// `None` if one of its values is NULL.
    pub(super) fn fill(&self, row: &Row) -> Option<String> {
        self.fill_with(row, |text, value| text.push_str(value))
    }

    /// The same with the values percent-encoded.
    pub(super) fn fill_encoded(&self, row: &Row) -> Option<String> {
        self.fill_with(row, |text, value| text.extend(utf8_percent_encode(value, RESERVED)))
    }

    fn fill_with(&self, row: &Row, write: impl Fn(&mut String, &str)) -> Option<String> {
        let mut text = String::new();
        for (before, column) in &self.parts {
            text.push_str(before);
            write(&mut text, row.get(*column)?.as_deref()?);
        }
        Some(text + &self.end)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn templates_share_their_columns_and_null_names_nothing() {
        let mut columns = Vec::new();
        let [one, both] = ["p-{id}", "{ kind }/{id}!"].map(|text| Template::parse(text, &mut columns).unwrap());
        assert_eq!(columns, ["id", "kind"]);
        assert_eq!(both.fill(&vec![Some("7".into()), Some(String::new())]).unwrap(), "/7!");
        let row = vec![Some("7".into()), None];
        assert_eq!((one.fill(&row), both.fill(&row)), (Some("p-7".into()), None));
    }

    #[test]
    fn a_stray_brace_is_refused() {
        for text in ["{", "a}", "{}", "{{id}}", "{a}}", "}{a}", " ", "p-${id}"] {
            assert!(Template::parse(text, &mut Vec::new()).is_err(), "{text}");
        }
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn a_value_stays_one_segment_or_parameter_of_a_url(value: String) {
            let url = Template::parse("/p/{a}/x?q={a}&r", &mut Vec::new()).unwrap().fill_encoded(&vec![Some(value.clone())]).unwrap();
            let decode = |part| percent_encoding::percent_decode_str(part).decode_utf8().unwrap().into_owned();
            let parts = Vec::from_iter(url.split(['/', '?', '=', '&', '#', '+']).map(decode));
            prop_assert_eq!(parts, ["", "p", &value, "x", "q", &value, "r"]);
        }
    }
}
