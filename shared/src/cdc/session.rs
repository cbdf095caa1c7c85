//! The leader's work: read the stream, wait until its rows are visible, purge them, and move the checkpoint.

use std::time::{Duration, Instant};

use anyhow::bail;
use futures::FutureExt;
use tokio::time::sleep;

use super::batch::{Batch, Changes, CommitId, Committed};
use super::checkpoint::{Checkpoint, Place, Target};
use super::database::{Begin, Connection, PositionLost, Reader, Started};
use super::finding::Severity;
use super::state::Shared;

const INSPECT_EVERY: Duration = Duration::from_secs(10);
/// For how long messages that have already arrived may delay the purge of those before them.
const MAX_GATHERING: Duration = Duration::from_millis(5);
/// A transaction is nearly always visible within a few round trips, which is sooner than the shortest sleep would end.
const POLLS_BEFORE_BACKOFF: usize = 8;
const MAX_BACKOFF: Duration = Duration::from_millis(20);

struct Session<'a> {
    shared: &'a Shared,
    connection: Connection<'a>,
    inspected: Instant,
}

/// Returns only on a failure.
pub(super) async fn follow(shared: &Shared, is_elected: bool) -> anyhow::Error {
    let mut is_lost = false;
    loop {
        let before = shared.checkpoint();
        match run(shared, is_lost, is_elected).await {
            Ok(()) => is_lost = false,
            // Unless starting anew has just failed too.
            Err(error) if error.is::<PositionLost>() && (!is_lost || shared.checkpoint() != before) => {
                tracing::warn!(database = shared.source.name, "{error}");
                is_lost = true;
                sleep(MAX_BACKOFF).await;
            }
            Err(error) => return error,
        }
    }
}

/// Ends without an error if the tables or the log have changed in a way that needs a new session.
async fn run(shared: &Shared, is_lost: bool, is_elected: bool) -> anyhow::Result<()> {
    let mut session =
        Session { shared, connection: Connection::open(&shared.source).await?, inspected: Instant::now() };
    session.inspect().await?;
    let (mut reader, mut checkpoint) = session.start(is_lost, is_elected).await?;
    let (mut batch, mut heads) = (Batch::new(shared.source.tables.len()), shared.head.subscribe());
    while !reader.is_outdated() {
        tokio::select! {
            biased;
            _ = heads.changed() => {
                let is_unreachable = |head: &Result<Target, _>| head.as_ref().is_ok_and(|it| !it.is_reachable_from(&checkpoint));
                if heads.borrow_and_update().as_ref().is_some_and(is_unreachable) {
                    break;
                }
                session.inspect_if_due().await?;
            }
            read = reader.read(&mut batch) => read?,
        }
        if batch.has_committed() {
            gather(&mut reader, &mut batch).await?;
        }
        if let Some(Committed { changes, ids, position }) = batch.take() {
            session.purge(changes, &ids).await?;
            if position > checkpoint.place.position {
                checkpoint.place.position = position;
                shared.progress.send_modify(|progress| progress.checkpoint = Some(checkpoint.clone()));
                reader.confirm(position);
            }
        }
    }
    Ok(())
}

/// Adds the messages that have already arrived, so that a busy database costs one purge for many transactions.
async fn gather(reader: &mut Reader, batch: &mut Batch) -> anyhow::Result<()> {
    let began = Instant::now();
    while !batch.is_full() && !reader.is_outdated() && began.elapsed() < MAX_GATHERING {
        let Some(read) = reader.read(batch).now_or_never() else { break };
        read?;
    }
    Ok(())
}

impl Session<'_> {
    /// Opens the stream, and purges the tables in which changes may have been missed.
    async fn start(&mut self, is_lost: bool, is_elected: bool) -> anyhow::Result<(Reader, Checkpoint)> {
        let (saved, head) = (self.shared.checkpoint(), self.connection.head(false).await?);
        let saved = saved.filter(|saved| saved.place.log == head.log && saved.place.position <= head.position);
        let begin = match &saved {
            _ if is_lost => Begin::Anew,
            Some(saved) => Begin::At(saved.place.position),
            None => Begin::Anywhere,
        };
        let Started { reader, position, is_resumed, in_flight } = self.connection.start(begin, is_elected).await?;
        let saved = saved.filter(|_| is_resumed);
        let is_followed =
            |table: &usize| saved.as_ref().is_some_and(|saved| saved.place.tables.contains(&head.tables[*table]));
        let mut missed = Changes::default();
        missed.tables.extend((0..head.tables.len()).filter(|table| !is_followed(table)));
        self.purge(missed, &in_flight).await?;

        let generation = saved.map_or_else(rand::random, |saved| saved.generation);
        let checkpoint = Checkpoint { generation, place: Place { position, ..head } };
        self.shared.progress.send_modify(|progress| {
            (progress.checkpoint, progress.is_following, progress.error) = (Some(checkpoint.clone()), true, None);
        });
        tracing::info!(database = self.shared.source.name, is_resumed, "following {}", self.shared.source.url);
        Ok((reader, checkpoint))
    }

    async fn purge(&mut self, changes: Changes, ids: &[CommitId]) -> anyhow::Result<()> {
        if changes.is_empty() {
            return Ok(());
        }
        let began = Instant::now();
        for polls in 1.. {
            if ids.is_empty() || self.connection.are_visible(ids).await? {
                break;
            }
            if polls > POLLS_BEFORE_BACKOFF {
                sleep((began.elapsed() / 8).min(MAX_BACKOFF)).await;
                // The transaction may be waiting for Levee itself, as its synchronous standby.
                self.inspect_if_due().await?;
            }
        }
        self.shared.purge(changes).await
    }

    async fn inspect_if_due(&mut self) -> anyhow::Result<()> {
        if self.inspected.elapsed() > INSPECT_EVERY { self.inspect().await } else { Ok(()) }
    }

    async fn inspect(&mut self) -> anyhow::Result<()> {
        let mut findings = self.connection.inspect(true).await?;
        self.inspected = Instant::now();
        let fatal =
            Vec::from_iter(findings.extract_if(.., |it| it.severity == Severity::Fatal).map(|it| it.to_string()));
        self.shared.progress.send_modify(|progress| {
            for finding in findings.iter().filter(|finding| !progress.findings.contains(finding)) {
                tracing::warn!(database = self.shared.source.name, "{finding}");
            }
            progress.findings = findings;
        });
        if !fatal.is_empty() {
            bail!(fatal.join(" Also, "));
        }
        Ok(())
    }
}
