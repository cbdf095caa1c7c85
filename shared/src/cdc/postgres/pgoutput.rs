//! Decodes the messages of the `pgoutput` plugin, version 1. No I/O.

use std::collections::HashMap;

use bytes::Buf;

use crate::cdc::batch::{Batch, CommitId, Row, RowChange};

/// The type of `char(n)`, whose values are padded with spaces.
const BPCHAR: u32 = 1042;

/// A table to follow.
pub(in crate::cdc) struct Followed {
    /// The table itself and its partitions.
    pub relations: Vec<u32>,
    /// `None` if a column's type cannot be used, so that no row can be named.
    pub columns: Option<Vec<String>>,
}

#[derive(Clone, Copy)]
struct Column {
    /// Its place in a tuple.
    index: usize,
    /// Whether it is part of the replica identity, and so has its old value in the stream.
    is_key: bool,
    is_padded: bool,
}

#[derive(Clone, Copy)]
enum Cell<'a> {
    Null,
    /// A large value that an update has left alone is not sent again.
    Unchanged,
    Text(&'a [u8]),
}

/// A followed table's index and its columns in one relation. `None` if one of them is missing.
type Layout = (usize, Option<Vec<Column>>);

pub(in crate::cdc) struct Decoder {
    tables: Vec<Followed>,
    layouts: HashMap<u32, Vec<Layout>>,
    xid: Option<u32>,
}

impl Decoder {
    pub(in crate::cdc) fn new(tables: Vec<Followed>) -> Self {
        Self { tables, layouts: HashMap::new(), xid: None }
    }

    pub(in crate::cdc) fn is_in_transaction(&self) -> bool {
        self.xid.is_some()
    }

    /// `None` if the message is malformed.
    pub(in crate::cdc) fn decode(&mut self, mut message: &[u8], batch: &mut Batch) -> Option<()> {
        match message.try_get_u8().ok()? {
            b'B' => self.xid = Some(message.get(16..)?.try_get_u32().ok()?),
            b'C' => batch.commit(message.get(9..)?.try_get_u64().ok()?, CommitId::Xid(self.xid.take()?)),
            b'R' => self.relation(message)?,
            kind @ (b'I' | b'U' | b'D') => self.row(kind, message, batch)?,
            b'T' => {
                for mut relation in message.get(5..)?.chunks_exact(4) {
                    self.layouts
                        .get(&relation.get_u32())
                        .into_iter()
                        .flatten()
                        .for_each(|(table, _)| batch.table(*table));
                }
            }
            _ => {}
        }
        Some(())
    }

    fn relation(&mut self, mut message: &[u8]) -> Option<()> {
        let (relation, _schema, _name) = (message.try_get_u32().ok()?, string(&mut message)?, string(&mut message)?);
        let (_identity, count) = (message.try_get_u8().ok()?, message.try_get_u16().ok()?);
        let mut columns = HashMap::new();
        for index in 0..usize::from(count) {
            let (flags, name) = (message.try_get_u8().ok()?, string(&mut message)?);
            let (kind, _modifier) = (message.try_get_u32().ok()?, message.try_get_u32().ok()?);
            columns.insert(name, Column { index, is_key: flags & 1 != 0, is_padded: kind == BPCHAR });
        }
        let find = |names: &Vec<String>| names.iter().map(|name| columns.get(name.as_bytes()).copied()).collect();
        let followed = self.tables.iter().enumerate().filter(|(_, table)| table.relations.contains(&relation));
        let layouts = Vec::from_iter(followed.map(|(index, table)| (index, table.columns.as_ref().and_then(find))));
        if !layouts.is_empty() {
            self.layouts.insert(relation, layouts);
        }
        Some(())
    }

    fn row(&self, kind: u8, mut message: &[u8], batch: &mut Batch) -> Option<()> {
        let Some(layouts) = self.layouts.get(&message.try_get_u32().ok()?) else { return Some(()) };
        if !layouts.iter().any(|(table, _)| batch.wants_rows(*table)) {
            return Some(());
        }
        let (mut old, mut new) = (None, None);
        while let Ok(tag) = message.try_get_u8() {
            *if tag == b'N' { &mut new } else { &mut old } = Some(tuple(&mut message)?);
        }
        for (table, columns) in layouts {
            let change =
                columns.as_ref().and_then(|columns| change(*table, kind, columns, old.as_deref(), new.as_deref()));
            match change {
                Some(change) => batch.row(change),
                None => batch.table(*table),
            }
        }
        Some(())
    }
}

/// `None` if a value is not in the stream.
fn change(
    table: usize,
    kind: u8,
    columns: &[Column],
    old: Option<&[Cell<'_>]>,
    new: Option<&[Cell<'_>]>,
) -> Option<RowChange> {
    // An update that leaves the key alone has no old tuple.
    let old_row = if kind == b'I' {
        None
    } else {
        Some(values(columns, |it| old.or(new)?.get(it.index).copied().filter(|_| it.is_key))?)
    };
    let new_cell = |column: &Column| match new?.get(column.index)? {
        Cell::Unchanged => old?.get(column.index).copied(),
        cell => Some(*cell),
    };
    Some(RowChange { table, old: old_row, new: if kind == b'D' { None } else { Some(values(columns, new_cell)?) } })
}

fn values<'a>(columns: &[Column], cell: impl Fn(&Column) -> Option<Cell<'a>>) -> Option<Row> {
    let value = |column: &Column| match cell(column)? {
        Cell::Null => Some(None),
        Cell::Unchanged => None,
        Cell::Text(text) => {
            let text = str::from_utf8(text).ok()?;
            Some(Some(if column.is_padded { text.trim_end_matches(' ') } else { text }.to_owned()))
        }
    };
    columns.iter().map(value).collect()
}

fn tuple<'a>(message: &mut &'a [u8]) -> Option<Vec<Cell<'a>>> {
    let count = message.try_get_u16().ok()?;
    let cell = |_| match message.try_get_u8().ok()? {
        b'n' => Some(Cell::Null),
        b'u' => Some(Cell::Unchanged),
        b't' => {
            let length = message.try_get_u32().ok()? as usize;
            message.split_off(..length).map(Cell::Text)
        }
        _ => None,
    };
    (0..count).map(cell).collect()
}

fn string<'a>(message: &mut &'a [u8]) -> Option<&'a [u8]> {
    let end = message.iter().position(|&byte| byte == 0)?;
    message.split_off(..=end)?.get(..end)
}

#[cfg(test)]
mod tests {
    use bytes::BufMut;
    use proptest::collection::vec;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    /// A table of the text columns `a` and `b`, with a full replica identity, of which `b` is followed.
    fn decoder(batch: &mut Batch) -> Decoder {
        let mut decoder = Decoder::new(vec![Followed { relations: vec![7], columns: Some(vec!["b".into()]) }]);
        let relation = b"R\0\0\0\x07public\0t\0f\0\x02\x01a\0\0\0\0\x19\0\0\0\0\x01b\0\0\0\0\x19\0\0\0\0";
        decoder.decode(relation, batch).unwrap();
        decoder
    }

    fn encode(tag: u8, cells: &[Option<String>; 2]) -> Vec<u8> {
        let mut tuple = vec![tag, 0, 2];
        for cell in cells {
            tuple.put_u8(if cell.is_some() { b't' } else { b'n' });
            if let Some(text) = cell {
                tuple.put_u32(text.len() as u32);
                tuple.put(text.as_bytes());
            }
        }
        tuple
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn an_update_gives_its_old_and_new_value(old: [Option<String>; 2], new: [Option<String>; 2]) {
            let mut batch = Batch::new(1);
            let update = [b"U\0\0\0\x07".to_vec(), encode(b'O', &old), encode(b'N', &new)].concat();
            decoder(&mut batch).decode(&update, &mut batch).unwrap();
            batch.commit(1, CommitId::Xid(1));
            let expected = RowChange { table: 0, old: Some(vec![old[1].clone()]), new: Some(vec![new[1].clone()]) };
            prop_assert_eq!(batch.take().unwrap().changes.rows, [expected].into());
        }

        #[test]
        fn a_damaged_row_is_refused_or_purges_something(kind in "[IUD]", rest in vec(prop::sample::select(&b"NOKnut\0\x01\x02"[..]), 0..24)) {
            let mut batch = Batch::new(1);
            let decoded = decoder(&mut batch).decode(&[kind.as_bytes(), &[0, 0, 0, 7], &rest].concat(), &mut batch);
            batch.commit(1, CommitId::Xid(1));
            prop_assert!(decoded.is_none() || !batch.take().unwrap().changes.is_empty());
        }
    }
}
