//! What to follow.

use super::url::DatabaseUrl;

#[derive(Clone, Debug, PartialEq)]
pub struct Source {
    /// For logs and metrics.
    pub name: String,
    pub url: DatabaseUrl,
    pub tables: Vec<Table>,
    /// The names of PostgreSQL's replication slot and publication.
    pub slot: String,
    pub publication: String,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Table {
    /// `table` or `schema.table`, in the database's own spelling and without quotes.
    pub name: String,
    /// The columns whose values make up a [`Row`](super::Row), in this order.
    pub columns: Vec<String>,
    /// Any text that changes when the rules for purging the table do. The whole table is then purged once, because the
    /// old rules may have left pages stale.
    pub rules: String,
}

impl Table {
    /// The schema, if one is given, and the table.
    pub(super) fn split_name(&self) -> (Option<&str>, &str) {
        self.name.split_once('.').map_or((None, &self.name), |(schema, table)| (Some(schema), table))
    }

    /// A short hash of the rules, and of what the database says about the table's `definition`.
    pub(super) fn digest(&self, definition: &str) -> String {
        let text = format!("{:?}", (&self.name, &self.columns, &self.rules, definition));
        blake3::hash(text.as_bytes()).to_hex()[..16].to_owned()
    }
}
