//! Reads the binary log's events, and finds the ends of its transactions.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::Duration;

use anyhow::{Context, bail};
use futures::StreamExt;
use mysql_async::BinlogStream;
use mysql_async::binlog::events::{Event, EventData, GtidEvent, QueryEvent, RowsEventData};
use tokio::time::{Instant, timeout_at};
use uuid::Uuid;

use super::statement::{self, Statement};
use super::table::Definition;
use super::{plain, position, server_code};
use crate::cdc::batch::{Batch, CommitId};
use crate::cdc::database::PositionLost;

/// The server sends a heartbeat each second.
const MAX_SILENCE: Duration = Duration::from_secs(15);
const CANNOT_READ_LOG: u16 = 1236;

/// The types of event that `mysql_async` has no use for or does not know. Those from 160 are MariaDB's.
const HEARTBEATS: [u8; 2] = [27, 41];
const FORMAT_DESCRIPTION: u8 = 15;
const BINLOG_CHECKPOINT: u8 = 161;
const MARIADB_GTID: u8 = 162;
const GTID_LIST: u8 = 163;
const START_ENCRYPTION: u8 = 164;
const COMPRESSED_QUERY: u8 = 165;
const COMPRESSED_ROWS: std::ops::RangeInclusive<u8> = 166..=171;
/// In the flags of MariaDB's GTID event: the one statement that follows is the whole transaction.
const STANDALONE: u8 = 1;

pub(in crate::cdc) struct Reader {
    stream: BinlogStream,
    tables: Vec<Definition>,
    /// The end of the last event.
    position: u64,
    is_in_transaction: bool,
    /// The open transaction's id on MySQL, and its XA id.
    gtid: Option<String>,
    xid: String,
    last_heard: Instant,
    is_outdated: bool,
}

impl Reader {
    /// Waits for the first events, so that a position which the server no longer has fails here.
    pub(super) async fn begin(stream: BinlogStream, tables: Vec<Definition>, position: u64) -> anyhow::Result<Self> {
        let (is_in_transaction, gtid, xid, is_outdated) = Default::default();
        let mut reader =
            Self { stream, tables, position, is_in_transaction, gtid, xid, last_heard: Instant::now(), is_outdated };
        while reader.next().await?.header().event_type_raw() != FORMAT_DESCRIPTION {}
        Ok(reader)
    }

    pub(in crate::cdc) fn is_outdated(&self) -> bool {
        self.is_outdated && !self.is_in_transaction
    }

    async fn next(&mut self) -> anyhow::Result<Event> {
        let next = timeout_at(self.last_heard + MAX_SILENCE, self.stream.next()).await;
        self.last_heard = Instant::now();
        match next.context("the server has fallen silent")?.context("the server has ended the stream")?.map_err(plain) {
            Err(error) if server_code(&error) == Some(CANNOT_READ_LOG) => bail!(PositionLost(error.to_string())),
            event => event,
        }
    }

    pub(in crate::cdc) async fn read(&mut self, batch: &mut Batch) -> anyhow::Result<()> {
        let event = self.next().await?;
        let (kind, end) = (event.header().event_type_raw(), event.header().log_pos());
        // An event that is not in the file, or is inside a compressed transaction, has no offset.
        if end != 0 && !HEARTBEATS.contains(&kind) {
            self.position = position::after_event(self.position, end);
        }
        match event.read_data() {
            Ok(Some(data)) => self.apply(data, batch)?,
            Ok(None) => self.apply_mariadb(kind, event.data(), batch),
            Err(error) => bail!(PositionLost(format!("an event of type {kind} cannot be read: {error}"))),
        }
        Ok(())
    }

    fn apply(&mut self, data: EventData<'_>, batch: &mut Batch) -> anyhow::Result<()> {
        match data {
            EventData::RowsEvent(rows) => self.rows(&rows, batch),
            EventData::QueryEvent(query) => self.statement(&query, batch),
            EventData::GtidEvent(event) => self.gtid = Some(gtid(&event)),
            EventData::XidEvent(_) => self.commit(batch),
            EventData::XaPrepareLogEvent(_) => {
                // With one phase this event is the commit, so its rows are purged now as well.
                batch.prepare(std::mem::take(&mut self.xid));
                self.commit(batch);
            }
            EventData::ExecuteLoadQueryEvent(_) => batch.every_table(),
            // The server admits to changes that are not in the log.
            EventData::IncidentEvent(_) => {
                batch.every_table();
                self.commit(batch);
            }
            EventData::RotateEvent(rotate) => {
                self.position = self.position.max(position::parse(&rotate.name(), rotate.position())?.1);
                // A transaction that a crash cut short never ends.
                self.is_in_transaction = false;
                batch.advance(self.position);
            }
            EventData::FormatDescriptionEvent(_) | EventData::PreviousGtidsEvent(_) => self.between_transactions(batch),
            _ => {}
        }
        Ok(())
    }

    fn apply_mariadb(&mut self, kind: u8, data: &[u8], batch: &mut Batch) {
        match kind {
            MARIADB_GTID => self.is_in_transaction = data.get(12).is_some_and(|flags| flags & STANDALONE == 0),
            BINLOG_CHECKPOINT | GTID_LIST | START_ENCRYPTION => self.between_transactions(batch),
            COMPRESSED_QUERY => {
                batch.every_table();
                self.is_outdated = true;
                self.end_statement(batch);
            }
            _ if COMPRESSED_ROWS.contains(&kind) => {
                let table_id = data.iter().take(6).rev().fold(0, |id, &byte| id << 8 | u64::from(byte));
                let map = self.stream.get_tme(table_id);
                let is_changed = |table: &usize| map.is_none_or(|map| self.tables[*table].is_mapped_by(map));
                (0..self.tables.len()).filter(is_changed).for_each(|table| batch.table(table));
            }
            _ => {}
        }
    }

    fn rows(&self, rows: &RowsEventData<'_>, batch: &mut Batch) {
        let Some(map) = self.stream.get_tme(rows.table_id()) else { return batch.every_table() };
        for (index, table) in self.tables.iter().enumerate().filter(|(_, table)| table.is_mapped_by(map)) {
            // The decoder can panic on an unusual value, and would do so again each time that the event is read.
            if batch.wants_rows(index)
                && !matches!(catch_unwind(AssertUnwindSafe(|| table.add_rows(index, rows, map, batch))), Ok(Some(())))
            {
                batch.table(index);
            }
        }
    }

    fn statement(&mut self, query: &QueryEvent<'_>, batch: &mut Batch) {
        let (text, default_schema) = (query.query(), query.schema());
        let in_reach = self
            .tables
            .iter()
            .enumerate()
            .filter(|(_, it)| statement::is_in_schema(&text, &default_schema, &it.schema));
        match Statement::parse(&text) {
            Statement::Begin => self.is_in_transaction = true,
            Statement::End => self.is_in_transaction = false,
            Statement::XaEnd(xid) => self.xid = xid.into(),
            Statement::XaCommit(xid) => batch.resume_prepared(xid),
            Statement::XaRollback(xid) => batch.forget_prepared(xid),
            Statement::Harmless => {}
            Statement::Write => in_reach.for_each(|(index, _)| batch.table(index)),
            Statement::Definition => {
                for (index, _) in
                    in_reach.filter(|(_, table)| statement::may_redefine(&text, &table.schema, &table.name))
                {
                    batch.table(index);
                    self.is_outdated = true;
                }
            }
        }
        self.end_statement(batch);
    }

    fn end_statement(&mut self, batch: &mut Batch) {
        if !self.is_in_transaction {
            self.commit(batch);
        }
    }

    fn commit(&mut self, batch: &mut Batch) {
        self.is_in_transaction = false;
        batch.commit(self.position, self.gtid.take().map_or(CommitId::Position(self.position), CommitId::Gtid));
    }

    fn between_transactions(&self, batch: &mut Batch) {
        if !self.is_in_transaction {
            batch.advance(self.position);
        }
    }
}

fn gtid(event: &GtidEvent) -> String {
    let tag = event.tag().map(|tag| format!("{}:", tag.as_str())).unwrap_or_default();
    format!("{}:{tag}{}", Uuid::from_bytes(event.sid()), event.gno())
}
