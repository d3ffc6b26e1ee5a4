//! Sums and averages of picked rows, over segments whose ids are sorted.

use bprop::kernel::{parallel, vectorize};

use super::matmul::add_scaled_rows;
use super::unsorted::at_least_one;
use crate::batching::{Larger, into_joined};
use crate::compute::scratch::scratch;
use crate::index::rows::{PIECE, plain};
use crate::prelude::*;

/// What the sum of a segment is divided by.
#[derive(Clone, Copy)]
enum Divisor {
    One,
    Count,
    RootOfCount,
}

/// `x` with another number of rows.
fn with_rows(x: &Abstract, indices: &Shape, segment_ids: &Shape, rows: usize) -> Result<Abstract> {
    ensure!(x.rank() > 0, Value, "takes rows of a tensor of rank 1 or more, not {x}");
    ensure!(
        indices.len() == 1 && indices == segment_ids,
        Value,
        "`indices` and `segment_ids` must be vectors of one length, not of shapes {indices:?} and {segment_ids:?}"
    );
    Ok(x.with_shape(x.shape().with(0, rows)))
}

/// The number of segments up to the last id.
fn count_segments(segment_ids: &[i64]) -> Result<usize> {
    ensure!(segment_ids.is_sorted(), Value, "`segment_ids` must be sorted");
    ensure!(segment_ids.first().is_none_or(|&id| id >= 0), Value, "`segment_ids` holds {}, below 0", segment_ids[0]);
    Ok(segment_ids.last().map_or(0, |&last| last as usize + 1))
}

/// As [`count_segments`], for ids that must leave no segment empty.
fn count_full_segments(segment_ids: &[i64]) -> Result<usize> {
    let (count, distinct) = (count_segments(segment_ids)?, segment_ids.chunk_by(i64::eq).count());
    ensure!(
        count == distinct,
        Value,
        "`segment_ids` must start at 0 and skip no value, but {} are missing",
        count - distinct
    );
    Ok(count)
}

fn reduce_rows<T: Real>(x: &In<T>, indices: &[i64], ids: &[i64], divisor: Divisor, y: &mut Out<T>) -> Result<()> {
    let (_, segments, width) = y.shape().around(0);
    let used = count_segments(ids)?;
    ensure!(used <= segments, Value, "`segment_ids` holds {}, which is out of range for {segments} segments", used - 1);
    plain("indices", indices, x.shape()[0])?;
    if y.is_empty() {
        return Ok(());
    }
    let (rows, x) = (PIECE.div_ceil(width * ids.len().div_ceil(segments).max(1)), &x[..]);
    parallel(y.chunks_mut(rows * width).enumerate(), |(piece, y)| {
        let [mut start, end] = [piece, piece + 1].map(|piece| ids.partition_point(|&id| (id as usize) < piece * rows));
        let mut sums = scratch(0.0, width);
        for segment in ids[start..end].chunk_by(i64::eq) {
            let count = segment.len() as f64;
            let scale = match divisor {
                Divisor::One => 1.0,
                Divisor::Count => count.recip(),
                Divisor::RootOfCount => count.sqrt().recip(),
            };
            let target = &mut y[(segment[0] as usize - piece * rows) * width..][..width];
            scaled_sum(x, &indices[start..][..segment.len()], scale, &mut sums, target);
            start += segment.len();
        }
    });
    Ok(())
}

/// `sums` holds zeros before and after.
fn scaled_sum<T: Real>(x: &[T], rows: &[i64], scale: f64, sums: &mut [f64], target: &mut [T]) {
    vectorize(
        #[inline(always)]
        || {
            for &row in rows {
                sums.iter_mut().zip(&x[row as usize * target.len()..]).for_each(|(sum, term)| *sum += term.to_f64());
            }
            target.iter_mut().zip(sums).for_each(|(slot, sum)| *slot = T::of(std::mem::take(sum) * scale));
        },
    );
    // A sum of `f64` may overflow where its mean does not. A power of two scales the terms without rounding them.
    if T::DTYPE == DType::F64 && target.iter().fold(false, |found, value| found | !value.to_f64().is_finite()) {
        let (width, shrunk) = (target.len(), (rows.len().next_power_of_two() as f64).recip());
        for (column, slot) in target.iter_mut().enumerate().filter(|(_, value)| !value.to_f64().is_finite()) {
            let sum: f64 = rows.iter().map(|&row| x[row as usize * width + column].to_f64() * shrunk).sum();
            *slot = T::of(sum * (scale / shrunk));
        }
    }
}

fn rows_gradient(x: Node, indices: Node, segment_ids: Node, divisor: Divisor, dout: Node) -> Node {
    let counts = || {
        let counts =
            dout.scalar_like(1.0).broadcast_to(indices.shape()).unsorted_segment_sum(segment_ids, dout.shape()[0]);
        at_least_one(counts).reshape(Shape::from(vec![1; dout.rank()]).with(0, dout.shape()[0]))
    };
    let scaled = match divisor {
        Divisor::One => dout,
        Divisor::Count => dout / counts(),
        Divisor::RootOfCount => dout / counts().sqrt(),
    };
    SparseSegmentSumGrad { rows: x.shape()[0] }.call((scaled, indices, segment_ids))
}

fn sample(primitive: impl Primitive, segment_ids: [i64; 4]) -> Vec<Sample> {
    vec![Sample::new(primitive, (Sample::floats([3, 2]), Tensor::from([2i32, 0, 2, 2]), Tensor::from(segment_ids)))]
}

/// Declares a reduction whose number of segments `$count` reads from the ids, and one that has it as an attribute.
macro_rules! reductions {
    ($divisor:expr, $count:ident, $(#[$doc:meta])* $Open:ident, $(#[$fixed_doc:meta])* $Fixed:ident) => {
        $(#[$doc])*
        #[primitive(inputs(x, indices, segment_ids), no_grad(indices, segment_ids), linear(x))]
        pub struct $Open;

        #[forward]
        impl $Open {
            fn infer(x: &Abstract, indices: &Abstract, segment_ids: Indices) -> Result<Abstract> {
                with_rows(x, indices.shape(), segment_ids.shape(), $count(&segment_ids)?)
            }

            fn kernel<T: Real>(x: In<T>, indices: Indices, segment_ids: Indices, mut y: Out<T>) -> Result<()> {
                reduce_rows(&x, &indices, &segment_ids, $divisor, &mut y)
            }

            fn samples() -> Vec<Sample> {
                sample(Self, [0, 0, 0, 1])
            }
        }

        $(#[$fixed_doc])*
        #[primitive(
            inputs(x, indices, segment_ids),
            no_grad(indices, segment_ids),
            linear(x),
            batch(with = |p, inputs| with_own_rows(inputs, [inputs[0].shape()[0], p.num_segments], p.num_segments, |num_segments| $Fixed { num_segments }))
        )]
        pub struct $Fixed {
            /// The number of rows of the result, which every id must be below.
            pub num_segments: usize,
        }

        #[forward]
        impl $Fixed {
            fn infer(&self, x: &Abstract, indices: &Abstract, segment_ids: &Abstract) -> Result<Abstract> {
                with_rows(x, indices.shape(), segment_ids.shape(), self.num_segments)
            }

            fn kernel<T: Real>(x: In<T>, indices: Indices, segment_ids: Indices, mut y: Out<T>) -> Result<()> {
                reduce_rows(&x, &indices, &segment_ids, $divisor, &mut y)
            }

            fn samples() -> Vec<Sample> {
                sample(Self { num_segments: 4 }, [0, 2, 2, 2])
            }
        }
    };
}

reductions! {
    Divisor::One, count_full_segments,
    /// For each segment `i`, the sum of the rows `x[indices[j]]` with `segment_ids[j] == i`.
    ///
    /// The ids are sorted, start at 0 and skip no value. The last one decides the number of rows of the result.
    SparseSegmentSum,
    /// `SparseSegmentSum` with a stated number of segments. The sorted ids may skip values, whose rows are zeros.
    SparseSegmentSumWithNumSegments
}

#[bprop("SparseSegmentSum", native, fallback)]
fn sparse_segment_sum(x: Node, indices: Node, segment_ids: Node, dout: Node) -> Grads {
    Grads { x: rows_gradient(x, indices, segment_ids, Divisor::One, dout) }
}

#[bprop("SparseSegmentSumWithNumSegments", native, fallback)]
fn sparse_segment_sum_with_num_segments(x: Node, indices: Node, segment_ids: Node, dout: Node) -> Grads {
    Grads { x: rows_gradient(x, indices, segment_ids, Divisor::One, dout) }
}

reductions! {
    Divisor::Count, count_segments,
    /// `SparseSegmentSum` with each sum divided by its number of terms.
    ///
    /// The sorted ids may start above 0 and skip values, whose rows are zeros.
    SparseSegmentMean,
    /// `SparseSegmentMean` with a stated number of segments.
    SparseSegmentMeanWithNumSegments
}

#[bprop("SparseSegmentMean")]
fn sparse_segment_mean(x: Node, indices: Node, segment_ids: Node, dout: Node) -> Grads {
    Grads { x: rows_gradient(x, indices, segment_ids, Divisor::Count, dout) }
}

#[bprop("SparseSegmentMeanWithNumSegments", native, fallback)]
fn sparse_segment_mean_with_num_segments(x: Node, indices: Node, segment_ids: Node, dout: Node) -> Grads {
    Grads { x: rows_gradient(x, indices, segment_ids, Divisor::Count, dout) }
}

reductions! {
    Divisor::RootOfCount, count_full_segments,
    /// `SparseSegmentSum` with each sum divided by the square root of its number of terms.
    SparseSegmentSqrtN,
    /// `SparseSegmentSqrtN` with a stated number of segments. The sorted ids may skip values, whose rows are zeros.
    SparseSegmentSqrtNWithNumSegments
}

#[bprop("SparseSegmentSqrtN", native, fallback)]
fn sparse_segment_sqrt_n(x: Node, indices: Node, segment_ids: Node, dout: Node) -> Grads {
    Grads { x: rows_gradient(x, indices, segment_ids, Divisor::RootOfCount, dout) }
}

#[bprop("SparseSegmentSqrtNWithNumSegments", native, fallback)]
fn sparse_segment_sqrt_n_with_num_segments(x: Node, indices: Node, segment_ids: Node, dout: Node) -> Grads {
    Grads { x: rows_gradient(x, indices, segment_ids, Divisor::RootOfCount, dout) }
}

/// The gradient of `SparseSegmentSum`: zeros, with row `segment_ids[j]` of `dy` added to row `indices[j]` for each `j`.
#[primitive(
    inputs(dy, indices, segment_ids),
    no_grad(indices, segment_ids),
    linear(dy),
    batch(with = |p, inputs| with_own_rows(inputs, [p.rows, inputs[0].shape()[0]], p.rows, |rows| SparseSegmentSumGrad { rows })),
    methods()
)]
pub struct SparseSegmentSumGrad {
    /// The number of rows of the result.
    pub rows: usize,
}

#[forward]
impl SparseSegmentSumGrad {
    fn infer(&self, dy: &Abstract, indices: &Abstract, segment_ids: &Abstract) -> Result<Abstract> {
        with_rows(dy, indices.shape(), segment_ids.shape(), self.rows)
    }

    fn kernel<T: Real>(&self, dy: In<T>, indices: Indices, segment_ids: Indices, mut y: Out<T>) -> Result<()> {
        let (_, segments, width) = dy.shape().around(0);
        let (to, from) = (plain("indices", &indices, self.rows)?, plain("segment_ids", &segment_ids, segments)?);
        add_scaled_rows(to.iter().zip(from.iter()).map(|(&to, &from)| (to, from, T::ONE)), &dy, width, &mut y);
        Ok(())
    }

    fn samples() -> Vec<Sample> {
        sample(Self { rows: 4 }, [0, 0, 2, 2])
    }
}

/// Each example gets its own rows and segments, of these `extents`, and `rows` of the result.
fn with_own_rows<P: Primitive<Output<Tensor> = Tensor>>(
    inputs: &[Batched],
    extents: [usize; 2],
    rows: usize,
    primitive: fn(usize) -> P,
) -> Larger {
    let [indices, ids] = [0, 1].map(|at| into_joined(&inputs[1 + at], &[extents[at]]).reshape([-1]));
    Some(vec![primitive(rows.checked_mul(inputs[0].count())?).call((inputs[0].folded(), indices, ids))])
}

#[bprop("SparseSegmentSumGrad")]
fn sparse_segment_sum_grad(dy: Node, indices: Node, segment_ids: Node, dout: Node) -> Grads {
    Grads { dy: SparseSegmentSumGrad { rows: dy.shape()[0] }.call((dout, segment_ids, indices)) }
}
