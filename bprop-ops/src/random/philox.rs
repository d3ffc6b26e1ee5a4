//! Philox4x32-10, from Salmon et al., "Parallel random numbers: as easy as 1, 2, 3" (2011).
//!
//! Any block of a stream is computed without the ones before it, so threads cannot change a result.

use bprop::kernel::vectorize;

const MULTIPLIERS: [u64; 2] = [0xd251_1f53, 0xcd9e_8d57];
const KEY_STEPS: [u32; 2] = [0x9e37_79b9, 0xbb67_ae85];
const ROUNDS: u32 = 10;

/// The words that one value of the counter gives.
pub(super) const BLOCK: usize = 4;

/// Blocks that are computed side by side.
const LANES: usize = 64;

/// The words that are cheapest to ask for at a time.
pub(super) const TILE: usize = BLOCK * LANES;

/// 2⁶⁴ blocks: the cipher's key, and the upper half of its counter.
#[derive(Clone, Copy)]
pub(super) struct Stream {
    pub(super) key: u64,
    pub(super) upper: u64,
}

#[inline(always)]
fn halves(wide: u64) -> [u32; 2] {
    [wide as u32, (wide >> 32) as u32]
}

/// Two words as one, the low half first.
#[inline(always)]
pub(super) fn joined([low, high]: [u32; 2]) -> u64 {
    u64::from(high) << 32 | u64::from(low)
}

impl Stream {
    #[inline(always)]
    pub(super) fn block(self, counter: u64) -> [u32; BLOCK] {
        let ([mut a, mut b], [mut c, mut d], mut key) = (halves(counter), halves(self.upper), halves(self.key));
        for _ in 0..ROUNDS {
            let (first, second) = (halves(MULTIPLIERS[0] * u64::from(a)), halves(MULTIPLIERS[1] * u64::from(c)));
            (a, b, c, d) = (second[1] ^ b ^ key[0], second[0], first[1] ^ d ^ key[1], first[0]);
            key = [key[0].wrapping_add(KEY_STEPS[0]), key[1].wrapping_add(KEY_STEPS[1])];
        }
        [a, b, c, d]
    }

    /// The words of the stream from `index * TILE` on.
    pub(super) fn tile(self, index: usize) -> [u32; TILE] {
        let mut words = [0; TILE];
        vectorize(
            #[inline(always)]
            || {
                for (lane, block) in words.as_chunks_mut().0.iter_mut().enumerate() {
                    *block = self.block((index * LANES + lane) as u64);
                }
            },
        );
        words
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The known answers that the authors publish with Random123.
    #[test]
    fn matches_the_published_vectors() {
        let digits_of_pi = ([0x243f_6a88, 0x85a3_08d3, 0x1319_8a2e, 0x0370_7344], [0xa409_3822, 0x299f_31d0]);
        let vectors = [
            (([0; 4], [0; 2]), [0x6627_e8d5, 0xe169_c58d, 0xbc57_ac4c, 0x9b00_dbd8]),
            (([u32::MAX; 4], [u32::MAX; 2]), [0x408f_276d, 0x41c8_3b0e, 0xa20b_c7c6, 0x6d54_51fd]),
            (digits_of_pi, [0xd16c_fe09, 0x94fd_cceb, 0x5001_e420, 0x2412_6ea1]),
        ];
        for (([a, b, c, d], key), expected) in vectors {
            assert_eq!(Stream { key: joined(key), upper: joined([c, d]) }.block(joined([a, b])), expected);
        }
    }

    #[test]
    fn a_tile_holds_consecutive_blocks() {
        let stream = Stream { key: 5, upper: 9 };
        let blocks = (3 * LANES..4 * LANES).flat_map(|counter| stream.block(counter as u64));
        assert_eq!(stream.tile(3).to_vec(), blocks.collect::<Vec<_>>());
    }
}
