//! A followed table's columns, and the rows that an event of the binary log has for it.

use mysql_async::binlog::events::{OptionalMetaExtractor, RowsEventData, TableMapEvent};
use mysql_async::binlog::row::BinlogRow;
use mysql_async::binlog::value::BinlogValue;
use mysql_async::prelude::Queryable;
use mysql_async::{Conn, Value};

use super::column::Kind;
use super::plain;
use crate::cdc::batch::{Batch, Row, RowChange};
use crate::cdc::source::Table;

pub(super) struct Column {
    pub name: String,
    /// The type as SQL writes it.
    pub description: String,
    pub kind: Option<Kind>,
}

pub(super) struct Definition {
    pub schema: String,
    pub name: String,
    /// All of them, in their order. Empty if the table is missing, or hidden from this user.
    pub columns: Vec<Column>,
    wanted: Vec<String>,
}

impl Definition {
    pub(super) async fn read(connection: &mut Conn, table: &Table, default_schema: &str) -> anyhow::Result<Self> {
        let (schema, name) = table.split_name();
        let schema = schema.unwrap_or(default_schema);
        let select = "SELECT column_name, column_type, character_set_name FROM information_schema.columns
                      WHERE table_schema = ? AND table_name = ? ORDER BY ordinal_position";
        let column = |(name, column_type, charset): (String, String, Option<String>)| Column {
            name,
            kind: Kind::parse(&column_type, charset.as_deref()),
            description: charset.map_or(column_type.clone(), |charset| format!("{column_type} in {charset}")),
        };
        let columns = connection.exec_map(select, (schema, name), column).await.map_err(plain)?;
        Ok(Self { schema: schema.into(), name: name.into(), columns, wanted: table.columns.clone() })
    }

    pub(super) fn column(&self, name: &str) -> Option<&Column> {
        self.columns.iter().find(|column| column.name.eq_ignore_ascii_case(name))
    }

    /// Whether the server ignores case depends on its settings. Ignoring it can only purge too much.
    pub(super) fn is_mapped_by(&self, map: &TableMapEvent<'_>) -> bool {
        map.table_name().eq_ignore_ascii_case(&self.name) && map.database_name().eq_ignore_ascii_case(&self.schema)
    }

    /// Adds the event's rows to the batch. `None` if they cannot be named.
    pub(super) fn add_rows<'a>(
        &self,
        table: usize,
        event: &'a RowsEventData<'a>,
        map: &'a TableMapEvent<'a>,
        batch: &mut Batch,
    ) -> Option<()> {
        let columns = self.locate(map)?;
        // A row has only the columns whose bit is set.
        let places = |present: Option<Vec<bool>>| {
            let place = |index: usize| {
                present
                    .as_ref()
                    .filter(|it| it.get(index) == Some(&true))
                    .map(|it| it[..index].iter().filter(|&&is| is).count())
            };
            Vec::from_iter(columns.iter().map(|(index, _)| place(*index)))
        };
        let old_places = places(event.columns_before_image().map(|bits| bits.iter().by_vals().collect()));
        let new_places = places(event.columns_after_image().map(|bits| bits.iter().by_vals().collect()));
        let cell = |row: &BinlogRow, place: usize, kind: &Kind| match row.as_ref(place)? {
            BinlogValue::Value(Value::NULL) => Some(None),
            BinlogValue::Value(value) => kind.text(value).map(Some),
            _ => None,
        };
        // A minimal image of the new row leaves out what has not changed.
        let values = |row: &BinlogRow, places: &[Option<usize>], unchanged: Option<&Row>| -> Option<Row> {
            let value = |(index, (place, (_, kind))): (usize, (&Option<usize>, &(usize, &Kind)))| match place {
                Some(place) => cell(row, *place, kind),
                None => Some(unchanged?[index].clone()),
            };
            places.iter().zip(&columns).enumerate().map(value).collect()
        };
        for rows in event.rows(map) {
            let (old, new) = rows.ok()?;
            let old = if let Some(row) = &old { Some(values(row, &old_places, None)?) } else { None };
            let new = if let Some(row) = &new { Some(values(row, &new_places, old.as_ref())?) } else { None };
            batch.row(RowChange { table, old, new });
        }
        Some(())
    }

    /// Each wanted column's index in the event, and its kind.
    fn locate(&self, map: &TableMapEvent<'_>) -> Option<Vec<(usize, &Kind)>> {
        let metadata = OptionalMetaExtractor::new(map.iter_optional_meta()).ok()?;
        let mut names: Vec<String> =
            metadata.iter_column_name().map(|name| Some(name.ok()?.name().into())).collect::<Option<_>>()?;
        // Without `binlog_row_metadata = FULL`, only the present definition can tell which column is which.
        if names.is_empty() && (self.wanted.is_empty() || map.columns_count() == self.columns.len() as u64) {
            names.extend(self.columns.iter().map(|column| column.name.clone()));
        }
        let locate = |wanted: &String| {
            Some((
                names.iter().position(|name| name.eq_ignore_ascii_case(wanted))?,
                self.column(wanted)?.kind.as_ref()?,
            ))
        };
        self.wanted.iter().map(locate).collect()
    }
}
