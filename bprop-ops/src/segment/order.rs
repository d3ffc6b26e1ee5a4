//! Sparse tensors whose entries are in row-major order: sorting them, and merging two.

use std::cmp::Ordering;

use super::coordinates::{count_entries, points, sample_points};
use super::unsorted::spread;
use crate::compute::scratch::collected;
use crate::index::rows::{NOWHERE, require_shape};
use crate::prelude::*;

/// The number of entries of a sparse tensor with `i64` coordinates.
fn count_wide_entries(names: [&str; 2], indices: &Abstract, values: &Abstract, shape: &[usize]) -> Result<usize> {
    ensure!(indices.dtype() == DType::I64, Type, "`{}` must be i64, not {indices}", names[0]);
    let count = count_entries(names[0], indices.shape(), shape.len())?;
    require_shape(names[1], values, &[count]).map(|()| count)
}

/// The entries of a sparse tensor, sorted into row-major order. `indices` is `i64`, of shape `[count, rank]`.
///
/// Entries with the same coordinates stay apart, and in their order.
#[primitive(inputs(indices, values), outputs(y_indices, y_values), no_grad(indices), methods())]
pub struct SparseReorder {
    /// The shape of the sparse tensor, which the coordinates must be inside.
    pub shape: Vec<usize>,
}

#[forward]
impl SparseReorder {
    fn infer(&self, indices: &Abstract, values: &Abstract) -> Result<(Abstract, Abstract)> {
        count_wide_entries(["indices", "values"], indices, values, &self.shape)?;
        Ok((indices.clone(), values.clone()))
    }

    fn kernel<T: Element>(
        &self,
        indices: Indices,
        values: In<T>,
        mut y_indices: Unfilled<i64>,
        mut y_values: Unfilled<T>,
    ) -> Result<()> {
        let rank = self.shape.len();
        for (place, entry) in row_major_order(&indices, &self.shape)?.into_iter().enumerate() {
            y_indices[place * rank..][..rank].copy_from_slice(&indices[entry * rank..][..rank]);
            y_values[place] = values[entry];
        }
        Ok(())
    }

    fn samples() -> Vec<Sample> {
        vec![Sample::new(Self { shape: vec![3, 2] }, (sample_points(), Sample::floats([4])))]
    }
}

#[bprop("SparseReorder", native, fallback)]
fn sparse_reorder(indices: Node, shape: Vec<usize>, dout: (Node, Node)) -> Grads {
    Grads { values: dout.1.gather(SparseRanks { shape }.call::<Node>(indices), 0) }
}

/// The entries in the order in which a stable sort leaves them.
#[inline(never)]
fn row_major_order(indices: &Indices, shape: &[usize]) -> Result<Vec<usize>> {
    let (points, count) = (points(indices, shape)?, indices.shape()[0]);
    // One integer of the position and the entry sorts several times faster than the coordinates do.
    let bits = usize::BITS - count.leading_zeros();
    if shape.iter().try_fold(1usize << bits, |size, &extent| size.checked_mul(extent)).is_some() {
        let position = |point: &[i64]| point.iter().zip(shape).fold(0, |sum, (&at, extent)| sum * extent + at as usize);
        let mut keys = collected(points.enumerate().map(|(entry, point)| position(point) << bits | entry))?;
        keys.sort_unstable();
        keys.iter_mut().for_each(|key| *key &= (1 << bits) - 1);
        return Ok(keys);
    }
    let mut entries = collected(points.zip(0..count))?;
    entries.sort_unstable();
    collected(entries.iter().map(|entry| entry.1))
}

/// For each of the coordinates `indices`, the `i64` place that `SparseReorder` moves it to.
#[primitive(inputs(indices), no_grad(indices), methods())]
pub struct SparseRanks {
    /// The shape of the sparse tensor, which the coordinates must be inside.
    pub shape: Vec<usize>,
}

#[forward]
impl SparseRanks {
    fn infer(&self, indices: &Abstract) -> Result<Abstract> {
        Ok(Abstract::new(DType::I64, [count_entries("indices", indices.shape(), self.shape.len())?]))
    }

    fn kernel(&self, indices: Indices, mut y: Unfilled<i64>) -> Result<()> {
        row_major_order(&indices, &self.shape)?.into_iter().zip(0..).for_each(|(entry, place)| y[entry] = place);
        Ok(())
    }
}

/// The rows and columns of a sparse matrix's entries, which must be distinct and in row-major order.
#[inline(never)]
fn ordered<'a>(name: &str, indices: &'a [i64]) -> Result<&'a [[i64; 2]]> {
    let pairs = indices.as_chunks().0;
    ensure!(pairs.is_sorted_by(|a, b| a < b), Value, "`{name}` must be distinct and in row-major order");
    Ok(pairs)
}

/// The sum of two sparse matrices of one shape, whose `i64` coordinates are distinct and in row-major order.
///
/// It gives the coordinates and values of the sum, in that order too, and its shape as an `i64` vector. The number of
/// entries depends on the data.
#[primitive(
    inputs(x1_indices, x1_values, x2_indices, x2_values),
    outputs(sum_indices, sum_values, sum_shape),
    no_grad(x1_indices, x2_indices),
    methods()
)]
pub struct SparseAdd {
    /// The rows and columns of the first matrix.
    pub x1_shape: Vec<usize>,
    /// Those of the second, which must be the same.
    pub x2_shape: Vec<usize>,
    /// A sum of two entries whose magnitude is below this is left out, and both get a gradient of 0. An entry that
    /// only one matrix has is always kept.
    pub thresh: f64,
}

impl SparseAdd {
    /// Calls `keep` with each entry of the sum, in order.
    #[inline(never)]
    fn merge<T: Number>(
        &self,
        [a_indices, b_indices]: [&[i64]; 2],
        [a, b]: [&[T]; 2],
        keep: &mut dyn FnMut([i64; 2], T),
    ) -> Result<()> {
        let (a_points, b_points) = (ordered("x1_indices", a_indices)?, ordered("x2_indices", b_indices)?);
        let thresh = if T::DTYPE.is_float() { T::of(self.thresh).to_f64() } else { self.thresh };
        let (mut i, mut j) = (0, 0);
        while i < a.len() && j < b.len() {
            let (order, sum) = (a_points[i].cmp(&b_points[j]), a[i].plus(b[j]));
            match order {
                Ordering::Less => keep(a_points[i], a[i]),
                Ordering::Greater => keep(b_points[j], b[j]),
                Ordering::Equal if sum.to_f64().abs() < thresh => {}
                Ordering::Equal => keep(a_points[i], sum),
            }
            (i, j) = (i + usize::from(order.is_le()), j + usize::from(order.is_ge()));
        }
        let rest = a_points.iter().zip(a).skip(i).chain(b_points.iter().zip(b).skip(j));
        rest.for_each(|(&point, &value)| keep(point, value));
        Ok(())
    }

    fn count<T: Number>(&self, indices: [&[i64]; 2], [a, b]: [&Tensor; 2]) -> Result<usize> {
        let mut count = 0;
        self.merge::<T>(indices, [&a.to_vec()?, &b.to_vec()?], &mut |_, _| count += 1).map(|()| count)
    }
}

#[forward]
impl SparseAdd {
    fn validate(
        &self,
        x1_indices: &Abstract,
        x1_values: &Abstract,
        x2_indices: &Abstract,
        x2_values: &Abstract,
    ) -> Result<()> {
        let Self { x1_shape, x2_shape, .. } = self;
        let fits = x1_shape.len() == 2 && x1_shape == x2_shape;
        ensure!(fits, Value, "takes two matrices of one shape, not shapes {x1_shape:?} and {x2_shape:?}");
        count_wide_entries(["x1_indices", "x1_values"], x1_indices, x1_values, x1_shape)?;
        count_wide_entries(["x2_indices", "x2_values"], x2_indices, x2_values, x2_shape).map(drop)
    }

    fn infer(
        &self,
        x1_indices: Indices,
        x1_values: Tensor,
        x2_indices: Indices,
        x2_values: Tensor,
    ) -> Result<(Abstract, Abstract, Abstract)> {
        [&x1_indices, &x2_indices].into_iter().try_for_each(|indices| points(indices, &self.x1_shape).map(drop))?;
        let (dtype, indices, values) = (x1_values.dtype(), [&x1_indices[..], &x2_indices], [&x1_values, &x2_values]);
        let count = match dtype {
            DType::F32 => self.count::<f32>(indices, values),
            DType::F64 => self.count::<f64>(indices, values),
            DType::I32 => self.count::<i32>(indices, values),
            DType::I64 => self.count::<i64>(indices, values),
            other => Err(error!(Type, "takes f32, f64, i32 or i64, not {other}")),
        }?;
        Ok((Abstract::new(DType::I64, [count, 2]), Abstract::new(dtype, [count]), Abstract::new(DType::I64, [2])))
    }

    fn kernel<T: Number>(
        &self,
        x1_indices: Indices,
        x1_values: In<T>,
        x2_indices: Indices,
        x2_values: In<T>,
        mut sum_indices: Unfilled<i64>,
        mut sum_values: Unfilled<T>,
        mut sum_shape: Unfilled<i64>,
    ) -> Result<()> {
        sum_shape.iter_mut().zip(&self.x1_shape).for_each(|(slot, &extent)| *slot = extent as i64);
        let (points, mut next) = (sum_indices.as_chunks_mut().0, 0);
        self.merge([&x1_indices, &x2_indices], [&x1_values, &x2_values], &mut |point, value| {
            (points[next], sum_values[next]) = (point, value);
            next += 1;
        })
    }

    fn samples() -> Vec<Sample> {
        let first = (Tensor::from_vec([3, 2], vec![0i64, 1, 1, 0, 1, 1]), Tensor::from([0.1, 1.0, 2.0]));
        let second = (Tensor::from_vec([3, 2], vec![1i64, 0, 1, 1, 2, 0]), Tensor::from([-0.9, 0.5, -1.5]));
        vec![Sample::new(Self { x1_shape: vec![3, 2], x2_shape: vec![3, 2], thresh: 0.5 }, (first, second))]
    }
}

#[bprop("SparseAdd", native, fallback)]
fn sparse_add(x1_indices: Node, x2_indices: Node, out: (Node, Node, Node), dout: (Node, Node, Node)) -> Grads {
    let at = |indices: Node| spread(dout.1, SparseSearch.call((indices, out.0)));
    Grads { x1_values: at(x1_indices), x2_values: at(x2_indices) }
}

/// For each row and column in `indices`, the `i64` place of the same pair in `table`, or -1 if it is not there.
///
/// Both are `i64` of shape `[count, 2]`, distinct and in row-major order.
#[primitive(inputs(indices, table), no_grad(indices, table), methods())]
pub struct SparseSearch;

#[forward]
impl SparseSearch {
    fn infer(indices: &Abstract, table: &Abstract) -> Result<Abstract> {
        count_entries("table", table.shape(), 2)?;
        Ok(indices.with_shape([count_entries("indices", indices.shape(), 2)?]))
    }

    fn kernel(indices: In<i64>, table: In<i64>, mut y: Unfilled<i64>) -> Result<()> {
        let (table, mut place) = (ordered("table", &table)?, 0);
        for (slot, point) in y.iter_mut().zip(ordered("indices", &indices)?) {
            place += table[place..].iter().take_while(|&entry| entry < point).count();
            *slot = if table.get(place) == Some(point) { place as i64 } else { NOWHERE };
        }
        Ok(())
    }
}
