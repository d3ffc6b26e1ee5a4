//! Making keys, and deriving new ones.

use bprop::kernel::parallel;

use super::philox::{Stream, TILE, joined};
use crate::prelude::*;
use crate::shape::parts;

/// New keys come from this block of a stream on, far beyond what a draw reads.
const FIRST_KEY_BLOCK: u64 = 1 << 63;

/// Tiles in one piece of threaded work.
const PIECE_TILES: usize = 64;

/// The random key for a seed: an `i64` tensor of shape `[2]`.
///
/// A draw is a function of its key alone, so the same key gives the same numbers, eagerly or compiled and on any number
/// of threads. Use a key once, and get further ones from [`SplitKey`]. The generator is Philox4x32-10, which is not fit
/// for cryptography.
pub fn random_key(seed: u64) -> Tensor {
    Tensor::from([seed.cast_signed(), 0])
}

pub(super) fn require_key(key: &Abstract) -> Result<()> {
    let advice = "make one with `random_key`";
    ensure!(key.dtype() == DType::I64, Type, "`key` must be i64[2], not {key}; {advice}");
    ensure!(*key.shape() == [2], Value, "`key` must be i64[2], not {key}; {advice}");
    Ok(())
}

pub(super) fn stream(key: &[i64]) -> Stream {
    Stream { key: key[0].cast_unsigned(), upper: key[1].cast_unsigned() }
}

/// Calls `fill` with the number of each run of [`TILE`] elements, and the run. The last may be shorter.
pub(super) fn for_each_tile<T: Send>(y: &mut [T], fill: impl Fn(usize, &mut [T]) + Sync) {
    parallel(y.chunks_mut(PIECE_TILES * TILE).enumerate(), |(piece, y)| {
        y.chunks_mut(TILE).zip(piece * PIECE_TILES..).for_each(|(tile, index)| fill(index, tile));
    });
}

/// New random keys, whose draws are independent of each other's and of those of `key`.
#[primitive(inputs(key), outputs(keys..), no_grad(key))]
pub struct SplitKey {
    /// The number of keys. Asking for more leaves the first ones as they are.
    pub count: usize,
}

#[forward]
impl SplitKey {
    fn validate(key: &Abstract) -> Result<()> {
        require_key(key)
    }

    fn infer(&self, key: &Abstract) -> Result<Vec<Abstract>> {
        parts(self.count, |_| Ok(key.clone()))
    }

    fn kernel(key: In<i64>, keys: Vec<Unfilled<i64>>) {
        for (mut new, counter) in keys.into_iter().zip(FIRST_KEY_BLOCK..) {
            let [a, b, c, d] = stream(&key).block(counter);
            new.copy_from_slice(&[[a, b], [c, d]].map(|words| joined(words).cast_signed()));
        }
    }
}
