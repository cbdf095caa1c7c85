//! One interface to PostgreSQL and MySQL.

use std::time::Duration;

use anyhow::{Context, anyhow};
use tokio::time::timeout;

use super::batch::{Batch, CommitId};
use super::checkpoint::Place;
use super::finding::{Finding, Severity};
use super::source::Source;
use super::url::Engine;
use super::{mysql, postgres};

const QUERY_TIMEOUT: Duration = Duration::from_secs(5);
/// Creating a slot waits for the transactions that are running.
const SET_UP_TIMEOUT: Duration = Duration::from_secs(20);

/// A connection for queries. After an error it must not be used again.
pub(super) enum Connection<'a> {
    Postgres(postgres::Connection<'a>),
    MySql(mysql::Connection<'a>),
}

/// A connection that streams the log.
pub(super) enum Reader {
    Postgres(Box<postgres::Reader>),
    MySql(Box<mysql::Reader>),
}

/// Where to begin streaming.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Begin {
    At(u64),
    /// There is no checkpoint, so anywhere will do.
    Anywhere,
    /// The stream cannot be read from where it was left.
    Anew,
}

pub(super) struct Started {
    pub reader: Reader,
    pub position: u64,
    /// False if changes since the checkpoint may have been missed.
    pub is_resumed: bool,
    /// Transactions before `position` that may not be visible yet.
    pub in_flight: Vec<CommitId>,
}

/// The database can no longer stream from the position that it was given.
#[derive(Debug, thiserror::Error)]
#[error("the saved position is lost: {0}")]
pub(super) struct PositionLost(pub String);

async fn within<T>(limit: Duration, work: impl Future<Output = anyhow::Result<T>>) -> anyhow::Result<T> {
    timeout(limit, work).await.map_err(|_| anyhow!("the database did not answer within {limit:?}"))?
}

impl<'a> Connection<'a> {
    pub(super) async fn open(source: &'a Source) -> anyhow::Result<Self> {
        let open = async {
            Ok(match source.url.engine {
                Engine::Postgres => Self::Postgres(postgres::Connection::open(source).await?),
                Engine::MySql => Self::MySql(mysql::Connection::open(source).await?),
            })
        };
        within(QUERY_TIMEOUT, open).await.with_context(|| format!("cannot connect to {}", source.url))
    }

    /// What is wrong with the set-up. With `may_create`, what Levee is allowed to set up is created.
    pub(super) async fn inspect(&mut self, may_create: bool) -> anyhow::Result<Vec<Finding>> {
        let mut findings = match self {
            Self::Postgres(connection) => within(SET_UP_TIMEOUT, connection.inspect(may_create)).await?,
            Self::MySql(connection) => within(SET_UP_TIMEOUT, connection.inspect()).await?,
        };
        findings.sort_by_key(|finding| finding.severity);
        Ok(findings)
    }

    /// The end of the log. With `is_exact` it covers every commit so far, even one that is not on disk yet.
    pub(super) async fn head(&mut self, is_exact: bool) -> anyhow::Result<Place> {
        match self {
            Self::Postgres(connection) => within(QUERY_TIMEOUT, connection.head(is_exact)).await,
            Self::MySql(connection) => within(QUERY_TIMEOUT, connection.head()).await,
        }
    }

    /// Whether a query that begins now sees all these transactions.
    pub(super) async fn are_visible(&mut self, ids: &[CommitId]) -> anyhow::Result<bool> {
        match self {
            Self::Postgres(connection) => within(QUERY_TIMEOUT, connection.are_visible(ids)).await,
            Self::MySql(connection) => within(QUERY_TIMEOUT, connection.are_visible(ids)).await,
        }
    }

    /// `is_elected` means that any other reader is a former leader, which may be disconnected.
    pub(super) async fn start(&mut self, begin: Begin, is_elected: bool) -> anyhow::Result<Started> {
        match self {
            Self::Postgres(connection) => within(SET_UP_TIMEOUT, connection.start(begin, is_elected)).await,
            Self::MySql(connection) => within(SET_UP_TIMEOUT, connection.start(begin)).await,
        }
    }
}

impl Reader {
    /// Reads one message into the batch. Cancel-safe.
    pub(super) async fn read(&mut self, batch: &mut Batch) -> anyhow::Result<()> {
        match self {
            Self::Postgres(reader) => reader.read(batch).await,
            Self::MySql(reader) => reader.read(batch).await,
        }
    }

    /// Lets the database discard its log up to here.
    pub(super) fn confirm(&mut self, position: u64) {
        if let Self::Postgres(reader) = self {
            reader.confirm(position);
        }
    }

    /// Whether a table has been redefined, so that reading on needs a new reader.
    pub(super) fn is_outdated(&self) -> bool {
        matches!(self, Self::MySql(reader) if reader.is_outdated())
    }
}

/// Everything that is wrong with the database's set-up, the worst first. It changes nothing.
pub async fn check(source: &Source) -> Vec<Finding> {
    let findings = async {
        let mut connection = Connection::open(source).await?;
        let mut findings = connection.inspect(false).await?;
        let of_streaming = match &mut connection {
            Connection::Postgres(connection) => within(QUERY_TIMEOUT, connection.try_streaming()).await?,
            Connection::MySql(connection) => within(QUERY_TIMEOUT, connection.try_streaming()).await?,
        };
        findings.extend(of_streaming);
        findings.sort_by_key(|finding| finding.severity);
        anyhow::Ok(findings)
    };
    findings.await.unwrap_or_else(|error| vec![Severity::Fatal.of(format!("{error:#}"))])
}
