//! The row-based binary log of MySQL and MariaDB.

mod client;
mod column;
mod inspect;
mod position;
mod reader;
pub(super) mod statement;
mod table;

use anyhow::{Context, bail};
use mysql_async::prelude::Queryable;
use mysql_async::{BinlogStream, BinlogStreamRequest, Conn};

use self::client::{connect, is_access_denied, plain, server_code};
pub(super) use self::position::is_same_file;
pub(super) use self::reader::Reader;
use self::table::Definition;
use super::batch::CommitId;
use super::checkpoint::Place;
use super::database::{self, Begin, Started};
use super::finding::Finding;
use super::source::Source;

pub(super) struct Connection<'a> {
    source: &'a Source,
    connection: Conn,
    is_mariadb: bool,
    /// Differs between a primary and its replicas.
    server_id: String,
}

/// The end of the binary log.
struct LogStatus {
    /// The files' name without their number.
    base_name: String,
    position: u64,
    /// The server's `binlog-do-db` and `binlog-ignore-db`.
    only: String,
    ignored: String,
}

impl<'a> Connection<'a> {
    pub(super) async fn open(source: &'a Source) -> anyhow::Result<Self> {
        let mut connection = connect(&source.url).await?;
        let select = "SELECT VERSION() LIKE '%MariaDB%', CONCAT(@@server_id, ':', @@hostname, ':', @@port)";
        let (is_mariadb, mut server_id): (bool, String) =
            connection.query_first(select).await.map_err(plain)?.context("no version")?;
        if !is_mariadb {
            server_id =
                connection.query_first("SELECT @@server_uuid").await.map_err(plain)?.context("no server_uuid")?;
        }
        Ok(Self { source, connection, is_mariadb, server_id })
    }

    pub(super) async fn inspect(&mut self) -> anyhow::Result<Vec<Finding>> {
        let status = self.log_status().await;
        inspect::run(&mut self.connection, self.source, self.is_mariadb, status).await
    }

    /// The privilege to stream shows only by trying.
    pub(super) async fn try_streaming(&mut self) -> anyhow::Result<Option<Finding>> {
        let request = BinlogStreamRequest::new(replica_id()).with_non_blocking();
        let first =
            async { futures::StreamExt::next(&mut self.stream(request).await?).await.transpose().map_err(plain) };
        match first.await {
            Err(error) if is_access_denied(&error) => Ok(Some(inspect::may_not_stream(&mut self.connection).await?)),
            _ => Ok(None),
        }
    }

    pub(super) async fn head(&mut self) -> anyhow::Result<Place> {
        let LogStatus { base_name, position, .. } = self.log_status().await?.context("the binary log is off")?;
        let tables = self.source.tables.iter().map(|table| table.digest(&self.source.url.database)).collect();
        Ok(Place { log: format!("{}:{base_name}", self.server_id), position, tables })
    }

    /// `None` if the binary log is off.
    async fn log_status(&mut self) -> anyhow::Result<Option<LogStatus>> {
        let is_renamed = !self.is_mariadb && self.connection.server_version() >= (8, 2, 0);
        let show = if is_renamed { "SHOW BINARY LOG STATUS" } else { "SHOW MASTER STATUS" };
        let Some(row) = self.connection.query_first::<mysql_async::Row, _>(show).await.map_err(plain)? else {
            return Ok(None);
        };
        let [file, offset, only, ignored] =
            [0, 1, 2, 3].map(|index| row.get_opt::<String, _>(index).and_then(Result::ok).unwrap_or_default());
        let (base_name, position) = position::parse(&file, offset.parse()?)?;
        Ok(Some(LogStatus { base_name: base_name.into(), position, only, ignored }))
    }

    pub(super) async fn are_visible(&mut self, ids: &[CommitId]) -> anyhow::Result<bool> {
        if let Some(CommitId::Position(last)) = ids.last().filter(|_| self.is_mariadb) {
            return Ok(self.visible_position().await? >= *last);
        }
        let gtids = Vec::from_iter(
            ids.iter().filter_map(|id| if let CommitId::Gtid(gtid) = id { Some(&**gtid) } else { None }),
        );
        let set = mysql_async::Value::from(gtids.join(",")).as_sql(false);
        let wait = format!("SELECT WAIT_FOR_EXECUTED_GTID_SET({set}, 1) = 0");
        self.connection.query_first(wait).await.map_err(plain)?.context("the server gave no row")
    }

    /// How far the binary log is visible on MariaDB. `SHOW MASTER STATUS` can be ahead of that.
    async fn visible_position(&mut self) -> anyhow::Result<u64> {
        let show = "SHOW STATUS LIKE 'binlog\\_snapshot\\_%'";
        let status: Vec<(String, String)> = self.connection.query(show).await.map_err(plain)?;
        let [(_, file), (_, offset)] = &status[..] else { bail!("the server has no binlog_snapshot_position") };
        Ok(position::parse(file, offset.parse()?)?.1)
    }

    pub(super) async fn start(&mut self, begin: Begin) -> anyhow::Result<Started> {
        let status = self.log_status().await?.context("the binary log is off")?;
        let (position, in_flight) = match begin {
            Begin::At(position) => (position, Vec::new()),
            _ if self.is_mariadb => (status.position, vec![CommitId::Position(status.position)]),
            _ => {
                let owned: Option<String> =
                    self.connection.query_first("SELECT @@GLOBAL.gtid_owned").await.map_err(plain)?;
                (status.position, vec![CommitId::Gtid(without_owners(&owned.unwrap_or_default()))])
            }
        };
        let mut tables = Vec::new();
        for table in &self.source.tables {
            tables.push(Definition::read(&mut self.connection, table, &self.source.url.database).await?);
        }
        let (file, offset) = position::file_and_offset(&status.base_name, position);
        let request = BinlogStreamRequest::new(replica_id()).with_filename(file.as_bytes()).with_pos(offset);
        let stream = match self.stream(request).await {
            Ok(stream) => Reader::begin(stream, tables, position).await,
            Err(error) => Err(error),
        };
        let reader = match stream {
            Err(error) if is_access_denied(&error) => {
                bail!(inspect::may_not_stream(&mut self.connection).await?.to_string())
            }
            reader => database::Reader::MySql(Box::new(reader?)),
        };
        Ok(Started { reader, position, is_resumed: matches!(begin, Begin::At(_)), in_flight })
    }

    async fn stream(&self, request: BinlogStreamRequest<'_>) -> anyhow::Result<BinlogStream> {
        let mut connection = connect(&self.source.url).await?;
        // A heartbeat each second, and MariaDB's own events as they are instead of stand-ins.
        let settings = "SET @master_heartbeat_period = 1000000000, @mariadb_slave_capability = 4";
        connection.query_drop(settings).await.map_err(plain)?;
        connection.get_binlog_stream(request).await.map_err(plain)
    }
}

/// The server disconnects any other replica with the same id, so it is random, and above the ids that people choose.
fn replica_id() -> u32 {
    rand::random_range(1 << 31..u32::MAX)
}

/// Makes a GTID set of `gtid_owned`, in which each id is followed by `#` and its thread.
fn without_owners(owned: &str) -> String {
    let mut parts = owned.split('#');
    let first = parts.next().unwrap_or_default();
    std::iter::once(first).chain(parts.map(|part| part.trim_start_matches(|c: char| c.is_ascii_digit()))).collect()
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_owned_gtids_become_a_set() {
        assert_eq!(super::without_owners("a-b:24#136:25#7,c-d:3#11"), "a-b:24:25,c-d:3");
    }
}
