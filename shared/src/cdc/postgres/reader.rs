//! Reads a replication slot, and tells the server how much of its log it may discard.

use std::time::Duration;

use anyhow::{Context, bail, ensure};
use bytes::{Buf, BufMut};
use postgres_protocol::message::backend::Message;
use postgres_protocol::message::frontend::CopyData;
use tokio::time::{Instant, timeout_at};

use super::client::{Client, Received, ServerError};
use super::pgoutput::Decoder;
use crate::cdc::batch::Batch;
use crate::cdc::database::PositionLost;

const REPORT_EVERY: Duration = Duration::from_secs(1);
/// Each report asks for an answer, but a server that is decoding a huge transaction can take half a minute to give one.
const MAX_UNANSWERED_REPORTS: u32 = 60;

pub(in crate::cdc) struct Reader {
    client: Client,
    decoder: Decoder,
    /// Everything up to here is purged.
    purged: u64,
    /// The same at the last report. The server is told this older position, which every node has seen in Redis by now.
    /// A new leader whose checkpoint was behind the slot would have to purge everything.
    purged_earlier: u64,
    next_report: Instant,
    unanswered_reports: u32,
}

impl Reader {
    pub(super) fn new(client: Client, decoder: Decoder, position: u64) -> Self {
        let next_report = Instant::now() + REPORT_EVERY;
        Self { client, decoder, purged: position, purged_earlier: position, next_report, unanswered_reports: 0 }
    }

    pub(in crate::cdc) fn confirm(&mut self, position: u64) {
        self.purged = position;
    }

    pub(in crate::cdc) async fn read(&mut self, batch: &mut Batch) -> anyhow::Result<()> {
        if Instant::now() >= self.next_report {
            ensure!(self.unanswered_reports < MAX_UNANSWERED_REPORTS, "the server has been silent for a minute");
            self.report(self.purged_earlier, true)?;
            (self.purged_earlier, self.next_report) = (self.purged, Instant::now() + REPORT_EVERY);
            self.unanswered_reports += 1;
        }
        let Ok(received) = timeout_at(self.next_report, self.client.receive()).await else { return Ok(()) };
        self.unanswered_reports = 0;
        match received {
            Ok(Received::Message(Message::CopyData(body))) => self.apply(body.data(), batch),
            Ok(Received::Message(Message::CopyDone | Message::CommandComplete(_))) => {
                bail!("the server has ended the stream")
            }
            Ok(Received::TooLarge) => {
                batch.every_table();
                Ok(())
            }
            Ok(_) => Ok(()),
            // The publication did not exist at this position, a file of the log is gone, the slot is invalidated, or a value
            // cannot be converted to UTF-8. Trying again would fail in the same place for ever.
            Err(error)
                if matches!(ServerError::code_of(&error), Some("42704" | "58P01" | "55000" | "22021" | "22P05")) =>
            {
                bail!(PositionLost(error.to_string()))
            }
            Err(error) => Err(error),
        }
    }

    fn apply(&mut self, mut data: &[u8], batch: &mut Batch) -> anyhow::Result<()> {
        match data.try_get_u8()? {
            // Two positions and a time come before the plugin's message.
            b'w' => self
                .decoder
                .decode(data.get(24..).unwrap_or_default(), batch)
                .context("the stream has a malformed message"),
            // The server sends a keepalive whenever it has caught up, which carries the position past other tables' changes.
            b'k' => {
                let (position, _time, wants_reply) =
                    (data.try_get_u64()?, data.try_get_u64()?, data.try_get_u8()? != 0);
                if !self.decoder.is_in_transaction() {
                    batch.advance(position);
                }
                // A server that is shutting down waits until it hears that everything was received.
                if wants_reply { self.report(self.purged, false) } else { Ok(()) }
            }
            _ => Ok(()),
        }
    }

    /// Queues a standby status update.
    fn report(&mut self, position: u64, wants_reply: bool) -> anyhow::Result<()> {
        let mut update = vec![b'r'];
        // Written, flushed, applied, and a time that the server only shows.
        [position, position, position, 0].into_iter().for_each(|field| update.put_u64(field));
        update.put_u8(wants_reply.into());
        CopyData::new(&update[..])?.write(&mut self.client.outgoing);
        Ok(())
    }
}
