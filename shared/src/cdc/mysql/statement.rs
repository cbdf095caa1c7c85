//! What a statement in the binary log means for the followed tables. No I/O.
//!
//! It is not parsed. A statement that mentions a table is taken to change all of its rows.

#[derive(Debug, PartialEq)]
pub(in crate::cdc) enum Statement<'a> {
    Begin,
    /// A rollback is logged too, if it could not undo everything.
    End,
    /// Each has the XA transaction's id.
    XaEnd(&'a str),
    XaCommit(&'a str),
    XaRollback(&'a str),
    /// It changes no row that exists.
    Harmless,
    /// A write that was logged as a statement. Through triggers, views and functions, it may change any table.
    Write,
    /// `ALTER`, `TRUNCATE`, `RENAME`, `DROP`, and anything unknown.
    Definition,
}

impl<'a> Statement<'a> {
    pub(in crate::cdc) fn parse(text: &'a str) -> Self {
        let rest = without_leading_comments(text);
        let first = Vec::from_iter(words(rest).take(2).map(str::to_ascii_uppercase));
        let xid = || rest.splitn(3, ' ').nth(2).unwrap_or_default().trim();
        match Vec::from_iter(first.iter().map(String::as_str))[..] {
            ["BEGIN"] | ["XA", "START"] => Self::Begin,
            ["COMMIT" | "ROLLBACK"] => Self::End,
            ["XA", "END"] => Self::XaEnd(xid()),
            ["XA", "COMMIT"] => Self::XaCommit(xid()),
            ["XA", "ROLLBACK"] => Self::XaRollback(xid()),
            ["CREATE", "OR"] => Self::Definition,
            [
                "CREATE" | "SAVEPOINT" | "ROLLBACK" | "RELEASE" | "GRANT" | "REVOKE" | "FLUSH" | "ANALYZE" | "OPTIMIZE",
                ..,
            ]
            | ["DROP" | "ALTER", "USER" | "ROLE" | "INDEX" | "TRIGGER" | "TEMPORARY"] => Self::Harmless,
            ["INSERT" | "UPDATE" | "DELETE" | "REPLACE" | "LOAD" | "SELECT" | "WITH" | "DO" | "CALL", ..] => {
                Self::Write
            }
            _ => Self::Definition,
        }
    }
}

fn without_leading_comments(text: &str) -> &str {
    let mut rest = text.trim_start();
    loop {
        let end = match rest.as_bytes() {
            // The server runs what is in these two.
            [b'/', b'*', b'!', ..] | [b'/', b'*', b'M', b'!', ..] => return rest,
            [b'/', b'*', ..] => "*/",
            [b'#', ..] | [b'-', b'-', ..] => "\n",
            _ => return rest,
        };
        rest = rest.split_once(end).map_or("", |(_, rest)| rest.trim_start());
    }
}

/// Whether a statement that ran with `default_schema` can refer to anything in `schema`.
pub(in crate::cdc) fn is_in_schema(text: &str, default_schema: &str, schema: &str) -> bool {
    default_schema.eq_ignore_ascii_case(schema) || mentions(text, schema)
}

/// Whether a definition may have changed a table, given that it [can refer](is_in_schema) to its schema.
pub(in crate::cdc) fn may_redefine(text: &str, schema: &str, table: &str) -> bool {
    let is_of_schema =
        || words(text).take(6).any(|word| ["DATABASE", "SCHEMA"].iter().any(|it| word.eq_ignore_ascii_case(it)));
    mentions(text, table)
        || is_of_schema() && mentions(text, schema) && (mentions(text, "drop") || mentions(text, "replace"))
}

/// A name that needs quotes can be several words.
fn mentions(text: &str, name: &str) -> bool {
    words(name).all(|part| words(text).any(|word| word.eq_ignore_ascii_case(part)))
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| !(c.is_alphanumeric() || c == '_' || c == '$')).filter(|word| !word.is_empty())
}

#[cfg(test)]
mod tests {
    use super::Statement::*;
    use super::*;

    #[test]
    fn statements_are_told_apart_by_their_first_words() {
        for (text, expected) in [
            ("BEGIN", Begin),
            ("ROLLBACK", End),
            ("ROLLBACK TO `a`", Harmless),
            ("XA COMMIT X'61',X'',1", XaCommit("X'61',X'',1")),
            ("/* app */ /* job */ update product set a = 1", Write),
            ("CREATE TABLE review (id INT REFERENCES product (id))", Harmless),
            ("create or replace table product (id int)", Definition),
            ("/*!40000 ALTER TABLE product DISABLE KEYS */", Definition),
            ("/* never closed", Definition),
            ("-- flush it\n# create anew\n/*Make*/ truncate product", Definition),
        ] {
            assert_eq!(Statement::parse(text), expected, "{text}");
        }
    }

    #[test]
    fn a_table_is_found_only_as_a_whole_word() {
        let redefines = |text| may_redefine(text, "shop", "product");
        assert!(redefines("RENAME TABLE `shop`.`Product` TO old") && redefines("DROP DATABASE IF EXISTS shop"));
        assert!(!redefines("ALTER TABLE product_review ADD a INT") && !redefines("DROP TABLE shop.other"));
    }
}
