//! A secret permutation of the numbers below some count, which needs no table. No I/O.
//!
//! It is a Feistel network over the next even power of two. A result that is too large goes through it again, until it is
//! below the count (cycle walking).

use bytes::Buf;

const ROUNDS: usize = 8;

#[derive(Clone, Debug)]
pub(super) struct Shuffle {
    count: u64,
    half_bits: u32,
    round_keys: [u64; ROUNDS],
}

impl Shuffle {
    pub(super) fn new(key: &[u8; 32], line: u64, count: u64) -> Self {
        let mut bytes = [0; 8 * ROUNDS];
        blake3::Hasher::new_keyed(key)
            .update(&line.to_be_bytes())
            .update(&count.to_be_bytes())
            .finalize_xof()
            .fill(&mut bytes);
        let mut bytes = bytes.as_slice();
        // Halves of only one or two bits would mix poorly.
        let half_bits = count.next_power_of_two().ilog2().div_ceil(2).max(3);
        Self { count, half_bits, round_keys: [(); ROUNDS].map(|()| bytes.get_u64()) }
    }

    /// A number from the count on keeps its place.
    pub(super) fn place(&self, number: u64) -> u64 {
        if number >= self.count {
            return number;
        }
        let mut place = self.permute(number);
        while place >= self.count {
            place = self.permute(place);
        }
        place
    }

    fn permute(&self, number: u64) -> u64 {
        let mask = (1 << self.half_bits) - 1;
        let round = |(left, right): (u64, u64), key: &u64| (right, left ^ mix(right ^ key) & mask);
        let (left, right) = self.round_keys.iter().fold((number >> self.half_bits, number & mask), round);
        left << self.half_bits | right
    }
}

/// Lets every bit affect all the lower ones.
fn mix(number: u64) -> u64 {
    let fold = |number: u64| {
        let product = u128::from(number) * 0x9e37_79b9_7f4a_7c15;
        (product >> 64) as u64 ^ product as u64
    };
    fold(fold(number))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn every_number_gets_a_place_of_its_own(key: [u8; 32], count in 0..600_u64) {
            let shuffle = Shuffle::new(&key, 1, count);
            let mut places = Vec::from_iter((0..count + 2).map(|number| shuffle.place(number)));
            prop_assert_eq!(&places[count as usize..], [count, count + 1]);
            places.sort_unstable();
            prop_assert_eq!(places, Vec::from_iter(0..count + 2));
        }
    }

    #[test]
    fn the_first_ticket_is_as_likely_to_get_any_place() {
        for count in [10, 3150] {
            let mut tenths = [0; 10];
            (0..10_000)
                .for_each(|line| tenths[(Shuffle::new(&[7; 32], line, count).place(0) * 10 / count) as usize] += 1);
            assert!(tenths.iter().all(|hits| (880..1120).contains(hits)), "{tenths:?}");
        }
    }
}
