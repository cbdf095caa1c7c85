//! The cache together with the state that filling it needs.

use std::sync::Arc;

use super::coalescing::Coalescer;
use super::hit_for_miss::HitForMiss;
use super::slice_fills::SliceFills;
use super::unstored::UnstoredTable;
use crate::app::cache::Cache;

pub struct ReadThroughCache {
    pub(crate) tiers: Cache,
    /// The fills that are running on this node.
    pub(crate) coalescer: Coalescer,
    pub(crate) slice_fills: Arc<SliceFills>,
    pub(crate) hit_for_miss: HitForMiss,
    pub(crate) unstored: UnstoredTable,
}

impl ReadThroughCache {
    pub(crate) fn over(tiers: Cache) -> Arc<Self> {
        Arc::new(Self {
            tiers,
            coalescer: Coalescer::default(),
            slice_fills: Arc::default(),
            hit_for_miss: HitForMiss::new(),
            unstored: UnstoredTable::new(),
        })
    }
}
