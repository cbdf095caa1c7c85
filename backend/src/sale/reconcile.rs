//! Compares one sale in Redis with the database, and repairs any difference.

use std::sync::Arc;

use super::{
    purge::sale_purge,
    rebuild::Rebuilder,
    state::{RedisSnapshot, SaleReader, SaleRow},
    writer::OrderWriter,
};
use crate::{error::Result, outbox::Outbox, time::TimeZones};

pub(super) struct Reconciler {
    pub zones: TimeZones,
    pub reader: Arc<SaleReader>,
    pub writer: Arc<OrderWriter>,
    pub rebuilder: Arc<Rebuilder>,
    pub outbox: Arc<Outbox>,
}

impl Reconciler {
    /// Whether [`Self::reconcile`] would certainly find nothing to repair in a sale that is not stalled. No I/O.
    pub(super) fn agrees(&self, row: &SaleRow, snapshot: RedisSnapshot) -> bool {
        snapshot.matches(row, self.zones)
            && snapshot.restocked == row.restocked.0
            && !row.is_outdated()
            && (snapshot.stock..=snapshot.stock + snapshot.pending).contains(&row.units())
    }

    /// `row` must have been read before `snapshot`. `stalled` says that the messages of the sale's pending orders seem
    /// to be lost.
    pub(super) async fn reconcile(&self, row: &SaleRow, snapshot: RedisSnapshot, stalled: bool) -> Result<()> {
        if !snapshot.matches(row, self.zones) {
            self.rebuilder.rebuild(row.voucher, None).await?;
        } else if snapshot.restocked < row.restocked.0 {
            // Redis has missed a restock. This purge applies it first.
            self.outbox.purge(&sale_purge(row.voucher)).await?;
        } else if row.is_outdated() || self.has_drifted(row, snapshot).await? {
            self.rebuilder.rebuild(row.voucher, Some(row.generation)).await?;
        } else if stalled {
            self.writer.flush_pending(row.voucher).await?;
        }
        Ok(())
    }

    /// Whether the two stocks differ by more than the pending orders explain, as after an edit in SQL or a Redis
    /// failover that lost writes.
    ///
    /// The two sides cannot be read at the same instant. But between restocks the database's stock only falls, so in a
    /// healthy sale:
    ///
    /// - Redis's stock is at most the database's stock read *before* the snapshot, and
    /// - Redis's stock plus its pending orders is at least the database's stock read *after* the snapshot.
    async fn has_drifted(&self, earlier: &SaleRow, snapshot: RedisSnapshot) -> Result<bool> {
        let comparable =
            |row: &SaleRow| row.restocked.0 == snapshot.restocked && row.generation.0 == snapshot.generation;
        let too_high = comparable(earlier) && snapshot.stock > earlier.units();
        let too_low = |row: &SaleRow| comparable(row) && snapshot.stock + snapshot.pending < row.units();
        // Checking the earlier row first saves a query in the usual case.
        Ok(too_high || too_low(earlier) && too_low(&self.reader.row(earlier.voucher).await?))
    }
}
