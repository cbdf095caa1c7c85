//! Collects the rows of committed transactions until they are purged, in bounded memory. No I/O.

use std::collections::{BTreeSet, HashMap, HashSet};

/// A transaction with more distinct rows than this, or with more bytes in their values, purges a whole table instead.
const MAX_ROWS: usize = 10_000;
const MAX_BYTES: usize = 4 << 20;
/// The most transactions that are purged together.
const MAX_COMMITS: usize = 1_000;
/// The most prepared XA transactions whose rows are remembered.
const MAX_PREPARED: usize = 256;

/// The values of a table's [`columns`](super::Table::columns), as text. `None` is NULL.
pub type Row = Vec<Option<String>>;

/// An insert has no old row, and a delete no new one.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct RowChange {
    /// The index in [`Source::tables`](super::Source::tables).
    pub table: usize,
    pub old: Option<Row>,
    pub new: Option<Row>,
}

/// What to purge.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Changes {
    pub rows: HashSet<RowChange>,
    /// The tables in which any row may have changed.
    pub tables: BTreeSet<usize>,
    /// The size of the values in `rows`.
    bytes: usize,
}

/// By what a database can tell whether a transaction is visible yet.
#[derive(Clone, Debug, PartialEq)]
pub(super) enum CommitId {
    /// PostgreSQL's transaction id.
    Xid(u32),
    /// A set of MySQL's global transaction ids.
    Gtid(String),
    /// MariaDB's position in the binary log.
    Position(u64),
}

/// Whole transactions.
#[derive(Debug, Default, PartialEq)]
pub(super) struct Committed {
    pub changes: Changes,
    /// Only those of transactions that changed a followed table.
    pub ids: Vec<CommitId>,
    /// Where the stream can be resumed after them.
    pub position: u64,
}

pub(super) struct Batch {
    table_count: usize,
    /// The transaction that is being read.
    open: Changes,
    prepared: HashMap<String, Changes>,
    committed: Option<Committed>,
}

impl RowChange {
    /// The old row and the new one.
    pub fn rows(&self) -> impl Iterator<Item = &Row> {
        self.old.iter().chain(&self.new)
    }

    /// The value of a column, if the table did not have it in this row before.
    pub fn new_value(&self, column: usize) -> Option<&str> {
        let value = self.new.as_ref()?[column].as_deref()?;
        (self.old.as_ref().and_then(|old| old[column].as_deref()) != Some(value)).then_some(value)
    }

    fn bytes(&self) -> usize {
        self.rows().flatten().flatten().map(String::len).sum()
    }
}

impl Changes {
    pub(super) fn is_empty(&self) -> bool {
        self.rows.is_empty() && self.tables.is_empty()
    }

    fn is_full(&self) -> bool {
        self.rows.len() > MAX_ROWS || self.bytes > MAX_BYTES
    }

    fn add(&mut self, other: Self) {
        self.rows.extend(other.rows);
        self.tables.extend(other.tables);
        self.bytes += other.bytes;
    }
}

impl Batch {
    pub(super) fn new(table_count: usize) -> Self {
        Self { table_count, open: Changes::default(), prepared: HashMap::new(), committed: None }
    }

    /// False once the open transaction purges the whole table, so that its other rows need no decoding.
    pub(super) fn wants_rows(&self, table: usize) -> bool {
        !self.open.tables.contains(&table)
    }

    pub(super) fn row(&mut self, change: RowChange) {
        let bytes = change.bytes();
        if self.wants_rows(change.table) && self.open.rows.insert(change) {
            self.open.bytes += bytes;
        }
        if self.open.is_full() {
            let mut weights = vec![0; self.table_count];
            self.open.rows.iter().for_each(|row| weights[row.table] += MAX_BYTES / MAX_ROWS + row.bytes());
            (0..self.table_count).max_by_key(|&table| weights[table]).into_iter().for_each(|table| self.table(table));
        }
    }

    /// Rows of this table have changed, and cannot be named.
    pub(super) fn table(&mut self, table: usize) {
        if self.open.tables.insert(table) {
            self.open.rows.retain(|row| row.table != table);
            self.open.bytes = self.open.rows.iter().map(RowChange::bytes).sum();
        }
    }

    pub(super) fn every_table(&mut self) {
        (0..self.table_count).for_each(|table| self.table(table));
    }

    /// Remembers the open transaction. The rows of an XA transaction are in the log when it is prepared, but become
    /// visible only with a later statement.
    pub(super) fn prepare(&mut self, xid: String) {
        let rows: usize = self.prepared.values().map(|changes| changes.rows.len()).sum();
        let bytes: usize = self.prepared.values().map(|changes| changes.bytes).sum();
        if self.prepared.len() >= MAX_PREPARED || rows > MAX_ROWS || bytes > MAX_BYTES {
            self.prepared.clear();
        }
        self.prepared.insert(xid, self.open.clone());
    }

    /// Makes a prepared transaction the open one again. One that is not remembered may have changed anything.
    pub(super) fn resume_prepared(&mut self, xid: &str) {
        match self.prepared.remove(xid) {
            Some(changes) => self.open.add(changes),
            None => self.every_table(),
        }
    }

    pub(super) fn forget_prepared(&mut self, xid: &str) {
        self.prepared.remove(xid);
    }

    /// Ends the open transaction.
    pub(super) fn commit(&mut self, position: u64, id: CommitId) {
        let (changes, committed) = (std::mem::take(&mut self.open), self.advance(position));
        if !changes.is_empty() {
            committed.changes.add(changes);
            committed.ids.push(id);
        }
    }

    /// The stream has got this far, and is between two transactions.
    pub(super) fn advance(&mut self, position: u64) -> &mut Committed {
        let committed = self.committed.get_or_insert_default();
        committed.position = committed.position.max(position);
        committed
    }

    pub(super) fn has_committed(&self) -> bool {
        self.committed.is_some()
    }

    pub(super) fn is_full(&self) -> bool {
        self.committed.as_ref().is_some_and(|it| it.changes.is_full() || it.ids.len() >= MAX_COMMITS)
    }

    pub(super) fn take(&mut self) -> Option<Committed> {
        self.committed.take()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn insert(table: usize, value: impl ToString) -> RowChange {
        RowChange { table, old: None, new: Some(vec![Some(value.to_string())]) }
    }

    fn commit(batch: &mut Batch) -> Changes {
        batch.commit(1, CommitId::Xid(1));
        batch.take().unwrap().changes
    }

    #[test]
    fn a_huge_transaction_purges_only_its_large_table_whole() {
        let mut batch = Batch::new(2);
        (0..MAX_ROWS).for_each(|id| batch.row(insert(1, id)));
        batch.row(insert(0, "small"));
        (0..5 * MAX_ROWS).for_each(|id| batch.row(insert(1, id)));
        let changes = commit(&mut batch);
        assert_eq!((changes.rows, changes.tables), ([insert(0, "small")].into(), [1].into()));
    }

    #[test]
    fn rows_with_the_same_values_count_once_and_long_values_count_more() {
        let mut batch = Batch::new(1);
        (0..5 * MAX_ROWS).for_each(|id| batch.row(insert(0, id % 3)));
        assert_eq!(commit(&mut batch).rows.len(), 3);
        (0..5).for_each(|id| batch.row(insert(0, id.to_string().repeat(MAX_BYTES / 4))));
        assert_eq!(commit(&mut batch).tables, [0].into());
    }

    #[test]
    fn an_open_transaction_is_not_taken() {
        let mut batch = Batch::new(1);
        batch.advance(7);
        batch.row(insert(0, 1));
        assert_eq!(batch.take(), Some(Committed { position: 7, ..Committed::default() }));
        assert_eq!(commit(&mut batch).rows.len(), 1);
    }
}
