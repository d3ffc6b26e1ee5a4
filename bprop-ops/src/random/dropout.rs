//! Zeroing elements at random.

use super::key::{for_each_tile, random_key, require_key, stream};
use super::philox::TILE;
use crate::prelude::*;

/// `x` with each element zeroed at random, and the others scaled by `1 / (1 - rate)`, which keeps the expected value.
///
/// `key` and an element's row-major position decide whether it is dropped. A dropped element gives 0 even if it is NaN.
#[primitive(inputs(x, key), no_grad(key), linear(x))]
pub struct Dropout {
    /// The probability that an element is dropped, from 0 to 1.
    pub rate: f64,
}

#[forward]
impl Dropout {
    fn infer(&self, x: &Abstract, key: &Abstract) -> Result<Abstract> {
        ensure!((0.0..=1.0).contains(&self.rate), Value, "`rate` must be from 0 to 1, not {}", self.rate);
        require_key(key).map(|()| x.clone())
    }

    fn kernel<T: Real>(&self, x: In<T>, key: In<i64>, mut y: Unfilled<T>) {
        let Ok(lowest_kept) = u32::try_from((self.rate * 2f64.powi(32)) as u64) else { return y.fill(T::ZERO) };
        let (stream, scale) = (stream(&key), T::of(1.0 / (1.0 - self.rate)));
        for_each_tile(&mut y, |index, tile| {
            for ((slot, &value), &word) in tile.iter_mut().zip(&x[index * TILE..]).zip(&stream.tile(index)) {
                *slot = if word >= lowest_kept { value * scale } else { T::ZERO };
            }
        });
    }

    fn samples() -> Vec<Sample> {
        vec![Sample::new(Self { rate: 0.4 }, (Sample::floats([3, 4]), random_key(1)))]
    }
}

// The mask is drawn again, so the tape keeps only the key.
#[bprop("Dropout")]
fn dropout(key: Node, rate: f64, dout: Node) -> Grads {
    Grads { x: dout.dropout(key, rate) }
}
