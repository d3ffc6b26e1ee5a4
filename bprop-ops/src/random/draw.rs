//! Uniform and normal numbers, and permutations.

use std::f64::consts::TAU;

use bprop::kernel::vectorize;

use super::key::{for_each_tile, require_key, stream};
use super::philox::{Stream, TILE, joined};
use crate::prelude::*;

fn drawn(key: &Abstract, shape: &[i64], dtype: DType) -> Result<Abstract> {
    require_key(key)?;
    let extents: Option<Shape> = shape.iter().map(|&extent| extent.try_into().ok()).collect();
    Ok(Abstract::new(dtype, extents.ok_or_else(|| error!(Value, "`shape` {shape:?} must not be negative"))?))
}

/// One tile of numbers in `[0, 1)`, with as many random bits as `T` has digits.
#[inline(always)]
fn uniform_tile<T: Real>(stream: Stream, index: usize) -> [T; TILE] {
    let (mut numbers, unit) = ([T::ZERO; TILE], T::EPSILON * T::of(0.5));
    if T::DTYPE == DType::F32 {
        for (number, word) in numbers.iter_mut().zip(&stream.tile(index)) {
            *number = ((word >> (u32::BITS - f32::MANTISSA_DIGITS)) as i32 as f32).cast::<T>() * unit;
        }
    } else {
        let words = [stream.tile(2 * index), stream.tile(2 * index + 1)];
        for (number, &pair) in numbers.iter_mut().zip(words.as_flattened().as_chunks().0) {
            *number = T::of_integer((joined(pair) >> (u64::BITS - f64::MANTISSA_DIGITS)) as i64) * unit;
        }
    }
    numbers
}

/// Independent numbers, uniform from 0 up to but not including 1, that `key` decides.
#[primitive(inputs(key), no_grad(key))]
pub struct RandomUniform {
    /// The dtype of the result, `f32` or `f64`.
    pub dtype: DType,
    /// The shape of the result.
    pub shape: Vec<i64>,
}

#[forward]
impl RandomUniform {
    fn infer(&self, key: &Abstract) -> Result<Abstract> {
        drawn(key, &self.shape, self.dtype)
    }

    fn kernel<T: Real>(key: In<i64>, mut y: Unfilled<T>) {
        let stream = stream(&key);
        for_each_tile(&mut y, |index, tile| tile.copy_from_slice(&uniform_tile(stream, index)[..tile.len()]));
    }
}

/// Independent normal numbers with mean 0 and variance 1, that `key` decides.
#[primitive(inputs(key), no_grad(key))]
pub struct RandomNormal {
    /// The dtype of the result, `f32` or `f64`.
    pub dtype: DType,
    /// The shape of the result.
    pub shape: Vec<i64>,
}

/// The Box-Muller transform: one half of the numbers gives radii, and the other angles.
#[inline(always)]
fn make_normal<T: Real>(numbers: &mut [T; TILE]) {
    let (first, second) = numbers.split_at_mut(TILE / 2);
    for (a, b) in first.iter_mut().zip(second) {
        let (radius, angle) = ((T::of(-2.0) * (T::ONE - *a).ln()).sqrt(), T::of(TAU) * *b);
        (*a, *b) = (radius * angle.cos(), radius * angle.sin());
    }
}

#[forward]
impl RandomNormal {
    fn infer(&self, key: &Abstract) -> Result<Abstract> {
        drawn(key, &self.shape, self.dtype)
    }

    fn kernel<T: Real>(key: In<i64>, mut y: Unfilled<T>) {
        let stream = stream(&key);
        for_each_tile(&mut y, |index, tile| {
            let mut numbers = uniform_tile(stream, index);
            vectorize(
                #[inline(always)]
                || make_normal(&mut numbers),
            );
            tile.copy_from_slice(&numbers[..tile.len()]);
        });
    }
}

/// The `i64` numbers from 0 to `length - 1`, in an order that `key` decides. All orders are equally likely.
#[primitive(inputs(key), no_grad(key))]
pub struct RandomPermutation {
    /// The length of the result.
    pub length: usize,
}

#[forward]
impl RandomPermutation {
    fn infer(&self, key: &Abstract) -> Result<Abstract> {
        require_key(key).map(|()| key.with_shape([self.length]))
    }

    // Fisher and Yates's shuffle, inside out. With 64 bits for each choice, its bias is too small to observe.
    fn kernel(key: In<i64>, mut y: Unfilled<i64>) {
        for (index, start) in (0..y.len()).step_by(TILE / 2).enumerate() {
            for (next, &pair) in (start..y.len()).zip(stream(&key).tile(index).as_chunks().0) {
                y[next] = next as i64;
                y.swap(next, ((u128::from(joined(pair)) * (next as u128 + 1)) >> u64::BITS) as usize);
            }
        }
    }
}
