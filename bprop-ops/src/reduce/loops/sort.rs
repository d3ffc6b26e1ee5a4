//! Sorts along an axis, by integer keys that hold an element's rank and then its position.

use bprop::Error;
use bprop::kernel::parallel;
use ndarray::{ArrayView1, ArrayView3, ArrayViewMut3, Axis, Zip};

use crate::compute::scratch::{OrFail, reserve};
use crate::prelude::*;

/// Elements whose sorting repays a task for another thread.
const PIECE: usize = 1 << 12;
/// Neighbouring lanes that share cache lines, and so a task.
const NEIGHBOURS: usize = 16;
/// The fewest keys that are collected before the surplus is dropped.
const LEAST_ROOM: usize = 32;

/// Writes as much of the start of each sorted lane as the outputs have room for.
pub(in crate::reduce) fn sort_axis<T: Number>(
    x: &In<T>,
    axis: i64,
    descending: bool,
    values: &mut [T],
    indices: &mut [i32],
) -> Result<()> {
    if values.is_empty() {
        return Ok(());
    }
    let (outer, extent, inner) = x.shape().around(x.shape().axis(axis)?);
    let (slabs, kept) = (PIECE.div_ceil(extent * inner), values.len() / (outer * inner));
    let x = ArrayView3::from_shape((outer, extent, inner), x).map_err(Error::caused_by)?;
    let mut values = ArrayViewMut3::from_shape((outer, kept, inner), values).map_err(Error::caused_by)?;
    let mut indices = ArrayViewMut3::from_shape((outer, kept, inner), indices).map_err(Error::caused_by)?;
    let (cut, size) = if outer.div_ceil(slabs) >= inner / NEIGHBOURS {
        (Axis(0), slabs)
    } else {
        (Axis(2), PIECE.div_ceil(outer * extent).next_multiple_of(NEIGHBOURS))
    };
    let results = values.axis_chunks_iter_mut(cut, size).zip(indices.axis_chunks_iter_mut(cut, size));
    parallel(x.axis_chunks_iter(cut, size).zip(results), |(x, (values, indices))| {
        if const { size_of::<T>() == 4 } {
            sort_lanes::<T, u64>(x, descending, values, indices);
        } else {
            sort_lanes::<T, u128>(x, descending, values, indices);
        }
    });
    Ok(())
}

/// An integer with room for a rank and a position.
trait Key: Copy + Ord + Into<u128> {
    fn wrapping(bits: u128) -> Self;
}

impl Key for u64 {
    fn wrapping(bits: u128) -> Self {
        bits as Self
    }
}

impl Key for u128 {
    fn wrapping(bits: u128) -> Self {
        bits
    }
}

fn sort_lanes<T: Number, K: Key>(
    x: ArrayView3<T>,
    descending: bool,
    mut values: ArrayViewMut3<T>,
    mut indices: ArrayViewMut3<i32>,
) {
    let (mut keys, along) = (Vec::<K>::new(), Axis(1));
    let lanes = Zip::from(x.lanes(along)).and(values.lanes_mut(along)).and(indices.lanes_mut(along));
    lanes.for_each(|lane, mut values, mut indices| {
        collect_least(lane, descending, values.len(), &mut keys);
        keys.sort_unstable();
        for (at, &key) in keys.iter().enumerate() {
            let position = key.into() as u32;
            (values[at], indices[at]) = (lane[position as usize], position as i32);
        }
    });
}

/// Leaves the `count` least keys of a lane in `keys`. When few are wanted, most fail a single comparison.
fn collect_least<T: Number, K: Key>(lane: ArrayView1<T>, descending: bool, count: usize, keys: &mut Vec<K>) {
    let (flip, room) = (if descending { u64::MAX } else { 0 }, LEAST_ROOM.max(2 * count));
    let (mut bound, mut worst) = (K::wrapping(u128::MAX), None);
    keys.clear();
    reserve(keys, room.min(lane.len())).or_fail();
    for (position, &value) in lane.iter().enumerate() {
        if worst.is_some_and(|worst| if descending { value < worst } else { value > worst }) {
            continue;
        }
        let key = K::wrapping(u128::from(rank(value) ^ flip) << 32 | position as u128);
        if key < bound {
            keys.push(key);
            if keys.len() == room {
                bound = drop_surplus(keys, count);
                worst = Some(lane[bound.into() as u32 as usize]);
            }
        }
    }
    if keys.len() > count {
        drop_surplus(keys, count);
    }
}

/// Keeps the `count` least keys, and returns the next one.
fn drop_surplus<K: Key>(keys: &mut Vec<K>, count: usize) -> K {
    let next = *keys.select_nth_unstable(count).1;
    keys.truncate(count);
    next
}

/// An integer as wide as `T` that has the order of the values. Both zeros have one rank, and NaN has the highest.
#[inline(always)]
pub(crate) fn rank<T: Number>(value: T) -> u64 {
    let sign = 1 << (8 * size_of::<T>() - 1);
    let all = sign | (sign - 1);
    let bits = match T::DTYPE {
        DType::F32 => (value.cast::<f32>() + 0.0).to_bits().into(),
        DType::F64 => (value.to_f64() + 0.0).to_bits(),
        _ => return (value.cast::<i64>() as u64 ^ sign) & all,
    };
    if value.is_nan() { all } else { bits ^ if bits & sign == 0 { sign } else { all } }
}
