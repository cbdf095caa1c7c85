//! A blocked bloom filter: all the bits of one id are in one cache line.
//!
//! A classic filter spreads them over the whole table. Once that outgrows the CPU's caches, each id costs ten cache
//! misses, and loading slows down faster than the list grows. Blocks take about 8% more memory at the default rate.

use std::hash::BuildHasher;

use foldhash::quality::RandomState;

const BLOCK_BITS: usize = 512;
const BITS_PER_POSITION: u32 = BLOCK_BITS.ilog2();
const POSITIONS_PER_HASH: u32 = u64::BITS / BITS_PER_POSITION;

#[derive(Clone, Copy, Default)]
#[repr(align(64))]
struct Block([u64; BLOCK_BITS / 64]);

pub(super) struct Bloom {
    blocks: Box<[Block]>,
    bits_per_id: u32,
    /// Each filter has its own seed, so that a false positive does not outlast a rebuild.
    hasher: RandomState,
}

impl Bloom {
    pub(super) fn new(capacity: usize, false_positive_rate: f64) -> Self {
        let bits_per_id = (-false_positive_rate.log2()).round().max(1.0) as u32;
        // Start from the best load of a classic filter, and lower it until blocks reach the rate too.
        let mut ids_per_block = BLOCK_BITS as f64 * std::f64::consts::LN_2 / f64::from(bits_per_id);
        while expected_rate(ids_per_block, bits_per_id) > false_positive_rate {
            ids_per_block *= 0.99;
        }
        let blocks = vec![Block::default(); (capacity as f64 / ids_per_block) as usize + 1].into();
        Self { blocks, bits_per_id, hasher: RandomState::default() }
    }

    /// All the ids are hashed before any block is touched, so that the CPU can wait for many cache misses at once.
    pub(super) fn insert(&mut self, ids: impl IntoIterator<Item = u64>) {
        let located: Vec<_> = ids.into_iter().map(|id| self.locate(id)).collect();
        for (index, mask) in located {
            self.blocks[index].0.iter_mut().zip(mask.0).for_each(|(word, bits)| *word |= bits);
        }
    }

    pub(super) fn contains(&self, id: u64) -> bool {
        let (index, mask) = self.locate(id);
        self.blocks[index].0.iter().zip(mask.0).all(|(word, bits)| word & bits == bits)
    }

    pub(super) fn bytes(&self) -> usize {
        size_of_val(&*self.blocks)
    }

    /// The id's block, and its bits there.
    fn locate(&self, id: u64) -> (usize, Block) {
        let (mut mask, mut hash) = (Block::default(), 0);
        for nth in 0..self.bits_per_id {
            if nth % POSITIONS_PER_HASH == 0 {
                hash = self.hasher.hash_one((id, nth));
            }
            let position = hash as usize % BLOCK_BITS;
            mask.0[position / 64] |= 1 << (position % 64);
            hash >>= BITS_PER_POSITION;
        }
        // Scales the hash to the number of blocks, without a division.
        let index = (u128::from(self.hasher.hash_one(id)) * self.blocks.len() as u128) >> u64::BITS;
        (index as usize, mask)
    }
}

/// The false-positive rate at this mean load. Ids fall into blocks at random, so a block's load is Poisson-distributed.
fn expected_rate(ids_per_block: f64, bits_per_id: u32) -> f64 {
    let (mut probability, mut rate) = ((-ids_per_block).exp(), 0.0);
    for ids in 1..2 * BLOCK_BITS as u32 {
        probability *= ids_per_block / f64::from(ids);
        let filled = 1.0 - (1.0 - 1.0 / BLOCK_BITS as f64).powi((ids * bits_per_id) as i32);
        rate += probability * filled.powi(bits_per_id as i32);
    }
    rate
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_full_filter_keeps_close_to_its_rate() {
        for (rate, trials, most_bytes_an_id) in [(0.5, 10_000, 0.2), (0.01, 50_000, 1.3), (0.001, 500_000, 2.0)] {
            let mut bloom = Bloom::new(50_000, rate);
            bloom.insert(0..50_000);
            assert!((0..50_000).all(|id| bloom.contains(id)));
            let found = (50_000..50_000 + trials).filter(|&id| bloom.contains(id)).count() as f64 / trials as f64;
            assert!((0.6..1.4).contains(&(found / rate)), "{found} for {rate}");
            assert!(bloom.bytes() as f64 / 50_000.0 < most_bytes_an_id, "{} bytes for {rate}", bloom.bytes());
        }
    }
}
