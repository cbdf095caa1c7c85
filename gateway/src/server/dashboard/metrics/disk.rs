//! The metrics of the disk tier.

use super::encoder::TextEncoder;
use crate::app::cache::DiskStatus;

/// Without a disk tier the metrics have no series.
pub(super) fn write(out: &mut TextEncoder, disk: Option<&DiskStatus>, slice_fetches: u64) {
    let value =
        |out: &mut TextEncoder, of: &dyn Fn(&DiskStatus) -> u64| disk.iter().for_each(|it| out.value(&[], of(it)));
    value(out.gauge("levee_disk_bytes", "What the files on disk take."), &|disk| disk.bytes);
    value(out.gauge("levee_disk_capacity_bytes", "What they may take."), &|disk| disk.capacity);
    value(out.gauge("levee_disk_files", "Entries and slices on disk."), &|disk| disk.files);
    value(out.gauge("levee_disk_loading", "Whether the index is still being read."), &|disk| disk.is_loading.into());
    value(out.gauge("levee_disk_failing", "Whether the disk has failed in the last minute."), &|disk| {
        disk.failure.is_some().into()
    });
    value(out.counter("levee_disk_evictions_total", "Files deleted for lack of room."), &|disk| disk.evictions);
    value(out.counter("levee_disk_dropped_writes_total", "Writes left out because the disk was behind."), &|disk| {
        disk.dropped
    });
    value(out.counter("levee_disk_errors_total", "Failed reads and writes, and damaged files."), &|disk| disk.errors);
    value(out.counter("levee_disk_slice_fetches_total", "Requests to origins for missing slices."), &|_| slice_fetches);
}
