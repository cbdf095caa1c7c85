//! PostgreSQL's logical replication, with the built-in `pgoutput` plugin.

mod catalog;
mod client;
mod inspect;
pub(super) mod pgoutput;
mod reader;

use std::time::Duration;

use anyhow::{Context, bail, ensure};
use postgres_protocol::escape::{escape_identifier, escape_literal};
use tokio::time::sleep;

use self::client::{Client, ServerError};
pub(super) use self::reader::Reader;
use super::batch::CommitId;
use super::checkpoint::Place;
use super::database::{self, Begin, Started};
use super::finding::{Finding, Severity};
use super::source::Source;

/// Enough for a former leader's connection to close.
const MAX_SLOT_POLLS: usize = 20;
const SLOT_POLL: Duration = Duration::from_millis(50);

pub(super) struct Connection<'a> {
    source: &'a Source,
    client: Client,
    /// The log's identity, once the query for [`head`](Self::head) is prepared.
    log: Option<String>,
}

struct Slot {
    /// The server process that is streaming it.
    reader: Option<String>,
    /// `None` if the server has discarded log that the slot needs.
    confirmed: Option<u64>,
}

impl<'a> Connection<'a> {
    pub(super) async fn open(source: &'a Source) -> anyhow::Result<Self> {
        Ok(Self { source, client: Client::connect(&source.url, None).await?, log: None })
    }

    pub(super) async fn inspect(&mut self, may_create: bool) -> anyhow::Result<Vec<Finding>> {
        inspect::run(&mut self.client, self.source, may_create).await
    }

    /// A replication connection has its own limit, and can have its own rules.
    pub(super) async fn try_streaming(&mut self) -> anyhow::Result<Option<Finding>> {
        Ok(match Client::connect(&self.source.url, Some("UTF8")).await {
            // `inspect` reports a missing privilege, with its statement.
            Err(error) if ServerError::code_of(&error) != Some("42501") => {
                Some(Severity::Fatal.of(format!("cannot open a replication connection: {error:#}")))
            }
            _ => self.slot().await?.and_then(|slot| slot.reader).map(|_| {
                Severity::Warning.of(format!(
                    "a gateway is reading the slot {}. Unless it shares this one's Redis, give `slot` another name",
                    self.source.slot
                ))
            }),
        })
    }

    pub(super) async fn head(&mut self, is_exact: bool) -> anyhow::Result<Place> {
        let log = match &self.log {
            Some(log) => log.clone(),
            None => self.prepare_head().await?,
        };
        let row = self.client.row(&format!("EXECUTE head({is_exact})")).await?;
        let (position, definitions) = row.split_first().context("the server gave no position")?;
        let tables = self.source.tables.iter().zip(definitions).map(|(table, definition)| table.digest(definition));
        Ok(Place { log, position: parse_lsn(position)?, tables: tables.collect() })
    }

    /// Only flushed log is streamed, and the server can leave the rest unflushed for many seconds. That rest may hold an
    /// asynchronous commit. So an exact answer then commits an empty message, which flushes all before it.
    async fn prepare_head(&mut self) -> anyhow::Result<String> {
        let definitions =
            self.source.tables.iter().map(|table| catalog::definition_query(table, &self.source.publication));
        let prepare = format!(
            "PREPARE head(boolean) AS
             SELECT CASE WHEN NOT $1 THEN pg_current_wal_flush_lsn()
                         WHEN inserted <= pg_current_wal_flush_lsn() THEN inserted
                         ELSE pg_logical_emit_message(true, 'levee', ''::text) END{}
             FROM pg_current_wal_insert_lsn() AS inserted;
             SELECT concat(system_identifier, ':', left(pg_walfile_name(pg_current_wal_lsn()), 8), ':', current_database())
             FROM pg_control_system()",
            definitions.map(|query| format!(", ({query})")).collect::<String>(),
        );
        Ok(self.log.insert(self.client.row(&prepare).await?.concat()).clone())
    }

    pub(super) async fn are_visible(&mut self, ids: &[CommitId]) -> anyhow::Result<bool> {
        let snapshot = self.client.row("SELECT pg_current_snapshot()").await?.concat();
        let xids = ids.iter().filter_map(|id| if let CommitId::Xid(xid) = id { Some(*xid) } else { None });
        sees_all(&snapshot, xids).with_context(|| format!("{snapshot:?} is not a snapshot"))
    }

    pub(super) async fn start(&mut self, begin: Begin, is_elected: bool) -> anyhow::Result<Started> {
        let name = escape_literal(&self.source.slot);
        let slot = self.free_slot(is_elected).await?;
        let (position, is_resumed) = match (slot.as_ref().and_then(|slot| slot.confirmed), begin) {
            (Some(confirmed), Begin::At(saved)) if confirmed <= saved => (saved, true),
            (Some(confirmed), Begin::At(_) | Begin::Anywhere) => (confirmed, false),
            _ => {
                if slot.is_some() {
                    self.client.query(&format!("SELECT pg_drop_replication_slot({name})")).await?;
                }
                let create = format!("SELECT lsn FROM pg_create_logical_replication_slot({name}, 'pgoutput')");
                let created = self
                    .client
                    .row(&create)
                    .await
                    .context("cannot create the slot, which waits for open transactions")?;
                (parse_lsn(&created.concat())?, false)
            }
        };
        let mut tables = Vec::new();
        for table in &self.source.tables {
            tables.push(catalog::Definition::read(&mut self.client, table, &self.source.publication).await?);
        }
        let decoder = pgoutput::Decoder::new(
            self.source.tables.iter().zip(&tables).map(|(table, it)| it.followed(table)).collect(),
        );
        // Such a database can hold any bytes, and the server would end the stream at the first that are not UTF-8.
        let is_unchecked = self.client.row("SHOW server_encoding").await?.concat() == "SQL_ASCII";
        let mut stream = Client::connect(&self.source.url, Some(if is_unchecked { "SQL_ASCII" } else { "UTF8" }))
            .await
            .context("cannot open a replication connection")?;
        let command = format!(
            "START_REPLICATION SLOT {} LOGICAL {:X}/{:X} (proto_version '1', publication_names {})",
            escape_identifier(&self.source.slot),
            position >> 32,
            position as u32,
            escape_literal(&escape_identifier(&self.source.publication)),
        );
        stream.query(&command).await?;
        let reader = database::Reader::Postgres(Box::new(Reader::new(stream, decoder, position)));
        Ok(Started { reader, position, is_resumed, in_flight: Vec::new() })
    }

    /// Returns the slot, if it exists, once nobody is streaming it.
    async fn free_slot(&mut self, is_elected: bool) -> anyhow::Result<Option<Slot>> {
        for _ in 0..MAX_SLOT_POLLS {
            let slot = self.slot().await?;
            let Some(reader) = slot.as_ref().and_then(|slot| slot.reader.as_ref()) else { return Ok(slot) };
            if is_elected {
                // A frozen leader would otherwise keep the slot for a minute.
                let stop = format!(
                    "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE pid = {} AND application_name = '{}'",
                    reader.parse::<u32>()?,
                    client::APPLICATION,
                );
                self.client.query(&stop).await?;
            }
            sleep(SLOT_POLL).await;
        }
        bail!("the slot {} is in use. Gateways that share no Redis each need a `slot` of their own", self.source.slot)
    }

    async fn slot(&mut self) -> anyhow::Result<Option<Slot>> {
        let select = format!(
            "SELECT active_pid, confirmed_flush_lsn, wal_status, plugin = 'pgoutput' AND database = current_database()
             FROM pg_replication_slots WHERE slot_name = {}",
            escape_literal(&self.source.slot)
        );
        let Some([reader, confirmed, status, is_ours]) = self.client.rows(&select).await?.pop() else {
            return Ok(None);
        };
        ensure!(
            is_ours == "t",
            "the slot {} is for another database or plugin: give `slot` another name",
            self.source.slot
        );
        let confirmed = parse_lsn(&confirmed).ok().filter(|_| status != "lost");
        Ok(Some(Slot { reader: Some(reader).filter(|reader| !reader.is_empty()), confirmed }))
    }
}

/// Drops the replication slot, which otherwise makes the server keep its log for ever.
pub async fn drop_slot(source: &Source) -> anyhow::Result<()> {
    let database::Connection::Postgres(mut connection) = database::Connection::open(source).await? else {
        bail!("only PostgreSQL has slots; MySQL and MariaDB keep nothing for Levee");
    };
    let slot = connection.slot().await?.with_context(|| format!("there is no slot named {}", source.slot))?;
    ensure!(
        slot.reader.is_none(),
        "the slot {} is in use: first stop every node that follows this database",
        source.slot
    );
    connection
        .client
        .query(&format!("SELECT pg_drop_replication_slot({})", escape_literal(&source.slot)))
        .await
        .map(drop)
}

fn parse_lsn(text: &str) -> anyhow::Result<u64> {
    let half = |half| u32::from_str_radix(half, 16).ok().map(u64::from);
    let parsed = text.split_once('/').and_then(|(high, low)| Some(half(high)? << 32 | half(low)?));
    parsed.with_context(|| format!("{text:?} is not a position in the log"))
}

/// Whether all these transactions have ended in a snapshot, which reads `xmin:xmax:running,running`.
///
/// The snapshot's ids have 64 bits and the stream's only the lower 32, so they are compared as PostgreSQL does: modulo
/// 2³², with half of all ids in the past.
fn sees_all(snapshot: &str, mut xids: impl Iterator<Item = u32>) -> Option<bool> {
    let mut ids = snapshot
        .split([':', ','])
        .skip(1)
        .filter(|id| !id.is_empty())
        .map(|id| id.parse::<u64>().ok().map(|id| id as u32));
    let (next, running) = (ids.next()??, ids.collect::<Option<Vec<_>>>()?);
    Some(xids.all(|xid| next.wrapping_sub(xid).cast_signed() > 0 && !running.contains(&xid)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_transaction_is_visible_once_it_has_ended_also_where_its_id_wraps_around() {
        let sees = |snapshot: &str, xid| sees_all(snapshot, [xid].into_iter()).unwrap();
        assert_eq!([9, 10, 11, 20].map(|xid| sees("10:20:10,14", xid)), [true, false, true, false]);
        let wrapped = format!("{0}:{1}:{0}", (1_u64 << 32) - 1, (1_u64 << 32) + 5);
        assert_eq!([u32::MAX - 1, u32::MAX, 4, 5].map(|xid| sees(&wrapped, xid)), [true, false, true, false]);
    }
}
