//! Which files there are, and which to evict next, by S3-FIFO (Yang and others, SOSP 2023).
//!
//! A new file joins a small queue. If it is not used by the time it reaches the end, it is evicted, so a scan of one-off
//! URLs only ever displaces a tenth of the tier. If it is used, it moves to the main queue, which it goes round for as
//! long as it keeps being used.

use std::collections::VecDeque;

use foldhash::HashMap;
use parking_lot::Mutex;

use super::folder::{FileId, subfolder_of};

const BLOCK: u64 = 4096;
const MAX_USES: u8 = 3;

pub(super) struct Index {
    /// One for each subfolder. A reader locks only one of these.
    shards: Box<[Mutex<HashMap<FileId, Item>>]>,
    /// Locked before a shard. Each item of the shards is in exactly one queue.
    queues: Mutex<Queues>,
    max_blocks: u64,
    max_files: usize,
}

/// Packed, because there are millions.
#[derive(Clone, Copy)]
#[repr(C, packed)]
struct Item {
    /// Zero for a file that is gone. Its item stays until it reaches the end of its queue.
    blocks: u32,
    /// The file's fingerprint when its checksum was last found right, or zero.
    verified: u32,
    uses: u8,
    is_in_main: bool,
}

#[derive(Default)]
struct Queues {
    small: VecDeque<FileId>,
    main: VecDeque<FileId>,
    /// The blocks in each of those two.
    blocks: [u64; 2],
    files: u64,
    /// Parts of ids that were evicted from the small queue, by hash. One that comes back goes to the main queue.
    ghosts: Vec<u32>,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Arrival {
    Written,
    /// It was in the folder already, and may well be popular.
    Found,
}

fn blocks_of(bytes: u64) -> u32 {
    u32::try_from(bytes.div_ceil(BLOCK)).unwrap_or(u32::MAX).max(1)
}

impl Queues {
    fn ghost(&mut self, id: FileId) -> &mut u32 {
        let wanted = (self.small.len() + self.main.len()).max(1024);
        if self.ghosts.len() < wanted / 2 {
            self.ghosts = vec![0; wanted];
        }
        let slot = (id >> 32) as usize % self.ghosts.len();
        &mut self.ghosts[slot]
    }

    fn resize(&mut self, item: &mut Item, blocks: u32) {
        let total = &mut self.blocks[usize::from(item.is_in_main)];
        *total = *total - u64::from(item.blocks) + u64::from(blocks);
        self.files = self.files - u64::from(item.blocks > 0) + u64::from(blocks > 0);
        item.blocks = blocks;
    }
}

impl Index {
    pub(super) fn new(max_bytes: u64, max_files: usize) -> Self {
        let shards = (0..=u8::MAX).map(|_| Mutex::default()).collect();
        Self { shards, queues: Mutex::default(), max_blocks: max_bytes / BLOCK, max_files }
    }

    fn shard(&self, id: FileId) -> &Mutex<HashMap<FileId, Item>> {
        &self.shards[usize::from(subfolder_of(id))]
    }

    /// The fingerprint with which the file was verified. `None` if there is no such file.
    pub(super) fn get(&self, id: FileId, counts_as_use: bool) -> Option<u32> {
        let mut shard = self.shard(id).lock();
        let item = shard.get_mut(&id).filter(|item| item.blocks > 0)?;
        item.uses = MAX_USES.min(item.uses + u8::from(counts_as_use));
        Some(item.verified)
    }

    /// `verified` is zero for a file that has not been read. That never replaces what is known of it.
    pub(super) fn insert(&self, id: FileId, bytes: u64, verified: u32, arrival: Arrival) {
        let (queues, mut shard) = (&mut *self.queues.lock(), self.shard(id).lock());
        let item = shard.entry(id).or_insert_with(|| {
            let is_in_main = arrival == Arrival::Found || *queues.ghost(id) == id as u32;
            if is_in_main { &mut queues.main } else { &mut queues.small }.push_back(id);
            Item { blocks: 0, verified: 0, uses: 0, is_in_main }
        });
        if verified != 0 || item.blocks == 0 {
            queues.resize(item, blocks_of(bytes));
            item.verified = verified;
        }
    }

    pub(super) fn remove(&self, id: FileId) {
        let queues = &mut *self.queues.lock();
        if let Some(item) = self.shard(id).lock().get_mut(&id) {
            queues.resize(item, 0);
            item.uses = 0;
        }
    }

    pub(super) fn ids_in(&self, subfolder: u8) -> Vec<FileId> {
        self.shards[usize::from(subfolder)].lock().keys().copied().collect()
    }

    /// The bytes and the number of the files.
    pub(super) fn totals(&self) -> (u64, u64) {
        let queues = self.queues.lock();
        ((queues.blocks[0] + queues.blocks[1]) * BLOCK, queues.files)
    }

    pub(super) fn can_hold(&self, bytes: u64) -> bool {
        u64::from(blocks_of(bytes)) <= self.max_blocks
    }

    /// Takes out the next file to delete, unless there is room for one of `incoming` bytes, or for none if that is zero.
    pub(super) fn evict(&self, incoming: u64) -> Option<FileId> {
        loop {
            // Locked for one step at a time, because a round of the main queue can be long.
            let queues = &mut *self.queues.lock();
            let ([in_small, in_main], files) = (queues.blocks, queues.small.len() + queues.main.len());
            let is_small_due = if in_small + in_main + incoming.div_ceil(BLOCK) > self.max_blocks {
                in_small > self.max_blocks / 10
            } else if files + usize::from(incoming > 0) > self.max_files {
                queues.small.len() > self.max_files / 10
            } else {
                return None;
            };
            let id = if is_small_due || queues.main.is_empty() { &mut queues.small } else { &mut queues.main }
                .pop_front()?;
            let mut shard = self.shard(id).lock();
            let Some(mut item) = shard.remove(&id) else { continue };
            let blocks = item.blocks;
            queues.resize(&mut item, 0);
            if item.uses > 0 {
                (item.uses, item.is_in_main) = (item.uses - 1, true);
                queues.resize(&mut item, blocks);
                queues.main.push_back(id);
                shard.insert(id, item);
            } else if blocks > 0 {
                if !item.is_in_main {
                    *queues.ghost(id) = id as u32;
                }
                return Some(id);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;

    use super::*;
    use crate::app::cache::disk::folder::id_of;

    fn write(index: &Index, number: u64, bytes: u64) {
        while index.evict(bytes).is_some() {}
        index.insert(id_of(&number.to_le_bytes()), bytes, 1, Arrival::Written);
    }

    #[test]
    fn a_scan_leaves_what_was_used_whether_bytes_or_files_run_out() {
        for index in [Index::new(100 * BLOCK, 10_000), Index::new(1 << 30, 100)] {
            let has = |number: u64, uses| index.get(id_of(&number.to_le_bytes()), uses).is_some();
            (0..80).for_each(|number| write(&index, number, BLOCK));
            assert!((0..80).all(|number| has(number, true)));
            (1_000..9_000).for_each(|number| write(&index, number, BLOCK));
            assert!((0..80).all(|number| has(number, false)) && has(8_999, false));
            assert_eq!(index.totals(), (100 * BLOCK, 100));
        }
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn the_totals_are_those_of_the_files_and_within_the_bounds(steps in vec((0..40u64, 0..4u8, 1..30_000u64), 1..300)) {
            let (index, mut sizes) = (Index::new(50 * BLOCK, 12), [0; 40]);
            let id = |number: u64| id_of(&number.to_le_bytes());
            for (number, action, bytes) in steps {
                match action {
                    0 => index.remove(id(number)),
                    1 => drop(index.get(id(number), true)),
                    _ => {
                        write(&index, number, bytes);
                        sizes[number as usize] = bytes.next_multiple_of(BLOCK);
                    }
                }
                let present = Vec::from_iter((0..40).filter(|&number| index.get(id(number), false).is_some()));
                let bytes = present.iter().map(|&number| sizes[number as usize]).sum();
                prop_assert_eq!(index.totals(), (bytes, present.len() as u64));
                prop_assert!(bytes <= 50 * BLOCK && present.len() <= 12);
            }
        }
    }
}
