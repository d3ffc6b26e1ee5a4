//! Products of a sparse matrix and a dense one.

use bprop::kernel::{parallel, vectorize};
use ndarray::ArrayView2;

use super::coordinates::{count_entries, points, sample_points};
use crate::batching::{Larger, into_joined, joined_along, parted_along};
use crate::compute::scratch::reserved;
use crate::index::long_sums::{Summation, add_with_long_sums};
use crate::index::rows::{PIECE, require_shape};
use crate::prelude::*;

/// Partial sums that a dot product keeps side by side.
const LANES: usize = 16;
/// The products that one of those takes before it is added to a wider sum.
const RUN: usize = 256;

/// For each term `(to, from, scale)`, adds that multiple of a row of `source` to a row of `target`.
pub(super) fn add_scaled_rows<T: Real>(
    terms: impl ExactSizeIterator<Item = (i64, i64, T)> + Clone,
    source: &[T],
    width: usize,
    target: &mut [T],
) {
    if target.is_empty() {
        return;
    }
    let (count, rows) = (terms.len(), terms.clone().map(|term| term.0));
    let terms = terms.map(|(to, from, scale)| (to, &source[from as usize * width..][..width], scale));
    match Summation::of::<T>(count, target.len() / width, || Summation::may_be_crowded(rows, count)) {
        Summation::Plain => vectorize(
            #[inline(always)]
            || {
                for (to, row, scale) in terms {
                    target[to as usize * width..].iter_mut().zip(row).for_each(|(sum, &term)| *sum += scale * term);
                }
            },
        ),
        Summation::Wide | Summation::Mixed => add_with_long_sums(terms, width, target),
    }
}

#[inline(always)]
fn dot<T: Real>(a: &[T], b: &[T]) -> T {
    if a.len() <= RUN * LANES {
        return short_dot(a, b);
    }
    let mut sum = 0.0;
    for (a, b) in a.chunks(RUN * LANES).zip(b.chunks(RUN * LANES)) {
        sum += short_dot(a, b).to_f64();
    }
    T::of(sum)
}

#[inline(always)]
fn short_dot<T: Real>(a: &[T], b: &[T]) -> T {
    let ((a, a_tail), (b, b_tail)) = (a.as_chunks::<LANES>(), b.as_chunks::<LANES>());
    let mut sums = [T::ZERO; LANES];
    for (a, b) in a.iter().zip(b) {
        sums = std::array::from_fn(|lane| sums[lane] + a[lane] * b[lane]);
    }
    let tail = a_tail.iter().zip(b_tail).fold(T::ZERO, |sum, (&a, &b)| sum + a * b);
    sums.into_iter().fold(tail, |sum, lane| sum + lane)
}

/// The product of the sparse matrix with `values[j]` at `indices[j]` and the matrix `dense`.
///
/// Coordinates come in any order and must be inside the shape. Values at the same place add up.
#[primitive(
    inputs(indices, values, dense),
    no_grad(indices),
    linear(values),
    linear(dense),
    batch(with = by_blocks),
    methods()
)]
pub struct SparseTensorDenseMatmul {
    /// The rows and columns of the sparse matrix.
    pub sparse_shape: Vec<usize>,
    /// Whether the sparse matrix is transposed first.
    #[default(false)]
    pub adjoint_st: bool,
    /// Whether the dense matrix is transposed first.
    #[default(false)]
    pub adjoint_dt: bool,
}

fn oriented<T>([rows, columns]: [T; 2], transposed: bool) -> [T; 2] {
    if transposed { [columns, rows] } else { [rows, columns] }
}

fn matrix_extents(name: &str, shape: &[usize]) -> Result<[usize; 2]> {
    shape.try_into().map_err(|_| error!(Value, "`{name}` must have two axes, not {shape:?}"))
}

#[forward]
impl SparseTensorDenseMatmul {
    fn infer(&self, indices: &Abstract, values: &Abstract, dense: &Abstract) -> Result<Abstract> {
        let left = oriented(matrix_extents("sparse_shape", &self.sparse_shape)?, self.adjoint_st);
        let right = oriented(matrix_extents("dense", dense.shape())?, self.adjoint_dt);
        require_shape("values", values, &[count_entries("indices", indices.shape(), 2)?])?;
        ensure!(left[1] == right[0], Value, "cannot multiply {left:?} by {right:?}; the inner extents differ");
        Ok(values.with_shape([left[0], right[1]]))
    }

    fn kernel<T: Real>(&self, indices: Indices, values: In<T>, dense: ArrayView2<T>, mut y: Out<T>) -> Result<()> {
        let dense = if self.adjoint_dt { dense.reversed_axes() } else { dense };
        let mut copy = Vec::new();
        if !dense.is_standard_layout() {
            copy = reserved(dense.len())?;
            dense.iter().for_each(|&value| copy.push(value));
        }
        let terms = points(&indices, &self.sparse_shape)?.zip(values.iter()).map(|(point, &value)| {
            let [to, from] = oriented([point[0], point[1]], self.adjoint_st);
            (to, from, value)
        });
        add_scaled_rows(terms, dense.as_slice().unwrap_or(&copy), dense.ncols(), &mut y);
        Ok(())
    }

    fn samples() -> Vec<Sample> {
        let sample = |(adjoint_st, adjoint_dt, shape): (bool, bool, [usize; 2])| {
            let inputs = (sample_points(), Sample::floats([4]), Sample::floats(shape));
            Sample::new(Self { sparse_shape: vec![3, 2], adjoint_st, adjoint_dt }, inputs)
        };
        [(false, false, [2, 2]), (true, false, [3, 1]), (true, true, [2, 3])].sampled(sample)
    }
}

/// The examples become more columns for a matrix that they share, and else the blocks of a diagonal.
fn by_blocks(primitive: &SparseTensorDenseMatmul, inputs: &[Batched]) -> Larger {
    let [indices, values, dense] = inputs else { return None };
    let (count, [rows, columns]) = (dense.count(), oriented([0, 1], primitive.adjoint_dt));
    if let Some((indices, values)) = indices.shared().zip(values.shared()) {
        return Some(vec![parted_along(&primitive.call((indices, values, joined_along(dense, columns))), 1, count)]);
    }
    let sparse_shape = primitive.sparse_shape.iter().map(|extent| extent.checked_mul(count)).collect::<Option<_>>()?;
    let indices = into_joined(indices, &primitive.sparse_shape).reshape([count * values.shape().size(), 2]);
    Some(vec![SparseTensorDenseMatmul { sparse_shape, ..*primitive }.call((
        indices,
        values.folded(),
        joined_along(dense, rows),
    ))])
}

#[bprop("SparseTensorDenseMatmul")]
fn sparse_tensor_dense_matmul(
    primitive: SparseTensorDenseMatmul,
    indices: Node,
    values: Node,
    dense: Node,
    dout: Node,
) -> Grads {
    let turned = |matrix: Node| matrix.transpose(oriented([0, 1], primitive.adjoint_dt));
    let [a, b] = oriented([dout, turned(dense)], primitive.adjoint_st);
    let adjoint = SparseTensorDenseMatmul { adjoint_st: !primitive.adjoint_st, adjoint_dt: false, ..primitive.clone() };
    Grads { values: SampledMatmul.call((indices, a, b)), dense: turned(adjoint.call((indices, values, dout))) }
}

/// Some entries of the product of `a` and the transpose of `b`: for each pair `[i, j]` in `indices`, the dot product
/// of row `i` of `a` and row `j` of `b`.
#[primitive(inputs(indices, a, b), no_grad(indices), linear(a), linear(b), batch(with = sampled_by_blocks), methods())]
pub struct SampledMatmul;

#[forward]
impl SampledMatmul {
    fn infer(indices: &Abstract, a: &Abstract, b: &Abstract) -> Result<Abstract> {
        let (left, right) = (matrix_extents("a", a.shape())?, matrix_extents("b", b.shape())?);
        ensure!(left[1] == right[1], Value, "the rows of {a} and {b} differ in length");
        Ok(a.with_shape([count_entries("indices", indices.shape(), 2)?]))
    }

    fn kernel<T: Real>(indices: Indices, a: In<T>, b: In<T>, mut y: Unfilled<T>) -> Result<()> {
        points(&indices, &[a.shape()[0], b.shape()[0]]).map(drop)?;
        let (width, a, b) = (a.shape()[1], &a[..], &b[..]);
        let entries = PIECE.div_ceil(width.max(1));
        parallel(y.chunks_mut(entries).zip(indices.as_chunks::<2>().0.chunks(entries)), |(y, points)| {
            vectorize(
                #[inline(always)]
                || {
                    for (slot, &[i, j]) in y.iter_mut().zip(points) {
                        *slot = dot(&a[i as usize * width..][..width], &b[j as usize * width..][..width]);
                    }
                },
            );
        });
        Ok(())
    }

    fn samples() -> Vec<Sample> {
        vec![Sample::new(Self, (sample_points(), Sample::floats([3, 2]), Sample::floats([2, 2])))]
    }
}

fn sampled_by_blocks(_: &SampledMatmul, inputs: &[Batched]) -> Larger {
    let [indices, a, b] = inputs else { return None };
    let pairs = into_joined(indices, &[a.shape()[0], b.shape()[0]]).reshape([a.count() * indices.shape()[0], 2]);
    Some(vec![SampledMatmul.call((pairs, a.folded(), b.folded()))])
}

#[bprop("SampledMatmul")]
fn sampled_matmul(indices: Node, a: Node, b: Node, dout: Node) -> Grads {
    let product = SparseTensorDenseMatmul::new(vec![a.shape()[0], b.shape()[0]]);
    let adjoint = SparseTensorDenseMatmul { adjoint_st: true, ..product.clone() };
    Grads { a: product.call((indices, dout, b)), b: adjoint.call((indices, dout, a)) }
}
